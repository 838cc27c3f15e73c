import { setTimeout as sleep } from "node:timers/promises";
import type { CallId } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import { warnVia } from "../contract/event.ts";
import type { Answer, Approver, Question } from "../contract/gate.ts";
import type { Dispatcher } from "./dispatcher.ts";

/** Conversations whose replies end within this time of each other share one gate. */
const GATHER_MS = 50;

/** The answers to one conversation's questions, by call id. Undefined if the approver gave no answer to anyone. */
type Answers = ReadonlyMap<CallId, Answer> | undefined;

interface Request {
  readonly dispatcher: Dispatcher;
  readonly signal: AbortSignal;
  readonly questions: () => readonly Question[] | Promise<readonly Question[]>;
  readonly resolve: (answers: Answers) => void;
}

/** An approver is in this map while it is busy, with the requests that wait for its next gate. */
export type BusyApprovers = Map<Approver, Request[]>;

/**
 * Puts questions to the approver at its next gate, together with those of every other conversation and running call.
 * `questions` is called just before that gate opens, so that it can take account of earlier answers.
 * Resolves at once, with no answers, when `signal` aborts.
 */
export function askAtNextGate(approver: Approver, request: Omit<Request, "resolve">): Promise<Answers> {
  const { signal } = request;
  if (signal.aborted) return Promise.resolve(new Map());
  return new Promise((settle) => {
    const withdraw = (): void => settle(new Map());
    const resolve = (answers: Answers): void => {
      signal.removeEventListener("abort", withdraw);
      settle(answers);
    };
    signal.addEventListener("abort", withdraw);
    const { busyApprovers } = request.dispatcher.activity;
    const waiting = busyApprovers.get(approver);
    if (waiting) waiting.push({ ...request, resolve });
    else void serve(approver, [{ ...request, resolve }], busyApprovers);
  });
}

async function serve(approver: Approver, waiting: Request[], busy: BusyApprovers): Promise<void> {
  busy.set(approver, waiting);
  while (waiting.length > 0) {
    await (waiting.some(({ dispatcher }) => dispatcher.others.mayExist) ? sleep(GATHER_MS) : undefined);
    await openGate(approver, waiting.splice(0));
  }
  busy.delete(approver);
}

async function openGate(approver: Approver, requests: readonly Request[]): Promise<void> {
  const prepared = await Promise.all(
    requests.map(async (request) => ({ ...request, asked: request.signal.aborted ? [] : await request.questions() })),
  );
  const askers = prepared.filter(({ asked, signal, resolve }) => {
    const asks = asked.length > 0 && !signal.aborted;
    if (!asks) resolve(new Map());
    return asks;
  });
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
  const signals = askers.map(({ signal }) => signal);
  const answers = await askUntilAllAbort(approver, [...shown.values()], signals);
  const byId = new Map<CallId | undefined, Answer>(answers.map((answer) => [answer.id, answer]));
  for (const { asked, dispatcher, resolve } of askers) {
    const own = new Map<CallId, Answer>();
    for (const question of asked) {
      const answer = byId.get(idInGate.get(question));
      if (answer) own.set(question.call.id, answer);
      if (answer?.choice === "accept-edits") dispatcher.policy.setMode("accept-edits");
      if (answer?.choice === "always") grantRules(question.rules, answer.save, dispatcher);
    }
    resolve(answers.length > 0 ? own : undefined);
  }
}

/** The gate stays open while anyone still wants an answer, so that it never changes under the reader's eyes. */
async function askUntilAllAbort(
  approver: Approver,
  questions: readonly Question[],
  signals: readonly AbortSignal[],
): Promise<readonly Answer[]> {
  const closed = new AbortController();
  const closeIfUnwanted = (): void => {
    if (signals.every(({ aborted }) => aborted)) closed.abort();
  };
  for (const signal of signals) signal.addEventListener("abort", closeIfUnwanted);
  try {
    const answers = await approver.ask(questions, closed.signal);
    return closed.signal.aborted ? [] : answers;
  } catch {
    return [];
  } finally {
    for (const signal of signals) signal.removeEventListener("abort", closeIfUnwanted);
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
