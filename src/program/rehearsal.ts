// A rehearsal runs a copy of a program that waits for an approval, to find the writes that it will go on to make.
// It only builds the question. Nothing that it finds runs unless the real program makes the same call.
import { textOf } from "../contract/call.ts";
import type { ToolContext } from "../contract/tool.ts";
import { onAbort } from "../contract/waiting.ts";
import { type Admitted, admit, type GivenCall, leavesOf } from "../dispatch/admit.ts";
import { resultsOf } from "../dispatch/batch.ts";
import type { Consent } from "../dispatch/consent.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import { Gate } from "../dispatch/gate.ts";
import { KnownFiles } from "../dispatch/known-files.ts";
import { CallRunner } from "../dispatch/runner.ts";
import { CallQueue, type ScheduledCall } from "../dispatch/scheduled-call.ts";
import type { Machine } from "./machine.ts";
import { type Answer, answerOf, type OpenCall, OpenCalls } from "./open-calls.ts";
import type { ProgramGate } from "./program-gate.ts";
import type { ProgramEvent } from "./worker/messages.ts";

// Placeholders can send a copy into a loop that the real program would leave, so a rehearsal has limits of its own.
const MAX_WRITES = 1000;
const MAX_COMPUTE_MS = 2000;
const MAX_MS = 60_000;
/** A read that is repeated this often, with no write between, is waiting for a write that has not run. */
const MAX_REPEATED_READS = 3;

const PLACEHOLDER: Answer = { kind: "placeholder", body: "" };

/** The real program, as it waits for an approval. */
interface Stage {
  readonly machine: Machine;
  /** Its open calls. */
  readonly real: readonly OpenCall[];
  readonly gate: ProgramGate;
  readonly dispatcher: Dispatcher;
  readonly context: ToolContext;
  readonly now: number;
}

interface Rehearsed {
  /** The calls that the copy made and that were not run, apart from those whose input holds a placeholder. */
  readonly ahead: Admitted[];
  /** How many calls the copy had made when it made the last of those. */
  callsUpToLastWrite: number;
}

/** Whether running the call twice is harmless. `job` consumes a job's output, and a pause only takes time. */
const isRepeatable = ({ isObservation, footprint, runnable }: ScheduledCall): boolean =>
  isObservation && footprint.role !== "pause" && !runnable?.onlySupervises;

/** A hook or another conversation can change what a call does until it starts, so each read is judged again then. */
class ReadsOnlyGate extends Gate {
  override consentFor(scheduled: ScheduledCall): Consent | undefined {
    if (isRepeatable(scheduled)) return super.consentFor(scheduled);
    return { kind: "deny", by: "read-only", why: "a rehearsal runs only reads.", rules: [] };
  }
}

export async function rehearse(stage: Stage, idPrefix: string): Promise<Rehearsed | undefined> {
  stage.context.progress("rehearsing, to ask about all its writes at once");
  const copy = await stage.machine.copy(MAX_COMPUTE_MS);
  const rehearsed = copy && (await runCopy({ ...stage, machine: copy }, idPrefix).finally(copy.close));
  stage.context.progress("");
  return rehearsed;
}

async function runCopy({ machine, real, gate, dispatcher, context, now }: Stage, idPrefix: string): Promise<Rehearsed> {
  // The real program has not seen what the copy reads, and the copy's failures count toward no limit of the turn.
  const queue = new CallQueue({ ...dispatcher, approver: () => undefined, program: { known: new KnownFiles() } });
  const reader = new CallRunner(queue, { ...context.turn, failures: new Map() }, new ReadsOnlyGate(queue));
  const open = new OpenCalls(real[0]?.index);
  const found: Rehearsed = { ahead: [], callsUpToLastWrite: 0 };
  /** How often each call has been made: a write in the whole rehearsal, and a read since the latest write. */
  const writes = new Set<string>();
  const reads = new Map<string, number>();
  let isOver = false;

  async function take(event: ProgramEvent): Promise<void> {
    if (event.type === "throw") isOver = true;
    else if (event.type === "saw-failure") open.sawFailure(event.index, reader);
    else if (event.type !== "call") return;
    else if (event.input !== undefined) await play(event.name, event.input, event);
    else open.add(event.name, "", PLACEHOLDER);
  }

  /** With `isReal`, the real program has made this call already, so the gate knows of it. */
  async function play(name: string, input: string, { isReal = false, followsGuess = false }): Promise<void> {
    const call = { id: `${idPrefix}.${open.nextIndex + 1}`, name, input: JSON.parse(input), parent: context.callId };
    const admitted = await admit(call, dispatcher.tools());
    const parts = gate.foresee(admitted);
    const key = `${name} ${input}`;
    const add = (answer: Answer): void => void open.add(name, input, answer);

    for (const { scheduled, consent } of parts) {
      if (!scheduled.admitted.runnable) return add({ kind: "error", body: textOf(scheduled.admitted.result) });
      if (consent?.kind === "deny") return add({ kind: "denied", body: consent.why });
    }
    if (parts.every(({ scheduled, consent }) => consent?.kind === "allow" && isRepeatable(scheduled))) {
      const repeats = (reads.get(key) ?? 0) + 1;
      // Calls that are open together cannot be waiting for each other.
      if (open.calls.length === 0) reads.set(key, repeats);
      if (repeats > MAX_REPEATED_READS) isOver = true;
      else void read(open.add(name, input), call);
      return;
    }
    // A write that is made again after a look at a placeholder is a retry, which the real program may not need.
    if ((followsGuess && writes.has(key)) || found.ahead.length >= MAX_WRITES) {
      isOver = true;
      return;
    }
    writes.add(key);
    reads.clear();
    add(PLACEHOLDER);
    if (isReal) return;
    found.ahead.push(admitted);
    found.callsUpToLastWrite = open.nextIndex;
  }

  async function read(openCall: OpenCall, call: GivenCall): Promise<void> {
    const outcome = await reader.run({ rehearsal: true, ...call });
    if ("children" in outcome) resultsOf([outcome], dispatcher);
    const needsConsent = leavesOf(outcome).some(({ ending }) => ending.status === "denied");
    openCall.answer = needsConsent ? PLACEHOLDER : answerOf(outcome);
    open.noteChange();
  }

  function end(): void {
    isOver = true;
    reader.halt("its rehearsal has ended.");
  }

  const timer = setTimeout(end, MAX_MS);
  const stopListening = onAbort(context.signal, end);
  await reader.allowActions();
  for (const { name, input, answer } of real) {
    if (answer) open.add(name, input, answer);
    else await play(name, input, { isReal: true });
  }
  while (open.calls.length > 0 && !isOver) {
    await open.until(() => open.calls[0]?.answer);
    if (isOver) break;
    const { events, stopped } = await machine.step({ type: "deliver", deliveries: open.takeAnswered(), now });
    for (const event of events) if (!isOver) await take(event);
    isOver ||= stopped !== undefined;
  }
  end();
  for (const call of open.calls) await open.until(() => call.answer);
  clearTimeout(timer);
  stopListening();
  reader.close();
  return found;
}
