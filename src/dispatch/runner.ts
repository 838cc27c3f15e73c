import { type Call, type CallInfo, type Ending, failure, notExecuted, type Result } from "../contract/call.ts";
import type { DroppedOutput } from "../contract/dropped.ts";
import { kindOf } from "../contract/footprint.ts";
import { keepStart } from "../contract/shorten.ts";
import type { FanOut, ToolOutput } from "../contract/tool.ts";
import type { TurnScope } from "../contract/turn-scope.ts";
import { Order } from "../schedule/order.ts";
import { type SkipCause, Skips } from "../schedule/skips.ts";
import { type Admitted, admit, type SingleCall } from "./admit.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { mayUseDropped } from "./dropped-files.ts";
import { execute } from "./execute.ts";
import { Gate } from "./gate.ts";
import { type Parent, Positions } from "./positions.ts";
import { type EndedCall, ScheduledCall } from "./scheduled-call.ts";

/** What became of a call. A call that fans out gives a tree, and whoever made the call folds the children's results. */
export type Outcome =
  EndedCall | { readonly call: CallInfo; readonly plan: FanOut; readonly children: readonly Outcome[] };

/**
 * Runs calls safely: it validates each one, orders it after the earlier calls that it conflicts with, gets consent, and
 * runs it. Calls may arrive at any time, and take effect in the order of their arrival.
 */
export class CallRunner {
  readonly #dispatcher: Dispatcher;
  readonly #turn: TurnScope;
  /** The calls that have not ended, in order. */
  readonly #calls = new Set<ScheduledCall>();
  readonly #order = new Order<ScheduledCall>();
  readonly #skips = new Skips<ScheduledCall>();
  readonly #positions = new Positions();
  readonly #halted = new AbortController();
  readonly #gate: Gate;
  #count = 0;
  #admissions: Promise<unknown> = Promise.resolve();
  #onActionsAllowed: () => void = () => {};
  readonly #actionsAllowed = new Promise<void>((resolve) => {
    this.#onActionsAllowed = resolve;
  });

  constructor(dispatcher: Dispatcher, turn: TurnScope) {
    this.#dispatcher = dispatcher;
    this.#turn = turn;
    this.#gate = new Gate(dispatcher, this.#order, this.#calls, this.#halted.signal);
    if (turn.interrupted.aborted) this.#onInterrupt();
    turn.interrupted.addEventListener("abort", this.#onInterrupt);
  }

  /** Takes a call to its end, and never rejects. `earlier` is passed on to the tool's `prepare`. */
  async run(call: Call, earlier: readonly Call[] = []): Promise<Outcome> {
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
    void this.#gate.ask();
  }

  /** Skips the waiting calls and stops the running ones. The skipped calls' result is "Not executed: " and `why`. */
  halt(why: string): void {
    this.#halted.abort(why);
    for (const scheduled of this.#calls) this.#skipIfHalted(scheduled);
  }

  /** Call this once every call has ended. */
  close(): void {
    this.#turn.interrupted.removeEventListener("abort", this.#onInterrupt);
  }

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
    this.#skipIfHalted(scheduled);
    void this.#drive(scheduled);
    return scheduled.ended;
  }

  /**
   * Takes a call to its end. The call waits for the earlier calls that it conflicts with, is skipped if one of them
   * failed, gets consent, and runs. Any of that can change during a wait, so each wait starts the loop again.
   */
  async #drive(scheduled: ScheduledCall): Promise<void> {
    const { admitted, runnable } = scheduled;
    while (!scheduled.hasEnded) {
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

      const consent = this.#gate.consentFor(scheduled);
      if (!consent) {
        await this.#actionsAllowed;
        await this.#gate.ask();
      } else if (consent.kind === "deny") {
        const { by, why, rules } = consent;
        this.#end(scheduled, { status: "denied", result: notExecuted(why), by, rules });
      } else {
        await this.#tryToRun(scheduled, admitted);
        scheduled.exclusion?.release();
      }
    }
  }

  /** Waits for other conversations and for a slot. It leaves the call unended if the call has to be judged again. */
  async #tryToRun(scheduled: ScheduledCall, { tool, runnable }: SingleCall & { kind: "runnable" }): Promise<void> {
    const { identities, entry } = scheduled;
    const isStillWanted = (): boolean => !scheduled.hasEnded && identities === scheduled.identities;
    if (!runnable.onlySupervises) await scheduled.acquireExclusion();
    await this.#gate.renewConsent(scheduled);
    // A command of another conversation may have changed what the call's words name, so the policy looks again.
    const consent = isStillWanted() ? this.#gate.consentFor(scheduled) : undefined;
    if (consent?.kind === "fail") return this.#end(scheduled, { status: "failed", result: consent.result, ms: 0 });
    if (consent?.kind !== "allow") return;

    const { name, limits } = tool;
    const request = { rank: entry.rank, tool: name, limits, signal: this.#halted.signal };
    const release = runnable.onlySupervises ? undefined : await this.#dispatcher.slots.take(request);
    if (isStillWanted() && !this.#skipIfHeldBack(scheduled) && scheduled.tryToStart()) {
      const turn = this.#turn;
      const run = { runnable, shown: consent.dryRun?.shown, turn, halted: this.#halted.signal };
      const { ending, ...output } = await execute(scheduled, run, this.#dispatcher);
      if (ending.status === "failed") turn.failures.set(name, (turn.failures.get(name) ?? 0) + 1);
      if (kindOf(scheduled.footprint) !== "observation") this.#dispatcher.others.announceAction();
      this.#end(scheduled, ending, output);
    }
    release?.();
  }

  #skipIfHalted(scheduled: ScheduledCall): void {
    const { aborted, reason } = this.#halted.signal;
    if (aborted && !scheduled.hasStarted) this.#end(scheduled, { status: "skipped", result: notExecuted(reason) });
  }

  #skipIfHeldBack(scheduled: ScheduledCall): boolean {
    const { name } = scheduled.call;
    const cause = this.#skips.causeFor(scheduled.entry);
    const max = scheduled.admitted.tool?.limits?.maxFailures;
    if (cause) {
      this.#skips.noteFailure(scheduled.entry, cause);
      this.#calls.delete(scheduled);
      scheduled.end({ status: "skipped", result: skipResult(scheduled, cause), cause: cause.id });
    } else if (max !== undefined && (this.#turn.failures.get(name) ?? 0) >= max) {
      const why = `${name} has reached its limit of ${max} failed ${max === 1 ? "call" : "calls"} in this turn. Report this to the user.`;
      this.#end(scheduled, { status: "skipped", result: notExecuted(why) });
    }
    return scheduled.hasEnded;
  }

  #end(
    scheduled: ScheduledCall,
    ending: Ending,
    output: Pick<ToolOutput, "shorten" | "holdsBack"> & DroppedOutput = {},
  ): void {
    const how = ending.status === "done" ? output.holdsBack : HOW_IT_ENDED[ending.status];
    if (how) this.#skips.noteFailure(scheduled.entry, causeOf(scheduled, how));
    else if (output.dropped?.length) {
      const { dropped } = output;
      const cause = causeOf(scheduled, "wrote files that later calls may need, and the sandbox dropped them");
      this.#skips.notePartialFailure(scheduled.entry, cause, (it) => mayUseDropped(it, dropped, this.#dispatcher.root));
    }
    this.#calls.delete(scheduled);
    scheduled.end(ending, output.shorten);
  }
}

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
