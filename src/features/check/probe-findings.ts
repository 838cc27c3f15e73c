import { isComplete } from "../../contract/model.ts";
import { promptTokens } from "../../contract/usage.ts";
import { formatCount } from "../../terminal/text/format.ts";
import type { Exchange } from "./probe.ts";
import type { Finding } from "./rules/findings.ts";

export interface ProbeFinding {
  readonly name: string;
  readonly ok: boolean;
  readonly detail: string;
}

/** Judges each thing that the agent needs from a model and its server. `findings` come from the last request. */
export function probeFindings(exchange: Exchange, parallel: boolean, findings: readonly Finding[]): ProbeFinding[] {
  const { replies, answer, usage, error } = exchange;
  const calls = replies.flatMap((reply) => reply.calls);
  const maxCalls = Math.max(...replies.map((reply) => reply.calls.length));
  const invalid = calls.find(({ is_error }) => is_error);
  const cut = replies.find((reply) => reply.calls.length > 0 && !isComplete(reply.stop_reason));
  const last = replies.at(-1);
  const finding = (name: string, fault: string | false | undefined, detail: string): ProbeFinding => ({
    name,
    ok: !fault,
    detail: fault || detail,
  });

  const ofCalls = [
    parallel
      ? finding(
          "parallel",
          maxCalls < 2 && "The calls did not come in parallel: each reply had one.",
          `The calls came in parallel, up to ${maxCalls} in one reply.`,
        )
      : finding(
          "single",
          maxCalls > 1 && `One reply had ${maxCalls} calls, despite disable_parallel_tool_use.`,
          "The calls came one at a time, as asked.",
        ),
    finding(
      "inputs",
      invalid && `A call was invalid: ${invalid.result}`,
      "Every call named an offered tool and had its argument.",
    ),
    finding(
      "results",
      cut
        ? `A reply with calls stopped with ${cut.stop_reason}, so they got no results.`
        : error && `The request with the results failed. ${error}`,
      "The server took each reply's results in one message.",
    ),
  ];
  const unfinished = last?.calls.length
    ? "The model never got to an answer."
    : last?.stop_reason !== "end_turn"
      ? `The last reply stopped with ${last?.stop_reason}, not end_turn.`
      : !answer && "The last reply had no text.";
  const [formatError] = findings.filter(({ level }) => level === "error");
  return [
    finding(
      "calls",
      calls.length === 0 && "The model called no tool. The server may be dropping `tools`.",
      `The model made ${formatCount(calls.length, "call")}.`,
    ),
    ...(calls.length > 0 ? ofCalls : []),
    finding("answer", unfinished, "The model ended its turn with an answer."),
    finding(
      "usage",
      (promptTokens(usage) === 0 || usage.output_tokens === 0) &&
        "The server reports no token counts, which cost limits and compaction need.",
      "The server streams its replies and counts tokens.",
    ),
    finding(
      "format",
      formatError && `What was sent has a fault at ${formatError.place}: ${formatError.problem}`,
      "What was sent passes the format check.",
    ),
  ];
}
