import { RunRecord } from "../../agent/run.ts";
import { setupFor } from "../../agent/runtime.ts";
import type { CallId, CallInfo } from "../../contract/call.ts";
import type { KnownFile } from "../../contract/changes.ts";
import type { Emit, TurnOutcome } from "../../contract/event.ts";
import { kindOf } from "../../contract/footprint.ts";
import type { Journal, JournalRecord, UndoCopies } from "../../contract/journal.ts";
import type { Model } from "../../contract/model.ts";
import { newDispatcher } from "../../dispatch/dispatcher.ts";
import { Conversation } from "../../loop/conversation.ts";
import { History } from "../../loop/history.ts";
import type { ConversationSetup, UserInput } from "../../loop/turn.ts";
import type { MapJournal } from "../../session/map-journal.ts";
import { recover } from "../../session/recover.ts";
import { unapprovedText } from "../../terminal/print/status.ts";
import type { MapState } from "./map-state.ts";
import { type RowContext, rowModel } from "./row-model.ts";
import type { Row } from "./rows.ts";
import type { RowProgress, RowResult } from "./state-log.ts";

const RESUME_PROMPT =
  "The work above was cut short or did not succeed. Finish it now, and give the final answer. Do not repeat an action that succeeded; a call that was denied or not executed may be made again.";

/** Takes one row's conversation as far as it can go now. It returns nothing if the row has to go on later. */
export async function advanceRow(context: RowContext, row: Row): Promise<RowResult | undefined> {
  const { batchQueue, interrupts } = context;
  const prompt = context.promptOf(row);
  if (!prompt.trim()) return { error: "The row's values are empty, so there is no prompt." };
  const journal = new RowJournal(context.state, context.mapJournal, row.key, interrupts.interrupted);
  const { progress } = journal;
  const history = new History(journal, journal.past);
  const input =
    journal.past.length === 0
      ? firstInput(prompt, context.opening)
      : resumeInput(journal, history, context.agent.dispatcher.root);
  if (context.retryUncertain) progress.uncertain = undefined;
  if (progress.uncertain) return uncertainResult(progress.uncertain);

  const model = rowModel(context, row, progress);
  const conversation = new Conversation(setupOf(context, row, journal, history, model));
  const saved = progress.tally && { ...progress.tally, repairs: progress.repairs };
  const outcome = await conversation.send(input, { progress: saved, interrupts });

  const { suspended } = model;
  if (suspended || outcome.status === "interrupted") {
    // Without a new reply or request, saving would only discard the reply that a batch may have left for this row.
    if (suspended?.request || journal.hasNewReply) {
      const { repairs, ...tally } = conversation.progress ?? {};
      Object.assign(progress, { parked: suspended !== undefined, repairs, tally });
      journal.save();
    }
    if (suspended?.request) await batchQueue.add(suspended.request, interrupts.interrupted);
    return progress.uncertain ? uncertainResult(progress.uncertain) : undefined;
  }

  const result = resultOf(context, outcome, progress);
  if ("error" in result && progress.acted) {
    // The counts are cleared, so that the next run continues from here with every limit reset.
    Object.assign(progress, { denied: undefined, repairs: undefined, misses: undefined, tally: undefined });
    journal.save();
  }
  return result;
}

/** A cache entry can end only where a block does, so the template's opening is a block of its own. */
function firstInput(text: string, opening: string | undefined): UserInput {
  const rest = opening ? text.slice(opening.length + 1) : "";
  return opening && rest.trim() ? { text, parts: [opening, rest] } : { text };
}

/** A suspended row sends its request as it is. Any other row first gets results for the calls that were left open. */
function resumeInput(journal: RowJournal, history: History, root: string): UserInput | undefined {
  const wasSuspended = journal.progress.parked;
  journal.progress.parked = undefined;
  if (wasSuspended) return undefined;
  const entries = journal.past.map((record, index) => ({ ...record, n: index + 1, at: 1 }));
  journal.markUncertain(recover(history, entries, root).filter(isAction));
  return { text: RESUME_PROMPT };
}

function setupOf(
  context: RowContext,
  row: Row,
  journal: RowJournal,
  history: History,
  model: Model,
): ConversationSetup {
  const { runtime, dispatcher } = context.agent;
  const { outputSchema } = runtime;
  const { progress } = journal;
  const emit = notingDenials(context.listenerFor(row), progress);
  const setup = setupFor(runtime, newDispatcher({ ...dispatcher, journal, emit }), history);
  return {
    ...setup,
    model,
    // If a tool were forced again when the row is taken up, it would act twice.
    options: (isFirst) => setup.options(isFirst && !progress.acted),
    // The model's thinking is signed together with the prefix, so a row keeps the one that it began with.
    prefix: async () => (history.basis ? { prefix: history.prefix, basis: history.basis } : context.prefix),
    // A row with a denied call fails whatever it answers, so its answer is not worth a repair.
    answerRule: outputSchema && {
      check: (messages) => (progress.denied ? { text: "" } : outputSchema.check(messages)),
    },
  };
}

/** Marks the row as failed when a call is denied, unless a rule denied it, which is what the user asked for. */
function notingDenials(listen: Emit, progress: RowProgress): Emit {
  const record = new RunRecord();
  return (event) => {
    record.take(event);
    if (event.type === "call_state" && event.state.status === "denied") {
      if (event.state.by === "nobody") progress.denied = unapprovedText(record.unapproved);
      if (event.state.by === "user") progress.denied ??= "You denied one of this row's calls.";
    }
    listen(event);
  };
}

function resultOf(
  { agent }: RowContext,
  outcome: Exclude<TurnOutcome, { status: "interrupted" }>,
  { denied, acted }: RowProgress,
): RowResult {
  if (denied) return { error: denied };
  if (outcome.status !== "finished") return { error: outcome.message };
  const { text, sources } = outcome;
  if (!text.trim() && !acted) return { error: "The model gave no answer." };
  return { json: agent.runtime.outputSchema ? text : JSON.stringify(text), ...(sources.length > 0 && { sources }) };
}

const uncertainResult = (actions: string): RowResult => ({
  error: `Possibly run when the job stopped, and not run again: ${actions}. Check what it did, then pass --retry-uncertain.`,
  uncertain: true,
});

const isAction = ({ footprint }: CallInfo): boolean => footprint !== undefined && kindOf(footprint) !== "observation";

/** A row's journal. It holds records in memory until the row acts or is suspended, which most rows never do. */
class RowJournal implements Journal {
  readonly past: readonly JournalRecord[];
  /** This is saved together with the records, so that the two always agree. */
  readonly progress: RowProgress;
  /** Whether a reply has arrived since this run started or resumed the row. */
  hasNewReply = false;
  readonly #state: MapState;
  readonly #mapJournal: MapJournal;
  readonly #key: string;
  readonly #interrupted: AbortSignal;
  readonly #actions = new Map<CallId, CallInfo>();
  #held: JournalRecord[] = [];

  constructor(state: MapState, mapJournal: MapJournal, key: string, interrupted: AbortSignal) {
    ({ records: this.past, progress: this.progress } = state.savedOf(key));
    this.#state = state;
    this.#mapJournal = mapJournal;
    this.#key = key;
    this.#interrupted = interrupted;
  }

  append(record: JournalRecord): void {
    // A row is a single turn, however often it is suspended and taken up again.
    if (record.type === "turn" || record.type === "turn_end") return;
    if (record.type === "changes" || record.type === "changes_end") {
      this.#mapJournal.noteChanges(this.#key, record);
      return;
    }
    if (record.type === "hook") {
      this.#mapJournal.noteHook(record);
      return;
    }
    const action = "id" in record ? this.#actions.get(record.id) : undefined;
    if (action && record.type === "intent") this.#mapJournal.noteStart(this.#key, action);
    this.#held.push(record);
    if (record.type === "reply" && record.stopReason !== "abandoned") this.hasNewReply = true;
    if (record.type === "call" && isAction(record.call)) this.#actions.set(record.call.id, record.call);
    if (record.type !== "result") return;
    if (action) this.#mapJournal.noteEnd(this.#key, record);
    if (action && record.status === "failed" && this.#interrupted.aborted) this.markUncertain([action]);
    if (this.progress.acted) this.save();
  }

  /** The dispatcher calls this only just before an action starts, so it also marks the row as having acted. */
  async commit(): Promise<void> {
    this.progress.acted = true;
    this.save();
    await Promise.all([this.#state.log.commit(), this.#mapJournal.commit()]);
  }

  get undo(): UndoCopies {
    return this.#mapJournal.undo;
  }

  noteFile(path: string, known: KnownFile): void {
    this.progress.known ??= {};
    this.progress.known[path] = known;
  }

  knownFiles(): Iterable<readonly [string, KnownFile]> {
    return Object.entries(this.progress.known ?? {});
  }

  /** Records that these actions started and that their effect is unknown. */
  markUncertain(actions: readonly CallInfo[]): void {
    const named = actions.map(({ name, summary }) => `${name} ${summary}`.trim());
    this.progress.uncertain = [this.progress.uncertain, ...named].filter(Boolean).join("; ") || undefined;
  }

  save(): void {
    this.#state.saveSteps(this.#key, this.#held.splice(0), this.progress);
  }
}
