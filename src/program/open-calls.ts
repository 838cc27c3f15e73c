import { type CallId, textOf } from "../contract/call.ts";
import { listValue, type ToolValue } from "../contract/program.ts";
import { leavesOf } from "../dispatch/admit.ts";
import type { CallRunner, Outcome } from "../dispatch/runner.ts";
import type { Delivery } from "./worker/messages.ts";

/** What a program is told of one call. `causes` are the failed calls that it learns of when it sees the error. */
export type Answer = Delivery & { readonly causes?: readonly CallId[] };

export interface OpenCall {
  /** Counted from 0. */
  readonly index: number;
  readonly name: string;
  /** JSON text. */
  readonly input: string;
  answer: Answer | undefined;
}

/**
 * The calls that a program has made and not been answered. Answers go out in the order of the calls, whichever ends
 * first. So what a program does never depends on timing, and is what it would do if its calls ran one at a time.
 */
export class OpenCalls {
  readonly calls: OpenCall[] = [];
  nextIndex: number;
  readonly #causes = new Map<number, readonly CallId[]>();
  #wake = (): void => {};

  constructor(firstIndex = 0) {
    this.nextIndex = firstIndex;
  }

  add(name: string, input: string, answer?: Answer): OpenCall {
    const call = { index: this.nextIndex++, name, input, answer };
    this.calls.push(call);
    return call;
  }

  /** Call this when a call has got its answer, or has turned out to need consent. */
  noteChange(): void {
    this.#wake();
  }

  /** Only the latest caller is told, so that thousands of open calls need no promise each. */
  async until(isDone: () => unknown): Promise<void> {
    while (!isDone())
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
  }

  /** Removes the answered calls at the front, and returns what the program is to be told of them. */
  takeAnswered(): Delivery[] {
    const deliveries: Delivery[] = [];
    for (const { index, answer } of this.calls) {
      if (!answer) break;
      if (answer.causes) this.#causes.set(index, answer.causes);
      deliveries.push(answer);
    }
    this.calls.splice(0, deliveries.length);
    return deliveries;
  }

  /** The program knows of this failure now, so the calls that it makes from here on are not held back by it. */
  sawFailure(index: number, runner: CallRunner): void {
    runner.forgive(this.#causes.get(index) ?? []);
    this.#causes.delete(index);
  }
}

/** A call that passed a list resolves with a list of values, and throws if any of its calls did not succeed. */
export function answerOf(outcome: Outcome): Answer {
  const failed = leavesOf(outcome).filter(({ ending }) => ending.status !== "done");
  const [first] = failed;
  if (first) {
    const causes = failed.map(({ call, ending }) => (ending.status === "skipped" && ending.cause) || call.id);
    return { kind: first.ending.status === "denied" ? "denied" : "error", body: textOf(first.output), causes };
  }
  const value = wholeValueOf(outcome);
  if ("missing" in value) return { kind: "error", body: missingText(value) };
  return "json" in value ? { kind: "json", body: value.json } : { kind: "text", body: value.text };
}

export const missingText = ({ missing }: { missing: string }): string =>
  `The call succeeded, but a program cannot have its value: ${missing}.`;

function wholeValueOf(outcome: Outcome): ToolValue {
  return "children" in outcome ? listValue(outcome.children.map(wholeValueOf)) : (outcome.output.value ?? { text: "" });
}
