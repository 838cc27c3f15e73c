import { type CallId, type CallInfo, failure, isProgram, type Result, textOf } from "../contract/call.ts";
import { kindOf, UNKNOWN } from "../contract/footprint.ts";
import { callsIn } from "../contract/model.ts";
import { callLine, RAN_ALREADY, titledList } from "../contract/program.ts";
import { delegationResult, type TaskReport } from "../contract/task.ts";
import { fairShare, keepEnds } from "../contract/text.ts";
import { BATCH_LIMIT, RESULT_LIMIT } from "../contract/tool.ts";
import type { History } from "../loop/history.ts";
import { NOT_BEGUN, resultsMessage } from "../loop/messages.ts";
import { type RecordedCall, type RecordedTask, type TimedRecord, Timeline } from "./timeline.ts";

/** Stores a text that is too long for a result, and says where it can be read. */
type Save = (text: string) => string;

const POSSIBLY_RUN = failure(
  "Possibly run: the agent stopped after this call began and before its result was known. Check its effects before repeating it.",
);

/** Follows a conversation's records, and keeps those since the last request. Only these can be left open by a crash. */
export class LatestRound {
  timeline = new Timeline({ keepsText: true });
  /** A timeline has only the text of a result, so the whole ones are kept beside it. */
  readonly results = new Map<CallId, Result>();

  constructor(past: readonly TimedRecord[] = []) {
    for (const record of past) this.take(record);
  }

  take(record: TimedRecord): void {
    if (record.type === "request") {
      this.timeline = new Timeline({ keepsText: true });
      this.results.clear();
    } else if (record.type === "result") this.results.set(record.id, record.result);
    this.timeline.take(record);
  }
}

/** Answers the calls that a crash left open, from what the journal knows and without running any. Gives those possibly run. */
export function recover(history: History, { timeline, results }: LatestRound, root: string, save?: Save): CallInfo[] {
  const last = history.messages.at(-1);
  const calls = last?.role === "assistant" ? callsIn(last.content) : [];
  if (calls.length === 0) return [];
  const byId = new Map(timeline.calls.map((it) => [it.call.id, it]));

  function resultOfTasks(id: CallId): Result | undefined {
    const reports = timeline.tasks.filter(({ task }) => task.call === id).map((it) => reportOn(it, root));
    if (reports.length === 0) return undefined;
    const { content, isError, shorten } = delegationResult(reports, () => "the user's trace has all of it");
    return { isError, content: shorten ? [{ type: "text", text: shorten(RESULT_LIMIT) }] : content };
  }

  function resultOf(id: CallId): Result {
    const [recorded, known] = [byId.get(id), results.get(id)];
    if (!recorded || known) return known ?? NOT_BEGUN;
    if (recorded.status === "possibly_run")
      return isProgram(recorded.call) ? programResult(recorded, save) : (resultOfTasks(id) ?? POSSIBLY_RUN);
    if (recorded.children.length === 0) return NOT_BEGUN;
    const lines = recorded.children.map(({ call }) => {
      const result = resultOfTasks(call.id) ?? within(resultOf(call.id), 500, "see the trace");
      return `${call.name} ${call.summary}: ${textOf(result)}`;
    });
    return failure(`The agent stopped before this call had ended. Its parts:\n${lines.join("\n")}`);
  }

  const whole = calls.map(({ id }) => resultOf(id));
  const lengths = whole.map((result) => textOf(result).length);
  const share = Math.max(200, fairShare(lengths, BATCH_LIMIT));
  const fitting = whole.map((result) => within(result, share, "the batch was too large"));
  history.add(resultsMessage(calls, fitting));
  const open = timeline.callsWithTasks().flatMap(({ status, call }) => (status === "possibly_run" ? call : []));
  return open.filter((call) => call.footprint && !isProgram(call) && !call.rehearsal);
}

function reportOn({ task: { title }, timeline, ending }: RecordedTask, root: string): TaskReport {
  const hasBegun = timeline.firstAt !== undefined;
  const message = `The agent stopped before this task ${hasBegun ? "had ended" : "began"}. It is not run again.`;
  return { title, status: "interrupted", answer: "", ...(ending ?? { message }), ...timeline.effects(root) };
}

/** The calls that possibly ran come first, because they are the ones that the model has to look into. */
function programResult(program: RecordedCall, save: Save | undefined): Result {
  const leavesOf = (it: RecordedCall): RecordedCall[] =>
    it.children.length > 0 ? it.children.flatMap(leavesOf) : [it];
  const calls = program.children.flatMap(leavesOf).filter(({ call }) => !call.rehearsal);
  const actions = calls.filter(
    (it) => it.startedAt !== undefined && kindOf(it.call.footprint ?? UNKNOWN) !== "observation",
  );
  const listed = (title: string, list: readonly RecordedCall[], wanted: RecordedCall["status"]): string[] => {
    const lines = list.filter(({ status }) => status === wanted).map(({ call }) => callLine(call));
    return titledList(title, lines, save);
  };
  return failure(
    [
      "The agent stopped before this program had ended, and its output is lost. It made no actions but those listed.",
      ...listed("These actions possibly ran. Check their effects before repeating them:", actions, "possibly_run"),
      ...listed("These calls failed:", calls, "failed"),
      ...listed(RAN_ALREADY, actions, "done"),
    ].join("\n"),
  );
}

function within(result: Result, limit: number, why: string): Result {
  const text = textOf(result);
  if (text.length <= limit) return result;
  return { content: [{ type: "text", text: keepEnds(text, limit, why) }], isError: result.isError };
}
