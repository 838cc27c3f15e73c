import { addAbortListener } from "node:events";
import { messageOf } from "../contract/errors.ts";
import type { Warn } from "../contract/event.ts";
import type { Answer, Approver, Question } from "../contract/gate.ts";
import { publicCall } from "./events.ts";
import type { Approve, PendingCall } from "./types.ts";

/** Puts the caller's `approve` behind the gate. Returning no answers denies the calls as if nobody could be asked. */
export function approverFrom(approve: Approve, warn: Warn): Approver {
  const decide = async (questions: readonly Question[], signal: AbortSignal): Promise<Answer[]> => {
    const decision: unknown = await approve(questions.map(pendingCall), { signal });
    const choices: unknown[] = Array.isArray(decision) ? [...decision] : questions.map(() => decision);
    if (choices.length !== questions.length || choices.some((choice) => typeof choice !== "boolean")) {
      throw new Error(`it must return a boolean, or a list of ${questions.length} of them`);
    }
    return questions.map(({ call }, index) => ({ id: call.id, choice: choices[index] ? "approve" : "deny" }));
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
