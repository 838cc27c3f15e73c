// Turns the policy's decisions and the user's answers into consent.
import type { Call, CallInfo, Refusal, Result } from "../contract/call.ts";
import { type Footprint, type Identities, pathsIn, UNKNOWN } from "../contract/footprint.ts";
import type { Answer, Question } from "../contract/gate.ts";
import type { HookCaller } from "../contract/hooks.ts";
import type { Subject } from "../policy/needs.ts";
import type { PolicyDecision } from "../policy/policy.ts";
import { identify } from "../workspace/identity.ts";
import { askAtNextGate } from "./ask.ts";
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
      const target = { allow: [], deny: [] };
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
