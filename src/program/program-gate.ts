import type { CallInfo } from "../contract/call.ts";
import { addToGroup } from "../contract/collections.ts";
import { NO_JOURNAL } from "../contract/journal.ts";
import { deferred } from "../contract/waiting.ts";
import { type Admitted, leavesOf, type SingleCall } from "../dispatch/admit.ts";
import type { Consent, Denial } from "../dispatch/consent.ts";
import { Gate, realPaths } from "../dispatch/gate.ts";
import { CallQueue, type ScheduledCall } from "../dispatch/scheduled-call.ts";
import type { Order } from "../schedule/order.ts";

/** An answer holds only for a call with exactly the same tool and input, whose paths lead to the same files. */
const keyOf = (scheduled: ScheduledCall): string =>
  JSON.stringify([scheduled.call.name, scheduled.call.input, scheduled.runnable?.detail, realPaths(scheduled)]);

/**
 * The gate of a program. It opens only when the program says so, also asks about calls that the program has yet to
 * make, and keeps those answers until it makes them.
 */
export class ProgramGate extends Gate {
  /** The numbers of the program's calls that need consent and wait for nothing else. */
  readonly needed = new Set<number>();
  /** By key. Each approval lets one call run, and a denial answers every call for which no approval is left. */
  readonly #approvals = new Map<string, { call: CallInfo; consent: Consent }[]>();
  readonly #denials = new Map<string, Denial>();
  readonly #onNeeded: () => void;
  #resumed = deferred();

  constructor(queue: CallQueue, onNeeded: () => void) {
    super(queue);
    this.#onNeeded = onNeeded;
  }

  /** The calls that the user approved in advance, and that the program has not made. */
  get unusedApprovals(): CallInfo[] {
    return [...this.#approvals.values()].flat().map(({ call }) => call);
  }

  override consentFor(scheduled: ScheduledCall): Consent | undefined {
    const usual = super.consentFor(scheduled);
    const hasAnswers = this.#approvals.size + this.#denials.size > 0;
    if (!hasAnswers || scheduled.consent || scheduled.hasStarted || usual?.kind === "deny") return usual;
    const key = keyOf(scheduled);
    const approval = this.#approvals.get(key)?.shift()?.consent;
    // A hook that asks has a reason, which the user has not seen yet.
    if (approval && scheduled.hookAnswer?.permission?.decision === "ask") return usual;
    const consent = approval ?? this.#denials.get(key);
    if (consent) scheduled.setConsent(consent);
    return consent ?? usual;
  }

  /** The user saw the other calls in the same list, and wants those to run. */
  override holdsBack(denial: Denial): boolean {
    return denial.by !== "user";
  }

  /** Asks nobody. The call waits until the program has asked and called `resume`. */
  override async ask(scheduled?: ScheduledCall): Promise<void> {
    if (!scheduled) return;
    this.needed.add(Number.parseInt(scheduled.position.number, 10));
    this.#onNeeded();
    await this.#resumed.promise;
  }

  /** Lets the calls that needed consent be judged again. */
  resume(): void {
    this.needed.clear();
    this.#resumed.resolve();
    this.#resumed = deferred();
  }

  /** Says how each part of a call would be judged now, and uses up no approval. Without `consent`, it would ask. */
  foresee(admitted: Admitted): { scheduled: ScheduledCall; consent?: Consent }[] {
    return this.#standIns([admitted]).map((scheduled) => {
      const key = keyOf(scheduled);
      const denial = this.#approvals.get(key)?.length ? undefined : this.#denials.get(key);
      return { scheduled, consent: denial ?? super.consentFor(scheduled) };
    });
  }

  /**
   * Asks about the program's waiting calls, followed by the calls `ahead` that it may make later.
   * `denial` is set if the user has denied them all, and `showedAhead` says whether any of the later ones was shown.
   */
  async askNow(ahead: readonly Admitted[]): Promise<{ denial?: Denial; showedAhead: boolean }> {
    const { order, calls } = this.queue;
    const standIns = new Set(this.#standIns(ahead, order));
    // A call that an earlier answer covers takes that answer now, and is not shown again.
    for (const scheduled of [...calls, ...standIns]) this.consentFor(scheduled);
    const asked = await this.askOnce(standIns);
    const denials: Denial[] = [];
    for (const scheduled of asked) {
      if (scheduled.consent?.kind !== "deny") continue;
      denials.push(scheduled.consent);
      this.#denials.set(keyOf(scheduled), scheduled.consent);
    }
    for (const scheduled of standIns) {
      const { call, consent, entry } = scheduled;
      order.leave(entry);
      if (consent?.kind !== "allow") continue;
      // The file may change before the real edit is made, so that edit's diff is compared with this one first.
      const dryRun = consent.dryRun && { ...consent.dryRun, othersActions: undefined };
      addToGroup(this.#approvals, keyOf(scheduled), { call, consent: { ...consent, dryRun } });
    }
    const denial = denials.length === asked.length ? denials[0] : undefined;
    return { denial, showedAhead: asked.some((scheduled) => standIns.has(scheduled)) };
  }

  /** Stand-ins can be judged and shown like real calls. They are never run, and no event or record tells of them. */
  #standIns(calls: readonly Admitted[], order?: Order<ScheduledCall>): ScheduledCall[] {
    const queue = new CallQueue({ ...this.queue.dispatcher, journal: NO_JOURNAL, emit() {} }, order);
    return calls.flatMap(leavesOf<SingleCall>).map((call) => queue.add(call));
  }
}
