import { type Call, type CallId, type Ending, failure, notExecuted, type Result } from "../contract/call.ts";
import { warnVia } from "../contract/event.ts";
import { kindOf } from "../contract/footprint.ts";
import { fieldsOf } from "../contract/json.ts";
import { keepStart } from "../contract/text.ts";
import type { RunnableCall, Tool, ToolOutput, TurnScope } from "../contract/tool.ts";
import { deferred, onAbort } from "../contract/waiting.ts";
import { conflictKeys } from "../schedule/locks.ts";
import { type SkipCause, Skips } from "../schedule/skips.ts";
import { waitForOverdue } from "../schedule/slots.ts";
import { type Admitted, admit, type CallTree, type GivenCall } from "./admit.ts";
import { Redirects, runHooksBefore } from "./call-hooks.ts";
import type { Denial } from "./consent.ts";
import { mayUseDropped } from "./dropped-files.ts";
import { execute, skipped } from "./execute.ts";
import { Gate } from "./gate.ts";
import type { CallQueue, EndedCall, ScheduledCall } from "./scheduled-call.ts";

/** What became of a call. If it fans out, whoever made the call folds the children's results. */
export type Outcome = CallTree<EndedCall>;

/**
 * Runs calls safely: it validates each one, orders it after the earlier calls that it conflicts with, gets consent, and
 * runs it. Calls may arrive at any time, and take effect in the order of their arrival.
 */
export class CallRunner {
  protected readonly queue: CallQueue;
  readonly #turn: TurnScope;
  readonly #gate: Gate;
  readonly #skips = new Skips<ScheduledCall>();
  readonly #redirects: Redirects | undefined;
  readonly #halted = new AbortController();
  readonly #actionsAllowed = deferred();
  readonly #messageQueued: AbortSignal | undefined;
  readonly #stopListening: (() => void)[];
  /** How many calls without a footprint each failure has skipped. */
  readonly #skippedUndeclared = new Map<CallId, number>();
  #count = 0;
  #latestRank = -1;
  #admissions: Promise<unknown> = Promise.resolve();

  constructor(queue: CallQueue, turn: TurnScope, gate = new Gate(queue)) {
    const { hooks, strategy } = queue.dispatcher;
    this.queue = queue;
    this.#turn = turn;
    this.#gate = gate;
    this.#redirects = hooks && strategy === "auto" ? new Redirects() : undefined;
    this.#messageQueued = turn.messageQueued?.();
    this.#stopListening = [
      onAbort(this.#messageQueued, () => this.#stopStarting()),
      onAbort(turn.interrupted, () => this.#interrupt()),
    ];
  }

  /** Takes a call to its end, and never rejects. `earlier` is passed on to the tool's `prepare`. */
  async run(call: GivenCall, earlier?: readonly Call[]): Promise<Outcome> {
    const admitted = admit(call, this.queue.dispatcher.tools(), earlier);
    const number = String(++this.#count);
    // Validation takes longer for some calls than for others, and must not change their order.
    const entered = this.#admissions.then(async () => ({ outcome: this.#enter(await admitted, number) }));
    this.#admissions = entered;
    return (await entered).outcome;
  }

  /** Until this is called, only observations that need no consent start, and nobody is asked. */
  async allowActions(): Promise<void> {
    await this.#admissions;
    this.#actionsAllowed.resolve();
    void this.#gate.ask();
  }

  /** Skips the waiting calls and stops the running ones. The skipped calls' result is "Not executed: " and `why`. */
  halt(why: string): void {
    this.#halted.abort(why);
    this.#stopStarting();
  }

  /** Ends the calls that have not started, and lets the running ones finish. A denied call stays denied. */
  async skipWaiting(why: string): Promise<void> {
    await this.#admissions;
    for (const scheduled of this.queue.calls) {
      if (scheduled.consent?.kind === "deny") this.#deny(scheduled, scheduled.consent);
      else if (!scheduled.hasStarted) this.#end(scheduled, skipped(why));
    }
  }

  /** These failures hold back none of the calls that arrive from now on. */
  forgive(causes: readonly CallId[]): void {
    this.#admissions = this.#admissions.then(() => this.#skips.forgive(causes, this.#latestRank));
  }

  /** Call this once every call has ended. */
  close(): void {
    for (const stop of this.#stopListening) stop();
  }

  #stopStarting(): void {
    this.#gate.close();
    for (const scheduled of this.queue.calls) this.#skipIfStopped(scheduled);
  }

  #interrupt(): void {
    this.halt("the user interrupted the turn.");
    const names = new Set([...this.queue.calls].flatMap((it) => (it.outlastsInterrupt ? it.call.name : [])));
    const text = `Letting the running calls to ${[...names].join(", ")} finish. Interrupt again to stop them halfway.`;
    if (names.size > 0) warnVia(this.queue.dispatcher.emit)(text);
  }

  #enter(admitted: Admitted, number: string): Promise<Outcome> {
    const { journal, emit } = this.queue.dispatcher;
    journal.append({ type: "call", call: admitted.call });
    emit({ type: "call", call: admitted.call });
    if ("children" in admitted) {
      const { call, plan } = admitted;
      const outcomes = admitted.children.map((child, index) => this.#enter(child, `${number}.${index + 1}`));
      return Promise.all(outcomes).then((children) => ({ call, plan, children }));
    }
    const scheduled = this.queue.add(admitted, number);
    this.#latestRank = scheduled.entry.rank;
    this.#skipIfStopped(scheduled);
    void this.#drive(scheduled);
    return scheduled.ended.promise;
  }

  /**
   * Takes a call to its end. The call waits for the earlier calls that it conflicts with, is skipped if one of them
   * failed, passes the hooks, gets consent, and runs. Any of that can change during a wait, so each wait starts the loop again.
   */
  async #drive(scheduled: ScheduledCall): Promise<void> {
    let earlierHooks = this.#redirects?.add(scheduled);
    while (!scheduled.hasEnded) {
      const { admitted } = scheduled;
      if (!scheduled.isObservation || admitted.tool?.toolset || admitted.runnable?.onlySupervises)
        await this.#actionsAllowed.promise;
      if (scheduled.hasEnded) return;
      const blockers = scheduled.blockers();
      scheduled.waitFor(blockers.map(({ member }) => member.call.id));
      if (blockers[0]) {
        await this.queue.order.after(blockers[0]);
        continue;
      }
      if (this.#skipIfHeldBack(scheduled)) return;
      if (!admitted.runnable) return this.#end(scheduled, { status: "failed", result: admitted.result, ms: 0 });
      if (scheduled.pendingHooks && scheduled.consent?.kind !== "deny") {
        const refusal = await runHooksBefore(scheduled, this.#turn, this.#halted.signal);
        if (refusal) this.#end(scheduled, refusal);
        else if (scheduled.admitted !== admitted && this.#redirects?.isOvertaken(scheduled))
          this.#end(scheduled, skipped(OVERTAKEN));
        continue;
      }
      if (earlierHooks) {
        await Promise.race([earlierHooks, scheduled.ended.promise]);
        earlierHooks = undefined;
        continue;
      }

      const consent = this.#gate.consentFor(scheduled);
      if (!consent) {
        await this.#actionsAllowed.promise;
        this.#skipIfStopped(scheduled, { needsAnswer: true });
        if (!scheduled.hasEnded) await this.#gate.ask(scheduled);
      } else if (consent.kind === "deny") {
        this.#deny(scheduled, consent);
      } else {
        const { footprint, identities, dispatcher } = scheduled;
        const lock = dispatcher.strategy === "parallel" ? undefined : admitted.tool.lock;
        const unlock = lock && (await lock(footprint, identities));
        if (identities === scheduled.identities) await this.#tryToRun(scheduled, admitted.tool, admitted.runnable);
        unlock?.();
        scheduled.releaseExclusion();
      }
    }
  }

  /** Waits for other conversations and for a slot. It leaves the call unended if the call has to be judged again. */
  async #tryToRun(scheduled: ScheduledCall, tool: Tool, runnable: RunnableCall): Promise<void> {
    const { footprint, identities, entry } = scheduled;
    const { slots, others } = scheduled.dispatcher;
    const { name, limits, usage } = tool;
    const isStillWanted = (): boolean => !scheduled.hasEnded && identities === scheduled.identities;
    // An earlier call of this tool may have timed out and still be writing what this one writes.
    const keys = usage && kindOf(footprint) === "action" ? conflictKeys(footprint, identities) : undefined;
    if (usage?.overdue.size && keys) await waitForOverdue(usage, keys.waitsFor);
    if (!runnable.onlySupervises) await scheduled.acquireExclusion();
    await this.#gate.renewConsent(scheduled);
    // A command of another conversation may have changed what the call's words name, so the policy looks again.
    const consent = isStillWanted() ? this.#gate.consentFor(scheduled) : undefined;
    if (consent?.kind === "fail") return this.#end(scheduled, { status: "failed", result: consent.result, ms: 0 });
    if (consent?.kind !== "allow") return;

    const { signal } = this.#halted;
    const isWithdrawn = (): boolean => this.#hasFailedTooOften(tool);
    const request = { rank: entry.rank, tool: name, limits, usage, isWithdrawn, signal };
    const release = runnable.onlySupervises ? undefined : await slots.take(request);
    if (slots.isBlocked(name, keys?.waitsFor)) {
      const why = `an earlier ${name} call timed out and may still be running, and this one must not overlap it. Report this to the user.`;
      this.#end(scheduled, skipped(why));
    }
    if (!isStillWanted() || this.#skipIfHeldBack(scheduled) || !scheduled.tryToStart()) return release?.();
    this.#redirects?.noteStart(scheduled);
    const { ending, output } = await execute(scheduled, runnable, consent.dryRun?.shown, this.#turn, signal);
    if (ending.status === "failed") this.#turn.failures.set(name, (this.#turn.failures.get(name) ?? 0) + 1);
    if (!scheduled.isObservation) others.announceAction();
    this.#end(scheduled, ending, output);
    const until = keys || limits?.concurrency ? output?.stillRunning : undefined;
    release?.(until && { until, holds: keys?.holds ?? [] });
  }

  #hasFailedTooOften({ name, limits }: Tool): boolean {
    return (this.#turn.failures.get(name) ?? 0) >= (limits?.maxFailures ?? Infinity);
  }

  /** After a halt nothing starts. While a message of the user's waits, only observations that need no answer do. */
  #skipIfStopped(scheduled: ScheduledCall, { needsAnswer = false } = {}): void {
    const { hasStarted, runnable, isObservation, consent, dispatcher } = scheduled;
    if (hasStarted) return;
    if (this.#halted.signal.aborted) this.#end(scheduled, skipped(this.#halted.signal.reason));
    else if (this.#messageQueued?.aborted && runnable && consent?.kind !== "deny" && (needsAnswer || !isObservation))
      this.#end(scheduled, skipped(dispatcher.task ? TASK_HELD_FOR_MESSAGE : HELD_FOR_MESSAGE));
  }

  #skipIfHeldBack(scheduled: ScheduledCall): boolean {
    const { tool } = scheduled.admitted;
    const [earliest = scheduled] = this.queue.calls;
    this.#skips.forgetBefore(earliest.entry.rank);
    const cause = this.#skips.causeFor(scheduled.entry);
    if (cause) {
      this.#skips.noteFailure(scheduled.entry, cause);
      scheduled.end({ status: "skipped", result: skipResult(scheduled, cause), cause: cause.id });
      this.#adviseOnFootprint(scheduled, cause);
    } else if (tool && this.#hasFailedTooOften(tool)) {
      const max = tool.limits?.maxFailures;
      const why = `${tool.name} has reached its limit of ${max} failed ${max === 1 ? "call" : "calls"} in this turn. Report this to the user.`;
      this.#end(scheduled, skipped(why));
    } else if (this.#turn.hookStops?.length) {
      this.#end(scheduled, skipped(`a hook of the user's ended the turn: ${this.#turn.hookStops[0]}`));
    }
    return scheduled.hasEnded;
  }

  /** A tool that declares nothing conflicts with itself, so one failure skips all its later calls. */
  #adviseOnFootprint({ admitted: { tool }, footprint, dispatcher }: ScheduledCall, cause: SkipCause): void {
    if (!tool || tool.origin === "built-in" || tool.toolset || kindOf(footprint) !== "unknown") return;
    const count = (this.#skippedUndeclared.get(cause.id) ?? 0) + 1;
    this.#skippedUndeclared.set(cause.id, count);
    if (count < MANY_SKIPS || dispatcher.advisedTools.has(tool.name)) return;
    dispatcher.advisedTools.add(tool.name);
    dispatcher.emit({ type: "notice", level: "info", text: footprintAdvice(tool) });
  }

  #deny(scheduled: ScheduledCall, denial: Denial): void {
    const { by, why, rules, isEdit } = denial;
    const ending = { status: "denied", result: notExecuted(why), by, rules, isEdit } as const;
    if (this.#gate.holdsBack(denial)) this.#end(scheduled, ending);
    else scheduled.end(ending);
  }

  /** Ends a call unless it has ended, and notes which later calls that holds back. */
  #end(scheduled: ScheduledCall, ending: Ending, output?: ToolOutput): void {
    if (scheduled.hasEnded) return;
    const how = ending.status === "done" ? output?.holdsBack : HOW_IT_ENDED[ending.status];
    const dropped = output?.dropped;
    if (how) this.#skips.noteFailure(scheduled.entry, causeOf(scheduled, how));
    else if (dropped?.length) {
      const cause = causeOf(scheduled, "wrote files that later calls may need, and the sandbox dropped them");
      this.#skips.noteFailure(scheduled.entry, cause, (later) => mayUseDropped(later, dropped));
    }
    scheduled.end(ending, output);
  }
}

const MANY_SKIPS = 3;

function footprintAdvice({ name, server, inputSchema }: Tool): string {
  const inputs = Object.keys(fieldsOf(inputSchema.properties));
  const id = inputs.find((input) => /id$/i.test(input)) ?? inputs[0] ?? "id";
  const resource = `${id.replace(/[_-]?id$/i, "") || "item"}:{${id}}`;
  const where = server ? `the config, under mcp.${server.name}.tools.${name.replace(/^.*?__/, "")}` : "its definition";
  return `One failure skipped many calls to ${name}, because that tool does not say what it changes. To keep its calls apart, add writes: ["${resource}"] to ${where}.`;
}

const HELD_FOR_MESSAGE =
  "the user sent a new message before this call started. Read that first, and send the call again if it still fits.";
const TASK_HELD_FOR_MESSAGE =
  "the user has sent a new message to the main conversation, so no more actions start in this task. Answer now, and say what is done and what is left.";

const OVERTAKEN =
  "a hook of the user's redirected this call to something that a later call has already used. Send it again, and then that later call if it depends on this one.";

const HOW_IT_ENDED = { failed: "failed", denied: "was denied", skipped: "was not executed" } as const;

const MAX_SUMMARY_LENGTH = 80;

function causeOf({ call, entry, position }: ScheduledCall, how: string): SkipCause {
  const summary = keepStart(call.summary.replace(/\s+/g, " "), MAX_SUMMARY_LENGTH);
  const text = `the preceding ${call.name} call ${how} (call ${position.number}${summary && `: ${summary}`})`;
  return { id: call.id, rank: entry.rank, toolset: call.toolset, text };
}

function skipResult({ admitted, consent }: ScheduledCall, cause: SkipCause): Result {
  const toolset = admitted.tool?.toolset;
  if (toolset && toolset.name === cause.toolset) return failure(toolset.skipText);
  // The model has to learn of the denial too, or it might send the call again by itself.
  const also = consent?.kind === "deny" && consent.by === "user" ? ` Besides, ${consent.why}` : "";
  return notExecuted(`${cause.text}.${also}`);
}
