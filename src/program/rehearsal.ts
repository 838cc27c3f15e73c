// A rehearsal runs a copy of a program that waits for an approval, to find the writes that it will go on to make.
// It only builds the question. Nothing that it finds runs unless the real program makes the same call.
import { textOf } from "../contract/call.ts";
import { kindOf } from "../contract/footprint.ts";
import { NO_JOURNAL } from "../contract/journal.ts";
import type { ToolContext } from "../contract/tool.ts";
import { type Admitted, admit, type GivenCall } from "../dispatch/admit.ts";
import { resultsOf } from "../dispatch/batch.ts";
import type { Consent } from "../dispatch/consent.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import { Gate } from "../dispatch/gate.ts";
import { KnownFiles } from "../dispatch/known-files.ts";
import { CallRunner, leavesOf } from "../dispatch/runner.ts";
import type { ScheduledCall } from "../dispatch/scheduled-call.ts";
import type { Machine } from "./machine.ts";
import { type Answer, answerOf, type OpenCall, OpenCalls } from "./open-calls.ts";
import type { ProgramGate } from "./program-gate.ts";
import type { Limits, ProgramEvent } from "./worker/messages.ts";

// Placeholders can send a copy into a loop that the real program would leave, so a rehearsal has limits of its own.
const MAX_WRITES = 1000;
const MAX_COMPUTE_MS = 2000;
const MAX_MS = 60_000;
/** A read that is repeated this often, with no write between, is waiting for a write that has not run. */
const MAX_REPEATED_READS = 3;

export interface Stage {
  readonly machine: Machine;
  /** The real program's open calls. */
  readonly open: readonly OpenCall[];
  readonly runner: CallRunner<ProgramGate>;
  readonly dispatcher: Dispatcher;
  readonly context: ToolContext;
  readonly limits: Limits;
  readonly idPrefix: string;
  readonly now: number;
}

interface Rehearsed {
  /** The calls that the copy made and that were not run, apart from those whose input holds a placeholder. */
  readonly ahead: Admitted[];
  /** How many calls the copy had made when it made the last of those. */
  callsUpToLastWrite: number;
}

export async function rehearse(stage: Stage): Promise<Rehearsed | undefined> {
  const copy = await stage.machine.copy({ ...stage.limits, computeMs: MAX_COMPUTE_MS });
  return copy && new Rehearsal(stage).run(copy).finally(copy.close);
}

/** Whether running the call twice is harmless. `job` consumes a job's output, and a pause only takes time. */
const isRepeatable = ({ footprint, runnable }: ScheduledCall): boolean =>
  kindOf(footprint) === "observation" && footprint.role !== "pause" && !runnable?.onlySupervises;

/** A hook or another conversation can change what a call does until it starts, so each read is judged again then. */
class ReadsOnlyGate extends Gate {
  override consentFor(scheduled: ScheduledCall): Consent | undefined {
    if (isRepeatable(scheduled)) return super.consentFor(scheduled);
    return { kind: "deny", by: "read-only", why: "a rehearsal runs only reads.", rules: [] };
  }
}

class Rehearsal {
  readonly #stage: Stage;
  readonly #reader: CallRunner;
  readonly #open: OpenCalls;
  readonly #found: Rehearsed = { ahead: [], callsUpToLastWrite: 0 };
  /** How often each call has been made: a write in the whole rehearsal, and a read since the latest write. */
  readonly #writes = new Set<string>();
  readonly #reads = new Map<string, number>();
  #isOver = false;

  constructor(stage: Stage) {
    this.#stage = stage;
    // The real program has not seen what the copy reads.
    const program = { known: new KnownFiles(NO_JOURNAL) };
    const dispatcher = { ...stage.dispatcher, approver: () => undefined, program };
    // The copy's failures count toward no limit of the turn.
    const turn = { ...stage.context.turn, failures: new Map() };
    this.#reader = new CallRunner(dispatcher, turn, (parts) => new ReadsOnlyGate(parts));
    this.#open = new OpenCalls(this.#reader, stage.open[0]?.index);
  }

  async run(copy: Machine): Promise<Rehearsed> {
    const { open, now, context } = this.#stage;
    const end = (): void => {
      this.#isOver = true;
      this.#reader.halt("its rehearsal has ended.");
    };
    const timer = setTimeout(end, MAX_MS);
    context.signal.addEventListener("abort", end);
    await this.#reader.allowActions();
    for (const { name, input, answer } of open) {
      if (answer) this.#open.add(name, input, { delivery: answer.delivery });
      else await this.#play(name, input, { isReal: true, followsGuess: false });
    }
    while (this.#open.first && !this.#isOver) {
      await this.#open.whenAnswered(this.#open.first);
      if (this.#isOver) break;
      const { events, stopped } = await copy.step({ type: "deliver", deliveries: this.#open.takeAnswered(), now });
      for (const event of events) if (!this.#isOver) await this.#take(event);
      this.#isOver ||= stopped !== undefined;
    }
    end();
    for (const call of this.#open.all()) await this.#open.whenAnswered(call);
    clearTimeout(timer);
    context.signal.removeEventListener("abort", end);
    this.#reader.close();
    return this.#found;
  }

  async #take(event: ProgramEvent): Promise<void> {
    if (event.type === "throw") this.#isOver = true;
    else if (event.type === "saw-failure") this.#open.sawFailure(event.index);
    else if (event.type !== "call") return;
    else if (event.input !== undefined) await this.#play(event.name, event.input, event);
    else this.#open.add(event.name, "", placeholderFor(this.#open.nextIndex));
  }

  /** With `isReal`, the real program has made this call already, so the gate knows of it. */
  async #play(name: string, input: string, { isReal = false, followsGuess = false }): Promise<void> {
    const { dispatcher, runner, idPrefix, context } = this.#stage;
    const index = this.#open.nextIndex;
    const call = { id: `${idPrefix}.${index + 1}`, name, input: JSON.parse(input), parent: context.callId };
    const admitted = await admit(call, dispatcher.tools(), []);
    const parts = runner.gate.foresee(admitted);
    const key = `${name} ${input}`;
    const add = (answer: Answer): void => void this.#open.add(name, input, answer);

    for (const { scheduled, consent } of parts) {
      if (scheduled.admitted.kind === "invalid")
        return add({ delivery: { index, error: textOf(scheduled.admitted.result), denied: false } });
      if (consent?.kind === "deny") return add({ delivery: { index, error: consent.why, denied: true } });
    }
    if (parts.every(({ scheduled, consent }) => consent?.kind === "allow" && isRepeatable(scheduled))) {
      const repeats = (this.#reads.get(key) ?? 0) + 1;
      // Calls that are open together cannot be waiting for each other.
      if (!this.#open.first) this.#reads.set(key, repeats);
      if (repeats > MAX_REPEATED_READS) this.#isOver = true;
      else void this.#read(this.#open.add(name, input), call);
      return;
    }
    // A write that is made again after a look at a placeholder is a retry, which the real program may not need.
    if ((followsGuess && this.#writes.has(key)) || this.#found.ahead.length >= MAX_WRITES) {
      this.#isOver = true;
      return;
    }
    this.#writes.add(key);
    this.#reads.clear();
    add(placeholderFor(index));
    if (isReal) return;
    this.#found.ahead.push(admitted);
    this.#found.callsUpToLastWrite = index + 1;
  }

  async #read(open: OpenCall, call: GivenCall): Promise<void> {
    const outcome = await this.#reader.run({ rehearsal: true, ...call });
    if ("children" in outcome) resultsOf([outcome], this.#stage.dispatcher);
    const needsConsent = leavesOf(outcome).some(({ ending }) => ending.status === "denied");
    this.#open.setAnswer(open, needsConsent ? placeholderFor(open.index) : answerOf(open.index, outcome));
  }
}

const placeholderFor = (index: number): Answer => ({ delivery: { index, placeholder: true } });
