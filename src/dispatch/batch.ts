import { type Call, type Ending, failure, notExecuted, type Result } from "../contract/call.ts";
import { kindOf } from "../contract/footprint.ts";
import { keepStart } from "../contract/shorten.ts";
import type { ToolOutput } from "../contract/tool.ts";
import type { TurnScope } from "../contract/turn-scope.ts";
import { Order } from "../schedule/order.ts";
import { type SkipCause, Skips } from "../schedule/skips.ts";
import { type Admitted, admit, type SingleCall } from "./admit.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { execute } from "./execute.ts";
import { Gate } from "./gate.ts";
import { type Branch, gather } from "./gather.ts";
import { type OtherConversations, othersOf } from "./other-conversations.ts";
import { type Parent, Positions } from "./positions.ts";
import { ScheduledCall } from "./scheduled-call.ts";

/** Runs the calls of one reply, from the first that streams in to the last result. */
export class Batch {
  readonly #dispatcher: Dispatcher;
  readonly #turn: TurnScope;
  readonly #calls: ScheduledCall[] = [];
  readonly #branches: Branch[] = [];
  readonly #order = new Order<ScheduledCall>();
  readonly #others: OtherConversations;
  readonly #skips = new Skips();
  readonly #positions = new Positions();
  readonly #halted = new AbortController();
  readonly #gate: Gate;
  readonly #added: Call[] = [];
  #admissions: Promise<void> = Promise.resolve();
  #onReplyWhole: () => void = () => {};
  /** Resolves when `finish` is called. It never does for a reply that was cut off or refused. */
  readonly #replyIsWhole = new Promise<void>((resolve) => {
    this.#onReplyWhole = resolve;
  });

  constructor(dispatcher: Dispatcher, turn: TurnScope) {
    this.#dispatcher = dispatcher;
    this.#turn = turn;
    this.#others = othersOf(dispatcher);
    this.#gate = new Gate(dispatcher, this.#order, this.#calls, this.#halted.signal);
    if (turn.interrupted.aborted) this.#onInterrupt();
    turn.interrupted.addEventListener("abort", this.#onInterrupt);
  }

  /** Takes a call while its reply still streams. It starts now only if it observes and needs no consent. */
  add(call: Call): void {
    const admitted = admit(call, this.#dispatcher.tools(), this.#added);
    this.#added.push(call);
    this.#admissions = this.#admissions.then(async () => {
      this.#branches.push(this.#enter(await admitted, String(this.#branches.length + 1)));
    });
  }

  /** Runs the reply's calls, including those not added yet. Gives one result for each, in order, and never rejects. */
  async finish(calls: readonly Call[]): Promise<Result[]> {
    for (const call of calls.slice(this.#added.length)) this.add(call);
    await this.#admissions;
    this.#onReplyWhole();
    void this.#gate.ask();
    const results = await gather(this.#branches, this.#dispatcher);
    this.#turn.interrupted.removeEventListener("abort", this.#onInterrupt);
    return results;
  }

  /** Skips the waiting calls and stops the running ones. The skipped calls' result is "Not executed: " and `why`. */
  halt(why: string): void {
    this.#halted.abort(why);
    for (const scheduled of this.#calls) this.#skipIfHalted(scheduled);
  }

  readonly #onInterrupt = (): void => {
    this.halt("the user interrupted the turn.");
    const names = new Set(this.#calls.flatMap((it) => (!it.hasEnded && it.outlastsInterrupt ? it.call.name : [])));
    const text = `Letting the running calls to ${[...names].join(", ")} finish. Interrupt again to stop them halfway.`;
    if (names.size > 0) this.#dispatcher.emit({ type: "notice", level: "warning", text });
  };

  #enter(admitted: Admitted, number: string, parent?: Parent): Branch {
    this.#dispatcher.journal.append({ type: "call", call: admitted.call });
    this.#dispatcher.emit({ type: "call", call: admitted.call });
    if (admitted.kind === "fan-out") {
      const { call, plan } = admitted;
      this.#positions.addParent(plan);
      const children = admitted.children.map((child, index) =>
        this.#enter(child, `${number}.${index + 1}`, { call, plan, index }),
      );
      return { call, plan, children };
    }
    const position = this.#positions.next(admitted, number, parent);
    const scheduled = new ScheduledCall(admitted, position, this.#order, this.#dispatcher);
    this.#calls.push(scheduled);
    this.#skipIfHalted(scheduled);
    void this.#drive(scheduled);
    return scheduled;
  }

  /**
   * Takes a call to its end. The call waits for the earlier calls that it conflicts with, is skipped if one of them
   * failed, gets consent, and runs. Any of that can change during a wait, so each wait starts the loop again.
   */
  async #drive(scheduled: ScheduledCall): Promise<void> {
    const { admitted, runnable } = scheduled;
    while (!scheduled.hasEnded) {
      if (kindOf(scheduled.footprint) !== "observation" || admitted.tool?.toolset || runnable?.onlySupervises)
        await this.#replyIsWhole;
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
        await this.#replyIsWhole;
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
      if (kindOf(scheduled.footprint) !== "observation") this.#others.announceAction();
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
      scheduled.end({ status: "skipped", result: skipResult(scheduled, cause), cause: cause.id });
    } else if (max !== undefined && (this.#turn.failures.get(name) ?? 0) >= max) {
      const why = `${name} has reached its limit of ${max} failed ${max === 1 ? "call" : "calls"} in this turn. Report this to the user.`;
      this.#end(scheduled, { status: "skipped", result: notExecuted(why) });
    }
    return scheduled.hasEnded;
  }

  #end(scheduled: ScheduledCall, ending: Ending, output: Pick<ToolOutput, "shorten" | "holdsBack"> = {}): void {
    const how = ending.status === "done" ? output.holdsBack : HOW_IT_ENDED[ending.status];
    if (how) this.#skips.noteFailure(scheduled.entry, causeOf(scheduled, how));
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
