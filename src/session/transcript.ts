import { isProgram, textOf, toolLabel } from "../contract/call.ts";
import { fieldsOf } from "../contract/json.ts";
import { callsIn, textIn } from "../contract/model.ts";
import type { TranscriptItem } from "../contract/reports.ts";
import { isOwnNote } from "../loop/notes.ts";
import { type Recorded, recordedCalls } from "./calls.ts";
import type { JournalEntry } from "./format.ts";
import { recordedTasks } from "./tasks.ts";

/** A whole conversation in order, including what a summary has since replaced. The model's thinking is left out. */
export function transcriptOf(entries: readonly JournalEntry[]): TranscriptItem[] {
  const recorded = recordedCalls(entries);
  const tasks = recordedTasks(entries);
  const callsByKey = new Map(recorded.map((it) => [`${it.request} ${it.call.id}`, it]));
  const items: TranscriptItem[] = [];
  let request = 0;
  for (const entry of entries) {
    if (entry.type === "request" || entry.type === "side_request") request++;
    if (entry.type !== "message") continue;
    const { role, content } = entry.message;
    const text = textIn(content);
    if (text.trim() && !isOwnNote(text)) items.push({ kind: role, text, at: entry.at });
    for (const call of callsIn(content)) {
      const own = callsByKey.get(`${request} ${call.id}`);
      const { end, startedAt, children = [] } = own ?? {};
      // Piped input and the user's own commands have the form of a call and its result, but never ran as one.
      const result = end ? textOf(end.result) : resultAfter(entries, entry.n, call.id);
      const status = end?.status ?? (startedAt ? "possibly_run" : result === undefined ? "not_executed" : "done");
      items.push({
        kind: "call",
        label: toolLabel(call),
        input: call.input,
        status,
        result,
        program: own && programOf(own),
      });
      const ids = new Set([call.id, ...children.map((child) => child.call.id)]);
      for (const task of tasks.filter((it) => it.request === request && ids.has(it.task.call)))
        items.push({ kind: "task", title: task.task.title, items: transcriptOf(task.entries) });
    }
  }
  return items;
}

function programOf({ call, children }: Recorded): Extract<TranscriptItem, { kind: "call" }>["program"] {
  if (!isProgram(call)) return undefined;
  const calls = children.map(({ call, startedAt, end }): TranscriptItem => {
    const label = call.rehearsal ? `${call.name} (rehearsal)` : call.name;
    const status = end?.status ?? (startedAt ? "possibly_run" : "not_executed");
    return { kind: "call", label, input: call.input, status, result: end && textOf(end.result) };
  });
  return { code: String(fieldsOf(call.input).code), calls };
}

/** Looks for a call's result in the first message after record `n`. */
function resultAfter(entries: readonly JournalEntry[], n: number, id: string): string | undefined {
  const next = entries.find((entry) => entry.n > n && entry.type === "message");
  const blocks = next?.type === "message" ? next.message.content : [];
  const block = blocks.find((it) => it.type === "tool_result" && it.tool_use_id === id);
  return block?.type === "tool_result" && !block.is_error && typeof block.content === "string"
    ? block.content
    : undefined;
}
