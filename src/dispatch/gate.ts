import type { Question } from "../contract/gate.ts";
import { groupBy } from "../contract/group-by.ts";
import type { PolicyDecision } from "../policy/policy.ts";
import { conflictKeys, isWriteKey } from "../schedule/locks.ts";
import type { Order } from "../schedule/order.ts";
import type { Parent } from "./admit.ts";
import { askAtNextGate } from "./ask.ts";
import { type Consent, consentFrom, decide, namesOf, withoutAsking } from "./consent.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { type DryRun, DryRunner, isSameChange } from "./dry-run.ts";
import type { ScheduledCall } from "./scheduled-call.ts";

interface OpenQuestion {
  readonly scheduled: ScheduledCall;
  readonly question: Question;
  readonly dryRun: DryRun;
  /** Where the call's paths led when the question was made. */
  readonly paths: string;
  readonly revision: number;
}

/** What a runner shares with its gate. */
export interface GateParts {
  readonly dispatcher: Dispatcher;
  readonly order: Order<ScheduledCall>;
  /** The calls that have not ended, in order. */
  readonly calls: ReadonlySet<ScheduledCall>;
  readonly halted: AbortSignal;
}

/** Asks about a runner's calls together, each as soon as its preview can be trusted. */
export class Gate {
  protected readonly parts: GateParts;
  readonly #dispatcher: Dispatcher;
  readonly #order: Order<ScheduledCall>;
  #asking: Promise<void> | undefined;

  constructor(parts: GateParts) {
    this.parts = parts;
    this.#dispatcher = parts.dispatcher;
    this.#order = parts.order;
  }

  /** Returns undefined if a person has yet to be asked. */
  consentFor(scheduled: ScheduledCall): Consent | undefined {
    // An approval that has not been used yet ends when the user moves to read-only mode.
    if (scheduled.consent && this.#dispatcher.policy.mode !== "read-only") return scheduled.consent;
    const decision = this.#decide(scheduled);
    if (scheduled.consent && decision.kind !== "deny") return scheduled.consent;
    return decision.kind === "ask" && this.#dispatcher.approver() ? undefined : withoutAsking(decision);
  }

  /** Whether the later calls that conflict with a denied one are skipped. */
  holdsBack(_denial: Extract<Consent, { kind: "deny" }>): boolean {
    return true;
  }

  /** Asks about every call that can be shown now, and not only the one that waits. Resolves when that gate has closed. */
  ask(_waiting?: ScheduledCall): Promise<void> {
    if (!this.#dispatcher.approver()) return Promise.resolve();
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
    if (!runnable?.supportsDryRun || consent?.kind === "deny" || !consent?.dryRun) return;
    if (consent.dryRun.othersActions === this.#dispatcher.others.actionCount && !this.#dispatcher.hooks) return;
    // The path may lead to another file by now, which the policy has to judge before anything reads it.
    if (this.#order.refresh([entry])) return;
    const dryRun = await this.#newDryRunner().run(runnable, call, this.#dispatcher.known);
    if (scheduled.consent !== consent) return;
    const stands = consent.kind === "allow" && isSameChange(consent.dryRun.preview, dryRun.preview);
    if (dryRun.failure) scheduled.setConsent({ kind: "fail", result: dryRun.failure, dryRun });
    else scheduled.setConsent(stands ? { kind: "allow", dryRun } : undefined);
  }

  #newDryRunner(): DryRunner {
    return new DryRunner(this.#dispatcher.root, this.#dispatcher.others.actionCount);
  }

  /** Opens one gate, and resolves to the calls that it showed. `ahead` stand for calls that have yet to be made. */
  protected async askOnce(ahead: readonly ScheduledCall[] = []): Promise<ScheduledCall[]> {
    const { dispatcher, calls, halted } = this.parts;
    const approver = dispatcher.approver();
    // The hooks that are running may settle their calls. Those of later calls run in their turn, and can still refuse
    // a call then. Such a call joins a gate, so that a guard does not turn one question into many, but opens none.
    const running = [...calls].flatMap(({ pendingHooks, entry }) =>
      pendingHooks && this.#order.blockers(entry).length === 0 ? [pendingHooks] : [],
    );
    if (running.length > 0) await Promise.all(running);
    if (!approver || [...calls].every((it) => it.hasStarted || it.pendingHooks || this.consentFor(it))) return [];
    let open: OpenQuestion[] = [];
    const questions = async (): Promise<Question[]> => {
      open = (await this.#questions([...calls, ...ahead], new Set(ahead))).filter(
        ({ scheduled }) => !scheduled.hasStarted,
      );
      for (const { scheduled } of open) scheduled.beginAsking();
      return withGroupsJoined(open);
    };
    const answers = await askAtNextGate(approver, { dispatcher, signal: halted, questions });
    for (const { scheduled, question, dryRun, paths, revision } of open) {
      const answer = answers?.get((groupOf(scheduled) ?? scheduled).call.id);
      // An approval counts only if the paths still lead to the files that were shown.
      const isSame = paths === realPaths(scheduled) && revision === scheduled.revision;
      const counts = answer ? answer.choice === "deny" || isSame : !answers;
      scheduled.setConsent(counts ? consentFrom(answer, question, dryRun) : undefined);
    }
    return open.map(({ scheduled }) => scheduled);
  }

  /** Walks the batch in order. It leaves out calls that will be skipped, and edits whose file may change first. */
  async #questions(unended: readonly ScheduledCall[], ahead: ReadonlySet<ScheduledCall>): Promise<OpenQuestion[]> {
    this.#order.refresh(unended.map(({ entry }) => entry));
    const dryRunner = this.#newDryRunner();
    const open: OpenQuestion[] = [];
    // The write keys of earlier calls whose effect no dry run has shown.
    const unforeseen = new Set<string>();
    // The keys that will be blocked by a call that cannot succeed, each with that call's group.
    const willBeBlocked = new Map<string, string | undefined>();
    for (const scheduled of unended) {
      const { runnable, call, locks, revision } = scheduled;
      const { holds, waitsFor } = conflictKeys(scheduled.footprint, scheduled.identities);
      const decision = this.#decide(scheduled);
      const isNext = this.#order.blockers(scheduled.entry).length === 0;
      const isBlocked = (key: string): boolean =>
        willBeBlocked.has(key) && (locks.group === undefined || willBeBlocked.get(key) !== locks.group);
      const willSkip = !isNext && locks.skippedBy.some(isBlocked);
      const mayChangeFirst = !isNext && runnable?.supportsDryRun && waitsFor.some((key) => unforeseen.has(key));
      // An edit that has yet to be made is shown all the same, because its approval lapses if its diff turns out otherwise.
      const mustWait = mayChangeFirst && !ahead.has(scheduled);
      const needsAnswer = !scheduled.hasStarted && !scheduled.consent && decision.kind === "ask";
      let isForeseen = false;
      if (runnable && needsAnswer && !willSkip && !mustWait) {
        const { concern, rules, isEdit } = decision;
        const paths = realPaths(scheduled);
        const dryRun = await dryRunner.run(runnable, call, isNext ? this.#dispatcher.known : undefined);
        // The reason why an edit fails reveals something of the file, so an edit with a concern is asked about anyway.
        if (!dryRun.failure || (concern && !mayChangeFirst)) {
          const question: Question = { call, preview: dryRun.preview, concern, rules, isEdit };
          open.push({
            scheduled,
            question: ahead.has(scheduled) ? { ...question, rehearsed: true } : question,
            dryRun,
            paths,
            revision,
          });
          isForeseen = runnable.supportsDryRun === true;
        } else if (!mayChangeFirst) scheduled.setConsent({ kind: "fail", result: dryRun.failure, dryRun });
      }
      const consent = scheduled.consent ?? decision;
      if (scheduled.consent?.kind === "deny" && !this.holdsBack(scheduled.consent)) continue;
      if (willSkip || !runnable || consent.kind === "deny" || consent.kind === "fail") {
        for (const key of locks.blocksOnFailure) if (!willBeBlocked.has(key)) willBeBlocked.set(key, locks.group);
      } else if (!isForeseen) for (const key of holds.filter(isWriteKey)) unforeseen.add(key);
    }
    return open;
  }

  #decide({ admitted, call, declaration, identities, hookAnswer }: ScheduledCall): PolicyDecision {
    if (admitted.kind === "invalid") return { kind: "allow" };
    const approval = admitted.runnable.approval ?? admitted.tool.approval;
    const { supportsDryRun } = admitted.runnable;
    const [names, hook] = [namesOf(call), hookAnswer?.permission];
    // In Node 20, fields after a leading spread give each object a hidden class of its own, which is slow to collect.
    return decide(this.#dispatcher, { names, identities, approval, supportsDryRun, hook, ...declaration });
  }
}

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
