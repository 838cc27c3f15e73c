import { type CallInfo, failure, type Result, textOf } from "../contract/call.ts";
import { callsIn } from "../contract/model.ts";
import { fairShare, keepEnds } from "../contract/shorten.ts";
import { BATCH_LIMIT } from "../contract/tool.ts";
import type { History } from "../loop/history.ts";
import { NOT_BEGUN, resultsMessage } from "../loop/messages.ts";
import { type Recorded, recordedCalls } from "./calls.ts";
import type { JournalEntry } from "./format.ts";

const POSSIBLY_RUN = failure(
  "Possibly run: the agent stopped after this call began and before its result was known. Check its effects before repeating it.",
);

/** Answers the calls that a crash left open, from what the journal knows and without running any. Gives those possibly run. */
export function recover(history: History, entries: readonly JournalEntry[]): CallInfo[] {
  const last = history.messages.at(-1);
  const calls = last?.role === "assistant" ? callsIn(last.content) : [];
  if (calls.length === 0) return [];
  const recorded = recordedCalls(entries.slice(entries.findLastIndex(({ type }) => type === "request")));
  const byId = new Map(recorded.map((it) => [it.call.id, it]));
  const results = calls.map(({ id }) => resultOf(byId.get(id)));
  const share = Math.max(
    200,
    fairShare(
      results.map((result) => textOf(result).length),
      BATCH_LIMIT,
    ),
  );
  history.add(
    resultsMessage(
      calls,
      results.map((result) => within(result, share)),
    ),
  );
  return recorded.filter(({ startedAt, end, call }) => startedAt && !end && call.footprint).map(({ call }) => call);
}

function resultOf(recorded: Recorded | undefined): Result {
  if (recorded?.end) return recorded.end.result;
  if (recorded?.startedAt) return POSSIBLY_RUN;
  if (!recorded?.children.length) return NOT_BEGUN;
  const lines = recorded.children.map(
    (child) => `${child.call.name} ${child.call.summary}: ${keepEnds(textOf(resultOf(child)), 500, "see the trace")}`,
  );
  return failure(`The agent stopped before this call had ended. Its parts:\n${lines.join("\n")}`);
}

function within(result: Result, limit: number): Result {
  const text = textOf(result);
  if (text.length <= limit) return result;
  return {
    content: [{ type: "text", text: keepEnds(text, limit, "the batch was too large") }],
    isError: result.isError,
  };
}
