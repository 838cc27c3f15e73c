import type { BetaBrowserClickTarget } from "@anthropic-ai/sdk/resources/beta";
import type { Frame, JSHandle } from "playwright-core";
import * as z from "zod";
import type { Call } from "../../../src/contract/call.ts";
import { attempt } from "../../../src/contract/errors.ts";
import { addressOf, BLANK, historyMove, originOf } from "./address.ts";
import { labelOf, receiverAt } from "./in-page.ts";
import type { BrowserSession } from "./session.ts";
import type { Tab } from "./tab.ts";

export interface Receiver {
  /** The origin of the frame that holds the element, which may differ from the page's. */
  readonly origin: string;
  readonly label?: string;
}

/** The element that would get an input now: the target or, for keys, whatever has the focus. */
export async function receiverOf(tab: Tab, target: BetaBrowserClickTarget | undefined): Promise<Receiver> {
  if (target?.type === "ref") return tab.elements.locate(target.ref);
  return receiverIn(tab.page.mainFrame(), target && { x: target.x, y: target.y }, BLANK);
}

async function receiverIn(frame: Frame, point: { x: number; y: number } | undefined, outer: string): Promise<Receiver> {
  const origin = originOf(frame.url()) === BLANK ? outer : originOf(frame.url());
  // A frame's box is measured from the viewport, however deep it lies.
  const box = point && frame.parentFrame() ? await (await frame.frameElement()).boundingBox() : null;
  const handle: JSHandle = await frame.evaluateHandle(
    receiverAt,
    point && box ? { x: point.x - box.x, y: point.y - box.y } : point,
  );
  try {
    const element = handle.asElement();
    const inner = await element?.contentFrame();
    return inner ? await receiverIn(inner, point, origin) : { origin, label: await element?.evaluate(labelOf) };
  } finally {
    await handle.dispose();
  }
}

const OPENED = "the tab that new_tab opens";
const READERS = ["screenshot", "zoom", "read_page", "find", "get_page_text", "list_tabs"];
const moves = z.object({ url: z.string().nullish(), tab_id: z.string().nullish() });

export interface PredictedTarget {
  readonly origin: string;
  /** Absent when the tab is not open yet. */
  readonly tab?: Tab;
  /** No earlier call will change the page, so it is as it is now. */
  readonly isCurrent: boolean;
}

/**
 * Predicts a call's tab and origin after the earlier calls of its reply have run. A redirect or link may prove it
 * wrong.
 */
export function predictTarget(
  session: BrowserSession | undefined,
  earlier: readonly Call[],
  tabId?: string | null,
): PredictedTarget {
  const calls = earlier.filter(({ toolset }) => toolset === "browser");
  const origins = new Map<string, string>();
  let active = session?.activeId ?? "";
  for (const { name, input } of calls) {
    const { url, tab_id } = moves.safeParse(input).data ?? {};
    if (name === "new_tab") {
      active = OPENED;
      origins.delete(active);
    } else if (name === "switch_tab") active = tab_id ?? active;
    else if (name === "navigate" && url && !historyMove(url)) origins.set(tab_id || active, destination(url));
  }
  const id = tabId || active;
  const tab = session?.tabs.get(id);
  return {
    origin: origins.get(id) ?? tab?.origin ?? origins.get(active) ?? BLANK,
    tab,
    isCurrent: calls.every(({ name }) => READERS.includes(name)),
  };
}

function destination(url: string): string {
  return attempt(() => originOf(addressOf(url))) ?? BLANK;
}
