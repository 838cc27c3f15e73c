import type { CallInfo } from "../contract/call.ts";
import type { Answer, Approver, Question } from "../contract/gate.ts";
import type { PolicyDecision } from "../policy/policy.ts";
import { conflictMarks, isWriteMark } from "../schedule/claims.ts";
import { askInTurn, consentFrom, grantRules, namesOf, unasked } from "./consent.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { Consent, Job, Origin } from "./job.ts";
import { knownFilesOf } from "./known-files.ts";
import { Rehearsal } from "./rehearsal.ts";

interface Pending {
  readonly job: Job;
  readonly question: Question;
  readonly shown?: ReadonlyMap<string, string | null>;
  /** The real paths that it was shown with. */
  readonly paths: string;
}

/** Asks about a batch's calls together, as soon as each can be shown truthfully. */
export class Gate {
  readonly #dispatcher: Dispatcher;
  readonly #jobs: readonly Job[];
  readonly #halted: AbortSignal;
  #asking: Promise<void> | undefined;

  constructor(dispatcher: Dispatcher, jobs: readonly Job[], halted: AbortSignal) {
    this.#dispatcher = dispatcher;
    this.#jobs = jobs;
    this.#halted = halted;
  }

  /** Nothing, if a person has yet to be asked. */
  consentFor(job: Job): Consent | undefined {
    if (job.consent) return job.consent;
    const verdict = this.#judge(job);
    return verdict.kind === "ask" && this.#dispatcher.approver() ? undefined : unasked(verdict);
  }

  /** Resolves when every call that can be asked about now has its answer. */
  ask(): Promise<void> {
    const approver = this.#dispatcher.approver();
    if (!approver) return Promise.resolve();
    this.#asking ??= askInTurn(approver, () => this.#askAll(approver)).finally(() => {
      this.#asking = undefined;
    });
    return this.#asking;
  }

  async #askAll(approver: Approver): Promise<void> {
    while (!this.#halted.aborted) {
      const pending = (await this.#questions()).filter(({ job }) => !job.ended);
      if (pending.length === 0) return;
      for (const { job } of pending) job.setAsking(true);
      const answers = await approver.ask(withGroupsJoined(pending), this.#halted).catch((): Answer[] => []);
      const byId = new Map(answers.map((answer) => [answer.id, answer]));
      for (const { job, question, shown, paths } of pending) {
        const answer = byId.get((groupOf(job) ?? job).call.id);
        grantRules(answer, question.rules, this.#dispatcher);
        const isStale = answer?.choice !== "deny" && paths !== realPaths(job);
        // An approver that answers nothing at all has gone away.
        if (answer ? !isStale : answers.length === 0) job.consent = consentFrom(answer, question, shown);
        job.setAsking(false);
      }
    }
  }

  async #questions(): Promise<Pending[]> {
    const waiting = this.#jobs.filter((job) => !job.ended);
    if (waiting.every((job) => this.consentFor(job))) return [];
    this.#dispatcher.order.refresh(waiting.map(({ place }) => place));
    const rehearsal = new Rehearsal(this.#dispatcher.root);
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
        if (staged?.failure && !verdict.concern) job.consent = { kind: "fail", result: staged.failure };
        else if (staged) {
          const question = { call, preview: staged.preview, concern: verdict.concern, rules: verdict.rules };
          pending.push({ job, question, shown: staged.shown, paths });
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
    return this.#dispatcher.policy.judge({ ...declaration, names: namesOf(call), identities, approval });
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
