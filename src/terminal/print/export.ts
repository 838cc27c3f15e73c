import { walkTokens } from "marked";
import { maxOf } from "../../contract/group-by.ts";
import type { TranscriptItem } from "../../contract/reports.ts";
import { clockTime } from "../text/format.ts";
import { lex } from "../text/markdown-lexer.ts";
import { visibleBlock, visibleLine } from "../text/visible.ts";

/** A conversation as Markdown. No text in it can end its own section, run as HTML or load an image. */
export function markdownOf(id: string, items: readonly TranscriptItem[]): string {
  return `${[`# Conversation ${id}`, ...sectionsOf(items, "##", "You")].join("\n\n")}\n`;
}

function sectionsOf(items: readonly TranscriptItem[], heading: string, asker: string): string[] {
  return items.flatMap((item) => {
    switch (item.kind) {
      case "user":
        return [`${heading} ${asker}, ${clockTime(item.at)}`, fenced(item.text, "text")];
      case "assistant":
        return [`${heading} Agent`, answer(item.text)];
      case "task":
        return [`${heading}# Task ${code(item.title)}`, ...sectionsOf(item.items, `${heading}##`, "Prompt")];
      default: {
        const result = item.result === undefined ? [] : [fenced(item.result, "text")];
        const title = `${heading}# Call ${code(item.label)}: ${item.status.replace("_", " ")}`;
        if (item.program) {
          const calls = sectionsOf(item.program.calls, `${heading}#`, asker);
          return [title, fenced(item.program.code, "js"), ...result, ...calls];
        }
        return [title, fenced(JSON.stringify(item.input ?? null, null, 2), "json"), ...result];
      }
    }
  });
}

/** An answer keeps its Markdown, inside a quote that also ends any open fence. One with HTML or an image becomes text. */
function answer(text: string): string {
  const shown = visibleBlock(text);
  const types = new Set<string>();
  walkTokens(lex(shown), ({ type }) => void types.add(type));
  // A link definition holds for the whole page, so it could turn another answer's text into an image.
  if (["html", "image", "def"].some((type) => types.has(type))) return fenced(text, "markdown");
  return shown.replace(/^/gm, "> ");
}

/** A run of backticks that is longer than any in the text. */
function ticksFor(text: string, least: number): string {
  return "`".repeat(maxOf(text.match(/`+/g) ?? [], (run) => run.length + 1, least));
}

function fenced(text: string, language: string): string {
  const ticks = ticksFor(text, 3);
  return `${ticks}${language}\n${visibleBlock(text)}\n${ticks}`;
}

function code(text: string): string {
  const ticks = ticksFor(text, 1);
  const padding = ticks.length > 1 ? " " : "";
  return `${ticks}${padding}${visibleLine(text)}${padding}${ticks}`;
}
