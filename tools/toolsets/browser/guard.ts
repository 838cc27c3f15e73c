import type { CDPSession } from "playwright-core";
import type { Approvals, DeniedTexts } from "../../../src/contract/tool.ts";
import { BLANK, originOf } from "./address.ts";
import type { News } from "./tab.ts";

interface PausedRequest {
  readonly requestId: string;
  readonly frameId: string;
  readonly request: { readonly url: string; readonly method: string; readonly postData?: string };
}

/** The call that is running, through which a person can be asked. */
interface Asker {
  /** Whether the call navigates or acts. Such a call may ask again about an origin that was denied to a tab. */
  readonly mayAskAgain: boolean;
  readonly signal: AbortSignal;
  /** Resolves to the answer. A no for a tab ends the call, but a page can do without a frame. */
  ask(origin: string, detail: string, isTab: boolean): Promise<boolean>;
}

/**
 * Holds each request for the page of a tab or a frame until its origin is approved, and fails any other request to a
 * denied origin. It listens to the browser as a whole, because Playwright's routes miss the hops of a redirect, and a
 * listener on each page would miss a popup's first request.
 */
export class Guard {
  /** Those of the latest call's conversation. They also decide where a page may go by itself between calls. */
  approvals: Approvals = new Set();
  readonly #devtools: CDPSession;
  readonly #news: News;
  readonly #refusedInTabs = new Set<string>();
  readonly #refusedInFrames = new Set<string>();
  /** The latest navigation that each tab or frame began by itself while no call was running. */
  readonly #held = new Map<string, PausedRequest>();
  #asker: Asker | undefined;
  #queue: Promise<void> = Promise.resolve();

  constructor(devtools: CDPSession, news: News) {
    this.#devtools = devtools;
    this.#news = news;
  }

  async start(denied: DeniedTexts): Promise<void> {
    this.#devtools.on("Fetch.requestPaused", (paused) => {
      if (paused.resourceType === "Document") this.#enqueue(paused);
      else this.#decideResource(paused, denied).catch(() => {});
    });
    const patterns = denied.patterns.length > 0 ? [{ urlPattern: "*" }] : [{ resourceType: "Document" as const }];
    await this.#devtools.send("Fetch.enable", { patterns });
  }

  /** Sends questions to this call until its signal aborts, starting with those about the held navigations. */
  setAsker(asker: Asker): Promise<void> {
    this.#asker = asker;
    for (const paused of this.#held.values()) this.#enqueue(paused);
    this.#held.clear();
    return this.idle();
  }

  /** Resolves when no question is open. */
  async idle(): Promise<void> {
    for (let seen: Promise<void> | undefined; seen !== this.#queue; await seen) seen = this.#queue;
  }

  #enqueue(paused: PausedRequest): void {
    // A request that its page has given up cannot be answered, and needs no answer.
    this.#queue = this.#queue.then(() => this.#decidePage(paused)).catch(() => {});
  }

  /** The model can read what a frame shows, so a frame needs the same consent as a tab. */
  async #decidePage(paused: PausedRequest): Promise<void> {
    const origin = originOf(paused.request.url);
    if (this.approvals.has(origin)) return this.#allow(paused);
    // A tab's main frame has the id of the tab itself.
    const isTab = (await pagesOf(this.#devtools)).some(({ targetId }) => targetId === paused.frameId);
    const asker = this.#asker?.signal.aborted ? undefined : this.#asker;
    const refused = isTab ? this.#refusedInTabs : this.#refusedInFrames;
    if (origin !== BLANK && (!refused.has(origin) || (isTab && asker?.mayAskAgain))) {
      if (!asker) return void this.#held.set(paused.frameId, paused);
      if (await asker.ask(origin, questionAbout(paused, isTab), isTab)) this.approvals.add(origin);
      else refused.add(origin);
    }
    // An address that is not from the web has no origin to approve. A frame may show one, but a tab may not go there.
    const isAllowed = origin === BLANK ? !isTab : this.approvals.has(origin);
    if (isAllowed) return this.#allow(paused);
    if (isTab) this.#news.report({ type: "navigation_refused" });
    else this.#news.note(`A frame from ${origin} was not loaded, because that origin is not approved.`);
    return this.#fail(paused);
  }

  async #decideResource(paused: PausedRequest, denied: DeniedTexts): Promise<void> {
    const origin = originOf(paused.request.url);
    if (origin === BLANK || !denied.has(origin)) return this.#allow(paused);
    this.#news.note(`The page's requests to ${origin} were blocked by the user's rule.`);
    return this.#fail(paused);
  }

  async #allow({ requestId }: PausedRequest): Promise<void> {
    await this.#devtools.send("Fetch.continueRequest", { requestId });
  }

  async #fail({ requestId }: PausedRequest): Promise<void> {
    // Any other reason would replace the page with an error page.
    await this.#devtools.send("Fetch.failRequest", { requestId, errorReason: "Aborted" });
  }
}

function questionAbout({ request: { url, method, postData } }: PausedRequest, isTab: boolean): string {
  const what = method === "GET" ? url : `${url}, sending a form: ${postData ?? "(not text)"}`;
  return isTab
    ? `The page leads to a new origin. Go to ${what}`
    : `The page has a frame from a new origin. Load ${what}`;
}

/** Every tab, including a popup that Playwright has yet to report. */
export async function pagesOf(devtools: CDPSession): Promise<{ targetId: string; url: string }[]> {
  return (await devtools.send("Target.getTargets")).targetInfos.filter(({ type }) => type === "page");
}
