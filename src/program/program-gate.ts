import type { CallInfo } from "../contract/call.ts";
import { NO_JOURNAL } from "../contract/journal.ts";
import { type Admitted, type Parent, Positions } from "../dispatch/admit.ts";
import type { Consent } from "../dispatch/consent.ts";
import { Gate, realPaths } from "../dispatch/gate.ts";
import { ScheduledCall } from "../dispatch/scheduled-call.ts";
import { Order } from "../schedule/order.ts";

/** What the user has said about the calls that have one key. */
interface Answers {
  /** Each of these lets one call run. */
  readonly approvals: { readonly call: CallInfo; readonly consent: Extract<Consent, { kind: "allow" }> }[];
  /** It answers every call for which no approval is left. */
  denial?: Consent;
}

/** An answer holds only for a call with exactly the same tool and input, whose paths lead to the same files. */
const keyOf = (scheduled: ScheduledCall): string => {
  const { call, runnable } = scheduled;
  return JSON.stringify([call.name, call.input, runnable?.detail, realPaths(scheduled)]);
};

/**
 * The gate of a program. It opens only when the program says so, also asks about calls that the program has yet to
 * make, and keeps those answers until it makes them.
 */
export class ProgramGate extends Gate {
  readonly #answers = new Map<string, Answers>();
  /** The numbers of the program's calls that need consent and wait for nothing else. */
  readonly #needed = new Set<number>();
  #watcher: { readonly number: number; resolve(): void } | undefined;
  #waiting: (() => void)[] = [];

  /** The calls that the user approved in advance, and that the program has not made. */
  get unusedApprovals(): CallInfo[] {
    return [...this.#answers.values()].flatMap(({ approvals }) => approvals.map(({ call }) => call));
  }

  override consentFor(scheduled: ScheduledCall): Consent | undefined {
    const usual = super.consentFor(scheduled);
    if (this.#answers.size === 0 || scheduled.consent || scheduled.hasStarted || usual?.kind === "deny") return usual;
    const answers = this.#answers.get(keyOf(scheduled));
    const approval = answers?.approvals.shift()?.consent;
    // A hook that asks has a reason, which the user has not seen yet.
    if (approval && scheduled.hookAnswer?.permission?.decision === "ask") return usual;
    const consent = approval ?? answers?.denial;
    if (consent) scheduled.setConsent(consent);
    return consent ?? usual;
  }

  /** The user saw the other calls in the same list, and wants those to run. */
  override holdsBack(denial: Extract<Consent, { kind: "deny" }>): boolean {
    return denial.by !== "user";
  }

  /** Asks nobody. The call waits until the program has asked and called `resume`. */
  override ask(scheduled?: ScheduledCall): Promise<void> {
    if (!scheduled) return Promise.resolve();
    const number = Number.parseInt(scheduled.position.number, 10);
    this.#needed.add(number);
    if (this.#watcher?.number === number) this.#watcher.resolve();
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Resolves when the program's call with this number needs consent. Only the latest caller is told. */
  whenNeeded(number: number): Promise<void> {
    return new Promise((resolve) => {
      this.#watcher = { number, resolve };
      if (this.#needed.has(number)) resolve();
    });
  }

  /** Says how each part of a call would be judged now, and uses up no approval. Without `consent`, it would ask. */
  foresee(admitted: Admitted): { scheduled: ScheduledCall; consent?: Consent }[] {
    return this.#standIns([admitted], new Order()).map((scheduled) => {
      const answers = this.#answers.get(keyOf(scheduled));
      const denial = answers?.approvals.length === 0 ? answers.denial : undefined;
      return { scheduled, consent: denial ?? super.consentFor(scheduled) };
    });
  }

  /**
   * Asks about the program's waiting calls, followed by the calls `ahead` that it may make later.
   * `denial` is set if the user has denied them all, and `aheadCount` says how many of the later ones were shown.
   */
  async askNow(ahead: readonly Admitted[]): Promise<{ denial?: string; aheadCount: number }> {
    const standIns = this.#standIns(ahead, this.parts.order);
    // A call that an earlier answer covers takes that answer now, and is not shown again.
    for (const scheduled of [...this.parts.calls, ...standIns]) this.consentFor(scheduled);
    const asked = await this.askOnce(standIns);
    const wasAsked = new Set(asked);
    for (const scheduled of asked) {
      if (scheduled.consent?.kind === "deny") this.#answersFor(scheduled).denial = scheduled.consent;
    }
    for (const scheduled of standIns) {
      this.parts.order.leave(scheduled.entry);
      this.#keepApproval(scheduled);
    }
    const [first] = asked;
    const isAllDenied = asked.every(({ consent }) => consent?.kind === "deny");
    return {
      denial: isAllDenied && first?.consent?.kind === "deny" ? first.consent.why : undefined,
      aheadCount: standIns.filter((scheduled) => wasAsked.has(scheduled)).length,
    };
  }

  /** Lets the calls that needed consent be judged again. */
  resume(): void {
    this.#needed.clear();
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  #keepApproval(scheduled: ScheduledCall): void {
    const { call, consent } = scheduled;
    if (consent?.kind !== "allow") return;
    // The file may change before the real edit is made, so that edit's diff is compared with this one first.
    const dryRun = consent.dryRun && { ...consent.dryRun, othersActions: Number.NaN };
    this.#answersFor(scheduled).approvals.push({ call, consent: { ...consent, dryRun } });
  }

  #answersFor(scheduled: ScheduledCall): Answers {
    const key = keyOf(scheduled);
    const answers = this.#answers.get(key) ?? { approvals: [] };
    this.#answers.set(key, answers);
    return answers;
  }

  /** Stand-ins can be judged and shown like real calls. They are never run, and no event or record tells of them. */
  #standIns(calls: readonly Admitted[], order: Order<ScheduledCall>): ScheduledCall[] {
    const silent = { ...this.parts.dispatcher, journal: NO_JOURNAL, emit() {} };
    const positions = new Positions();
    const place = (admitted: Admitted, parent?: Parent): ScheduledCall[] => {
      if (admitted.kind !== "fan-out")
        return [new ScheduledCall(admitted, positions.next(admitted, "", parent), order, silent)];
      const { call, plan, children } = admitted;
      positions.addParent(plan);
      return children.flatMap((child, index) => place(child, { call, plan, index }));
    };
    return calls.flatMap((admitted) => place(admitted));
  }
}
