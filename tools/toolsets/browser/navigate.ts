import type { BetaBrowserNavigateResult } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import { messageOf } from "../../../src/contract/errors.ts";
import { addressOf, historyMove, isWeb } from "./address.ts";
import type { ActiveCall } from "./browser.ts";

/** Opens an address or moves through the history, and tells where the tab came to rest. */
export async function navigate({ session, tab, signal }: ActiveCall, text: string): Promise<BetaBrowserNavigateResult> {
  const { page } = tab;
  const move = historyMove(text);
  // The call has its own time limit, which stands still while a person is asked about a redirect.
  const options = { waitUntil: "commit", timeout: 0, signal } as const;
  if (move === "back" || move === "forward") {
    const { currentIndex, entries } = await (await tab.devtools()).send("Page.getNavigationHistory");
    if (!entries[currentIndex + (move === "back" ? -1 : 1)]) throw new Error(`There is no page to go ${move} to.`);
  }
  try {
    if (move === "reload") await page.reload(options);
    else if (move === "back") await page.goBack(options);
    else if (move === "forward") await page.goForward(options);
    else await page.goto(addressOf(text), options);
  } catch (error) {
    // The error page is still on its way, and would cut the next navigation short.
    await tab.settle(signal);
    if (!messageOf(error).includes("Download is starting")) throw error;
    throw new Error("That address is a download, and this browser saves none.");
  }
  await session.settle(tab, signal);
  await tab.readTitle();
  const { url, title } = tab.entry;
  return { url, title: title || undefined, status: isWeb(url) ? tab.status : undefined };
}
