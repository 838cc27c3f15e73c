import { RunRecord } from "../../agent/run.ts";
import { setupFor } from "../../agent/runtime.ts";
import type { CallId, CallInfo } from "../../contract/call.ts";
import type { KnownFile } from "../../contract/changes.ts";
import { RequestError, SuspendedError, TooLongError } from "../../contract/errors.ts";
import { type Emit, now, type TurnOutcome } from "../../contract/event.ts";
import { kindOf } from "../../contract/footprint.ts";
import type { Journal, JournalRecord, UndoCopies } from "../../contract/journal.ts";
import { type Block, type Model, type RequestBody, TRANSIENT } from "../../contract/model.ts";
import { promptTokens } from "../../contract/usage.ts";
import { newDispatcher } from "../../dispatch/dispatcher.ts";
import { Conversation } from "../../loop/conversation.ts";
import { History } from "../../loop/history.ts";
import type { UserInput } from "../../loop/turn.ts";
import { LatestRound, recover } from "../../session/recover.ts";
import { unapprovedText } from "../../terminal/print/status.ts";
import type { BatchQueue, QueuedRequest } from "./batch-queue.ts";
import type { Job } from "./map.ts";
import type { Row } from "./plan.ts";
import type { RowProgress, RowResult } from "./state.ts";

const RESUME_PROMPT =
  "The work above was cut short or did not succeed. Finish it now, and give the final answer. Do not repeat an action that succeeded; a call that was denied or not executed may be made again.";

const MAX_MISSES = 3;

/** Takes one row's conversation as far as it can go now. It returns nothing if the row has to go on later. */
export async function advanceRow(job: Job, row: Row, batchQueue: BatchQueue): Promise<RowResult | undefined> {
  const { agent, interrupts, template } = job;
  const prompt = template.fill(job.table, row.record);
  if (!prompt.trim()) return { error: "The row's values are empty, so there is no prompt." };
  const journal = new RowJournal(job, row.key);
  const { progress, past } = journal;
  const history = new History(journal, past);
  const input =
    past.length === 0 ? firstInput(prompt, template.opening) : resumeInput(journal, history, agent.dispatcher.root);
  if (job.options.retryUncertain) progress.uncertain = undefined;
  if (progress.uncertain) return uncertainResult(progress.uncertain);

  const { outputSchema } = agent.runtime;
  const model = rowModel(job, row, progress);
  const emit = rowListener(job, row, progress);
  const setup = setupFor(agent.runtime, newDispatcher({ ...agent.dispatcher, journal, emit }), history);
  const conversation = new Conversation({
    ...setup,
    model,
    // If a tool were forced again when the row is taken up, it would act twice.
    options: (isFirst) => setup.options(isFirst && !progress.acted),
    // The model's thinking is signed together with the prefix, so a row keeps the one that it began with.
    prefix: async () => (history.basis ? { prefix: history.prefix, basis: history.basis } : job.prefix),
    // A row with a denied call fails whatever it answers, so its answer is not worth a repair.
    answerRule: outputSchema && {
      check: (messages) => (progress.denied ? { text: "" } : outputSchema.check(messages)),
    },
  });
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
    if (suspended?.request) await batchQueue.add(suspended.request);
    return progress.uncertain ? uncertainResult(progress.uncertain) : undefined;
  }

  const result = resultOf(job, outcome, progress);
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
  journal.markUncertain(recover(history, new LatestRound(journal.past), root).filter(isAction));
  return { text: RESUME_PROMPT };
}

/** Passes on the row's events. A denied call fails the row, unless a rule denied it, which is what the user asked for. */
function rowListener({ agent: { runtime }, options, breaker }: Job, { number }: Row, progress: RowProgress): Emit {
  const trace = runtime.settings.options.tracer?.listener(() => `${options.out}#${number}`);
  const record = new RunRecord();
  return (event) => {
    record.take(event);
    if (event.type === "call_state" && event.state.status === "denied") {
      if (event.state.by === "nobody") progress.denied = unapprovedText(record.unapproved);
      if (event.state.by === "user") progress.denied ??= "You denied one of this row's calls.";
    }
    trace?.(event, now());
    if (event.type === "reply") breaker.noteReply();
    if (event.type === "retry") runtime.emit(event);
    if (event.type === "notice") runtime.emit({ ...event, text: `Row ${number}: ${event.text}` });
  };
}

function resultOf(
  { agent }: Job,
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

/**
 * Sends a row's requests at once, or through Message Batches. A row holds no memory while its batch runs: its turn is
 * suspended, and when the turn continues, its first request is answered from the job's state. `suspended` says what the
 * row waits for, which is money if it has no `request`.
 */
function rowModel(job: Job, { key }: Row, progress: RowProgress): Model & { suspended?: { request?: QueuedRequest } } {
  const { state, budget, options } = job;
  let collected = state.resultOf(key);
  const suspend = (request?: QueuedRequest): never => {
    model.suspended = { request };
    throw new SuspendedError("The row waits.");
  };
  const sendNow: Model["send"] = async (body, watcher) => {
    watcher.signal.throwIfAborted();
    state.record({ type: "sent", key });
    if (state.failure) throw state.failure;
    const reply = await job.model.send(body, {
      ...watcher,
      async onAbandon(usage) {
        if (promptTokens(usage) > 0) state.record({ type: "spent", key, usage, abandoned: true });
        await watcher.onAbandon?.(usage);
      },
    });
    state.record({ type: "spent", key, usage: reply.usage });
    return reply;
  };
  const send: Model["send"] = async (given, watcher) => {
    model.suspended = undefined;
    // A request for a summary is no part of the history, so a suspended row could not come back to it.
    const isSummary = given.system === undefined;
    const result = isSummary ? undefined : collected;
    collected = undefined;
    progress.misses = result?.kind === TRANSIENT ? (progress.misses ?? 0) + 1 : undefined;
    if (result?.kind === "reply") return result.reply;
    if (result?.kind === "too-long") throw new TooLongError(result.message);
    if (result && (result.kind === "failed" || progress.misses === MAX_MISSES))
      throw new RequestError(result.message, result.message, result.refused);

    const body = isSummary ? given : withCacheMarks(given, job);
    const isForBatch = options.batchApi && !isSummary;
    const bytes = budget || isForBatch ? Buffer.byteLength(JSON.stringify(body)) : 0;
    const usd = budget ? await budget.reserve(bytes) : 0;
    if (usd === undefined) return suspend();
    if (isForBatch) return suspend({ key, body, bytes, usd });
    return sendNow(body, watcher).finally(() => budget?.release(usd));
  };
  const model: ReturnType<typeof rowModel> = {
    send: (body, watcher) =>
      send(body, watcher).catch((error) => {
        if (error instanceof SuspendedError || error instanceof TooLongError || watcher.signal.aborted) throw error;
        // A batch's failures do not trip the breaker. They are all known already, and stopping would only hide them.
        const isExempt = options.batchApi || state.rows.get(key)?.status === "failed";
        const reason = state.failure ?? job.breaker.reasonToStop(error, isExempt);
        if (reason) job.stop.abort(reason);
        throw error;
      }),
  };
  return model;
}

/**
 * Marks the template's opening, which every row shares. Without tools a row's own words are sent only once, and
 * caching them would cost a quarter more for nothing.
 */
export function withCacheMarks(body: RequestBody, { template, hasTools }: Job): RequestBody {
  const marked = (block: Block, isInPrompt: boolean): Block => {
    if (block.type !== "text") return block;
    if (isInPrompt && block.text === template.opening) return { ...block, cache_control: { type: "ephemeral" } };
    const { cache_control: _, ...plain } = block;
    return hasTools ? block : plain;
  };
  const messages = body.messages.map((message, index) => {
    if (message.role !== "user" || typeof message.content === "string") return message;
    return { ...message, content: message.content.map((block) => marked(block, index === 0)) };
  });
  return { ...body, messages };
}

/** A row's journal. It holds records in memory until the row acts or is suspended, which most rows never do. */
class RowJournal implements Journal {
  readonly past: readonly JournalRecord[];
  /** This is saved together with the records, so that the two always agree. */
  readonly progress: RowProgress;
  /** Whether a reply has arrived since this run started or resumed the row. */
  hasNewReply = false;
  readonly #job: Job;
  readonly #key: string;
  readonly #actions = new Map<CallId, CallInfo>();
  #held: JournalRecord[] = [];

  constructor(job: Job, key: string) {
    ({ records: this.past, progress: this.progress } = job.state.savedOf(key));
    this.#job = job;
    this.#key = key;
  }

  append(record: JournalRecord): void {
    const action = "id" in record ? this.#actions.get(record.id) : undefined;
    this.#job.mapJournal.take(this.#key, record, action);
    // A row is a single turn, however often it is suspended and taken up again. Changes and hooks are only for undo.
    if (["turn", "turn_end", "changes", "changes_end", "hook"].includes(record.type)) return;
    this.#held.push(record);
    if (record.type === "reply" && record.stopReason !== "abandoned") this.hasNewReply = true;
    if (record.type === "call" && isAction(record.call)) this.#actions.set(record.call.id, record.call);
    if (record.type !== "result") return;
    if (action && record.status === "failed" && this.#job.stop.signal.aborted) this.markUncertain([action]);
    if (this.progress.acted) this.save();
  }

  /** The dispatcher calls this only just before an action starts, so it also marks the row as having acted. */
  async commit(): Promise<void> {
    this.progress.acted = true;
    this.save();
    await Promise.all([this.#job.state.commit(), this.#job.mapJournal.commit()]);
  }

  get undo(): UndoCopies {
    return this.#job.mapJournal.undo;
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
    this.#job.state.saveSteps(this.#key, this.#held.splice(0), this.progress);
  }
}
