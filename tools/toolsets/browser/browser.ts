import { stripVTControlCharacters } from "node:util";
import type { BetaBrowserState } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type { BetaBrowserClickTarget } from "@anthropic-ai/sdk/resources/beta";
import { messageOf } from "../../../src/contract/errors.ts";
import type { Approvals, ToolContext } from "../../../src/contract/tool.ts";
import { CallTimer, tryWithin } from "./call-timer.ts";
import type { BrowserLaunch } from "./launch.ts";
import { receiverOf } from "./receiver.ts";
import { type BrowserMemory, BrowserSession } from "./session.ts";
import type { Tab } from "./tab.ts";

const ANSWER_TIMEOUT_S = 30;

/** What the gate approved for one call. The browser holds the call to it. */
export interface ApprovedCall {
  readonly tabId?: string | null;
  /** The duration that the call asks for, which is added to its time limit. */
  readonly seconds?: number | null;
  /** The origin that it opens. */
  readonly opens?: string;
  /** Whether the call may make the page load something, which it then waits for. */
  readonly mayLoad?: boolean;
  readonly action?: PageAction;
}

export interface PageAction {
  /** A key that is equal for two identical calls. */
  readonly identity: string;
  /** The origin that the gate showed. It is absent if the gate could not tell which element gets the input. */
  readonly origin?: string;
  /** The element or point that gets the input. Without one, the focus gets it, or the page if `whole` is set. */
  readonly target?: BetaBrowserClickTarget;
  readonly whole?: boolean;
  /** The `confirm` dialog that it answers with OK. */
  readonly accepts?: string;
  readonly describe: (receiver: { origin: string; label?: string }) => string;
}

/** The browser, tab and signal that a running call uses. */
export interface ActiveCall {
  readonly session: BrowserSession;
  readonly tab: Tab;
  readonly signal: AbortSignal;
}

/** Starts the browser on first use, and holds each call to what was approved. */
export class Browser {
  readonly #memory: BrowserMemory = {
    approved: { has: (origin) => this.#approvals.has(origin), add: (origin) => this.#approvals.add(origin) },
    tabs: 0,
    refs: 0,
  };
  /** Those of the latest call's conversation. They also decide where a page may go by itself between calls. */
  #approvals: Approvals = new Set();
  /** The last action, if a `confirm` dialog that it raised was cancelled. */
  cancelled: { readonly identity: string; readonly message: string } | undefined;
  readonly #launch: BrowserLaunch;
  #starting: Promise<BrowserSession> | undefined;
  #session: BrowserSession | undefined;

  constructor(launch: BrowserLaunch) {
    this.#launch = launch;
  }

  /** This is undefined until the browser has started, and after it has crashed or the user has closed it. */
  get session(): BrowserSession | undefined {
    return this.#session?.isClosed ? undefined : this.#session;
  }

  async perform<T>(intent: ApprovedCall, context: ToolContext, work: (active: ActiveCall) => Promise<T>): Promise<T> {
    const timer = new CallTimer(context.signal, ANSWER_TIMEOUT_S + (intent.seconds ?? 0));
    const { signal } = timer;
    const { opens, action, mayLoad } = intent;
    let hasActed = false;
    this.#approvals = context.approvals;
    const confirmOrigin = (origin: string, detail: string): Promise<void> =>
      context.confirm(origin, detail, "navigate").catch((denial) => {
        // The server may have accepted a form before it redirected, so the model is told not to send it twice.
        throw hasActed ? new Error(`${messageOf(denial)} The input itself had reached the page.`) : denial;
      });
    const isConfirmed = (origin: string, detail: string): Promise<boolean> =>
      context.confirm(origin, detail, "navigate").then(
        () => true,
        () => false,
      );
    try {
      return await timer.over(async () => {
        const session = this.session ?? (await this.#start());
        if (session.tabs.size === 0) await session.open();
        const tab = session.tab(intent.tabId);
        if (opens) context.approvals.add(opens);
        await session.guard.setAsker({
          signal,
          mayAskAgain: Boolean(opens || action),
          ask: (origin, detail) => timer.ask(() => confirmOrigin(origin, detail)),
          askForFrame: (origin, detail) => timer.ask(() => isConfirmed(origin, detail)),
        });
        if (tab.isLoading && !opens) await tab.settle(signal);
        if (action)
          await checkReceiver(tab, action, (origin, detail) => timer.ask(() => context.confirm(origin, detail)));
        signal.throwIfAborted();

        hasActed = action !== undefined;
        tab.cancelled = undefined;
        tab.accepts = action?.accepts;
        try {
          const result = await work({ session, tab, signal });
          if (mayLoad || action) await session.settle(tab, signal);
          return result;
        } finally {
          await session.guard.idle();
          tab.accepts = undefined;
          if (action) this.cancelled = tab.cancelled === undefined ? undefined : { ...action, message: tab.cancelled };
        }
      });
    } catch (error) {
      if (this.session) await tryWithin(2000, this.session.stopLoading());
      throw new Error(explain(error));
    }
  }

  async state(): Promise<BetaBrowserState> {
    return (await this.session?.state()) ?? { tabs: [] };
  }

  /** A browser that does not close in time, or is still starting, is killed when the agent exits. */
  async close(): Promise<void> {
    if (this.session) await tryWithin(2000, this.session.close());
  }

  async #start(): Promise<BrowserSession> {
    if (this.#session) {
      this.#session = undefined;
      throw new Error(
        "The browser has closed or crashed, and its tabs and cookies are gone. The next call starts a new one.",
      );
    }
    this.#starting ??= BrowserSession.start(this.#launch, this.#memory).finally(() => {
      this.#starting = undefined;
    });
    this.#session = await this.#starting;
    return this.#session;
  }
}

/** An approval covers what was shown. A redirect or a frame may have put another origin in its place. */
async function checkReceiver(tab: Tab, action: PageAction, confirm: ToolContext["confirm"]): Promise<void> {
  const receiver = action.whole ? { origin: tab.origin } : await receiverOf(tab, action.target);
  if (receiver.origin !== action.origin) await confirm(receiver.origin, action.describe(receiver));
}

// Playwright's errors name its own methods, and end in a log of which one line at most says why.
function explain(error: unknown): string {
  const [first = "", ...log] = stripVTControlCharacters(messageOf(error)).split("\n");
  const why = log.findLast((line) => /intercepts pointer|element is (not|outside)/.test(line))?.replace(/^[\s-]+/, "");
  return [first.replace(/^\w+\.\w+: (Error: )?/, ""), why].filter(Boolean).join(" ");
}
