import { setTimeout as sleep } from "node:timers/promises";
import type { BetaBrowserState } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type { Page } from "playwright-core";
import type { NewId } from "./elements.ts";
import { Guard, pagesOf } from "./guard.ts";
import type { Launched } from "./launch.ts";
import { type News, Tab, type TabChange } from "./tab.ts";

// The API takes 100, and a page can open them in a loop.
const MAX_TABS = 50;
const MAX_NEWS = 50;
const POPUP_MS = 5000;
const POLL_MS = 50;

/** The browser, tab and signal that a running call uses. */
export interface ActiveCall {
  readonly session: BrowserSession;
  readonly tab: Tab;
  readonly signal: AbortSignal;
}

/** One running browser and its tabs. */
export class BrowserSession implements News {
  readonly browser: Launched;
  readonly guard: Guard;
  readonly tabs = new Map<string, Tab>();
  readonly notes = new Set<string>();
  activeId: string | undefined;
  /** The last action, if a `confirm` dialog that it raised was cancelled. */
  cancelled: { readonly identity: string; readonly message: string } | undefined;
  readonly #changes: TabChange[] = [];
  readonly #givenUp = new Set<string>();

  constructor(browser: Launched, newId: NewId) {
    this.browser = browser;
    this.guard = new Guard(browser.devtools, this);
    for (const page of browser.context.pages()) this.#adopt(page, newId);
    browser.context.on("page", (page) => {
      if (this.tabs.size >= MAX_TABS) page.close().catch(() => {});
      else this.report({ type: "tab_opened", tab_id: this.#adopt(page, newId).id });
    });
  }

  /** The active tab, unless another is named. */
  tab(id?: string | null): Tab {
    const tab = this.tabs.get(id || this.activeId || "");
    if (tab) return tab;
    throw new Error(`There is no tab ${id ?? "open"}. Open tabs: ${[...this.tabs.keys()].join(", ") || "none"}.`);
  }

  async open(): Promise<Tab> {
    const page = await this.browser.context.newPage();
    const tab = [...this.tabs.values()].find((it) => it.page === page);
    if (!tab) throw new Error(`${MAX_TABS} tabs are open, which is the limit. Close some first.`);
    this.activeId = tab.id;
    return tab;
  }

  /** Waits for what an input set off in a tab: questions, a new page, popups. */
  async settle(tab: Tab, signal: AbortSignal): Promise<void> {
    await tab.settle(signal);
    await this.#awaitPopups(signal);
    const opened = this.#changes.flatMap((it) => (it.type === "tab_opened" && this.tabs.get(it.tab_id)) || []);
    await Promise.all(opened.map((popup) => popup.settle(signal)));
  }

  /** Stops all loading after a call was stopped, because a page that is still loading keeps its tab from answering. */
  async stopLoading(): Promise<void> {
    const { devtools } = this.browser;
    for (const tab of this.tabs.values()) tab.stopLoading().catch(() => {});
    await this.guard.idle();
    const empty = (await pagesOf(devtools)).filter(({ url }) => url === "");
    await Promise.all(empty.map(({ targetId }) => devtools.send("Target.closeTarget", { targetId })));
  }

  report(change: TabChange): void {
    if (this.#changes.length < MAX_NEWS) this.#changes.push(change);
  }

  note(text: string): void {
    if (this.notes.size < MAX_NEWS) this.notes.add(text);
  }

  async state(): Promise<BetaBrowserState> {
    await Promise.all([...this.tabs.values()].map((tab) => tab.readTitle()));
    const tabs = [...this.tabs.values()].map((tab) => ({ ...tab.entry, active: tab.id === this.activeId }));
    return { tabs, state_changes: this.#changes.splice(0) };
  }

  // Playwright reports a popup only once its page has begun to arrive, which may be never.
  async #awaitPopups(signal: AbortSignal): Promise<void> {
    for (let waited = 0; ; waited += POLL_MS) {
      const pages = (await pagesOf(this.browser.devtools)).filter((it) => it.url || !this.#givenUp.has(it.targetId));
      if (pages.length <= this.tabs.size) return;
      if (waited >= POPUP_MS) {
        for (const { targetId } of pages) this.#givenUp.add(targetId);
        return;
      }
      await this.guard.idle();
      await sleep(POLL_MS, undefined, { signal });
    }
  }

  #adopt(page: Page, newId: NewId): Tab {
    const tab = new Tab(page, this, newId);
    this.tabs.set(tab.id, tab);
    this.activeId ??= tab.id;
    page.on("close", () => {
      this.tabs.delete(tab.id);
      if (this.activeId === tab.id) this.activeId = [...this.tabs.keys()].at(-1);
    });
    return tab;
  }
}
