import { isProgram, toolLabel } from "../contract/call.ts";
import { fieldsOf } from "../contract/json.ts";
import { callsIn, type Message, textIn } from "../contract/model.ts";
import type { TranscriptItem } from "../contract/reports.ts";
import { isOwnNote } from "../loop/notes.ts";
import type { RecordedCall, Timeline } from "./timeline.ts";

/** A whole conversation in order, including what a summary has since replaced. The model's thinking is left out. */
export function transcriptOf({ messages, calls, tasks }: Timeline): TranscriptItem[] {
  const callsByKey = new Map(calls.map((it) => [`${it.request} ${it.call.id}`, it]));
  const items: TranscriptItem[] = [];
  for (const [index, { role, content, at, request }] of messages.entries()) {
    const text = textIn(content);
    if (text.trim() && !isOwnNote(text)) items.push({ kind: role, text, at });
    for (const call of callsIn(content)) {
      const own = callsByKey.get(`${request} ${call.id}`);
      // Piped input and the user's own commands have the form of a call and its result, but never ran as one.
      const result = own?.result ?? resultIn(messages[index + 1], call.id);
      const recordedStatus = own?.status ?? "not_executed";
      const status = recordedStatus === "not_executed" && result !== undefined ? "done" : recordedStatus;
      const program = own && programOf(own);
      items.push({ kind: "call", label: toolLabel(call), input: call.input, status, result, program });
      const ids = new Set([call.id, ...(own?.children ?? []).map((child) => child.call.id)]);
      for (const { task, timeline } of tasks.filter((it) => it.request === request && ids.has(it.task.call)))
        items.push({ kind: "task", title: task.title, items: transcriptOf(timeline) });
    }
  }
  return items;
}

function programOf({ call, children }: RecordedCall): Extract<TranscriptItem, { kind: "call" }>["program"] {
  if (!isProgram(call)) return undefined;
  const calls = children.map(({ call, status, result }): TranscriptItem => {
    const label = call.rehearsal ? `${call.name} (rehearsal)` : call.name;
    return { kind: "call", label, input: call.input, status, result };
  });
  return { code: String(fieldsOf(call.input).code), calls };
}

function resultIn(message: Message | undefined, id: string): string | undefined {
  const block = message?.content.filter((it) => it.type === "tool_result").find((it) => it.tool_use_id === id);
  return typeof block?.content === "string" && !block.is_error ? block.content : undefined;
}
