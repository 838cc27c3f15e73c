import type { Citation } from "../contract/event.ts";
import type { Message } from "../contract/model.ts";
import type { History } from "./history.ts";
import type { Streak } from "./stops.ts";

/** What the loop counts and collects during one turn. */
export interface Tally extends Streak {
  replies: number;
  /** How often the model has been asked to repair its answer. */
  repairs: number;
  /** The history holds more than `unseen` and a summary that was just made, so a new summary could shorten it. */
  mayCompact: boolean;
  summaryFailed?: boolean;
  /** The user's input that no reply has followed yet. */
  unseen: Message[];
  /** The text of the paused replies that the next one continues. */
  pausedText: string;
  readonly sources: Map<string, Citation>;
}

/** The counts of a suspended turn as plain data, so that its limits still hold when it continues. `map` stores this. */
export interface TurnProgress extends Pick<Tally, "replies" | "repeats" | "stopReason" | "mayCompact" | "pausedText"> {
  readonly repairs?: number;
  readonly sources: readonly Citation[];
  /** How many calls of each tool have failed. */
  readonly failures: readonly (readonly [string, number])[];
}

export function newTally(history: History, progress?: TurnProgress): Tally {
  const { replies = 0, repeats = 0, repairs = 0, stopReason, pausedText = "", sources = [] } = progress ?? {};
  return {
    ...{ replies, repeats, repairs, stopReason, pausedText },
    mayCompact: progress?.mayCompact ?? history.messages.length > 0,
    unseen: [],
    sources: new Map(sources.map((source) => [source.url, source])),
  };
}

export function progressOf(tally: Tally, failures: ReadonlyMap<string, number>): TurnProgress {
  const { unseen: _, summaryFailed: __, sources, ...counts } = tally;
  return { ...counts, sources: [...sources.values()], failures: [...failures] };
}
