import type { Calls, Contestant } from "../contestants.ts";
import type { Heat, Outcome } from "../heat.ts";
import type { Conversations } from "../model.ts";

/** One way to do a task. */
export interface Form {
  readonly name: string;
  /** Without this, every contestant uses the form. */
  readonly families?: readonly Contestant["family"][];
  /** What a user has to put in our config first. */
  readonly config?: object;
  script(calls: Calls): Conversations;
}

/** The files that a run starts with, and what it must leave behind and answer. */
export interface Scenario extends Pick<Heat, "committed" | "files"> {
  isRight(outcome: Outcome): boolean;
}

export interface Task {
  readonly title: string;
  readonly forms: readonly Form[];
  /** Nothing fails. This is the run that is counted and timed. */
  readonly smooth: Scenario;
  /** In each of these, one step is made to fail. */
  readonly faulty: readonly Scenario[];
}

/** The scripted model's final answers. It gives `STOPPED` as soon as it sees a step fail. */
export const [DONE, STOPPED] = ["Done.", "A step failed, so I stopped."];
