import { type CallId, type CallInfo, failure, type Result, textOf } from "../contract/call.ts";
import { callsIn } from "../contract/model.ts";
import { fairShare, keepEnds } from "../contract/shorten.ts";
import { delegationResult } from "../contract/task-result.ts";
import { BATCH_LIMIT, RESULT_LIMIT } from "../contract/tool.ts";
import type { History } from "../loop/history.ts";
import { NOT_BEGUN, resultsMessage } from "../loop/messages.ts";
import { type Recorded, recordedCalls } from "./calls.ts";
import type { JournalEntry } from "./format.ts";
import { recordedTasks, reportOn } from "./tasks.ts";

const POSSIBLY_RUN = failure(
  "Possibly run: the agent stopped after this call began and before its result was known. Check its effects before repeating it.",
);

/** Answers the calls that a crash left open, from what the journal knows and without running any. Gives those possibly run. */
export function recover(history: History, entries: readonly JournalEntry[], root: string): CallInfo[] {
  const last = history.messages.at(-1);
  const calls = last?.role === "assistant" ? callsIn(last.content) : [];
  if (calls.length === 0) return [];
  const latest = entries.slice(entries.findLastIndex(({ type }) => type === "request"));
  const tasks = recordedTasks(latest);
  const recorded = recordedCalls(latest);
  const byId = new Map(recorded.map((it) => [it.call.id, it]));
  const resultOfTasks = (id: CallId): Result | undefined => {
    const reports = tasks.flatMap((it) => (it.task.call === id ? reportOn(it, root) : []));
    if (reports.length === 0) return undefined;
    const { content, isError, shorten } = delegationResult(reports, () => "the user's trace has all of it");
    return { isError, content: shorten ? [{ type: "text", text: shorten(RESULT_LIMIT) }] : content };
  };
  const results = calls.map(({ id }) => resultOf(byId.get(id), resultOfTasks));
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
  const ownCalls = recorded.filter(({ call }) => !tasks.some(({ task }) => task.call === call.id));
  return [...ownCalls, ...tasks.flatMap((task) => recordedCalls(task.entries))]
    .filter(({ startedAt, end, call }) => startedAt && !end && call.footprint)
    .map(({ call }) => call);
}

function resultOf(recorded: Recorded | undefined, resultOfTasks: (id: CallId) => Result | undefined): Result {
  if (recorded?.end) return recorded.end.result;
  if (recorded?.startedAt) return resultOfTasks(recorded.call.id) ?? POSSIBLY_RUN;
  if (!recorded?.children.length) return NOT_BEGUN;
  const lines = recorded.children.map((child) => {
    const text = textOf(resultOfTasks(child.call.id) ?? within(resultOf(child, resultOfTasks), 500, "see the trace"));
    return `${child.call.name} ${child.call.summary}: ${text}`;
  });
  return failure(`The agent stopped before this call had ended. Its parts:\n${lines.join("\n")}`);
}

function within(result: Result, limit: number, why = "the batch was too large"): Result {
  const text = textOf(result);
  if (text.length <= limit) return result;
  return {
    content: [{ type: "text", text: keepEnds(text, limit, why) }],
    isError: result.isError,
  };
}
