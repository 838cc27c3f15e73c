import { type AgentCore, createAgent } from "../../agent/agent.ts";
import type { AgentOptions } from "../../agent/options.ts";
import { setupFor } from "../../agent/runtime.ts";
import { type Call, failure, type Result, success, textOf } from "../../contract/call.ts";
import { messageOf, SuspendedError } from "../../contract/errors.ts";
import { type Fields, isRecord } from "../../contract/json.ts";
import { callsIn, isComplete, type Model, type Reply, type RequestBody, textIn } from "../../contract/model.ts";
import type { Tool } from "../../contract/tool.ts";
import { addUsage, formatCost, NO_USAGE, promptTokens, type Usage } from "../../contract/usage.ts";
import { Conversation } from "../../loop/conversation.ts";
import { callsPerReply, formatCount } from "../../terminal/text/format.ts";
import { visible, visibleLines } from "../../terminal/text/visible.ts";
import { audit } from "./audit.ts";
import type { Finding } from "./rules/findings.ts";

/** Probes the model and its server. `data` is what `--output json` prints. */
export async function checkServer(options: AgentOptions): Promise<{ data: Fields & { ok: boolean }; text: string }> {
  const agent = await createAgent({ ...options, exactTools: CANNED_TOOLS });
  const exchange = await probe(agent).finally(() => agent.close());
  const { model, parallel } = agent.status();

  const { replies, answer, usage, sent } = exchange;
  const verdicts = probeFindings(exchange, parallel, audit({ ...sent }, { parallel }).findings);
  const batches = replies.map(({ calls }) => calls.length).filter(Boolean);
  const average = callsPerReply({ calls: batches.reduce((a, b) => a + b, 0), repliesWithCalls: batches.length });
  const ok = verdicts.every((finding) => finding.ok);
  // The rest of a gateway's address may hold a token.
  const server = new URL(agent.runtime.endpoint.client.baseURL).origin;
  const wasParallel = batches.some((calls) => calls > 1);
  return {
    data: { ok, model, server, parallel: wasParallel, calls_per_reply: average, verdicts, replies, answer, usage },
    text: probeText(exchange, verdicts, `${model} at ${server}`, average),
  };
}

const QUESTION = "What's the weather in SF and NYC, and what time is it there?";

const CANNED = [
  {
    name: "get_weather",
    description: "Returns the current weather in one place. Use it when asked about conditions there now.",
    argument: "location",
    meaning: "A city and its state or country, such as San Francisco, CA",
    answer: (place: string): string =>
      /new york|nyc/i.test(place) ? `${place}: 45°F, clear` : `${place}: 68°F, partly cloudy`,
  },
  {
    name: "get_time",
    description: "Returns the current time in one time zone. Use it when asked what time it is somewhere.",
    argument: "timezone",
    meaning: "An IANA name, such as America/New_York",
    answer: (zone: string): string => (/new.york|eastern|e[sd]t/i.test(zone) ? `${zone}: 5:30 PM` : `${zone}: 2:30 PM`),
  },
];

/** These tools are strict like the agent's own, so that a server without strict tools fails the probe too. */
const CANNED_TOOLS: Tool[] = CANNED.map(({ name, description, argument, meaning }) => ({
  name,
  description,
  inputSchema: {
    type: "object",
    properties: { [argument]: { type: "string", description: meaning } },
    required: [argument],
    additionalProperties: false,
  },
  strict: true,
  origin: "check",
  touches: "nothing",
  prepare: (input) => ({
    kind: "runnable",
    summary: "",
    footprint: { reads: [] },
    run: async () => cannedResult({ name, input }),
  }),
}));

function cannedResult({ name, input }: Pick<Call, "name" | "input">): Result {
  const tool = CANNED.find((it) => it.name === name);
  if (!tool) return failure(`There is no tool named ${name}. Use get_weather or get_time.`);
  const value = isRecord(input) ? input[tool.argument] : undefined;
  if (typeof value !== "string" || !value.trim()) return failure(`${name} needs ${tool.argument}, as a string.`);
  return success(`${tool.answer(value)} (canned test data, not a real reading)`);
}

/** The question needs four calls, so a model that makes one call at a time needs five replies. */
const MAX_REPLIES = 8;

interface ProbeReply {
  readonly stop_reason: string;
  readonly calls: readonly (Call & { readonly result: string; readonly is_error: boolean })[];
}

interface Exchange {
  readonly replies: readonly ProbeReply[];
  readonly answer: string;
  readonly usage: Usage;
  /** The last request, which holds all the earlier ones. */
  readonly sent?: RequestBody;
  /** Why a request that carried results failed. */
  readonly error?: string;
}

/** Asks the question of an agent that has the canned tools, and records the exchange. Rejects if no reply comes. */
async function probe({ runtime, dispatcher, session }: AgentCore): Promise<Exchange> {
  const replies: Reply[] = [];
  let sent: RequestBody | undefined;
  let failure: unknown;
  // The loop would recover from a cut or empty reply, and hide it. The probe is there to report it, so it stops.
  const model: Model = {
    async send(body, watcher) {
      const last = replies.at(-1);
      if (last && !(isComplete(last.stopReason) && callsIn(last.content).length > 0)) throw new SuspendedError();
      sent = body;
      const reply = await runtime.model.send(body, watcher).catch((error: unknown) => {
        failure = error;
        throw new SuspendedError();
      });
      replies.push(reply);
      return reply;
    },
  };
  // The user's and the project's instructions are left out, so that the probe is the same everywhere.
  const settings = { ...runtime.settings, options: { ...runtime.settings.options, config: false, project: false } };
  const setup = setupFor({ ...runtime, settings, model }, dispatcher, session.history);
  await new Conversation({ ...setup, maxTurns: MAX_REPLIES, contextWindow: () => Infinity }).send({ text: QUESTION });

  const last = replies.at(-1);
  if (!last) throw failure;
  return {
    replies: replies.map(probeReplyOf),
    answer: callsIn(last.content).length === 0 ? textIn(last.content).trim() : "",
    usage: replies.reduce((sum, { usage }) => addUsage(sum, usage), NO_USAGE),
    sent,
    error: failure === undefined ? undefined : messageOf(failure),
  };
}

function probeReplyOf({ stopReason, content }: Reply): ProbeReply {
  const calls = callsIn(content).map((call) => {
    const result = cannedResult(call);
    return { ...call, result: textOf(result), is_error: result.isError };
  });
  return { stop_reason: stopReason, calls };
}

interface ProbeFinding {
  readonly name: string;
  readonly ok: boolean;
  readonly detail: string;
}

/** Judges each thing that the agent needs from a model and its server. `findings` come from the last request. */
function probeFindings(exchange: Exchange, parallel: boolean, findings: readonly Finding[]): ProbeFinding[] {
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

function probeText(
  exchange: Exchange,
  verdicts: readonly ProbeFinding[],
  target: string,
  average: number | null,
): string {
  const rounds = exchange.replies.flatMap(({ calls }, index) =>
    calls.length === 0
      ? []
      : [
          "",
          `Reply ${index + 1}: ${formatCount(calls.length, "call")}`,
          ...calls.map(({ name, input, result }) => `  ${name} ${JSON.stringify(input)} → ${result}`),
        ],
  );
  const isFit = verdicts.every(({ ok }) => ok);
  const isOnlySlow = verdicts.every(({ ok, name }) => ok || name === "parallel");
  return [
    visibleLines([`Asked ${target}: ${QUESTION}`, ...rounds]),
    ...(exchange.answer ? [`Answer, from canned results:\n${visible(exchange.answer).replace(/^(?=.)/gm, "  ")}`] : []),
    visibleLines(verdicts.map(({ ok, detail }) => `${ok ? "✓" : "✗"} ${detail}`)),
    visibleLines([
      `Average calls per reply: ${average?.toFixed(1) ?? "none"}. Cost: ${formatCost(exchange.usage.cost_usd)}.`,
      isFit
        ? "This model and server are fit to use."
        : isOnlySlow
          ? "This model and server work, but without parallel calls."
          : "This model and server are not fit to use.",
    ]),
  ].join("\n\n");
}
