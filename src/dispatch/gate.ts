import { groupBy } from "../contract/collections.ts";
import type { Question } from "../contract/gate.ts";
import type { PolicyDecision } from "../policy/policy.ts";
import { conflictKeys, isWriteKey } from "../schedule/locks.ts";
import { Skips } from "../schedule/skips.ts";
import type { Parent } from "./admit.ts";
import { askAtNextGate } from "./ask.ts";
import { type Consent, consentFrom, type Denial, decide, namesOf, withoutAsking } from "./consent.ts";
import { type DryRun, dryRunner, isSameChange } from "./dry-run.ts";
import type { CallQueue, ScheduledCall } from "./scheduled-call.ts";

interface OpenQuestion {
  readonly scheduled: ScheduledCall;
  readonly question: Question;
  readonly dryRun: DryRun;
  /** The call's `versionOf` when the question was made. */
  readonly version: string;
}

/** The gate only needs to know whether a call will be skipped, and not why. */
const ANY_CAUSE = { id: "", rank: 0, text: "" };

/** Asks about a runner's calls together, each as soon as its preview can be trusted. */
export class Gate {
  protected readonly queue: CallQueue;
  readonly #closed = new AbortController();
  #asking: Promise<void> | undefined;

  constructor(queue: CallQueue) {
    this.queue = queue;
  }

  /** Withdraws the open questions, and asks no more. */
  close(): void {
    this.#closed.abort();
  }

  /** Returns undefined if a person has yet to be asked. */
  consentFor(scheduled: ScheduledCall): Consent | undefined {
    const { consent, dispatcher } = scheduled;
    // An approval that has not been used yet ends when the user moves to read-only mode.
    if (consent && dispatcher.policy.mode !== "read-only") return consent;
    const decision = decisionOn(scheduled);
    if (consent && decision.kind !== "deny") return consent;
    return decision.kind === "ask" && dispatcher.approver() ? undefined : withoutAsking(decision);
  }

  /** Whether the later calls that conflict with a denied one are skipped. */
  holdsBack(_denial: Denial): boolean {
    return true;
  }

  /** Asks about every call that can be shown now, and not only the one that waits. Resolves when that gate has closed. */
  ask(_waiting?: ScheduledCall): Promise<void> {
    if (!this.queue.dispatcher.approver()) return Promise.resolve();
    this.#asking ??= this.askOnce().then((asked) => {
      this.#asking = undefined;
      if (asked.some(({ consent, hasStarted }) => !consent && !hasStarted)) void this.ask();
    });
    return this.#asking;
  }

  /**
   * Repeats an edit's dry run if another conversation or a hook may have acted since the last one. An approval stands if
   * the edit still removes and adds the same lines, and is dropped otherwise, so that the user is asked again.
   */
  async renewConsent(scheduled: ScheduledCall): Promise<void> {
    const { runnable, consent, call, entry } = scheduled;
    const { root, others, hooks, known } = scheduled.dispatcher;
    if (!runnable?.supportsDryRun || consent?.kind === "deny" || !consent?.dryRun) return;
    if (consent.dryRun.othersActions === others.actionCount && !hooks) return;
    // The path may lead to another file by now, which the policy has to judge before anything reads it.
    if (this.queue.order.refresh([entry])) return;
    const dryRun = await dryRunner(root, others.actionCount)(runnable, call, known);
    if (scheduled.consent !== consent) return;
    const stands = consent.kind === "allow" && isSameChange(consent.dryRun.preview, dryRun.preview);
    if (dryRun.failure) scheduled.setConsent({ kind: "fail", result: dryRun.failure, dryRun });
    else scheduled.setConsent(stands ? { kind: "allow", dryRun } : undefined);
  }

  /** Opens one gate, and resolves to the calls that it showed. `ahead` stand for calls that have yet to be made. */
  protected async askOnce(ahead: ReadonlySet<ScheduledCall> = new Set()): Promise<ScheduledCall[]> {
    const { dispatcher, calls } = this.queue;
    const approver = dispatcher.approver();
    // The hooks that are running may settle their calls. Those of later calls run in their turn, and can still refuse
    // a call then. Such a call joins a gate, so that a guard does not turn one question into many, but opens none.
    const running = [...calls].filter((it) => it.pendingHooks && it.blockers().length === 0);
    if (running.length > 0) await Promise.all(running.map(({ pendingHooks }) => pendingHooks?.promise));
    if (!approver || [...calls].every((it) => it.hasStarted || it.pendingHooks || this.consentFor(it))) return [];
    let open: OpenQuestion[] = [];
    const questions = async (): Promise<Question[]> => {
      open = (await this.#questions(ahead)).filter(({ scheduled }) => !scheduled.hasStarted);
      for (const { scheduled } of open) scheduled.beginAsking();
      return withGroupsJoined(open);
    };
    const answers = await askAtNextGate(approver, { dispatcher, signal: this.#closed.signal, questions });
    for (const { scheduled, question, dryRun, version } of open) {
      const answer = answers?.get((groupOf(scheduled) ?? scheduled).call.id);
      const counts = answer ? answer.choice === "deny" || version === versionOf(scheduled) : !answers;
      scheduled.setConsent(counts ? consentFrom(answer, question, dryRun) : undefined);
    }
    return open.map(({ scheduled }) => scheduled);
  }

  /** Walks the batch in order. It leaves out calls that will be skipped, and edits whose file may change first. */
  async #questions(ahead: ReadonlySet<ScheduledCall>): Promise<OpenQuestion[]> {
    const { root, others, known } = this.queue.dispatcher;
    const unended = [...this.queue.calls, ...ahead];
    this.queue.order.refresh(unended.map(({ entry }) => entry));
    const runOnCopies = dryRunner(root, others.actionCount);
    const open: OpenQuestion[] = [];
    // The write keys of earlier calls whose effect no dry run has shown.
    const unforeseen = new Set<string>();
    const comingSkips = new Skips<ScheduledCall>();
    for (const scheduled of unended) {
      const { runnable, call, entry } = scheduled;
      const { holds, waitsFor } = conflictKeys(scheduled.footprint, scheduled.identities);
      const decision = decisionOn(scheduled);
      const isNext = scheduled.blockers().length === 0;
      const willSkip = !isNext && comingSkips.causeFor(entry) !== undefined;
      const mayChangeFirst = !isNext && runnable?.supportsDryRun && waitsFor.some((key) => unforeseen.has(key));
      // An edit that has yet to be made is shown all the same, because its approval lapses if its diff turns out otherwise.
      const mustWait = mayChangeFirst && !ahead.has(scheduled);
      const needsAnswer = !scheduled.hasStarted && !scheduled.consent && decision.kind === "ask";
      let isForeseen = false;
      if (runnable && needsAnswer && !willSkip && !mustWait) {
        const { concern, rules, isEdit } = decision;
        const version = versionOf(scheduled);
        const dryRun = await runOnCopies(runnable, call, isNext ? known : undefined);
        // The reason why an edit fails reveals something of the file, so an edit with a concern is asked about anyway.
        if (!dryRun.failure || (concern && !mayChangeFirst)) {
          const rehearsed = ahead.has(scheduled) || undefined;
          const question = { call, preview: dryRun.preview, concern, rules, isEdit, ...(rehearsed && { rehearsed }) };
          open.push({ scheduled, question, dryRun, version });
          isForeseen = runnable.supportsDryRun === true;
        } else if (!mayChangeFirst) scheduled.setConsent({ kind: "fail", result: dryRun.failure, dryRun });
      }
      if (scheduled.consent?.kind === "deny" && !this.holdsBack(scheduled.consent)) continue;
      const { kind } = scheduled.consent ?? decision;
      if (willSkip || !runnable || kind === "deny" || kind === "fail") comingSkips.noteFailure(entry, ANY_CAUSE);
      else if (!isForeseen) for (const key of holds.filter(isWriteKey)) unforeseen.add(key);
    }
    return open;
  }
}

function decisionOn(scheduled: ScheduledCall): PolicyDecision {
  const { admitted, call, declaration, identities, hookAnswer, dispatcher } = scheduled;
  if (!admitted.runnable) return { kind: "allow" };
  const { approval = admitted.tool.approval, supportsDryRun } = admitted.runnable;
  const [names, hook] = [namesOf(call), hookAnswer?.permission];
  // In Node 20, fields after a leading spread give each object a hidden class of its own, which is slow to collect.
  return decide(dispatcher, { names, identities, approval, supportsDryRun, hook, ...declaration });
}

/** An approval counts only if the paths still lead to the files that were shown, and no hook has changed the question. */
const versionOf = (scheduled: ScheduledCall): string => `${scheduled.revision} ${realPaths(scheduled)}`;

const groupOf = ({ position }: ScheduledCall): Parent | undefined => (position.group ? position.parent : undefined);

/** The children of one group are one question, which carries their parent's id. */
function withGroupsJoined(open: readonly OpenQuestion[]): Question[] {
  return [...groupBy(open, ({ scheduled }) => (groupOf(scheduled) ?? scheduled).call).values()].flatMap((members) => {
    const questions = members.map(({ question }) => question);
    const group = members[0] && groupOf(members[0].scheduled);
    if (!group) return questions;
    const indexes = members.map(({ scheduled }) => scheduled.position.parent?.index ?? 0);
    const concerns = new Set(questions.flatMap(({ concern }) => concern ?? []));
    const rules = questions.every((it) => it.rules.length > 0) ? questions.flatMap((it) => it.rules) : [];
    return {
      call: { ...group.call, footprint: questions[0]?.call.footprint },
      preview: { kind: "text", text: group.plan.detail?.(indexes) ?? group.call.summary },
      concern: [...concerns].join("; ") || undefined,
      rules: [...new Set(rules)],
      isEdit: questions.every(({ isEdit }) => isEdit),
      ...(questions[0]?.rehearsed && { rehearsed: true }),
    };
  });
}

export const realPaths = ({ identities }: ScheduledCall): string =>
  [...identities.values()].map(({ real }) => real).join("\0");
