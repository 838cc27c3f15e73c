import { stripVTControlCharacters } from "node:util";
import { Box, type BoxProps, renderToString, Text } from "ink";
import type { ReactNode } from "react";
import { formatDuration } from "../text/format.ts";
import { clip, hang, lastOf, paragraphs, wrapCells } from "../text/layout.ts";
import { CARET, type Card, caretColumn, dim, type Line, lineWidth, type Size, span } from "../text/line.ts";
import type { TextRenderer } from "../text/markdown.ts";
import { textEnd } from "../text/visible.ts";
import { liveBatch, spinner } from "../view/batch-lines.ts";
import type { ConversationView } from "../view/conversation-view.ts";
import { TASK_LIST_HEIGHT, taskLines } from "../view/task-lines.ts";
import type { Caret, Frame } from "./screen.ts";
import { THINKING_LINES, thinkingLines } from "./scrollback.ts";
import type { Paint } from "./theme.ts";

/** What the owner of a display puts below the running turn. */
export interface Controls {
  readonly card?: Card;
  readonly prompt?: readonly Line[];
  /** How to stop the turn. */
  readonly hint?: string;
  /** A person is being asked, so there is nothing to say about waiting. */
  readonly asking?: boolean;
}

interface LiveOptions extends Controls {
  readonly at: number;
  /** Absent when the model's words are not shown. */
  readonly renderText?: TextRenderer;
}

const CALL_LINES_ABOVE_TASKS = 5;
const CALL_LINES_ABOVE_CARD = 4;
/** With fewer rows than this, the card needs them all. */
const MIN_SHARED_HEIGHT = 18;
/** The cells that a card's bar takes from the width. */
const CARD_MARGIN = 2;
/**
 * Ink parses the styles of every character in every frame, which would be most of a frame's cost, and it caches the
 * size of every text for ever. So it places this marker for each line, and the line then takes the marker's place.
 */
const MARKER = "@";

/** Shares out the window's height, first to the prompt and then to the card, and has Ink lay the sections out. */
export function layOutFrame(turn: ConversationView | undefined, options: LiveOptions, size: Size, paint: Paint): Frame {
  const { card, prompt = [] } = options;
  const { width, height } = size;
  const activity = (height: number): Line[] => (turn ? activityLines(turn, { width, height }, options) : []);
  const room = height - heightWithGap(prompt);
  // Running calls or tasks stay in view above a long card.
  const isShared = card && room >= MIN_SHARED_HEIGHT && turn?.batch.by.running.size;
  const wanted = turn?.batch.tasks.size ? TASK_LIST_HEIGHT : CALL_LINES_ABOVE_CARD;
  const reserved = isShared ? heightWithGap(activity(wanted)) : 0;
  const inCard = card?.lines({ width: width - CARD_MARGIN, height: room - reserved - 1 }) ?? [];
  const above = activity(room - heightWithGap(inCard) - 1);
  const sections = (
    <Box flexDirection="column">
      <Section lines={above} />
      {card && <Section lines={inCard} {...sideBar(paint([span("┃", card.tone)]))} />}
      <Section lines={prompt} />
    </Box>
  );
  const output = renderToString(sections, { columns: width });
  const lines = [...above, ...inCard, ...prompt];
  let caret: Caret | undefined;
  const rows = (output ? output.split("\n") : []).map((marked, row) => {
    const line = marked.endsWith(MARKER) ? lines.shift() : undefined;
    if (!line) return marked;
    const margin = marked.slice(0, -MARKER.length);
    // A card's caret comes first, and wins over the prompt's.
    if (line.includes(CARET)) caret ??= { row, column: stripVTControlCharacters(margin).length + caretColumn(line) };
    return (margin + paint(line)).trimEnd();
  });
  const extra = Math.max(0, rows.length - height - 1);
  return { rows: rows.slice(extra), caret: caret && { ...caret, row: Math.max(0, caret.row - extra) } };
}

/** Lines that are known to fit, with a gap above them. */
function Section({ lines, ...frame }: { readonly lines: readonly Line[] } & BoxProps): ReactNode {
  if (lines.length === 0) return null;
  return (
    <Box marginTop={1} {...frame}>
      <Text>{lines.map(() => MARKER).join("\n")}</Text>
    </Box>
  );
}

function sideBar(left: string): BoxProps {
  const bar = { left, right: "", top: "", bottom: "", topLeft: "", topRight: "", bottomLeft: "", bottomRight: "" };
  return { borderStyle: bar, borderTop: false, borderBottom: false, borderRight: false, paddingLeft: 1 };
}

/** The rows that a section takes, with the gap that sets it apart. */
const heightWithGap = (lines: readonly Line[]): number => (lines.length > 0 ? lines.length + 1 : 0);

/** Draws the running turn in at most `height` lines. The calls get their room first, and the text gets the rest. */
export function activityLines(conversation: ConversationView, size: Size, options: LiveOptions): Line[] {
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

function phaseLines({ phase, since }: ConversationView, width: number, { at, hint }: LiveOptions): Line[] {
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
