// Turns the policy's decisions and the user's answers into consent, and gathers all conversations' questions.
import { setTimeout as sleep } from "node:timers/promises";
import type { Call, CallId, CallInfo, Refusal, Result } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import { warnVia } from "../contract/event.ts";
import { type Footprint, type Identities, pathsIn, UNKNOWN } from "../contract/footprint.ts";
import type { Answer, Approver, Question } from "../contract/gate.ts";
import type { HookCaller } from "../contract/hooks.ts";
import { deferred, onAbort } from "../contract/waiting.ts";
import type { Subject } from "../policy/needs.ts";
import type { PolicyDecision } from "../policy/policy.ts";
import { identify } from "../workspace/identity.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { DryRun } from "./dry-run.ts";

export type Denial = Refusal & { readonly kind: "deny"; readonly why: string };

export type Consent =
  /** `dryRun` is what the user saw, if the user was asked. */
  | { readonly kind: "allow"; readonly dryRun?: DryRun }
  | Denial
  /** The call's dry run failed, so there is nothing to ask about. */
  | { readonly kind: "fail"; readonly result: Result; readonly dryRun: DryRun };

/** Turns the policy's decision into consent without asking anyone. A call that would have to ask is denied. */
export function withoutAsking(decision: PolicyDecision): Consent {
  if (decision.kind === "allow") return decision;
  if (decision.kind === "deny") return { kind: "deny", by: decision.by, why: `denied by ${decision.why}.`, rules: [] };
  const why = `denied, because it ${decision.concern ?? "needs approval"} and nobody can be asked. Do not look for a way around this; say what is left to do.`;
  return { kind: "deny", by: "nobody", why, rules: decision.rules, isEdit: decision.isEdit };
}

export function consentFrom(answer: Answer | undefined, question: Question, dryRun?: DryRun): Consent {
  if (!answer) return withoutAsking({ kind: "ask", ...question });
  if (answer.choice !== "deny") return { kind: "allow", dryRun };
  const reason = answer.reason ? `Their reason: ${answer.reason}` : "Do not try it another way unless they ask.";
  return { kind: "deny", by: "user", why: `the user denied this call. ${reason}`, rules: question.rules };
}

export function decide({ policy, task }: Dispatcher, subject: Subject): PolicyDecision {
  return policy.decide(subject, { readOnly: task?.access === "read" });
}

export function namesOf({ name, toolset }: Call): Subject["names"] {
  return toolset ? [toolset, `${toolset}.${name}`] : [name];
}

export function identitiesOf(root: string, { reads, writes }: Footprint): Identities {
  return new Map([...pathsIn(reads), ...pathsIn(writes)].map((path) => [path, identify(root, path)]));
}

/** A hook's question is judged like that of a tool which may change anything. No rule is offered, since trust is exact. */
export function hookCaller(dispatcher: Dispatcher): HookCaller {
  return {
    emit: dispatcher.emit,
    journal: dispatcher.journal,
    async confirm(command, detail, signal) {
      const call = { id: `hook ${command}`, name: "hook", input: { command }, summary: command, footprint: UNKNOWN };
      const target = { allow: [], deny: [], suggest: [] };
      const consent = await consentAtGate(dispatcher, call, detail, signal, { target }).catch(() => undefined);
      if (consent?.kind === "allow") return true;
      return consent?.kind === "deny" && consent.by === "user" ? false : undefined;
    },
  };
}

/** Gets consent for a read that the agent makes by itself. The read is judged as if the model had made this call. */
export function confirmRead(dispatcher: Dispatcher, call: CallInfo, signal: AbortSignal): Promise<Consent> {
  const identities = identitiesOf(dispatcher.root, call.footprint ?? UNKNOWN);
  const text = [...identities].map(([path, { real }]) => `${path} leads to ${real}`).join("\n");
  return consentAtGate(dispatcher, call, text, signal, { identities });
}

/** Gets consent for one thing outside a batch's own gate. The question shows `text`, and the policy judges `facts`. */
export async function consentAtGate(
  dispatcher: Dispatcher,
  call: CallInfo,
  text: string,
  signal: AbortSignal,
  facts: Partial<Subject>,
): Promise<Consent> {
  const subject = { names: namesOf(call), footprint: call.footprint ?? UNKNOWN, identities: new Map(), ...facts };
  for (;;) {
    const approver = dispatcher.approver();
    const decision = decide(dispatcher, subject);
    if (!approver || decision.kind !== "ask") return withoutAsking(decision);
    const { concern, rules } = decision;
    const question: Question = { call, preview: { kind: "text", text }, concern, rules };
    const questions = (): Question[] => (decide(dispatcher, subject).kind === "ask" ? [question] : []);
    const answers = await askAtNextGate(approver, { dispatcher, signal, questions });
    signal.throwIfAborted();
    const answer = answers?.get(call.id);
    if (answer || !answers) return consentFrom(answer, question);
  }
}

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
  const lists = await Promise.all(requests.map(({ signal, questions }) => (signal.aborted ? [] : questions())));
  const shown = new Map<CallId, Question>();
  const askers = requests.flatMap((request, index) => {
    const { dispatcher, signal, resolve } = request;
    const asked = (signal.aborted ? [] : (lists[index] ?? [])).map((question) => {
      // Call ids are unique only within a conversation, so a repeated one gets a suffix for this gate.
      let { id } = question.call;
      while (shown.has(id)) id += `#${shown.size}`;
      shown.set(id, { ...question, call: { ...question.call, id }, ...(dispatcher.task && { task: dispatcher.task }) });
      return { idInGate: id, question };
    });
    if (asked.length === 0) resolve(new Map());
    return asked.length > 0 ? { ...request, asked } : [];
  });
  if (askers.length === 0) return;

  const answers = await askUntilAllAbort(approver, [...shown.values()], askers);
  for (const { asked, dispatcher, resolve } of askers) {
    const own = new Map<CallId, Answer>();
    for (const { idInGate, question } of asked) {
      const answer = answers.get(idInGate);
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
): Promise<Map<CallId, Answer>> {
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
