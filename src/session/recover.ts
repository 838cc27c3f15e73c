import { type CallId, type CallInfo, failure, isProgram, type Result, textOf } from "../contract/call.ts";
import { kindOf, UNKNOWN } from "../contract/footprint.ts";
import { callsIn } from "../contract/model.ts";
import { callLine, RAN_ALREADY, titledList } from "../contract/program.ts";
import { delegationResult } from "../contract/task.ts";
import { fairShare, keepEnds } from "../contract/text.ts";
import { BATCH_LIMIT, RESULT_LIMIT } from "../contract/tool.ts";
import type { History } from "../loop/history.ts";
import { NOT_BEGUN, resultsMessage } from "../loop/messages.ts";
import { type Recorded, recordedCalls } from "./calls.ts";
import type { JournalEntry } from "./format.ts";
import { recordedTasks, reportOn } from "./tasks.ts";

/** Stores a text that is too long for a result, and says where it can be read. */
type Save = (text: string) => string;

const POSSIBLY_RUN = failure(
  "Possibly run: the agent stopped after this call began and before its result was known. Check its effects before repeating it.",
);

/** Answers the calls that a crash left open, from what the journal knows and without running any. Gives those possibly run. */
export function recover(history: History, entries: readonly JournalEntry[], root: string, save?: Save): CallInfo[] {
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
  const results = calls.map(({ id }) => resultOf(byId.get(id), resultOfTasks, save));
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
    .filter(({ startedAt, end, call }) => startedAt && !end && call.footprint && !isProgram(call) && !call.rehearsal)
    .map(({ call }) => call);
}

function resultOf(
  recorded: Recorded | undefined,
  resultOfTasks: (id: CallId) => Result | undefined,
  save?: Save,
): Result {
  if (recorded?.end) return recorded.end.result;
  if (recorded?.startedAt && isProgram(recorded.call)) return programResult(recorded, save);
  if (recorded?.startedAt) return resultOfTasks(recorded.call.id) ?? POSSIBLY_RUN;
  if (!recorded?.children.length) return NOT_BEGUN;
  const lines = recorded.children.map((child) => {
    const text = textOf(resultOfTasks(child.call.id) ?? within(resultOf(child, resultOfTasks), 500, "see the trace"));
    return `${child.call.name} ${child.call.summary}: ${text}`;
  });
  return failure(`The agent stopped before this call had ended. Its parts:\n${lines.join("\n")}`);
}

/** The calls that possibly ran come first, because they are the ones that the model has to look into. */
function programResult(program: Recorded, save: Save | undefined): Result {
  const leavesOf = (it: Recorded): Recorded[] => (it.children.length > 0 ? it.children.flatMap(leavesOf) : [it]);
  const calls = program.children.flatMap(leavesOf).filter(({ call }) => !call.rehearsal);
  const actions = calls.filter(
    ({ call, startedAt }) => startedAt && kindOf(call.footprint ?? UNKNOWN) !== "observation",
  );
  const lines = (list: readonly Recorded[], status?: string): string[] =>
    list.filter(({ end }) => end?.status === status).map(({ call }) => callLine(call));
  return failure(
    [
      "The agent stopped before this program had ended, and its output is lost. It made no actions but those listed.",
      ...titledList("These actions possibly ran. Check their effects before repeating them:", lines(actions), save),
      ...titledList("These calls failed:", lines(calls, "failed"), save),
      ...titledList(RAN_ALREADY, lines(actions, "done"), save),
    ].join("\n"),
  );
}

function within(result: Result, limit: number, why = "the batch was too large"): Result {
  const text = textOf(result);
  if (text.length <= limit) return result;
  return {
    content: [{ type: "text", text: keepEnds(text, limit, why) }],
    isError: result.isError,
  };
}
