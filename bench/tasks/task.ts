import type { Calls, Contestant } from "../contestants.ts";
import type { Heat, Outcome } from "../heat.ts";
import type { Conversations } from "../model.ts";
import type { Target } from "../table.ts";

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
export interface Scenario extends Pick<Heat, "committed" | "files" | "shop"> {
  isRight(outcome: Outcome): boolean;
}

export interface Task {
  /** Every call is approved beforehand. */
  readonly isApproved?: true;
  readonly forms: readonly Form[];
  /** Nothing fails. This is the run that is counted and timed. */
  readonly smooth: Scenario;
  /** In each of these, one step is made to fail. */
  readonly faulty: readonly Scenario[];
  /** The same work without its commit, which each agent is then told to undo. */
  readonly undone?: Form["script"];
  /** `scoreOf` gives a contestant's score in its first form, if it ran. */
  targets?(scoreOf: (contestant: string) => Score | undefined): Target[];
}

export interface Score {
  readonly questions: number;
  readonly replies: number;
  readonly tokens: number;
  readonly toolMs: number;
  readonly modelledMs: number;
  readonly wrong: number;
  /** How many files still differ after the agent's own undo. It is absent if the agent has none. */
  readonly leftByUndo?: number;
}

/** The scripted model's final answers. It gives `STOPPED` as soon as it sees a step fail. */
export const [DONE, STOPPED] = ["Done.", "A step failed, so I stopped."];
