import type { Citation } from "../../contract/event.ts";
import { formatCount } from "../text/format.ts";
import { type Line, linesOf, paragraphs, span } from "../text/line.ts";
import { type Prose, plainProse } from "../text/prose.ts";
import { hang, wrapWords } from "../text/wrap.ts";
import { batchRecord } from "./batch-lines.ts";
import type { Entry } from "./conversation.ts";

const USER_LINES = 12;
const THINKING_LINES = 4;

/** An entry as it stands in the scrollback. Code and addresses are left for the terminal to wrap, so they copy whole. */
export function entryLines(entry: Entry, width: number, prose: Prose): Line[] {
  switch (entry.kind) {
    case "user":
      return opening(hang(span("> ", "accent", "bold"), linesOf(entry.text, "bold"), width), USER_LINES);
    case "thinking":
      return opening(thinkingLines(entry.text, width), THINKING_LINES);
    case "answer":
      return paragraphs([prose(entry.text, width), sourceLines(entry.sources, width)]);
    case "batch":
      return batchRecord(entry.batch, width, entry.at);
    case "info":
      return plainProse(entry.text, width);
    case "warning":
      return hang(span("! ", "warn", "bold"), linesOf(entry.text, "warn"), width);
    case "error":
      return hang(span("✗ ", "bad", "bold"), linesOf(entry.text, "bad"), width);
    case "lines":
      return [...entry.lines];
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

function opening(lines: Line[], count: number): Line[] {
  if (lines.length <= count + 1) return lines;
  return [...lines.slice(0, count), [span(`  … ${formatCount(lines.length - count, "more line")}`, "dim")]];
}

function sourceLines(sources: readonly Citation[], width: number): Line[] {
  return sources.flatMap(({ title, url }, index) => {
    const marker = span(`[${index + 1}] `, "dim");
    return [...hang(marker, linesOf(title), width), [span(" ".repeat(marker.text.length)), span(url, "dim")]];
  });
}
