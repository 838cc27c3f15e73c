import type { CDPSession } from "playwright-core";
import { BLANK, originOf } from "./address.ts";

interface Paused {
  readonly requestId: string;
  readonly frameId: string;
  readonly request: { readonly url: string; readonly method: string; readonly postData?: string };
}

/** The call that is running, through which a person can be asked. */
export interface Asker {
  /** It was meant to go somewhere, so it may ask again about an origin that was refused before. */
  readonly insists: boolean;
  readonly signal: AbortSignal;
  /** Throws if the answer is no. */
  ask(origin: string, detail: string): Promise<void>;
}

/**
 * Holds each request for a tab's page until its origin is approved. It listens to the browser as a whole, because
 * Playwright's routes miss the hops of a redirect, and a listener on each page would miss a popup's first request.
 */
export class Guard {
  readonly #approved: Set<string>;
  readonly #refused = new Set<string>();
  readonly #browser: CDPSession;
  readonly #onRefusal: () => void;
  /** What pages began by themselves while no call ran: the latest for each tab. */
  readonly #held = new Map<string, Paused>();
  #asker: Asker | undefined;
  #queue: Promise<void> = Promise.resolve();

  constructor(browser: CDPSession, approved: Set<string>, onRefusal: () => void) {
    this.#browser = browser;
    this.#approved = approved;
    this.#onRefusal = onRefusal;
  }

  async start(): Promise<void> {
    this.#browser.on("Fetch.requestPaused", (paused) => this.#enqueue(paused));
    await this.#browser.send("Fetch.enable", { patterns: [{ resourceType: "Document" }] });
  }

  /** Questions go to this call until its signal aborts, beginning with those that were held. */
  attend(asker: Asker): Promise<void> {
    this.#asker = asker;
    const held = [...this.#held.values()];
    this.#held.clear();
    for (const paused of held) this.#enqueue(paused);
    return this.idle();
  }

  /** Resolves when no question is open. */
  async idle(): Promise<void> {
    for (let seen: Promise<void> | undefined; seen !== this.#queue; await seen) seen = this.#queue;
  }

  #enqueue(paused: Paused): void {
    // A request that its page has given up cannot be answered, and needs no answer.
    this.#queue = this.#queue.then(() => this.#decide(paused)).catch(() => {});
  }

  async #decide(paused: Paused): Promise<void> {
    const { requestId, frameId, request } = paused;
    const origin = originOf(request.url);
    if (!this.#approved.has(origin) && (await this.#isTab(frameId))) {
      const asker = this.#asker?.signal.aborted ? undefined : this.#asker;
      if (origin === BLANK || (this.#refused.has(origin) && !asker?.insists)) return this.#refuse(requestId);
      if (!asker) return void this.#held.set(frameId, paused);
      const form = request.method === "GET" ? "" : `, sending a form: ${request.postData ?? "(not text)"}`;
      try {
        await asker.ask(origin, `The page leads to a new origin. Go to ${request.url}${form}`);
      } catch {
        this.#refused.add(origin);
        return this.#refuse(requestId);
      }
      this.#approved.add(origin);
    }
    await this.#browser.send("Fetch.continueRequest", { requestId });
  }

  // A tab's main frame has the id of the tab itself.
  async #isTab(frameId: string): Promise<boolean> {
    const { targetInfos } = await this.#browser.send("Target.getTargets");
    return targetInfos.some(({ targetId, type }) => targetId === frameId && type === "page");
  }

  async #refuse(requestId: string): Promise<void> {
    this.#onRefusal();
    // Any other reason would replace the page with an error page.
    await this.#browser.send("Fetch.failRequest", { requestId, errorReason: "Aborted" });
  }
}
