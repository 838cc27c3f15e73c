import { setTimeout as sleep } from "node:timers/promises";
import type { BetaBrowserState } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type { BrowserContext, CDPSession, Page } from "playwright-core";
import type { Approvals, DeniedTexts } from "../../../src/contract/tool.ts";
import { Guard } from "./guard.ts";
import { type BrowserLaunch, type Launched, launch } from "./launch.ts";
import { Tab, type TabChange } from "./tab.ts";

// The API takes 100, and a page can open them in a loop.
const MAX_TABS = 50;
const MAX_CHANGES = 50;
const POPUP_MS = 5000;
const POLL_MS = 50;

/** The state that outlives a browser that crashes or is closed, so that no id is ever given out twice. */
export interface BrowserMemory {
  readonly approved: Approvals;
  tabs: number;
  refs: number;
}

/** One running browser and its tabs. */
export class BrowserSession {
  readonly guard: Guard;
  readonly tabs = new Map<string, Tab>();
  readonly close: () => Promise<void>;
  activeId: string | undefined;
  isClosed = false;
  readonly #context: BrowserContext;
  readonly #browser: CDPSession;
  readonly #memory: BrowserMemory;
  readonly #changes: TabChange[] = [];
  readonly #notes = new Set<string>();
  readonly #givenUp = new Set<string>();

  static async start(how: BrowserLaunch, memory: BrowserMemory): Promise<BrowserSession> {
    const launched = await launch(how);
    const browser = await launched.context.browser()?.newBrowserCDPSession();
    if (!browser) throw new Error("The browser closed as soon as it had started.");
    const session = new BrowserSession(launched, browser, memory, how.denied);
    await session.guard.start();
    return session;
  }

  private constructor({ context, close }: Launched, browser: CDPSession, memory: BrowserMemory, denied: DeniedTexts) {
    this.close = close;
    this.#context = context;
    this.#browser = browser;
    this.#memory = memory;
    this.guard = new Guard(browser, {
      approved: memory.approved,
      denied,
      onRefusal: () => this.#report({ type: "navigation_refused" }),
      note: (text) => this.note(text),
    });
    for (const page of context.pages()) this.#adopt(page);
    context.on("page", (page) => {
      if (this.tabs.size >= MAX_TABS) page.close().catch(() => {});
      else this.#report({ type: "tab_opened", tab_id: this.#adopt(page).id });
    });
    context.on("close", () => {
      this.isClosed = true;
    });
  }

  /** The active tab, unless another is named. */
  tab(id?: string | null): Tab {
    const tab = this.tabs.get(id || this.activeId || "");
    if (tab) return tab;
    throw new Error(`There is no tab ${id ?? "open"}. Open tabs: ${[...this.tabs.keys()].join(", ") || "none"}.`);
  }

  async open(): Promise<Tab> {
    const page = await this.#context.newPage();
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
    for (const tab of this.tabs.values()) tab.stopLoading();
    await this.guard.idle();
    const empty = (await this.#pages()).filter(({ url }) => url === "");
    await Promise.all(empty.map(({ targetId }) => this.#browser.send("Target.closeTarget", { targetId })));
  }

  /** Adds a sentence to the next result, for what the SDK's own wording leaves out. */
  note(text: string): void {
    if (this.#notes.size < MAX_CHANGES) this.#notes.add(text);
  }

  takeNotes(): string[] {
    const notes = [...this.#notes];
    this.#notes.clear();
    return notes;
  }

  async state(): Promise<BetaBrowserState> {
    await Promise.all([...this.tabs.values()].map((tab) => tab.readTitle()));
    const tabs = [...this.tabs.values()].map((tab) => ({ ...tab.entry, active: tab.id === this.activeId }));
    return { tabs, state_changes: this.#changes.splice(0) };
  }

  // Playwright reports a popup only once its page has begun to arrive, which may be never.
  async #awaitPopups(signal: AbortSignal): Promise<void> {
    for (let waited = 0; ; waited += POLL_MS) {
      const pages = (await this.#pages()).filter(({ targetId, url }) => url || !this.#givenUp.has(targetId));
      if (pages.length <= this.tabs.size) return;
      if (waited >= POPUP_MS) {
        for (const { targetId } of pages) this.#givenUp.add(targetId);
        return;
      }
      await this.guard.idle();
      await sleep(POLL_MS, undefined, { signal });
    }
  }

  async #pages(): Promise<{ targetId: string; url: string }[]> {
    return (await this.#browser.send("Target.getTargets")).targetInfos.filter(({ type }) => type === "page");
  }

  #report(change: TabChange): void {
    if (this.#changes.length < MAX_CHANGES) this.#changes.push(change);
  }

  #adopt(page: Page): Tab {
    const memory = this.#memory;
    const tab = new Tab(`tab_${++memory.tabs}`, page, {
      report: (change) => this.#report(change),
      newRef: () => `ref_${++memory.refs}`,
    });
    this.tabs.set(tab.id, tab);
    this.activeId ??= tab.id;
    page.on("close", () => {
      this.tabs.delete(tab.id);
      if (this.activeId === tab.id) this.activeId = [...this.tabs.keys()].at(-1);
    });
    return tab;
  }
}
