import {
  type Call,
  type CallId,
  type CallInfo,
  type Ending,
  failure,
  notExecuted,
  type Result,
} from "../contract/call.ts";
import { kindOf } from "../contract/footprint.ts";
import { fieldsOf } from "../contract/json.ts";
import { keepStart } from "../contract/text.ts";
import type { FanOut, Tool, TurnScope } from "../contract/tool.ts";
import { conflictKeys } from "../schedule/locks.ts";
import { Order } from "../schedule/order.ts";
import { type SkipCause, Skips } from "../schedule/skips.ts";
import { waitForOverdue } from "../schedule/slots.ts";
import { type Admitted, admit, type GivenCall, type Parent, Positions, type SingleCall } from "./admit.ts";
import { Redirects, runHooksBefore } from "./call-hooks.ts";
import type { Consent } from "./consent.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { mayUseDropped } from "./dropped-files.ts";
import { type Executed, execute } from "./execute.ts";
import type { Gate, GateParts } from "./gate.ts";
import { type EndedCall, ScheduledCall } from "./scheduled-call.ts";

/** What became of a call. A call that fans out gives a tree, and whoever made the call folds the children's results. */
export type Outcome =
  EndedCall | { readonly call: CallInfo; readonly plan: FanOut; readonly children: readonly Outcome[] };

export const leavesOf = (outcome: Outcome): EndedCall[] =>
  "children" in outcome ? outcome.children.flatMap(leavesOf) : [outcome];

/**
 * Runs calls safely: it validates each one, orders it after the earlier calls that it conflicts with, gets consent, and
 * runs it. Calls may arrive at any time, and take effect in the order of their arrival.
 */
export class CallRunner<OwnGate extends Gate = Gate> {
  readonly gate: OwnGate;
  readonly #dispatcher: Dispatcher;
  readonly #turn: TurnScope;
  /** The calls that have not ended, in order. */
  readonly #calls = new Set<ScheduledCall>();
  readonly #order = new Order<ScheduledCall>();
  readonly #skips = new Skips<ScheduledCall>();
  readonly #positions = new Positions();
  readonly #redirects: Redirects | undefined;
  readonly #halted = new AbortController();
  readonly #noMoreQuestions = new AbortController();
  readonly #messageQueued: AbortSignal | undefined;
  /** How many calls without a footprint each failure has skipped. */
  readonly #skippedUndeclared = new Map<CallId, number>();
  #count = 0;
  #latestRank = -1;
  #admissions: Promise<unknown> = Promise.resolve();
  #onActionsAllowed: () => void = () => {};
  readonly #actionsAllowed = new Promise<void>((resolve) => {
    this.#onActionsAllowed = resolve;
  });

  constructor(dispatcher: Dispatcher, turn: TurnScope, makeGate: (parts: GateParts) => OwnGate) {
    this.#dispatcher = dispatcher;
    this.#turn = turn;
    this.#redirects = dispatcher.hooks && dispatcher.strategy === "auto" ? new Redirects() : undefined;
    this.#messageQueued = turn.messageQueued?.();
    this.gate = makeGate({ dispatcher, order: this.#order, calls: this.#calls, halted: this.#noMoreQuestions.signal });
    if (this.#messageQueued?.aborted) this.#onMessageQueued();
    this.#messageQueued?.addEventListener("abort", this.#onMessageQueued);
    if (turn.interrupted.aborted) this.#onInterrupt();
    turn.interrupted.addEventListener("abort", this.#onInterrupt);
  }

  /** Takes a call to its end, and never rejects. `earlier` is passed on to the tool's `prepare`. */
  async run(call: GivenCall, earlier: readonly Call[] = []): Promise<Outcome> {
    const admitted = admit(call, this.#dispatcher.tools(), earlier);
    const number = String(++this.#count);
    // Validation takes longer for some calls than for others, and must not change their order.
    const entered = this.#admissions.then(async () => ({ outcome: this.#enter(await admitted, number) }));
    this.#admissions = entered;
    return (await entered).outcome;
  }

  /** Until this is called, only observations that need no consent start, and nobody is asked. */
  async allowActions(): Promise<void> {
    await this.#admissions;
    this.#onActionsAllowed();
    void this.gate.ask();
  }

  /** Skips the waiting calls and stops the running ones. The skipped calls' result is "Not executed: " and `why`. */
  halt(why: string): void {
    this.#halted.abort(why);
    this.#noMoreQuestions.abort(why);
    for (const scheduled of this.#calls) this.#skipIfHalted(scheduled);
  }

  /** Ends the calls that have not started, and lets the running ones finish. A denied call stays denied. */
  async skipWaiting(why: string): Promise<void> {
    await this.#admissions;
    for (const scheduled of this.#calls) {
      const { consent, hasStarted } = scheduled;
      if (consent?.kind === "deny") this.#deny(scheduled, consent);
      else if (!hasStarted) this.#end(scheduled, { status: "skipped", result: notExecuted(why) });
    }
  }

  /** These failures hold back none of the calls that arrive from now on. */
  forgive(causes: readonly CallId[]): void {
    this.#admissions = this.#admissions.then(() => this.#skips.forgive(causes, this.#latestRank));
  }

  /** Call this once every call has ended. */
  close(): void {
    this.#turn.interrupted.removeEventListener("abort", this.#onInterrupt);
    this.#messageQueued?.removeEventListener("abort", this.#onMessageQueued);
  }

  readonly #onMessageQueued = (): void => {
    for (const scheduled of this.#calls) this.#skipForMessage(scheduled);
    this.#noMoreQuestions.abort();
  };

  readonly #onInterrupt = (): void => {
    this.halt("the user interrupted the turn.");
    const names = new Set([...this.#calls].flatMap((it) => (it.outlastsInterrupt ? it.call.name : [])));
    const text = `Letting the running calls to ${[...names].join(", ")} finish. Interrupt again to stop them halfway.`;
    if (names.size > 0) this.#dispatcher.emit({ type: "notice", level: "warning", text });
  };

  #enter(admitted: Admitted, number: string, parent?: Parent): Promise<Outcome> {
    this.#dispatcher.journal.append({ type: "call", call: admitted.call });
    this.#dispatcher.emit({ type: "call", call: admitted.call });
    if (admitted.kind === "fan-out") {
      const { call, plan } = admitted;
      this.#positions.addParent(plan);
      const children = admitted.children.map((child, index) =>
        this.#enter(child, `${number}.${index + 1}`, { call, plan, index }),
      );
      return Promise.all(children).then((ended) => ({ call, plan, children: ended }));
    }
    const position = this.#positions.next(admitted, number, parent);
    const scheduled = new ScheduledCall(admitted, position, this.#order, this.#dispatcher);
    this.#calls.add(scheduled);
    this.#latestRank = scheduled.entry.rank;
    this.#skipIfHalted(scheduled);
    this.#skipForMessage(scheduled);
    void this.#drive(scheduled);
    return scheduled.ended;
  }

  /**
   * Takes a call to its end. The call waits for the earlier calls that it conflicts with, is skipped if one of them
   * failed, passes the hooks, gets consent, and runs. Any of that can change during a wait, so each wait starts the loop again.
   */
  async #drive(scheduled: ScheduledCall): Promise<void> {
    let earlierHooks = this.#redirects?.add(scheduled, this.#order.blockers(scheduled.entry).length > 0);
    while (!scheduled.hasEnded) {
      const { admitted, runnable } = scheduled;
      if (kindOf(scheduled.footprint) !== "observation" || admitted.tool?.toolset || runnable?.onlySupervises)
        await this.#actionsAllowed;
      if (scheduled.hasEnded) return;
      const blockers = this.#order.blockers(scheduled.entry);
      scheduled.waitFor(blockers.map(({ member }) => member.call.id));
      if (blockers[0]) {
        await this.#order.after(blockers[0]);
        continue;
      }
      if (this.#skipIfHeldBack(scheduled)) return;
      if (admitted.kind === "invalid")
        return this.#end(scheduled, { status: "failed", result: admitted.result, ms: 0 });
      if (scheduled.pendingHooks && scheduled.consent?.kind !== "deny") {
        const refusal = await runHooksBefore(scheduled, this.#dispatcher, this.#turn, this.#halted.signal);
        if (scheduled.hasEnded) return;
        if (refusal) this.#end(scheduled, refusal);
        else if (scheduled.admitted !== admitted && this.#redirects?.isOvertaken(scheduled))
          this.#end(scheduled, { status: "skipped", result: notExecuted(OVERTAKEN) });
        continue;
      }
      if (earlierHooks) {
        await Promise.race([earlierHooks, scheduled.ended]);
        earlierHooks = undefined;
        continue;
      }

      const consent = this.gate.consentFor(scheduled);
      if (!consent) {
        await this.#actionsAllowed;
        if (!this.#skipForMessage(scheduled, { needsAnswer: true })) await this.gate.ask(scheduled);
      } else if (consent.kind === "deny") {
        this.#deny(scheduled, consent);
      } else {
        const { footprint, identities } = scheduled;
        const lock = this.#dispatcher.strategy === "parallel" ? undefined : admitted.tool.lock;
        const unlock = lock && (await lock(footprint, identities));
        if (identities === scheduled.identities) await this.#tryToRun(scheduled, admitted);
        unlock?.();
        scheduled.exclusion?.release();
      }
    }
  }

  /** Waits for other conversations and for a slot. It leaves the call unended if the call has to be judged again. */
  async #tryToRun(scheduled: ScheduledCall, { tool, runnable }: SingleCall & { kind: "runnable" }): Promise<void> {
    const { identities, entry } = scheduled;
    const isStillWanted = (): boolean => !scheduled.hasEnded && identities === scheduled.identities;
    const { name, limits, usage } = tool;
    // An earlier call of this tool may have timed out and still be writing what this one writes.
    const keys =
      usage && kindOf(scheduled.footprint) === "action" ? conflictKeys(scheduled.footprint, identities) : undefined;
    if (usage?.overdue.size && keys) await waitForOverdue(usage, keys.waitsFor);
    if (scheduled.hasEnded) return;
    if (!runnable.onlySupervises) await scheduled.acquireExclusion();
    await this.gate.renewConsent(scheduled);
    // A command of another conversation may have changed what the call's words name, so the policy looks again.
    const consent = isStillWanted() ? this.gate.consentFor(scheduled) : undefined;
    if (consent?.kind === "fail") return this.#end(scheduled, { status: "failed", result: consent.result, ms: 0 });
    if (consent?.kind !== "allow") return;

    const { slots } = this.#dispatcher;
    const isWithdrawn = (): boolean => this.#hasFailedTooOften(tool);
    const request = { rank: entry.rank, tool: name, limits, usage, isWithdrawn, signal: this.#halted.signal };
    const release = runnable.onlySupervises ? undefined : await slots.take(request);
    if (!scheduled.hasEnded && slots.isBlocked(name, keys?.waitsFor)) {
      const why = `an earlier ${name} call timed out and may still be running, and this one must not overlap it. Report this to the user.`;
      this.#end(scheduled, { status: "skipped", result: notExecuted(why) });
    }
    let until: Promise<unknown> | undefined;
    if (isStillWanted() && !this.#skipIfHeldBack(scheduled) && scheduled.tryToStart()) {
      this.#redirects?.noteStart(scheduled);
      const turn = this.#turn;
      const run = { runnable, shown: consent.dryRun?.shown, turn, halted: this.#halted.signal };
      const { ending, ...output } = await execute(scheduled, run, this.#dispatcher);
      if (ending.status === "failed") turn.failures.set(name, (turn.failures.get(name) ?? 0) + 1);
      if (kindOf(scheduled.footprint) !== "observation") this.#dispatcher.others.announceAction();
      this.#end(scheduled, ending, output);
      if (keys || limits?.concurrency) until = output.stillRunning;
    }
    release?.(until && { until, holds: keys?.holds ?? [] });
  }

  #hasFailedTooOften(tool: Tool | undefined): boolean {
    return tool !== undefined && (this.#turn.failures.get(tool.name) ?? 0) >= (tool.limits?.maxFailures ?? Infinity);
  }

  #skipIfHalted(scheduled: ScheduledCall): void {
    const { aborted, reason } = this.#halted.signal;
    if (aborted && !scheduled.hasStarted) this.#end(scheduled, { status: "skipped", result: notExecuted(reason) });
  }

  /** While a message of the user's waits, only observations that need no answer start. */
  #skipForMessage(scheduled: ScheduledCall, { needsAnswer = false } = {}): boolean {
    const { hasStarted, admitted, footprint, consent } = scheduled;
    if (!this.#messageQueued?.aborted || hasStarted || admitted.kind === "invalid") return false;
    if (consent?.kind === "deny" || (kindOf(footprint) === "observation" && !needsAnswer)) return false;
    const why = this.#dispatcher.task ? TASK_HELD_FOR_MESSAGE : HELD_FOR_MESSAGE;
    this.#end(scheduled, { status: "skipped", result: notExecuted(why) });
    return true;
  }

  #skipIfHeldBack(scheduled: ScheduledCall): boolean {
    const { name } = scheduled.call;
    const [earliest = scheduled] = this.#calls;
    this.#skips.forgetBefore(earliest.entry.rank);
    const cause = this.#skips.causeFor(scheduled.entry);
    const max = scheduled.admitted.tool?.limits?.maxFailures;
    if (cause) {
      this.#skips.noteFailure(scheduled.entry, cause);
      this.#finish(scheduled, { status: "skipped", result: skipResult(scheduled, cause), cause: cause.id });
      this.#adviseOnFootprint(scheduled, cause);
    } else if (this.#hasFailedTooOften(scheduled.admitted.tool)) {
      const why = `${name} has reached its limit of ${max} failed ${max === 1 ? "call" : "calls"} in this turn. Report this to the user.`;
      this.#end(scheduled, { status: "skipped", result: notExecuted(why) });
    } else if (this.#turn.hookStops?.length) {
      const why = `a hook of the user's ended the turn: ${this.#turn.hookStops[0]}`;
      this.#end(scheduled, { status: "skipped", result: notExecuted(why) });
    }
    return scheduled.hasEnded;
  }

  /** A tool that declares nothing conflicts with itself, so one failure skips all its later calls. */
  #adviseOnFootprint({ admitted: { tool }, footprint }: ScheduledCall, cause: SkipCause): void {
    const { advisedTools, emit } = this.#dispatcher;
    if (!tool || tool.origin === "built-in" || tool.toolset || kindOf(footprint) !== "unknown") return;
    const count = (this.#skippedUndeclared.get(cause.id) ?? 0) + 1;
    this.#skippedUndeclared.set(cause.id, count);
    if (count < MANY_SKIPS || advisedTools.has(tool.name)) return;
    advisedTools.add(tool.name);
    emit({ type: "notice", level: "info", text: footprintAdvice(tool) });
  }

  #deny(scheduled: ScheduledCall, denial: Extract<Consent, { kind: "deny" }>): void {
    const { by, why, rules, isEdit } = denial;
    const ending = { status: "denied", result: notExecuted(why), by, rules, isEdit } as const;
    if (this.gate.holdsBack(denial)) this.#end(scheduled, ending);
    else this.#finish(scheduled, ending);
  }

  #end(scheduled: ScheduledCall, ending: Ending, output: Omit<Executed, "ending"> = {}): void {
    const how = ending.status === "done" ? output.holdsBack : HOW_IT_ENDED[ending.status];
    if (how) this.#skips.noteFailure(scheduled.entry, causeOf(scheduled, how));
    else if (output.dropped?.length) {
      const { dropped } = output;
      const cause = causeOf(scheduled, "wrote files that later calls may need, and the sandbox dropped them");
      this.#skips.notePartialFailure(scheduled.entry, cause, (it) => mayUseDropped(it, dropped, this.#dispatcher.root));
    }
    this.#finish(scheduled, ending, output);
  }

  #finish(scheduled: ScheduledCall, ending: Ending, { shorten, value, notes }: Omit<Executed, "ending"> = {}): void {
    this.#calls.delete(scheduled);
    scheduled.end(ending, { shorten, value, notes });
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
