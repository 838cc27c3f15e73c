import { setMaxListeners } from "node:events";
import * as z from "zod";
import { parseFields } from "../../tools/sources/defined/tool.ts";
import { count } from "../config/tool-schema.ts";
import { type CallInfo, stateFields } from "../contract/call.ts";
import { messageOf, UsageError } from "../contract/errors.ts";
import type { AgentEvent as CoreEvent, Emit, Warn } from "../contract/event.ts";
import { STRATEGIES } from "../contract/footprint.ts";
import type { Answer, Approver, Question } from "../contract/gate.ts";
import type { Call } from "../contract/published.ts";
import { onAbort } from "../contract/waiting.ts";
import type { AgentEvent, Approve, PendingCall } from "./types.ts";

const callback = <Signature>() => z.custom<Signature>((value) => typeof value === "function", "must be a function.");

export const abortSignal = z.custom<AbortSignal>((value) => value instanceof AbortSignal, "must be an AbortSignal.");

/** The options that `runBatch` and `createAgent` share. */
export const sharedOptions = z.object({
  tools: z.array(z.unknown()),
  approve: callback<Approve>(),
  signal: abortSignal,
  onEvent: callback<(event: AgentEvent) => unknown>(),
  strategy: z.enum(STRATEGIES),
  concurrency: count,
  cwd: z.string(),
  programs: z.boolean(),
});

/** A JavaScript caller has no compiler to catch a misspelt `deny` or `readOnly`, so an unknown option is an error. */
export function parseOptions<Schema extends z.ZodType>(
  caller: string,
  schema: Schema,
  options: unknown,
): z.output<Schema> {
  try {
    return parseFields(schema, options);
  } catch (error) {
    throw new UsageError(`${caller}: ${messageOf(error)}`);
  }
}

/** Joins signals without adding listeners to them. Node would print a warning if many runs listened to one signal. */
export function anySignal(...signals: (AbortSignal | undefined)[]): AbortSignal {
  const joined = AbortSignal.any(signals.filter((signal) => signal !== undefined));
  setMaxListeners(0, joined);
  sources.set(joined, signals);
  return joined;
}

/** Node holds the sources of a joined signal weakly, and an `AbortSignal.timeout()` that is collected never fires. */
const sources = new WeakMap<AbortSignal, unknown>();

/** Passes events on to the caller's `onEvent`. A listener that throws or rejects must not break a batch halfway. */
export function emitterFor(onEvent?: (event: AgentEvent) => unknown): Emit {
  const deliver = async (event: CoreEvent): Promise<unknown> => {
    const published = onEvent && publicEvent(event);
    return published && onEvent(published);
  };
  return (event) => void deliver(event).catch(() => {});
}

/** The input is a copy, so that a listener cannot change what was validated and is about to run. */
function publicCall({ id, name, input, parent, toolset }: CallInfo): Call {
  return { id, name, input: structuredClone(input), ...(parent && { parent }), ...(toolset && { toolset }) };
}

/** The core's events serve the REPL and change with it. Only these few are published. */
function publicEvent(event: CoreEvent): AgentEvent | undefined {
  switch (event.type) {
    case "call":
      return { type: "call", ...publicCall(event.call) };
    case "call_state":
      return { type: "call_state", id: event.id, ...stateFields(event.state) };
    case "call_progress":
      return { type: "call_progress", id: event.id, line: event.line };
    case "notice":
      return { type: "notice", level: event.level, text: event.text };
    case "text":
      return { type: "text", text: event.text };
    case "retry":
      return { type: "retry", attempt: event.attempt, wait_ms: event.waitMs, reason: event.reason };
    case "reply":
      return { type: "reply", stop_reason: event.stopReason, text: event.text, usage: { ...event.usage } };
    case "task":
      return { type: "task", task: event.task.id, call: event.task.call, title: event.task.title };
    case "task_event": {
      const inner = publicEvent(event.event);
      return inner && { type: "task_event", task: event.task, event: inner };
    }
    case "task_end":
      return { type: "task_end", task: event.task, status: event.ending.status, answer: event.ending.answer };
    default:
      return undefined;
  }
}

const decisionSchema = z.preprocess(
  (value) => (typeof value === "boolean" ? { approved: value } : value),
  z.strictObject({ approved: z.boolean(), reason: z.string().optional() }),
);

/** Puts the caller's `approve` behind the gate. Returning no answers denies the calls as if nobody could be asked. */
export function approverFrom(approve: Approve, warn: Warn): Approver {
  const decide = async (questions: readonly Question[], signal: AbortSignal): Promise<Answer[]> => {
    const decision: unknown = await approve(questions.map(pendingCall), { signal });
    const choices: unknown[] = Array.isArray(decision) ? [...decision] : questions.map(() => decision);
    const parsed = z.array(decisionSchema).length(questions.length).safeParse(choices).data;
    if (!parsed)
      throw new Error(`it must return a boolean or { approved, reason }, or a list of ${questions.length} of them`);
    return questions.map(({ call: { id } }, index) => {
      const { approved, reason } = parsed[index] ?? {};
      return approved ? { id, choice: "approve" } : { id, choice: "deny", reason };
    });
  };
  return {
    ask: (questions, signal) =>
      new Promise((resolve) => {
        // The caller's function may ignore the signal, and an aborted run must not wait for it.
        const stopListening = onAbort(signal, () => resolve([]));
        void decide(questions, signal)
          .catch((error) => {
            if (!signal.aborted) warn(`Nothing was approved, because approve failed: ${messageOf(error)}`);
            return [];
          })
          .then(resolve)
          .finally(stopListening);
      }),
  };
}

function pendingCall({ call, preview, concern, task, rehearsed }: Question): PendingCall {
  return {
    ...publicCall(call),
    summary: call.summary,
    preview: preview.kind === "diff" ? preview.hunks : preview.text,
    ...(concern && { concern }),
    ...(task && { task: task.id }),
    ...(rehearsed && { rehearsed }),
  };
}
