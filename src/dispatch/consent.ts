import type { Call, CallInfo } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import { pathsIn, UNKNOWN } from "../contract/footprint.ts";
import type { Answer, Approver, Question } from "../contract/gate.ts";
import { exactPattern } from "../contract/tool.ts";
import type { Subject } from "../policy/needs.ts";
import type { PolicyDecision } from "../policy/policy.ts";
import { identify } from "../workspace/identity.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { Consent } from "./job.ts";

/** What a verdict comes to when no person is asked. */
export function unasked(verdict: PolicyDecision): Consent {
  if (verdict.kind === "allow") return verdict;
  if (verdict.kind === "deny") return { kind: "deny", by: verdict.by, why: `denied by ${verdict.why}.`, rules: [] };
  const why = `denied, because it ${verdict.concern ?? "needs approval"} and nobody can be asked. Do not look for a way around this; say what is left to do.`;
  return { kind: "deny", by: "nobody", why, rules: verdict.rules };
}

export function consentFrom(
  answer: Answer | undefined,
  { rules, concern }: Question,
  shown?: ReadonlyMap<string, string | null>,
): Consent {
  if (!answer) return unasked({ kind: "ask", rules, concern });
  if (answer.choice !== "deny") return { kind: "allow", shown };
  const reason = answer.reason ? `Their reason: ${answer.reason}` : "Do not try it another way unless they ask.";
  return { kind: "deny", by: "user", why: `the user denied this call. ${reason}`, rules };
}

/** Adds the rules of an "always" to the policy, and saves them for the workspace if the user asked for that. */
export function grantRules(answer: Answer | undefined, rules: readonly string[], dispatcher: Dispatcher): void {
  if (answer?.choice !== "always") return;
  dispatcher.policy.allow(rules);
  try {
    if (answer.save) dispatcher.policy.save(rules);
  } catch (error) {
    const text = `The rule holds for this conversation only, because it could not be saved: ${messageOf(error)}`;
    dispatcher.emit({ type: "notice", level: "warning", text });
  }
}

export function namesOf({ name, toolset }: Call): Subject["names"] {
  return toolset ? [toolset, `${toolset}.${name}`] : [name];
}

const queues = new WeakMap<Approver, Promise<unknown>>();

/** A person answers one thing at a time, whichever batch or running call is asking. */
export function askInTurn<T>(approver: Approver, ask: () => Promise<T>): Promise<T> {
  const asked = (queues.get(approver) ?? Promise.resolve()).then(ask, ask);
  queues.set(approver, asked);
  return asked;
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
  const { policy } = dispatcher;
  const approver = dispatcher.approver();
  if (!approver || policy.judge(subject).kind !== "ask") return unasked(policy.judge(subject));
  return askInTurn(approver, async () => {
    signal.throwIfAborted();
    const verdict = policy.judge(subject);
    if (verdict.kind !== "ask") return unasked(verdict);
    const question: Question = { ...shown, concern: verdict.concern, rules: verdict.rules };
    const [answer] = await approver.ask([question], signal);
    signal.throwIfAborted();
    grantRules(answer, verdict.rules, dispatcher);
    return consentFrom(answer, question);
  });
}
