import { walkTokens } from "marked";
import { isProgram, toolLabel } from "../../contract/call.ts";
import { maxOf } from "../../contract/collections.ts";
import { fieldsOf } from "../../contract/json.ts";
import { callsIn, type Message, textIn } from "../../contract/model.ts";
import { isOwnNote } from "../../loop/notes.ts";
import type { RecordedCall, Timeline } from "../../session/timeline.ts";
import { clockTime } from "../../terminal/text/format.ts";
import { lex } from "../../terminal/text/markdown-lexer.ts";
import { visibleBlock, visibleLine } from "../../terminal/text/visible.ts";

/**
 * A whole conversation as Markdown, including what a summary has since replaced. The model's thinking is left out.
 * No text in it can end its own section, run as HTML or load an image.
 */
export function markdownOf(id: string, timeline: Timeline): string {
  return `${[`# Conversation ${id}`, ...sectionsOf(timeline, "##", "You")].join("\n\n")}\n`;
}

function* sectionsOf({ messages, calls, tasks }: Timeline, heading: string, asker: string): Generator<string> {
  const callsByKey = new Map(calls.map((it) => [`${it.request} ${it.call.id}`, it]));
  for (const [index, { role, content, at, request }] of messages.entries()) {
    const text = textIn(content);
    if (text.trim() && !isOwnNote(text)) {
      yield role === "user" ? `${heading} ${asker}, ${clockTime(at)}` : `${heading} Agent`;
      yield role === "user" ? fenced(text, "text") : answer(text);
    }
    for (const call of callsIn(content)) {
      const own = callsByKey.get(`${request} ${call.id}`);
      const children = own?.children ?? [];
      const isCode = own !== undefined && isProgram(own.call);
      // Piped input and the user's own commands have the form of a call and its result, but never ran as one.
      const result = own?.result ?? resultIn(messages[index + 1], call.id);
      const recordedStatus = own?.status ?? "not_executed";
      const status = recordedStatus === "not_executed" && result !== undefined ? "done" : recordedStatus;
      const input = isCode ? fenced(String(fieldsOf(own.call.input).code), "js") : fencedJson(call.input);
      yield* callSection(`${heading}#`, toolLabel(call), input, { status, result });
      for (const child of isCode ? children : []) {
        const { name, rehearsal, input } = child.call;
        yield* callSection(`${heading}##`, rehearsal ? `${name} (rehearsal)` : name, fencedJson(input), child);
      }
      const ids = new Set([call.id, ...children.map((child) => child.call.id)]);
      for (const { task, timeline } of tasks.filter((it) => it.request === request && ids.has(it.task.call))) {
        yield `${heading}# Task ${code(task.title)}`;
        yield* sectionsOf(timeline, `${heading}##`, "Prompt");
      }
    }
  }
}

type Outcome = Pick<RecordedCall, "status" | "result">;

function callSection(heading: string, label: string, input: string, { status, result }: Outcome): string[] {
  const title = `${heading} Call ${code(label)}: ${status.replace("_", " ")}`;
  return result === undefined ? [title, input] : [title, input, fenced(result, "text")];
}

function resultIn(message: Message | undefined, id: string): string | undefined {
  const block = message?.content.filter((it) => it.type === "tool_result").find((it) => it.tool_use_id === id);
  return typeof block?.content === "string" && !block.is_error ? block.content : undefined;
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

const fencedJson = (value: unknown): string => fenced(JSON.stringify(value ?? null, null, 2), "json");

function code(text: string): string {
  const ticks = ticksFor(text, 1);
  const padding = ticks.length > 1 ? " " : "";
  return `${ticks}${padding}${visibleLine(text)}${padding}${ticks}`;
}
