import { type CallId, textOf } from "../contract/call.ts";
import { listValue, type ToolValue } from "../contract/program.ts";
import { type CallRunner, leavesOf, type Outcome } from "../dispatch/runner.ts";
import type { Delivery } from "./worker/messages.ts";

/** What a program is told of one call. `causes` are the failed calls that it learns of when it sees the error. */
export interface Answer {
  readonly delivery: Delivery;
  readonly causes?: readonly CallId[];
}

export interface OpenCall {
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
  readonly #calls = new Map<number, OpenCall>();
  readonly #causes = new Map<number, readonly CallId[]>();
  readonly #runner: CallRunner;
  #first: number;
  #watcher: { readonly call: OpenCall; resolve(): void } | undefined;

  constructor(runner: CallRunner, firstIndex = 0) {
    this.#runner = runner;
    this.#first = firstIndex;
  }

  get first(): OpenCall | undefined {
    return this.#calls.get(this.#first);
  }

  get nextIndex(): number {
    return this.#first + this.#calls.size;
  }

  all(): OpenCall[] {
    return [...this.#calls.values()];
  }

  add(name: string, input: string, answer?: Answer): OpenCall {
    const call = { index: this.nextIndex, name, input, answer };
    this.#calls.set(call.index, call);
    return call;
  }

  setAnswer(call: OpenCall, answer: Answer): void {
    call.answer = answer;
    if (this.#watcher?.call === call) this.#watcher.resolve();
  }

  /** Only the latest caller is told, so that thousands of open calls need no promise each. */
  whenAnswered(call: OpenCall): Promise<void> {
    return new Promise((resolve) => {
      this.#watcher = { call, resolve };
      if (call.answer) resolve();
    });
  }

  /** Removes the answered calls at the front, and returns what the program is to be told of them. */
  takeAnswered(): Delivery[] {
    const deliveries: Delivery[] = [];
    for (let answer = this.first?.answer; answer; answer = this.first?.answer) {
      if (answer.causes) this.#causes.set(this.#first, answer.causes);
      deliveries.push(answer.delivery);
      this.#calls.delete(this.#first++);
    }
    return deliveries;
  }

  /** The program knows of this failure now, so the calls that it makes from here on are not held back by it. */
  sawFailure(index: number): void {
    this.#runner.forgive(this.#causes.get(index) ?? []);
    this.#causes.delete(index);
  }
}

/** A call that passed a list resolves with a list of values, and throws if any of its calls did not succeed. */
export function answerOf(index: number, outcome: Outcome): Answer {
  const failed = leavesOf(outcome).filter(({ ending }) => ending.status !== "done");
  const [first] = failed;
  if (first) {
    const causes = failed.map(({ call, ending }) => (ending.status === "skipped" && ending.cause) || call.id);
    return { delivery: { index, error: textOf(first.output), denied: first.ending.status === "denied" }, causes };
  }
  const value = wholeValueOf(outcome);
  return { delivery: "missing" in value ? { index, error: missingText(value), denied: false } : { index, ...value } };
}

export const missingText = ({ missing }: { missing: string }): string =>
  `The call succeeded, but a program cannot have its value: ${missing}.`;

function wholeValueOf(outcome: Outcome): ToolValue {
  return "children" in outcome ? listValue(outcome.children.map(wholeValueOf)) : (outcome.output.value ?? { text: "" });
}
