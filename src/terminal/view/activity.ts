import { textEnd } from "../text/cut.ts";
import { formatDuration } from "../text/format.ts";
import { clip, type Line, lastOf, lineWidth, paragraphs, type Size, span } from "../text/line.ts";
import type { TextRenderer } from "../text/plain-text.ts";
import { hang, wrapCells } from "../text/wrap.ts";
import { liveBatch } from "./batch-lines.ts";
import { spinner } from "./call-lines.ts";
import type { ConversationView } from "./conversation-view.ts";
import { thinkingLines } from "./scrollback-lines.ts";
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
