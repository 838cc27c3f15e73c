import { type Call, type Ending, notExecuted, type Result } from "../contract/call.ts";
import { kindOf } from "../contract/footprint.ts";
import { keepStart } from "../contract/shorten.ts";
import type { ToolOutput } from "../contract/tool.ts";
import type { TurnScope } from "../contract/turn-scope.ts";
import { Order } from "../schedule/order.ts";
import { type Cause, Skips } from "../schedule/skips.ts";
import { type Admitted, admit } from "./admit.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { execute } from "./execute.ts";
import { Gate } from "./gate.ts";
import { type Branch, gather } from "./gather.ts";
import { type Consent, Job, type Origin } from "./job.ts";
import { type OtherConversations, othersOf } from "./other-conversations.ts";
import { Positions } from "./positions.ts";

/** The calls of one reply, from the first that streams in to the last result. */
export class Batch {
  readonly #dispatcher: Dispatcher;
  readonly #turn: TurnScope;
  readonly #jobs: Job[] = [];
  readonly #branches: Branch[] = [];
  readonly #order = new Order();
  readonly #others: OtherConversations;
  readonly #skips = new Skips();
  readonly #positions = new Positions();
  readonly #halted = new AbortController();
  readonly #gate: Gate;
  readonly #added: Call[] = [];
  #admissions: Promise<void> = Promise.resolve();
  #open: () => void = () => {};
  /** Resolves once the reply is known to be whole and to want its calls run. */
  readonly #opened = new Promise<void>((resolve) => {
    this.#open = resolve;
  });

  constructor(dispatcher: Dispatcher, turn: TurnScope) {
    this.#dispatcher = dispatcher;
    this.#turn = turn;
    this.#others = othersOf(dispatcher);
    this.#gate = new Gate(dispatcher, this.#order, this.#jobs, this.#halted.signal);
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
    this.#open();
    void this.#gate.ask();
    const results = await gather(this.#branches, this.#dispatcher);
    this.#turn.interrupted.removeEventListener("abort", this.#onInterrupt);
    return results;
  }

  /** Starts nothing more and stops what runs. `why` completes "Not executed: ". */
  halt(why: string): void {
    if (this.#halted.signal.aborted) return;
    this.#halted.abort(why);
    for (const job of this.#jobs) this.#skipIfHalted(job);
  }

  readonly #onInterrupt = (): void => {
    this.halt("the user interrupted the turn.");
    const names = new Set(this.#jobs.flatMap((job) => (!job.ended && job.outlastsInterrupt ? job.call.name : [])));
    const text = `Letting the running calls to ${[...names].join(", ")} finish. Interrupt again to stop them halfway.`;
    if (names.size > 0) this.#dispatcher.emit({ type: "notice", level: "warning", text });
  };

  #enter(admitted: Admitted, number: string, parent?: Origin["parent"]): Branch {
    this.#dispatcher.journal.append({ type: "call", call: admitted.call });
    this.#dispatcher.emit({ type: "call", call: admitted.call });
    if (admitted.kind === "fan-out") {
      const { call, plan } = admitted;
      this.#positions.addParent(admitted);
      const children = admitted.children.map((child, index) =>
        this.#enter(child, `${number}.${index + 1}`, { call, plan, index }),
      );
      return { call, plan, children };
    }
    const position = this.#positions.next(admitted, parent);
    const job = new Job(admitted, { number, position, parent }, this.#order, this.#dispatcher);
    this.#jobs.push(job);
    this.#skipIfHalted(job);
    void this.#drive(job);
    return job;
  }

  /** Order, then the skip rule, then consent, then load. Whenever it has waited, it looks at all of them again. */
  async #drive(job: Job): Promise<void> {
    const order = this.#order;
    const { admitted, place, tool } = job;
    while (!job.ended) {
      if (kindOf(job.footprint) !== "observation" || tool?.toolset || job.runsConversations) await this.#opened;
      if (job.ended) return;
      const blockers = order.blockers(place);
      job.waitFor(blockers.map(({ id }) => id));
      if (blockers[0]) {
        await order.after(blockers[0]);
        continue;
      }
      if (this.#skipIfHeldBack(job)) return;
      if (admitted.kind === "invalid") return this.#end(job, { status: "failed", result: admitted.result, ms: 0 });

      const consent = this.#gate.consentFor(job);
      job.awaitsConsent = !consent;
      if (!consent) {
        await this.#opened;
        await this.#gate.ask();
        continue;
      }
      if (consent.kind === "deny") {
        const { by, why, rules } = consent;
        return this.#end(job, { status: "denied", result: notExecuted(why), by, rules });
      }
      await this.#tryToRun(job, admitted, consent);
      job.releaseExclusion();
    }
  }

  /** Waits for other conversations and for a slot. Returns with the call unended if it has to be judged again. */
  async #tryToRun(job: Job, { tool, task }: Extract<Admitted, { kind: "runnable" }>, judged: Consent): Promise<void> {
    const { identities, place, runsConversations } = job;
    const wasAsked = job.consent !== undefined;
    if (!runsConversations) await job.acquireExclusion();
    if (wasAsked) await this.#gate.renewConsent(job);
    const consent = wasAsked ? job.consent : judged;
    if (job.ended || identities !== job.identities) return;
    if (consent?.kind === "fail") return this.#end(job, { status: "failed", result: consent.result, ms: 0 });
    if (consent?.kind !== "allow") return;

    const { name, limits } = tool;
    const request = { rank: place.rank, tool: name, limits, wanted: () => !job.ended, signal: this.#halted.signal };
    const release = runsConversations ? undefined : await this.#dispatcher.slots.take(request);
    if (!job.ended && !this.#skipIfHeldBack(job) && identities === job.identities && this.#order.start(place)) {
      const signals = {
        turn: this.#turn,
        halted: this.#halted.signal,
        stop: job.outlastsInterrupt ? this.#turn.interruptedTwice : this.#halted.signal,
      };
      const { ending, ...output } = await execute(job, task, consent.dryRun?.shown, signals, this.#dispatcher);
      if (ending.status === "failed") this.#turn.failures.set(name, (this.#turn.failures.get(name) ?? 0) + 1);
      if (kindOf(job.footprint) !== "observation") this.#others.announceAction();
      this.#end(job, ending, undefined, output);
    }
    release?.();
  }

  #skipIfHalted(job: Job): void {
    const { aborted, reason } = this.#halted.signal;
    if (aborted && job.place.state === "waiting") this.#end(job, { status: "skipped", result: notExecuted(reason) });
  }

  #skipIfHeldBack(job: Job): boolean {
    const cause = this.#skips.causeFor(job.place);
    const most = job.tool?.limits?.maxFailures;
    if (cause) this.#end(job, { status: "skipped", result: skipResult(job, cause), cause: cause.id }, cause);
    else if (most !== undefined && (this.#turn.failures.get(job.call.name) ?? 0) >= most) {
      const why = `${job.call.name} has reached its limit of ${most} failed ${most === 1 ? "call" : "calls"} in this turn. Report this to the user.`;
      this.#end(job, { status: "skipped", result: notExecuted(why) });
    }
    return job.ended;
  }

  #end(job: Job, ending: Ending, cause?: Cause, output: Pick<ToolOutput, "shorten" | "holdsBack"> = {}): void {
    const how = ending.status === "done" ? output.holdsBack : HOW[ending.status];
    if (how) this.#skips.spoil(job.place, cause ?? causeOf(job, how));
    job.end(ending, output.shorten);
  }
}

const HOW = { failed: "failed", denied: "was denied", skipped: "was not executed" } as const;

const LONGEST_SUMMARY = 80;

function causeOf({ call, place, origin }: Job, how: string): Cause {
  const summary = keepStart(call.summary.replace(/\s+/g, " "), LONGEST_SUMMARY);
  const text = `the preceding ${call.name} call ${how} (call ${origin.number}${summary && `: ${summary}`})`;
  return { id: call.id, rank: place.rank, toolset: call.toolset, text };
}

function skipResult({ tool, consent }: Job, cause: Cause): Result {
  const toolset = tool?.toolset;
  if (toolset && toolset.name === cause.toolset)
    return { content: [{ type: "text", text: toolset.skipText }], isError: true };
  // Otherwise the model might send it again on its own.
  const also = consent?.kind === "deny" && consent.by === "user" ? ` Besides, ${consent.why}` : "";
  return notExecuted(`${cause.text}.${also}`);
}
