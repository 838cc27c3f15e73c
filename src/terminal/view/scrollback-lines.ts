import type { Citation } from "../../contract/event.ts";
import { formatCount } from "../text/format.ts";
import { type Line, linesOf, paragraphs, span } from "../text/line.ts";
import { plainTextLines, type TextRenderer } from "../text/plain-text.ts";
import { hang, wrapWords } from "../text/wrap.ts";
import { batchRecord } from "./batch-lines.ts";
import { turnChangeLines } from "./change-lines.ts";
import type { ScrollbackItem } from "./conversation-view.ts";
import { taskLines } from "./task-lines.ts";

const USER_LINES = 12;
const THINKING_LINES = 4;

/** Draws an item for the scrollback. The terminal wraps code and addresses itself, so that they can be copied whole. */
export function scrollbackLines(item: ScrollbackItem, width: number, renderText: TextRenderer): Line[] {
  switch (item.kind) {
    case "user":
      return firstLines(hang(span("> ", "accent", "bold"), linesOf(item.text, "bold"), width), USER_LINES);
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

export function thinkingLines(text: string, width: number): Line[] {
  const tidy = text
    .replaceAll("**", "")
    .replace(/\n{2,}/g, "\n")
    .trim();
  if (!tidy) return [];
  const lines = linesOf(tidy, "dim", "italic").flatMap((line) => wrapWords(line, width - 2));
  return lines.map((line) => [span("┆ ", "dim"), ...line]);
}

function firstLines(lines: Line[], count: number): Line[] {
  if (lines.length <= count + 1) return lines;
  return [...lines.slice(0, count), [span(`  … ${formatCount(lines.length - count, "more line")}`, "dim")]];
}

function sourceLines(sources: readonly Citation[], width: number): Line[] {
  return sources.flatMap(({ title, url }, index) => {
    const marker = span(`[${index + 1}] `, "dim");
    return [...hang(marker, linesOf(title), width), [span(" ".repeat(marker.text.length)), span(url, "dim")]];
  });
}
