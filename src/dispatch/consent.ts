import type { Call, CallInfo } from "../contract/call.ts";
import { pathsIn, UNKNOWN } from "../contract/footprint.ts";
import type { Answer, Question } from "../contract/gate.ts";
import { exactPattern } from "../contract/tool.ts";
import type { Subject } from "../policy/needs.ts";
import type { PolicyDecision } from "../policy/policy.ts";
import { identify } from "../workspace/identity.ts";
import { askAtNextGate } from "./ask.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { Consent } from "./job.ts";
import type { Staged } from "./rehearsal.ts";

/** What a verdict comes to when no person is asked. */
export function unasked(verdict: PolicyDecision): Consent {
  if (verdict.kind === "allow") return verdict;
  if (verdict.kind === "deny") return { kind: "deny", by: verdict.by, why: `denied by ${verdict.why}.`, rules: [] };
  const why = `denied, because it ${verdict.concern ?? "needs approval"} and nobody can be asked. Do not look for a way around this; say what is left to do.`;
  return { kind: "deny", by: "nobody", why, rules: verdict.rules };
}

export function consentFrom(answer: Answer | undefined, { rules, concern }: Question, dryRun?: Staged): Consent {
  if (!answer) return unasked({ kind: "ask", rules, concern });
  if (answer.choice !== "deny") return { kind: "allow", dryRun };
  const reason = answer.reason ? `Their reason: ${answer.reason}` : "Do not try it another way unless they ask.";
  return { kind: "deny", by: "user", why: `the user denied this call. ${reason}`, rules };
}

export function judge({ policy, task }: Dispatcher, subject: Subject): PolicyDecision {
  return policy.judge(subject, { readOnly: task?.access === "read" });
}

export function namesOf({ name, toolset }: Call): Subject["names"] {
  return toolset ? [toolset, `${toolset}.${name}`] : [name];
}

/** Consent for something that a call meets while it runs. Rules name it as `tool(target)`. */
export function confirm(
  dispatcher: Dispatcher,
  call: CallInfo,
  { target, detail, member = call.name }: { target: string; detail: string; member?: string },
  signal: AbortSignal,
): Promise<Consent> {
  const subject: Subject = {
    names: namesOf({ ...call, name: member }),
    footprint: call.footprint ?? UNKNOWN,
    identities: new Map(),
    target: { allow: [target], deny: [target], suggest: [exactPattern(target)] },
    approval: "ask",
  };
  return decide(dispatcher, subject, { call, preview: { kind: "text", text: detail } }, signal);
}

/** Consent for a read that the agent makes by itself, judged as if this call had asked for it. */
export function confirmRead(dispatcher: Dispatcher, call: CallInfo, signal: AbortSignal): Promise<Consent> {
  const { footprint = UNKNOWN } = call;
  const identities = new Map(pathsIn(footprint.reads).map((path) => [path, identify(dispatcher.root, path)]));
  const text = [...identities].map(([path, { real }]) => `${path} leads to ${real}`).join("\n");
  return decide(
    dispatcher,
    { names: [call.name], footprint, identities },
    { call, preview: { kind: "text", text } },
    signal,
  );
}

async function decide(
  dispatcher: Dispatcher,
  subject: Subject,
  shown: Pick<Question, "call" | "preview">,
  signal: AbortSignal,
): Promise<Consent> {
  for (;;) {
    const approver = dispatcher.approver();
    const decision = judge(dispatcher, subject);
    if (!approver || decision.kind !== "ask") return unasked(decision);
    const question: Question = { ...shown, concern: decision.concern, rules: decision.rules };
    const questions = (): Question[] => (judge(dispatcher, subject).kind === "ask" ? [question] : []);
    const answers = await askAtNextGate(approver, { dispatcher, signal, questions });
    signal.throwIfAborted();
    const answer = answers?.get(question.call.id);
    if (answer || !answers) return consentFrom(answer, question);
  }
}
