import { NO_JOURNAL } from "../contract/journal.ts";
import type { Tool, ToolContext, ToolOutput } from "../contract/tool.ts";
import { resultsOf } from "../dispatch/batch.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import { outputSaver } from "../dispatch/execute.ts";
import { KnownFiles } from "../dispatch/known-files.ts";
import { CallRunner, leavesOf } from "../dispatch/runner.ts";
import { Machine } from "./machine.ts";
import { answerOf, type OpenCall, OpenCalls } from "./open-calls.ts";
import { ProgramGate } from "./program-gate.ts";
import { rehearse } from "./rehearsal.ts";
import { Tally } from "./tally.ts";
import type { Limits, Step } from "./worker/messages.ts";

export const LIMITS: Limits = {
  memoryBytes: 64 * 2 ** 20,
  computeMs: 10_000,
  calls: 10_000,
  output: 1_000_000,
  inputs: 50_000_000,
};

/** A call takes far more memory in the runner than in a list, so only this many are there for each slot. */
const IN_RUNNER_PER_SLOT = 4;

/** After this many rehearsals in a row that found nothing new to ask, they become rarer, because each repeats reads. */
const FRUITLESS_REHEARSALS = 3;

/** Runs the model's code, and takes each of its calls through a call runner. */
export function runProgram(
  code: string,
  context: ToolContext,
  dispatcher: Dispatcher,
  limits = LIMITS,
): Promise<ToolOutput> {
  const tools = dispatcher.tools().filter(isCallable);
  const program = { known: new KnownFiles(NO_JOURNAL) };
  return new Program(context, { ...dispatcher, tools: () => tools, program }, limits).run(code);
}

const isCallable = ({ toolset, notInPrograms }: Tool): boolean => !toolset && !notInPrograms;

class Program {
  readonly #context: ToolContext;
  readonly #dispatcher: Dispatcher;
  readonly #limits: Limits;
  readonly #runner: CallRunner<ProgramGate>;
  readonly #open: OpenCalls;
  readonly #tally = new Tally();
  readonly #output: string[] = [];
  /** What the runner has yet to be told, in order: calls, and that the program has seen a failure. */
  readonly #backlog: (OpenCall | { readonly seenFailure: number })[] = [];
  #inRunner = 0;
  #hasReturned = false;
  /** Why the program cannot go on. */
  #fault: string | undefined;
  #now = Date.now();
  /** An approved input may hold the time, so the clock stands still for as many calls as were rehearsed. */
  #clockStandsUntilCall = 0;
  #rehearsals = 0;
  /** How many questions in a row have had nothing from a rehearsal. */
  #fruitless = 0;

  constructor(context: ToolContext, dispatcher: Dispatcher, limits: Limits) {
    this.#context = context;
    this.#dispatcher = dispatcher;
    this.#limits = limits;
    this.#runner = new CallRunner(dispatcher, context.turn, (parts) => new ProgramGate(parts));
    this.#open = new OpenCalls(this.#runner);
  }

  async run(code: string): Promise<ToolOutput> {
    const { signal } = this.#context;
    const onHalt = (): void => {
      this.#fault ??= "The program was interrupted.";
      this.#runner.halt(signal.reason);
    };
    signal.addEventListener("abort", onHalt);
    if (signal.aborted) onHalt();
    try {
      await this.#runner.allowActions();
      const machine = await Machine.open({ limits: this.#limits }, signal);
      await this.#drive(machine, code).finally(() => machine.close());
      // The calls that the program has made end before it does, even if it has failed.
      for (const call of this.#open.all()) await this.#waitFor(call);
    } finally {
      signal.removeEventListener("abort", onHalt);
      this.#runner.close();
    }
    const unusedApprovals = this.#fault ? this.#runner.gate.unusedApprovals : [];
    return this.#tally.result(
      { output: this.#output, fault: this.#fault, unusedApprovals },
      outputSaver(this.#dispatcher),
    );
  }

  async #drive(machine: Machine, code: string): Promise<void> {
    const tools = this.#dispatcher.tools().map(({ name }) => name);
    let step = await machine.step({ type: "start", code, tools, now: this.#now });
    for (this.#take(step); !this.#fault && this.#open.first; this.#take(step)) {
      await this.#waitFor(this.#open.first, machine);
      if (this.#fault) return;
      if (this.#open.nextIndex >= this.#clockStandsUntilCall) this.#now = Date.now();
      step = await machine.step({ type: "deliver", deliveries: this.#open.takeAnswered(), now: this.#now });
    }
    if (step.unhandled) this.#fault ??= `The program failed in a part that it did not await. ${step.unhandled}`;
    if (!this.#hasReturned) this.#fault ??= "The program waits for a promise that nothing can resolve.";
  }

  #take({ events, stopped }: Step): void {
    if (stopped) void this.#stop(`The program was stopped, because ${stopped}.`);
    const mayCall = this.#fault === undefined;
    for (const event of events) {
      if (event.type === "call") {
        if (mayCall) this.#backlog.push(this.#open.add(event.name, event.input ?? "null"));
      } else if (event.type === "saw-failure") this.#backlog.push({ seenFailure: event.index });
      else if (event.type === "throw") this.#fault ??= `The program failed. ${event.text}`;
      else if (event.type === "log" || event.text !== "") this.#output.push(event.text);
      this.#hasReturned ||= event.type === "return";
    }
    this.#feedRunner();
  }

  #feedRunner(limit = IN_RUNNER_PER_SLOT * this.#dispatcher.slots.limit()): void {
    while (this.#inRunner < limit) {
      const next = this.#backlog.shift();
      if (!next) return;
      if ("seenFailure" in next) this.#open.sawFailure(next.seenFailure);
      else void this.#runCall(next);
    }
  }

  async #runCall(call: OpenCall): Promise<void> {
    const { index, name, input } = call;
    const parent = this.#context.callId;
    this.#inRunner++;
    const outcome = await this.#runner.run({ id: `${parent}.${index + 1}`, name, input: JSON.parse(input), parent });
    this.#inRunner--;
    this.#feedRunner();
    // This ends a call that passed a list. The other calls have ended already.
    if ("children" in outcome) resultsOf([outcome], this.#dispatcher);
    for (const ended of leavesOf(outcome)) this.#tally.add(ended);
    this.#open.setAnswer(call, answerOf(index, outcome));
  }

  /** The user is asked only when the earliest open call needs consent, because then the program can go no further. */
  async #waitFor(call: OpenCall, machine?: Machine): Promise<void> {
    const { gate } = this.#runner;
    while (!call.answer) {
      await Promise.race([this.#open.whenAnswered(call), gate.whenNeeded(call.index + 1)]);
      if (call.answer) return;
      // One question covers every call that has been made, so they all have to be in the runner by then.
      this.#feedRunner(Infinity);
      await this.#runner.allowActions();
      const rehearsed = machine && this.#shouldRehearse() ? await this.#rehearse(machine) : undefined;
      const { denial, aheadCount } = await gate.askNow(rehearsed?.ahead ?? []);
      this.#clockStandsUntilCall = Math.max(this.#clockStandsUntilCall, rehearsed?.callsUpToLastWrite ?? 0);
      this.#fruitless = aheadCount > 0 ? 0 : this.#fruitless + 1;
      if (denial) await this.#stop(`The program was stopped, because ${denial}`);
      gate.resume();
    }
  }

  #shouldRehearse(): boolean {
    return this.#fruitless <= FRUITLESS_REHEARSALS || Number.isInteger(Math.log2(this.#fruitless));
  }

  async #rehearse(machine: Machine): ReturnType<typeof rehearse> {
    const { progress, callId } = this.#context;
    progress("rehearsing, to ask about all its writes at once");
    const rehearsed = await rehearse({
      machine,
      open: this.#open.all(),
      runner: this.#runner,
      dispatcher: this.#dispatcher,
      context: this.#context,
      limits: this.#limits,
      idPrefix: `${callId}.r${++this.#rehearsals}`,
      now: this.#now,
    });
    progress("");
    return rehearsed;
  }

  #stop(fault: string): Promise<void> {
    this.#fault ??= fault;
    this.#feedRunner(Infinity);
    return this.#runner.skipWaiting("its program was stopped.");
  }
}
