import * as z from "zod";
import { attempt } from "../../../src/contract/attempt.ts";
import type { Call } from "../../../src/contract/call.ts";
import { addressOf, BLANK, historyMove, originOf } from "./address.ts";
import type { BrowserSession } from "./session.ts";
import type { Tab } from "./tab.ts";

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
