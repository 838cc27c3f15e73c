import type { ToolContext, ToolOutput } from "../contract/tool.ts";
import { onAbort } from "../contract/waiting.ts";
import { leavesOf } from "../dispatch/admit.ts";
import { resultsOf } from "../dispatch/batch.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import { outputSaver } from "../dispatch/execute.ts";
import { KnownFiles } from "../dispatch/known-files.ts";
import { CallRunner } from "../dispatch/runner.ts";
import { CallQueue } from "../dispatch/scheduled-call.ts";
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
export async function runProgram(
  code: string,
  context: ToolContext,
  conversation: Dispatcher,
  limits = LIMITS,
): Promise<ToolOutput> {
  const { signal, callId, turn } = context;
  const tools = conversation.tools().filter(({ toolset, notInPrograms }) => !toolset && !notInPrograms);
  const dispatcher = { ...conversation, tools: () => tools, program: { known: new KnownFiles() } };
  const queue = new CallQueue(dispatcher);
  const open = new OpenCalls();
  const gate = new ProgramGate(queue, () => open.noteChange());
  const runner = new CallRunner(queue, turn, gate);
  const tally = new Tally();
  /** What the runner has yet to be told, in order: calls, and that the program has seen a failure. */
  const backlog: (OpenCall | { readonly seenFailure: number })[] = [];
  let inRunner = 0;
  let hasReturned = false;
  /** Why the program cannot go on. */
  let fault: string | undefined;
  let now = Date.now();
  /** An approved input may hold the time, so the clock stands still for as many calls as were rehearsed. */
  let clockStandsUntilCall = 0;
  let rehearsals = 0;
  /** How many questions in a row have had nothing from a rehearsal. */
  let fruitless = 0;

  async function drive(machine: Machine): Promise<void> {
    let step = await machine.step({ type: "start", code, tools: tools.map(({ name }) => name), now });
    for (take(step); !fault && open.calls[0]; take(step)) {
      await waitFor(open.calls[0], machine);
      if (fault) return;
      if (open.nextIndex >= clockStandsUntilCall) now = Date.now();
      step = await machine.step({ type: "deliver", deliveries: open.takeAnswered(), now });
    }
    if (step.unhandled) fault ??= `The program failed in a part that it did not await. ${step.unhandled}`;
    if (!hasReturned) fault ??= "The program waits for a promise that nothing can resolve.";
  }

  function take({ events, stopped }: Step): void {
    if (stopped) void stop(`${stopped}.`);
    const mayCall = fault === undefined;
    for (const event of events) {
      if (event.type === "call") {
        if (mayCall) backlog.push(open.add(event.name, event.input ?? "null"));
      } else if (event.type === "saw-failure") backlog.push({ seenFailure: event.index });
      else if (event.type === "throw") fault ??= `The program failed. ${event.text}`;
      else if (event.type === "log" || event.text !== "") tally.output.push(event.text);
      hasReturned ||= event.type === "return";
    }
    feedRunner();
  }

  function feedRunner(limit = IN_RUNNER_PER_SLOT * dispatcher.slots.limit()): void {
    while (inRunner < limit) {
      const next = backlog.shift();
      if (!next) return;
      if ("seenFailure" in next) open.sawFailure(next.seenFailure, runner);
      else void runCall(next);
    }
  }

  async function runCall(call: OpenCall): Promise<void> {
    const { index, name, input } = call;
    inRunner++;
    const outcome = await runner.run({ id: `${callId}.${index + 1}`, name, input: JSON.parse(input), parent: callId });
    inRunner--;
    feedRunner();
    // This ends a call that passed a list. The other calls have ended already.
    if ("children" in outcome) resultsOf([outcome], dispatcher);
    for (const ended of leavesOf(outcome)) tally.add(ended);
    call.answer = answerOf(outcome);
    open.noteChange();
  }

  /** The user is asked only when the earliest open call needs consent, because then the program can go no further. */
  async function waitFor(call: OpenCall, machine?: Machine): Promise<void> {
    for (;;) {
      await open.until(() => call.answer || gate.needed.has(call.index + 1));
      if (call.answer) return;
      // One question covers every call that has been made, so they all have to be in the runner by then.
      feedRunner(Infinity);
      await runner.allowActions();
      const isWorthRehearsing = fruitless <= FRUITLESS_REHEARSALS || Number.isInteger(Math.log2(fruitless));
      const stage = machine && isWorthRehearsing && { machine, real: open.calls, gate, dispatcher, context, now };
      const rehearsed = stage ? await rehearse(stage, `${callId}.r${++rehearsals}`) : undefined;
      const { denial, showedAhead } = await gate.askNow(rehearsed?.ahead ?? []);
      clockStandsUntilCall = Math.max(clockStandsUntilCall, rehearsed?.callsUpToLastWrite ?? 0);
      fruitless = showedAhead ? 0 : fruitless + 1;
      if (denial) await stop(denial.why);
      gate.resume();
    }
  }

  function stop(why: string): Promise<void> {
    fault ??= `The program was stopped, because ${why}`;
    feedRunner(Infinity);
    return runner.skipWaiting("its program was stopped.");
  }

  const stopListening = onAbort(signal, () => {
    fault ??= "The program was interrupted.";
    runner.halt(signal.reason);
  });
  try {
    await runner.allowActions();
    const machine = await Machine.open({ limits }, signal);
    await drive(machine).finally(machine.close);
    // The calls that the program has made end before it does, even if it has failed.
    for (const call of open.calls) await waitFor(call);
  } finally {
    stopListening();
    runner.close();
  }
  return tally.result(fault, fault ? gate.unusedApprovals : [], outputSaver(dispatcher));
}
