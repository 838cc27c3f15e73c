// Gathers the questions of all conversations into one gate at a time.
import { setTimeout as sleep } from "node:timers/promises";
import type { CallId } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import { warnVia } from "../contract/event.ts";
import type { Answer, Approver, Question } from "../contract/gate.ts";
import { deferred, onAbort } from "../contract/waiting.ts";
import type { Dispatcher } from "./dispatcher.ts";

/** Conversations whose replies end within this time of each other share one gate. */
const GATHER_MS = 50;

/** The answers to one conversation's questions, by call id. Undefined if the approver gave no answer to anyone. */
type Answers = ReadonlyMap<CallId, Answer> | undefined;

export interface GateRequest {
  readonly dispatcher: Dispatcher;
  readonly signal: AbortSignal;
  /** It is called just before the gate opens, so that it can take account of earlier answers. */
  questions(): readonly Question[] | Promise<readonly Question[]>;
  resolve(answers: Answers): void;
}

/**
 * Puts questions to the approver at its next gate, together with those of every other conversation and running call.
 * Resolves at once, with no answers, when `signal` aborts.
 */
export async function askAtNextGate(approver: Approver, request: Omit<GateRequest, "resolve">): Promise<Answers> {
  if (request.signal.aborted) return new Map();
  const { promise, resolve } = deferred<Answers>();
  const stopListening = onAbort(request.signal, () => resolve(new Map()));
  const { busyApprovers } = request.dispatcher.activity;
  const waiting = busyApprovers.get(approver);
  if (waiting) waiting.push({ ...request, resolve });
  else void serve(approver, [{ ...request, resolve }], busyApprovers);
  return promise.finally(stopListening);
}

async function serve(approver: Approver, waiting: GateRequest[], busy: Map<Approver, GateRequest[]>): Promise<void> {
  busy.set(approver, waiting);
  while (waiting.length > 0) {
    await (waiting.some(({ dispatcher }) => dispatcher.others.mayExist) ? sleep(GATHER_MS) : undefined);
    await openGate(approver, waiting.splice(0));
  }
  busy.delete(approver);
}

async function openGate(approver: Approver, requests: readonly GateRequest[]): Promise<void> {
  const prepared = await Promise.all(
    requests.map(async (request) => ({ ...request, asked: request.signal.aborted ? [] : await request.questions() })),
  );
  for (const { asked, resolve } of prepared) if (asked.length === 0) resolve(new Map());
  const askers = prepared.filter(({ asked, signal }) => asked.length > 0 && !signal.aborted);
  if (askers.length === 0) return;

  // Call ids are unique only within a conversation, so a repeated one gets a suffix for this gate.
  const shown = new Map<CallId, Question>();
  const idInGate = new Map<Question, CallId>();
  for (const { asked, dispatcher } of askers) {
    for (const question of asked) {
      let { id } = question.call;
      while (shown.has(id)) id += `#${shown.size}`;
      idInGate.set(question, id);
      shown.set(id, { ...question, call: { ...question.call, id }, ...(dispatcher.task && { task: dispatcher.task }) });
    }
  }

  const answers = await askUntilAllAbort(approver, [...shown.values()], askers);
  for (const { asked, dispatcher, resolve } of askers) {
    const own = new Map<CallId, Answer>();
    for (const question of asked) {
      const answer = answers.get(idInGate.get(question));
      if (answer) own.set(question.call.id, answer);
      if (answer?.choice === "accept-edits") dispatcher.policy.setMode("accept-edits");
      if (answer?.choice === "always") grantRules(question.rules, answer.save, dispatcher);
    }
    resolve(answers.size > 0 ? own : undefined);
  }
}

/** The gate stays open while anyone still wants an answer, so that it never changes under the reader's eyes. */
async function askUntilAllAbort(
  approver: Approver,
  questions: readonly Question[],
  askers: readonly GateRequest[],
): Promise<Map<CallId | undefined, Answer>> {
  const closed = new AbortController();
  const closeIfUnwanted = (): void => {
    if (askers.every(({ signal }) => signal.aborted)) closed.abort();
  };
  const stopListening = askers.map(({ signal }) => onAbort(signal, closeIfUnwanted));
  try {
    const answers = await approver.ask(questions, closed.signal);
    return new Map(closed.signal.aborted ? [] : answers.map((answer) => [answer.id, answer]));
  } catch {
    return new Map();
  } finally {
    for (const stop of stopListening) stop();
  }
}

function grantRules(rules: readonly string[], save: boolean | undefined, { policy, emit }: Dispatcher): void {
  policy.allow(rules);
  try {
    if (save) policy.save(rules);
  } catch (error) {
    warnVia(emit)(`The rule holds for this conversation only, because it could not be saved: ${messageOf(error)}`);
  }
}
