import type { BetaBrowserClickTarget } from "@anthropic-ai/sdk/resources/beta";
import * as z from "zod";
import type { Config } from "../../../src/config/config.ts";
import type { Call } from "../../../src/contract/call.ts";
import {
  type DeniedTexts,
  exactPattern,
  type RuleTarget,
  type RunnableCall,
  type Tool,
  type ToolOutput,
  type Toolset,
} from "../../../src/contract/tool.ts";
import { defineMember, footprintIn } from "../common/member.ts";
import { addressOf, BLANK, historyMove, originOf } from "./address.ts";
import { type ApprovedCall, Browser } from "./browser.ts";
import { tryWithin } from "./call-timer.ts";
import { BrowserDriver } from "./driver.ts";
import { findBrowser } from "./launch.ts";
import { type CommonInput, members, onTab } from "./members.ts";
import { predictTarget, type Receiver, receiverOf } from "./receiver.ts";

const TOOLSET = { name: "browser", skipText: "Not executed: an earlier action in this turn failed." };

/**
 * Finds the browser now, so that a missing one is a usage error, but starts it only with the first call.
 * `denied` holds the origins that the user's rules deny, which a page may not reach by itself either.
 */
export function openBrowser(
  { executable, headless = true }: Config["browser"] = {},
  denied: DeniedTexts = { patterns: [], has: () => false },
): Toolset {
  const browser = new Browser({ executable: findBrowser(executable), headless, denied });
  const driver = new BrowserDriver(browser);
  const member = <Input>(
    name: string,
    schema: z.ZodType<Input>,
    planFor: (call: CallToPlan<Input>) => BrowserPlan | Promise<BrowserPlan>,
  ): Tool =>
    defineMember({
      toolset: TOOLSET,
      name,
      input: schema,
      async plan(input, earlier) {
        const { intent, ...plan } = await planFor({ browser, input, earlier });
        return {
          ...plan,
          async run(context) {
            const output = await driver.answer({ name, input }, intent, context);
            const isCancelled = intent.action && browser.cancelled && !output.isError;
            return withNotes(isCancelled ? askToRepeat(output) : output, browser);
          },
        };
      },
    });

  const tools = [
    member("navigate", onTab.extend({ url: z.string() }), planNavigation),
    ...members((name, effect, schema, say) =>
      member(name, schema, (call) =>
        effect === "acts"
          ? planAction(call, name, (it) => say(call.input, it))
          : planObservation(call, say(call.input, nameOf(call.input.target)), effect === "scrolls"),
      ),
    ),
  ];
  return { definition: driver.toJSON(), tools, close: () => browser.close() };
}

// The result is an error, because later calls of the batch depend on an action that the page has not carried out.
function askToRepeat({ content }: ToolOutput): ToolOutput {
  const text = "The page asked for confirmation and got Cancel. To answer OK, send the same call again.";
  return { content: [...content.slice(1), { type: "text", text }], isError: true };
}

/** Notes join a result's text. A result without text, such as a screenshot or the list of tabs, leaves them for the next. */
function withNotes(output: ToolOutput, { session }: Browser): ToolOutput {
  const last = output.content.findLast(({ type }) => type === "text");
  if (last?.type !== "text" || !session) return output;
  const text = [last.text, ...session.takeNotes()].join("\n");
  return { ...output, content: output.content.map((block) => (block === last ? { ...last, text } : block)) };
}

/** What the gate and the rules are told about a call, and what the browser then holds it to. */
export interface BrowserPlan extends Omit<RunnableCall, "kind" | "run"> {
  readonly intent: ApprovedCall;
}

export interface CallToPlan<Input = CommonInput> {
  readonly browser: Browser;
  readonly input: Input;
  readonly earlier: readonly Call[];
}

function planNavigation(call: CallToPlan<CommonInput & { url: string }>): BrowserPlan {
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

function planObservation({ browser, input, earlier }: CallToPlan, summary: string, mayLoad = false): BrowserPlan {
  const { origin } = predictTarget(browser.session, earlier, input.tab_id);
  const intent = { tabId: input.tab_id, seconds: input.duration, mayLoad };
  return { summary, footprint: OBSERVATION, target: rulesFor(origin), intent };
}

async function planAction(call: CallToPlan, name: string, say: (it: string) => string): Promise<BrowserPlan> {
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

function nameOf(target: BetaBrowserClickTarget | undefined, label?: string): string {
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
