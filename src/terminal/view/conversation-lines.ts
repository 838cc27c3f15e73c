// Draws a conversation: the turn that is running, and what has moved on to the scrollback.

import { sumOf } from "../../contract/collections.ts";
import type { Citation } from "../../contract/event.ts";
import { formatCount, formatDuration } from "../text/format.ts";
import {
  clip,
  DASHED_BAR,
  hang,
  lastOf,
  paragraphs,
  plainTextLines,
  prose,
  quoted,
  wrapCells,
} from "../text/layout.ts";
import { dim, type Line, linesOf, lineWidth, type Size, spaces, span } from "../text/line.ts";
import type { TextRenderer } from "../text/markdown.ts";
import { textEnd, textStart } from "../text/visible.ts";
import { batchRecord, liveBatch, spinner } from "./batch-lines.ts";
import { turnChangeLines } from "./change-lines.ts";
import type { ConversationView, ScrollbackItem } from "./conversation-view.ts";
import { TASK_LIST_HEIGHT, taskLines } from "./task-lines.ts";

export interface ActivityOptions {
  readonly at: number;
  /** Absent when the model's words are not shown. */
  readonly renderText?: TextRenderer;
  /** How to stop the turn. */
  readonly hint?: string;
  /** A person is being asked, so there is nothing to say about waiting. */
  readonly asking?: boolean;
}

const CALL_LINES_ABOVE_TASKS = 5;
const THINKING_LINES = 4;
const USER_LINES = 12;

/** The rows that a section takes, with the gap that sets it apart. */
export const heightWithGap = (lines: readonly Line[]): number => (lines.length > 0 ? lines.length + 1 : 0);

/** Draws the running turn in at most `height` lines. The calls get their room first, and the text gets the rest. */
export function activityLines(conversation: ConversationView, size: Size, options: ActivityOptions): Line[] {
  const { width, height } = size;
  const { at, renderText, asking } = options;
  const phase = asking ? [] : phaseLines(conversation, width, options);
  // When a window narrows, its rows wrap, and rows that this pushes out at the top can no longer be erased.
  // So a batch that is folded anyway takes only half the height, which leaves room for every row to wrap.
  const most = Math.ceil(height * 0.7);
  const wanted = conversation.batch.rows.size < most ? most : Math.floor(height / 2);
  const available = height - heightWithGap(phase);
  // Tasks say more than the row of the call that started them, so they get their room first.
  const taskHeight = Math.min(available, Math.max(TASK_LIST_HEIGHT, Math.floor(height / 2)));
  const tasks = taskLines(conversation.batch, { width, height: taskHeight }, at);
  const limit = tasks.length > 0 ? CALL_LINES_ABOVE_TASKS : Math.max(8, wanted);
  const calls = liveBatch(conversation.batch, { width, height: Math.min(limit, available - tasks.length) }, at);
  const batch = [...calls, ...tasks];
  const room = available - heightWithGap(batch);
  const words = renderText && room > 0 ? wordLines(conversation, { width, height: room }, renderText) : [];
  return lastOf(paragraphs([words, batch, phase]), height);
}

/** The model's latest words. They would still fit the height if the window became half as wide and wrapped them. */
function wordLines({ thinking, text }: ConversationView, { width, height }: Size, renderText: TextRenderer): Line[] {
  const thought = lastOf(thinkingLines(textEnd(thinking, width * THINKING_LINES * 2), width), THINKING_LINES);
  const answer = text ? lastOf(renderText(text, width), height).flatMap((line) => wrapCells(line, width)) : [];
  const lines = paragraphs([thought, answer]);
  let used = 0;
  const lastDropped = lines.findLastIndex((line) => {
    used += lineWidth(line) > width / 2 ? 2 : 1;
    return used > height;
  });
  return lines.slice(lastDropped + 1);
}

function phaseLines({ phase, since }: ConversationView, width: number, { at, hint }: ActivityOptions): Line[] {
  if (phase.kind === "idle") return [];
  if (phase.kind === "retry") {
    const seconds = Math.ceil((phase.until - at) / 1000);
    const text = `Retry ${phase.attempt}${seconds > 0 ? ` in ${seconds}s` : ""}: ${phase.reason}`;
    return hang(span(`${spinner(at)} `, "warn"), [[span(text, "warn")]], width).slice(0, 3);
  }
  const time = at - since < 59_000 ? `${Math.floor((at - since) / 1000)}s` : formatDuration(at - since);
  const detail = dim(` · ${time}${hint ? ` · ${hint}` : ""}`);
  return [clip([span(`${spinner(at)} `, "accent"), span(phase.label), detail], width)];
}

/** Draws an item for the scrollback. The terminal wraps code and addresses itself, so that they can be copied whole. */
export function scrollbackLines(item: ScrollbackItem, width: number, renderText: TextRenderer): Line[] {
  switch (item.kind) {
    case "user":
      return userLines(item.text, width);
    case "thinking":
      return firstLines(thinkingLines(item.text, width), THINKING_LINES);
    case "answer":
      return paragraphs([renderText(item.text, width), sourceLines(item.sources, width)]);
    case "batch":
      return [
        ...batchRecord(item.batch, width, item.at),
        ...taskLines(item.batch, { width, height: Infinity }, item.at),
      ];
    case "changes":
      return turnChangeLines(item.files, item.hints, width);
    case "info":
      return plainTextLines(item.text, width);
    case "warning":
      return hang(span("! ", "warn", "bold"), linesOf(item.text, "warn"), width);
    case "error":
      return hang(span("✗ ", "bad", "bold"), linesOf(item.text, "bad"), width);
    case "lines":
      return [...item.lines];
  }
}

/** A paste may be huge, so only its start is laid out. The rest is counted as if each character took one cell. */
function userLines(text: string, width: number): Line[] {
  const start = textStart(text, 2 * USER_LINES * width);
  const rest = text.slice(start.length).split("\n");
  const unseen = sumOf(rest, ({ length }) => Math.ceil(length / width) || 1) - 1;
  return firstLines(hang(span("> ", "accent", "bold"), linesOf(start, "bold"), width), USER_LINES, unseen);
}

function thinkingLines(text: string, width: number): Line[] {
  const tidy = text.replaceAll("**", "").replace(/\n+/g, "\n").trim();
  return tidy ? quoted(prose(tidy, width - 2, "dim", "italic"), DASHED_BAR) : [];
}

function firstLines(lines: Line[], count: number, unseen = 0): Line[] {
  const more = lines.length + unseen - count;
  if (more <= 1) return lines;
  return [...lines.slice(0, count), [dim(`  … ${formatCount(more, "more line")}`)]];
}

function sourceLines(sources: readonly Citation[], width: number): Line[] {
  return sources.flatMap(({ title, url }, index) => {
    const marker = dim(`[${index + 1}] `);
    return [...hang(marker, linesOf(title), width), [spaces(marker.text.length), dim(url)]];
  });
}
