import type { Citation } from "../../contract/event.ts";
import { formatCount, formatDuration } from "../text/format.ts";
import { clip, type Line, lastOf, linesOf, lineWidth, paragraphs, type Size, span } from "../text/line.ts";
import { textEnd, textStart } from "../text/visible.ts";
import { hang, plainTextLines, type TextRenderer, wrapCells, wrapWords } from "../text/wrap.ts";
import { batchRecord, liveBatch } from "./batch-lines.ts";
import { spinner } from "./call-lines.ts";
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

const THINKING_LINES = 4;
const CALL_LINES_ABOVE_TASKS = 5;

/** Draws the running turn in at most `height` lines. The calls get their room first, and the text gets the rest. */
export function activityLines(
  conversation: ConversationView,
  { width, height }: Size,
  options: ActivityOptions,
): Line[] {
  const { at, renderText, asking } = options;
  const phase = asking ? [] : phaseLines(conversation, width, options);
  const after = (lines: readonly Line[]): number => (lines.length > 0 ? lines.length + 1 : 0);
  // When a window narrows, its rows wrap, and rows that this pushes out at the top can no longer be erased.
  // So a batch that is folded anyway takes only half the height, which leaves room for every row to wrap.
  const most = Math.ceil(height * 0.7);
  const wanted = conversation.batch.rows.size < most ? most : Math.floor(height / 2);
  const available = height - after(phase);
  // Tasks say more than the row of the call that started them, so they get their room first.
  const taskHeight = Math.min(available, Math.max(TASK_LIST_HEIGHT, Math.floor(height / 2)));
  const tasks = taskLines([...conversation.batch.tasks.values()], { width, height: taskHeight }, at);
  const batchHeight = Math.min(
    tasks.length > 0 ? CALL_LINES_ABOVE_TASKS : Math.max(8, wanted),
    available - tasks.length,
  );
  const batch = [...liveBatch(conversation.batch, { width, height: batchHeight }, at), ...tasks];
  const room = height - after(phase) - after(batch);
  const words =
    renderText && room > 0
      ? lastThatSurviveNarrowing(wordLines(conversation, { width, height: room }, renderText), { width, height: room })
      : [];
  return lastOf(paragraphs([words, batch, phase]), height);
}

/** The last lines that would still fit the height if the window became half as wide and wrapped them. */
function lastThatSurviveNarrowing(lines: readonly Line[], { width, height }: Size): Line[] {
  let used = 0;
  const lastDropped = lines.findLastIndex((line) => {
    used += lineWidth(line) > width / 2 ? 2 : 1;
    return used > height;
  });
  return lines.slice(lastDropped + 1);
}

function wordLines({ thinking, text }: ConversationView, { width, height }: Size, renderText: TextRenderer): Line[] {
  const thought = lastOf(thinkingLines(textEnd(thinking, width * THINKING_LINES * 2), width), THINKING_LINES);
  const answer = text ? lastOf(renderText(text, width), height).flatMap((line) => wrapCells(line, width)) : [];
  return paragraphs([thought, answer]);
}

function phaseLines({ phase, since }: ConversationView, width: number, { at, hint }: ActivityOptions): Line[] {
  if (phase.kind === "idle") return [];
  if (phase.kind === "retry") {
    const seconds = Math.ceil((phase.until - at) / 1000);
    const text = `Retry ${phase.attempt}${seconds > 0 ? ` in ${seconds}s` : ""}: ${phase.reason}`;
    return hang(span(`${spinner(at)} `, "warn"), [[span(text, "warn")]], width).slice(0, 3);
  }
  const time = at - since < 59_000 ? `${Math.floor((at - since) / 1000)}s` : formatDuration(at - since);
  const detail = span(` · ${time}${hint ? ` · ${hint}` : ""}`, "dim");
  return [clip([span(`${spinner(at)} `, "accent"), span(phase.label), detail], width)];
}

const USER_LINES = 12;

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
        ...taskLines([...item.batch.tasks.values()], { width, height: Infinity }, item.at),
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
  const unseen = rest.reduce((sum, { length }) => sum + (Math.ceil(length / width) || 1), -1);
  return firstLines(hang(span("> ", "accent", "bold"), linesOf(start, "bold"), width), USER_LINES, unseen);
}

function thinkingLines(text: string, width: number): Line[] {
  const tidy = text
    .replaceAll("**", "")
    .replace(/\n{2,}/g, "\n")
    .trim();
  if (!tidy) return [];
  const lines = linesOf(tidy, "dim", "italic").flatMap((line) => wrapWords(line, width - 2));
  return lines.map((line) => [span("┆ ", "dim"), ...line]);
}

function firstLines(lines: Line[], count: number, unseen = 0): Line[] {
  const more = lines.length + unseen - count;
  if (more <= 1) return lines;
  return [...lines.slice(0, count), [span(`  … ${formatCount(more, "more line")}`, "dim")]];
}

function sourceLines(sources: readonly Citation[], width: number): Line[] {
  return sources.flatMap(({ title, url }, index) => {
    const marker = span(`[${index + 1}] `, "dim");
    return [...hang(marker, linesOf(title), width), [span(" ".repeat(marker.text.length)), span(url, "dim")]];
  });
}
