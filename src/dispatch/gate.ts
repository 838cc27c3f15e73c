import type { CallInfo } from "../contract/call.ts";
import type { Approver, Question } from "../contract/gate.ts";
import type { PolicyDecision } from "../policy/policy.ts";
import { conflictMarks, isWriteMark } from "../schedule/claims.ts";
import type { Order } from "../schedule/order.ts";
import { askAtNextGate } from "./ask.ts";
import { consentFrom, judge, namesOf, unasked } from "./consent.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { Consent, Job, Origin } from "./job.ts";
import { knownFilesOf } from "./known-files.ts";
import { othersOf } from "./other-conversations.ts";
import { isSameChange, Rehearsal, type Staged } from "./rehearsal.ts";

interface Pending {
  readonly job: Job;
  readonly question: Question;
  readonly dryRun: Staged;
  /** The real paths that it was shown with. */
  readonly paths: string;
}

/** Asks about a batch's calls together, as soon as each can be shown truthfully. */
export class Gate {
  readonly #dispatcher: Dispatcher;
  readonly #order: Order;
  readonly #jobs: readonly Job[];
  readonly #halted: AbortSignal;
  #asking: Promise<void> | undefined;

  constructor(dispatcher: Dispatcher, order: Order, jobs: readonly Job[], halted: AbortSignal) {
    this.#dispatcher = dispatcher;
    this.#order = order;
    this.#jobs = jobs;
    this.#halted = halted;
  }

  /** Nothing, if a person has yet to be asked. */
  consentFor(job: Job): Consent | undefined {
    if (job.consent) return job.consent;
    const verdict = this.#judge(job);
    return verdict.kind === "ask" && this.#dispatcher.approver() ? undefined : unasked(verdict);
  }

  /** Asks about every call that can be shown now. Resolves when that gate has closed. */
  ask(): Promise<void> {
    const approver = this.#dispatcher.approver();
    if (!approver) return Promise.resolve();
    this.#asking ??= this.#askOnce(approver).then((isAnyLeft) => {
      this.#asking = undefined;
      if (isAnyLeft) void this.ask();
    });
    return this.#asking;
  }

  /**
   * Repeats an edit's dry run if another conversation has acted since the last one. An approval stands if the edit
   * still removes and adds the same lines, and is dropped otherwise, so that the user is asked again.
   */
  async renewConsent(job: Job): Promise<void> {
    const { admitted, consent, call, place } = job;
    if (admitted.kind !== "runnable" || !admitted.task.supportsDryRun || consent?.kind === "deny") return;
    if (!consent?.dryRun || consent.dryRun.othersActions === othersOf(this.#dispatcher).actionCount) return;
    // The path may lead to another file by now, which the policy has to judge before anything reads it.
    if (this.#order.refresh([place])) return;
    const dryRun = await this.#newRehearsal().stage(admitted.task, call, knownFilesOf(this.#dispatcher));
    if (job.consent !== consent) return;
    if (dryRun.failure) job.consent = { kind: "fail", result: dryRun.failure, dryRun };
    else if (consent.kind === "allow" && isSameChange(consent.dryRun.preview, dryRun.preview))
      job.consent = { kind: "allow", dryRun };
    else job.consent = undefined;
  }

  #newRehearsal(): Rehearsal {
    return new Rehearsal(this.#dispatcher.root, othersOf(this.#dispatcher).actionCount);
  }

  /** Resolves to whether a question was left without an answer that counts. */
  async #askOnce(approver: Approver): Promise<boolean> {
    if (this.#jobs.every((job) => job.ended || this.consentFor(job))) return false;
    let pending: Pending[] = [];
    const questions = async (): Promise<Question[]> => {
      pending = (await this.#questions()).filter(({ job }) => !job.ended);
      for (const { job } of pending) job.setAsking(true);
      return withGroupsJoined(pending);
    };
    const answers = await askAtNextGate(approver, { dispatcher: this.#dispatcher, signal: this.#halted, questions });
    for (const { job, question, dryRun, paths } of pending) {
      const answer = answers?.get((groupOf(job) ?? job).call.id);
      const isStale = answer?.choice !== "deny" && paths !== realPaths(job);
      if (answer ? !isStale : !answers) job.consent = consentFrom(answer, question, dryRun);
      job.setAsking(false);
    }
    return pending.some(({ job }) => !job.consent);
  }

  async #questions(): Promise<Pending[]> {
    const waiting = this.#jobs.filter((job) => !job.ended);
    this.#order.refresh(waiting.map(({ place }) => place));
    const rehearsal = this.#newRehearsal();
    const pending: Pending[] = [];
    // The marks of files whose next state cannot be foreseen, and of calls that are bound not to succeed.
    const unforeseen = new Set<string>();
    const doomed = new Map<string, Job>();
    for (const job of waiting) {
      const { admitted, call, place, awaitsConsent } = job;
      const { holds, waitsFor } = conflictMarks(job.footprint, job.identities);
      const verdict = this.#judge(job);
      const { skippedBy, spoils, group } = place.claims;
      const dooms = (other?: Job): boolean => !!other && (group === undefined || other.place.claims.group !== group);
      const willSkip = !awaitsConsent && skippedBy.some((mark) => dooms(doomed.get(mark)));
      let foreseen = false;
      if (
        admitted.kind === "runnable" &&
        place.state === "waiting" &&
        !job.consent &&
        verdict.kind === "ask" &&
        !willSkip
      ) {
        const { task } = admitted;
        const mustWait = task.supportsDryRun && !awaitsConsent && [...waitsFor].some((mark) => unforeseen.has(mark));
        const paths = realPaths(job);
        const staged = mustWait
          ? undefined
          : await rehearsal.stage(task, call, awaitsConsent ? knownFilesOf(this.#dispatcher) : undefined);
        // Why an edit fails tells something of the file, so a file that is not free to read still asks.
        if (staged?.failure && !verdict.concern) job.consent = { kind: "fail", result: staged.failure, dryRun: staged };
        else if (staged) {
          const question = { call, preview: staged.preview, concern: verdict.concern, rules: verdict.rules };
          pending.push({ job, question, dryRun: staged, paths });
          foreseen = task.supportsDryRun === true;
        }
      }
      const consent = this.consentFor(job);
      const isDoomed = willSkip || admitted.kind === "invalid" || (consent && consent.kind !== "allow");
      if (isDoomed) for (const mark of spoils) doomed.set(mark, doomed.get(mark) ?? job);
      else if (!foreseen) for (const mark of [...holds].filter(isWriteMark)) unforeseen.add(mark);
    }
    return pending;
  }

  #judge({ admitted, call, declaration, identities }: Job): PolicyDecision {
    if (admitted.kind === "invalid") return { kind: "allow" };
    const approval = admitted.task.approval ?? admitted.tool.approval;
    return judge(this.#dispatcher, { ...declaration, names: namesOf(call), identities, approval });
  }
}

const groupOf = ({ origin: { parent } }: Job): Origin["parent"] => (parent?.plan.list === "group" ? parent : undefined);

/** The runs of one group are one question, which carries their parent's id. */
function withGroupsJoined(pending: readonly Pending[]): Question[] {
  const byCall = new Map<CallInfo, Pending[]>();
  for (const item of pending) {
    const { call } = groupOf(item.job) ?? item.job;
    const members = byCall.get(call) ?? [];
    byCall.set(call, members);
    members.push(item);
  }
  return [...byCall.values()].flatMap((members): Question[] => {
    const questions = members.map(({ question }) => question);
    const group = members[0] && groupOf(members[0].job);
    if (!group) return questions;
    const text = group.plan.detail?.(members.map(({ job }) => job.origin.parent?.index ?? 0)) ?? group.call.summary;
    const concerns = new Set(questions.flatMap(({ concern }) => concern ?? []));
    const rules = questions.every((it) => it.rules.length > 0) ? questions.flatMap((it) => it.rules) : [];
    return [
      {
        call: { ...group.call, footprint: questions[0]?.call.footprint },
        preview: { kind: "text", text },
        concern: [...concerns].join("; ") || undefined,
        rules: [...new Set(rules)],
      },
    ];
  });
}

const realPaths = ({ identities }: Job): string => [...identities.values()].map(({ real }) => real).join("\0");
