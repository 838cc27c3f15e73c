import type { Tool, ToolContext, ToolOutput } from "../contract/tool.ts";
import { resultsOf } from "../dispatch/batch.ts";
import { outputSaver } from "../dispatch/bound.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import { CallRunner, leavesOf, type Outcome } from "../dispatch/runner.ts";
import { Machine } from "./machine.ts";
import { answerOf, missingText, type OpenCall, OpenCalls } from "./open-calls.ts";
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

/** A call takes far more memory in the runner than in a list, so only this many are there at once. */
const MAX_IN_RUNNER = 500;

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
  return new Program(context, { ...dispatcher, tools: () => tools, isForProgram: true }, limits).run(code);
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
  readonly #backlog = new Set<() => void>();
  #inRunner = 0;
  #hasReturned = false;
  /** Why the program cannot go on. */
  #fault: string | undefined;
  #now = Date.now();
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
      // An approved input may hold the time, so the clock stands still until the approvals have been used.
      if (!this.#runner.gate.hasUnusedAnswers) this.#now = Date.now();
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
        if (mayCall) this.#issue(event.name, JSON.parse(event.input ?? "null"));
      } else if (event.type === "saw-failure") this.#backlog.add(() => this.#open.sawFailure(event.index));
      else if (event.type === "throw") this.#fault ??= `The program failed. ${event.text}`;
      else if (event.type === "log" || event.text !== "") this.#output.push(event.text);
      this.#hasReturned ||= event.type === "return";
    }
    this.#feedRunner();
  }

  #issue(name: string, input: unknown): void {
    const index = this.#open.nextIndex;
    const parent = this.#context.callId;
    const ended = new Promise<Outcome>((resolve) => {
      this.#backlog.add(() => {
        this.#inRunner++;
        resolve(this.#runner.run({ id: `${parent}.${index + 1}`, name, input, parent }));
      });
    });
    const answer = ended.then((outcome) => {
      this.#inRunner--;
      this.#feedRunner();
      // This ends a call that passed a list. The other calls have ended already.
      if ("children" in outcome) resultsOf([outcome], this.#dispatcher);
      for (const ended of leavesOf(outcome)) {
        const { value } = ended.output;
        this.#tally.add(ended, value && "missing" in value ? missingText(value) : undefined);
      }
      return answerOf(index, outcome);
    });
    this.#open.add(name, input, answer);
  }

  #feedRunner(limit = MAX_IN_RUNNER): void {
    for (const tell of this.#backlog) {
      if (this.#inRunner >= limit) return;
      this.#backlog.delete(tell);
      tell();
    }
  }

  /** The user is asked only when the earliest open call needs consent, because then the program can go no further. */
  async #waitFor(call: OpenCall, machine?: Machine): Promise<void> {
    const { gate } = this.#runner;
    while (!call.answer) {
      await Promise.race([call.answered, gate.whenNeeded(call.index + 1)]);
      if (call.answer) return;
      // One question covers every call that has been made, so they all have to be in the runner by then.
      this.#feedRunner(Infinity);
      await this.#runner.allowActions();
      const ahead = machine && this.#shouldRehearse() ? await this.#rehearse(machine) : [];
      const { denial, aheadCount } = await gate.askNow(ahead);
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
    const ahead = await rehearse({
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
    return ahead;
  }

  #stop(fault: string): Promise<void> {
    this.#fault ??= fault;
    this.#feedRunner(Infinity);
    return this.#runner.skipWaiting("its program was stopped.");
  }
}
