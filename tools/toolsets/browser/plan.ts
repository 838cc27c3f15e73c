import type { BetaBrowserClickTarget } from "@anthropic-ai/sdk/resources/beta";
import * as z from "zod";
import type { Call } from "../../../src/contract/call.ts";
import { attempt } from "../../../src/contract/errors.ts";
import type { RunnableCall } from "../../../src/contract/tool.ts";
import { addressOf, BLANK, historyMove, originOf } from "./address.ts";
import { tryWithin } from "./call-timer.ts";
import type { Receiver } from "./elements.ts";
import type { CommonInput, Member } from "./members.ts";
import type { BrowserSession } from "./session.ts";
import type { Tab } from "./tab.ts";

/** What the gate and the rules are told about a call, and what the browser then holds it to. */
export interface Plan extends Pick<RunnableCall, "summary" | "detail" | "approval"> {
  /** The origin that the rules judge. */
  readonly origin: string;
  /** The origin that the call opens, which is approved from then on. */
  readonly opens?: string;
  readonly action?: PageAction;
}

interface PageAction {
  /** A key that is equal for two identical calls. */
  readonly identity: string;
  /** The origin that the gate showed. It is absent if the gate could not tell which element gets the input. */
  readonly shownOrigin?: string;
  /** The `confirm` dialog that it answers with OK. */
  readonly accepts?: string;
  /** What would get the input now. */
  receiverIn(tab: Tab): Promise<Receiver>;
  describe(receiver: Receiver): string;
}

export type Planner = (member: Member, input: CommonInput, page: PredictedPage) => Plan | Promise<Plan>;

export const planNavigation: Planner = (_, { url = "" }, { origin }) => {
  const move = historyMove(url);
  if (move === "reload") {
    const describe = (at: Receiver): string => `On ${at.origin}: Reload the page, which may send its form again`;
    const receiverIn = async (tab: Tab): Promise<Receiver> => ({ origin: tab.origin });
    const action = { identity: move, shownOrigin: origin, receiverIn, describe };
    return { summary: move, detail: describe({ origin }), origin, action };
  }
  // The history holds only pages that were approved.
  if (move) return { summary: move, origin };
  const address = addressOf(url);
  const plan = { summary: address, detail: `Go to ${address}`, origin: originOf(address) };
  return plan.origin === BLANK ? { ...plan, approval: "never" } : { ...plan, approval: "ask", opens: plan.origin };
};

export const planObservation: Planner = ({ say }, input, { origin }) => ({
  summary: say?.(input, nameOf(input.target)) ?? "",
  origin,
});

export const planAction: Planner = async ({ name, say }, input, page) => {
  const target = input.from ?? input.target;
  const receiverIn = (tab: Tab): Promise<Receiver> => tab.elements.receiverOf(target);
  let known: Receiver | undefined;
  if (target?.type === "ref") known = page.tab?.elements.referent(target.ref);
  else if (page.tab && page.isCurrent) known = await tryWithin(1000, receiverIn(page.tab));
  const { origin, label } = known ?? { origin: page.origin };

  const identity = JSON.stringify([name, origin, input]);
  const accepts = page.cancelled?.identity === identity ? page.cancelled.message : undefined;
  const answer = accepts === undefined ? "" : `, and answer OK to ${JSON.stringify(accepts)}`;
  const summaryFor = (label?: string): string => say?.(input, nameOf(target, label)) ?? "";
  const describe = (at: Receiver): string => `On ${at.origin}: ${summaryFor(at.label)}${answer}`;
  const isUnread = target?.type === "ref" && !known;
  const action = { identity, shownOrigin: isUnread ? undefined : origin, accepts, receiverIn, describe };
  return { summary: summaryFor(label), detail: describe({ origin, label }), origin, action };
};

function nameOf(target: BetaBrowserClickTarget | undefined, label?: string): string {
  if (!target) return label ?? "whatever has the focus";
  if (target.type === "ref") return label ?? target.ref;
  return `${label ? `${label} at ` : ""}(${target.x}, ${target.y})`;
}

const OPENED = "the tab that new_tab opens";
const READERS = ["screenshot", "zoom", "read_page", "find", "get_page_text", "list_tabs"];
const moves = z.object({ url: z.string().nullish(), tab_id: z.string().nullish() });

interface PredictedPage extends Pick<Partial<BrowserSession>, "cancelled"> {
  readonly origin: string;
  /** Absent when the tab is not open yet. */
  readonly tab?: Tab;
  /** No earlier call will change the page, so it is as it is now. */
  readonly isCurrent: boolean;
}

/** Predicts a call's page after the earlier calls of its reply have run. A redirect or link may prove it wrong. */
export function predictPage(
  session: BrowserSession | undefined,
  earlier: readonly Call[],
  tabId?: string | null,
): PredictedPage {
  const calls = earlier.filter(({ toolset }) => toolset === "browser");
  const origins = new Map<string, string>();
  let active = session?.activeId ?? "";
  for (const { name, input } of calls) {
    const { url, tab_id } = moves.safeParse(input).data ?? {};
    if (name === "new_tab") {
      active = OPENED;
      origins.delete(active);
    } else if (name === "switch_tab") active = tab_id ?? active;
    else if (name === "navigate" && url && !historyMove(url))
      origins.set(tab_id || active, attempt(() => originOf(addressOf(url))) ?? BLANK);
  }
  const id = tabId || active;
  const tab = session?.tabs.get(id);
  const origin = origins.get(id) ?? tab?.origin ?? origins.get(active) ?? BLANK;
  return { origin, tab, isCurrent: calls.every(({ name }) => READERS.includes(name)), cancelled: session?.cancelled };
}
