import type { CDPSession } from "playwright-core";
import type { Approvals, DeniedTexts } from "../../../src/contract/tool.ts";
import { BLANK, originOf } from "./address.ts";

interface PausedRequest {
  readonly requestId: string;
  readonly frameId: string;
  readonly resourceType: string;
  readonly request: { readonly url: string; readonly method: string; readonly postData?: string };
}

/** The call that is running, through which a person can be asked. */
export interface Asker {
  /** Whether the call navigates or acts. Such a call may ask again about an origin that was denied before. */
  readonly mayAskAgain: boolean;
  readonly signal: AbortSignal;
  /** Throws if the answer is no, which ends the call. */
  ask(origin: string, detail: string): Promise<void>;
  /** Resolves to false if the answer is no, and the call goes on. */
  askForFrame(origin: string, detail: string): Promise<boolean>;
}

export interface GuardOptions {
  readonly approved: Approvals;
  /** The origins that the user's rules deny. */
  readonly denied: DeniedTexts;
  onRefusal(): void;
  /** Tells the model why a part of the page is missing. */
  note(text: string): void;
}

/**
 * Holds each request for the page of a tab or a frame until its origin is approved, and fails any other request to a
 * denied origin. It listens to the browser as a whole, because Playwright's routes miss the hops of a redirect, and a
 * listener on each page would miss a popup's first request.
 */
export class Guard {
  readonly #options: GuardOptions;
  readonly #refused = new Set<string>();
  readonly #refusedInFrames = new Set<string>();
  readonly #browser: CDPSession;
  /** The latest navigation that each tab or frame began by itself while no call was running. */
  readonly #held = new Map<string, PausedRequest>();
  #asker: Asker | undefined;
  #queue: Promise<void> = Promise.resolve();

  constructor(browser: CDPSession, options: GuardOptions) {
    this.#browser = browser;
    this.#options = options;
  }

  async start(): Promise<void> {
    this.#browser.on("Fetch.requestPaused", (paused) => {
      if (paused.resourceType === "Document") this.#enqueue(paused);
      else this.#decideResource(paused).catch(() => {});
    });
    const patterns =
      this.#options.denied.patterns.length > 0 ? [{ urlPattern: "*" }] : [{ resourceType: "Document" as const }];
    await this.#browser.send("Fetch.enable", { patterns });
  }

  /** Sends questions to this call until its signal aborts, starting with those about the held navigations. */
  setAsker(asker: Asker): Promise<void> {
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

  #enqueue(paused: PausedRequest): void {
    // A request that its page has given up cannot be answered, and needs no answer.
    this.#queue = this.#queue.then(() => this.#decide(paused)).catch(() => {});
  }

  async #decide(paused: PausedRequest): Promise<void> {
    const { requestId, frameId, request } = paused;
    const origin = originOf(request.url);
    if (!this.#options.approved.has(origin)) {
      if (!(await this.#isTab(frameId))) return this.#decideFrame(paused, origin);
      const asker = this.#runningAsker;
      if (origin === BLANK || (this.#refused.has(origin) && !asker?.mayAskAgain)) return this.#refuse(requestId);
      if (!asker) return void this.#held.set(frameId, paused);
      try {
        await asker.ask(origin, `The page leads to a new origin. Go to ${describe(request)}`);
      } catch {
        this.#refused.add(origin);
        return this.#refuse(requestId);
      }
      this.#options.approved.add(origin);
    }
    await this.#browser.send("Fetch.continueRequest", { requestId });
  }

  /** The model can read what a frame shows, so a frame needs the same consent as a tab. A page can do without one. */
  async #decideFrame(paused: PausedRequest, origin: string): Promise<void> {
    const { requestId, frameId, request } = paused;
    if (origin !== BLANK) {
      if (!this.#refusedInFrames.has(origin)) {
        const asker = this.#runningAsker;
        if (!asker) return void this.#held.set(frameId, paused);
        const detail = `The page has a frame from a new origin. Load ${describe(request)}`;
        if (await asker.askForFrame(origin, detail)) this.#options.approved.add(origin);
        else this.#refusedInFrames.add(origin);
      }
      if (!this.#options.approved.has(origin))
        return this.#block(requestId, `A frame from ${origin} was not loaded, because that origin is not approved.`);
    }
    await this.#browser.send("Fetch.continueRequest", { requestId });
  }

  async #decideResource({ requestId, request }: PausedRequest): Promise<void> {
    const origin = originOf(request.url);
    if (origin !== BLANK && this.#options.denied.has(origin))
      return this.#block(requestId, `The page's requests to ${origin} were blocked by the user's rule.`);
    await this.#browser.send("Fetch.continueRequest", { requestId });
  }

  get #runningAsker(): Asker | undefined {
    return this.#asker?.signal.aborted ? undefined : this.#asker;
  }

  async #block(requestId: string, note: string): Promise<void> {
    this.#options.note(note);
    await this.#browser.send("Fetch.failRequest", { requestId, errorReason: "Aborted" });
  }

  // A tab's main frame has the id of the tab itself.
  async #isTab(frameId: string): Promise<boolean> {
    const { targetInfos } = await this.#browser.send("Target.getTargets");
    return targetInfos.some(({ targetId, type }) => targetId === frameId && type === "page");
  }

  async #refuse(requestId: string): Promise<void> {
    this.#options.onRefusal();
    // Any other reason would replace the page with an error page.
    await this.#browser.send("Fetch.failRequest", { requestId, errorReason: "Aborted" });
  }
}

function describe({ url, method, postData }: PausedRequest["request"]): string {
  return method === "GET" ? url : `${url}, sending a form: ${postData ?? "(not text)"}`;
}
