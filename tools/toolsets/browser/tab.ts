import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { BetaBrowserState } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type { CDPSession, Dialog, Page, Request } from "playwright-core";
import { originOf } from "./address.ts";
import { tryWithin } from "./call-timer.ts";
import { Elements, type NewId } from "./elements.ts";
import { nextFrame } from "./in-page.ts";

export type TabChange = NonNullable<BetaBrowserState["state_changes"]>[number];

/** Collects what the model is told with the next result. */
export interface News {
  report(change: TabChange): void;
  /** Adds a sentence, for what the SDK's own wording leaves out. */
  note(text: string): void;
}

const QUIET_MS = 100;
/** Some pages never stop fetching or never finish loading, and are of use all the same. */
const FETCHING_MS = 2000;
const LOADING_MS = 5000;

/** One page. It answers every dialog at once, and refuses downloads. */
export class Tab {
  readonly id: string;
  readonly page: Page;
  readonly elements: Elements;
  readonly devtools: Promise<CDPSession>;
  /** The `confirm` dialog that was last cancelled, and the one that the running call may answer with OK. */
  cancelled: string | undefined;
  accepts: string | undefined;
  /** The HTTP status of the page. */
  status: number | undefined;
  readonly #requests = new Map<Request, number>();
  #title = "";

  constructor(page: Page, news: News, newId: NewId) {
    this.id = newId("tab");
    this.page = page;
    this.elements = new Elements(page, newId);
    this.devtools = page.context().newCDPSession(page);
    this.devtools.then((devtools) => reportRefusals(devtools, news)).catch(() => {});
    page.on("dialog", (dialog) => this.#answer(dialog, news).catch(() => {}));
    // With a listener, the system's file dialog stays shut.
    page.on("filechooser", () => news.report({ type: "dialog_dismissed", kind: "file upload" }));
    page.on("download", (download) => {
      const error = "This browser saves no downloads.";
      news.report({ type: "download_failed", download_id: randomUUID(), url: download.url(), error });
    });
    page.on("request", (request) => {
      if (["document", "xhr", "fetch"].includes(request.resourceType())) this.#requests.set(request, performance.now());
    });
    page.on("response", (response) => {
      if (!this.#isPage(response.request())) return;
      this.status = response.status();
      this.#requests.delete(response.request());
    });
    page.on("requestfinished", (request) => this.#requests.delete(request));
    page.on("requestfailed", (request) => this.#requests.delete(request));
  }

  get entry(): { tab_id: string; title: string; url: string } {
    return { tab_id: this.id, title: this.#title, url: this.page.url() };
  }

  get origin(): string {
    return originOf(this.page.url());
  }

  /** Whether the tab is loading another page. */
  get isLoading(): boolean {
    return [...this.#requests.keys()].some((request) => this.#isPage(request));
  }

  async readTitle(): Promise<void> {
    this.#title = (await tryWithin(1000, this.page.title())) ?? this.#title;
  }

  /** Waits until the page has taken in an input, and what it began to load for it has arrived. */
  async settle(signal: AbortSignal): Promise<void> {
    const { page } = this;
    const until = performance.now() + FETCHING_MS;
    const isBusy = (): boolean =>
      [...this.#requests].some(
        ([request, since]) => this.#isPage(request) || performance.now() < Math.min(until, since + FETCHING_MS),
      );
    do {
      while (isBusy() && !page.isClosed()) await sleep(20, undefined, { signal });
      await tryWithin(LOADING_MS, page.evaluate(nextFrame));
      await sleep(QUIET_MS, undefined, { signal });
    } while (isBusy() && !page.isClosed());
    await tryWithin(LOADING_MS, page.waitForLoadState());
  }

  async stopLoading(): Promise<void> {
    if (this.isLoading) await (await this.devtools).send("Page.stopLoading");
  }

  #isPage(request: Request): boolean {
    return request.isNavigationRequest() && request.frame() === this.page.mainFrame();
  }

  #answer(dialog: Dialog, news: News): Promise<void> {
    const [kind, message] = [dialog.type(), dialog.message()];
    if (kind === "beforeunload") return dialog.accept();
    if (kind === "confirm" && message === this.accepts) {
      this.accepts = undefined;
      return dialog.accept();
    }
    if (kind === "confirm") this.cancelled = message;
    news.report({ type: "dialog_dismissed", kind, message });
    return dialog.dismiss();
  }
}

// The profile's settings refuse these. The model would otherwise find an error page and no reason for it.
async function reportRefusals(devtools: CDPSession, news: News): Promise<void> {
  devtools.on("Page.frameRequestedNavigation", ({ url }) => {
    if (!/^(https?|about|blob|data|javascript):/.test(url)) news.report({ type: "navigation_refused" });
  });
  await devtools.send("Page.enable");
}
