import type { BetaBrowserClickTarget } from "@anthropic-ai/sdk/resources/beta";
import type { Call } from "../../../src/contract/call.ts";
import { exactPattern, type RuleTarget, type RunnableCall } from "../../../src/contract/tool.ts";
import { footprintIn } from "../common/member.ts";
import { addressOf, BLANK, historyMove, originOf } from "./address.ts";
import type { ApprovedCall, Browser } from "./browser.ts";
import { tryWithin } from "./call-timer.ts";
import type { CommonInput } from "./members.ts";
import { predictTarget, type Receiver, receiverOf } from "./receiver.ts";

/** What the gate and the rules are told about a call, and what the browser then holds it to. */
export interface BrowserPlan extends Omit<RunnableCall, "kind" | "run"> {
  readonly intent: ApprovedCall;
}

export interface CallToPlan<Input = CommonInput> {
  readonly browser: Browser;
  readonly input: Input;
  readonly earlier: readonly Call[];
}

export function planNavigation(call: CallToPlan<CommonInput & { url: string }>): BrowserPlan {
  const { browser, input, earlier } = call;
  const { url, tab_id: tabId } = input;
  const move = historyMove(url);
  if (move === "reload") {
    const { origin } = predictTarget(browser.session, earlier, tabId);
    const describe = (at: Receiver): string => `On ${at.origin}: Reload the page, which may send its form again`;
    const intent = { tabId, action: { identity: move, origin, whole: true, describe } };
    return { summary: move, detail: describe({ origin }), footprint: ACTION, target: rulesFor(origin), intent };
  }
  // The history holds only pages that were approved.
  if (move) return planObservation(call, move);
  const address = addressOf(url);
  const origin = originOf(address);
  return {
    summary: address,
    detail: `Go to ${address}`,
    footprint: OBSERVATION,
    approval: origin === BLANK ? "never" : "ask",
    approvalKey: origin,
    target: rulesFor(origin),
    intent: { tabId, opens: origin === BLANK ? undefined : origin },
  };
}

export function planObservation(
  { browser, input, earlier }: CallToPlan,
  summary: string,
  mayLoad = false,
): BrowserPlan {
  const { origin } = predictTarget(browser.session, earlier, input.tab_id);
  const intent = { tabId: input.tab_id, seconds: input.duration, mayLoad };
  return { summary, footprint: OBSERVATION, target: rulesFor(origin), intent };
}

export async function planAction(call: CallToPlan, name: string, say: (it: string) => string): Promise<BrowserPlan> {
  const { browser, input, earlier } = call;
  const target = input.from ?? input.target;
  const { origin: pageOrigin, tab, isCurrent } = predictTarget(browser.session, earlier, input.tab_id);
  let known: Receiver | undefined;
  if (target?.type === "ref") known = tab?.elements.referent(target.ref);
  else if (tab && isCurrent) known = await tryWithin(1000, receiverOf(tab, target));
  const { origin, label } = known ?? { origin: pageOrigin };

  const identity = JSON.stringify([name, origin, input]);
  const accepts = browser.cancelled?.identity === identity ? browser.cancelled.message : undefined;
  const answer = accepts === undefined ? "" : `, and answer OK to ${JSON.stringify(accepts)}`;
  const describe = (at: Receiver): string => `On ${at.origin}: ${say(nameOf(target, at.label))}${answer}`;
  const isUnread = target?.type === "ref" && !known;
  const action = { identity, origin: isUnread ? undefined : origin, target, accepts, describe };
  return {
    summary: say(nameOf(target, label)),
    detail: describe({ origin, label }),
    footprint: ACTION,
    target: rulesFor(origin),
    intent: { tabId: input.tab_id, seconds: input.duration, action },
  };
}

export function nameOf(target: BetaBrowserClickTarget | undefined, label?: string): string {
  if (!target) return label ?? "whatever has the focus";
  if (target.type === "ref") return label ?? target.ref;
  return `${label ? `${label} at ` : ""}(${target.x}, ${target.y})`;
}

const OBSERVATION = footprintIn("browser", false);
const ACTION = footprintIn("browser", true);

// A host may be named `*.example.com`, which must not widen the rule that is offered.
const rulesFor = (origin: string): RuleTarget => ({
  allow: [origin],
  deny: [origin],
  suggest: [exactPattern(origin)],
});
