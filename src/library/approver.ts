import { addAbortListener } from "node:events";
import * as z from "zod";
import { messageOf } from "../contract/errors.ts";
import type { Warn } from "../contract/event.ts";
import type { Answer, Approver, Question } from "../contract/gate.ts";
import { publicCall } from "./events.ts";
import type { Approve, PendingCall } from "./types.ts";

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
        const listener = addAbortListener(signal, () => resolve([]));
        void decide(questions, signal)
          .catch((error) => {
            if (!signal.aborted) warn(`Nothing was approved, because approve failed: ${messageOf(error)}`);
            return [];
          })
          .then(resolve)
          .finally(() => listener[Symbol.dispose]());
      }),
  };
}

function pendingCall({ call, preview, concern, task }: Question): PendingCall {
  return {
    ...publicCall(call),
    summary: call.summary,
    preview: preview.kind === "diff" ? preview.hunks : preview.text,
    ...(concern && { concern }),
    ...(task && { task: task.id }),
  };
}
