import { stripVTControlCharacters } from "node:util";
import type { BetaBrowserState } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type { BetaBrowserClickTarget } from "@anthropic-ai/sdk/resources/beta";
import { messageOf } from "../../../src/contract/errors.ts";
import type { ToolContext } from "../../../src/contract/tool.ts";
import type { Launch } from "./launch.ts";
import { receiverOf } from "./receiver.ts";
import { type Memory, Session } from "./session.ts";
import type { Tab } from "./tab.ts";
import { ifSoon, Watch } from "./watch.ts";

const ANSWER_S = 30;

/** A call as the gate let it through. */
export interface Intent {
  readonly tabId?: string | null;
  /** How long it lasts by design. */
  readonly seconds?: number | null;
  /** The origin that it opens. */
  readonly opens?: string;
  /** It may set off loading, which the call then waits for. */
  readonly stirs?: boolean;
  readonly action?: Action;
}

export interface Action {
  /** The same for a call that is repeated. */
  readonly identity: string;
  /** Where the gate said that it would land. Absent when the gate could not tell which element that is. */
  readonly origin?: string;
  /** The element or point. With none, it goes to the focus, or to the page as a `whole`. */
  readonly target?: BetaBrowserClickTarget;
  readonly whole?: boolean;
  /** The `confirm` dialog that it answers with OK. */
  readonly accepts?: string;
  readonly describe: (receiver: { origin: string; label?: string }) => string;
}

/** What a member has to work with. */
export interface Scene {
  readonly session: Session;
  readonly tab: Tab;
  readonly signal: AbortSignal;
}

/** Starts the browser on first use, and holds each call to what was approved. */
export class Browser {
  readonly memory: Memory = { approved: new Set(), tabs: 0, refs: 0 };
  /** The last action, if a `confirm` dialog that it raised was cancelled. */
  cancelled: { readonly identity: string; readonly message: string } | undefined;
  readonly #launch: Launch;
  #starting: Promise<Session> | undefined;
  #session: Session | undefined;

  constructor(launch: Launch) {
    this.#launch = launch;
  }

  /** Nothing until it has started, and after it has crashed or the user has closed it. */
  get session(): Session | undefined {
    return this.#session?.isClosed ? undefined : this.#session;
  }

  async perform<T>(intent: Intent, context: ToolContext, work: (scene: Scene) => Promise<T>): Promise<T> {
    const watch = new Watch(context.signal, ANSWER_S + (intent.seconds ?? 0));
    const { signal } = watch;
    const { opens, action, stirs } = intent;
    let hasActed = false;
    const confirmOrigin = (origin: string, detail: string): Promise<void> =>
      context.confirm(origin, detail, "navigate").catch((denial) => {
        // A form may well have been taken in before its answer led elsewhere, and must not be sent twice.
        throw hasActed ? new Error(`${messageOf(denial)} The input itself had reached the page.`) : denial;
      });
    try {
      return await watch.over(async () => {
        const session = this.session ?? (await this.#start());
        if (session.tabs.size === 0) await session.open();
        const tab = session.tab(intent.tabId);
        if (opens) this.memory.approved.add(opens);
        await session.guard.attend({
          signal,
          insists: Boolean(opens || action),
          ask: (origin, detail) => watch.ask(() => confirmOrigin(origin, detail)),
          askForFrame: (origin, detail) =>
            watch.ask(() =>
              context.confirm(origin, detail, "navigate").then(
                () => true,
                () => false,
              ),
            ),
        });
        if (tab.isLoading && !opens) await tab.settle(signal);
        if (action)
          await checkReceiver(tab, action, (origin, detail) => watch.ask(() => context.confirm(origin, detail)));
        signal.throwIfAborted();

        hasActed = action !== undefined;
        tab.cancelled = undefined;
        tab.accepts = action?.accepts;
        try {
          const result = await work({ session, tab, signal });
          if (stirs || action) await session.settle(tab, signal);
          return result;
        } finally {
          await session.guard.idle();
          tab.accepts = undefined;
          if (action) this.cancelled = tab.cancelled === undefined ? undefined : { ...action, message: tab.cancelled };
        }
      });
    } catch (error) {
      if (this.session) await ifSoon(2000, this.session.stopLoading());
      throw new Error(explain(error));
    }
  }

  async state(): Promise<BetaBrowserState> {
    return (await this.session?.state()) ?? { tabs: [] };
  }

  /** One that does not close in time, or is still starting, is killed when the agent exits. */
  async close(): Promise<void> {
    if (this.session) await ifSoon(2000, this.session.close());
  }

  async #start(): Promise<Session> {
    if (this.#session) {
      this.#session = undefined;
      throw new Error(
        "The browser has closed or crashed, and its tabs and cookies are gone. The next call starts a new one.",
      );
    }
    this.#starting ??= Session.start(this.#launch, this.memory).finally(() => {
      this.#starting = undefined;
    });
    this.#session = await this.#starting;
    return this.#session;
  }
}

/** An approval covers what was shown. A redirect or a frame may have put another origin in its place. */
async function checkReceiver(tab: Tab, action: Action, confirm: ToolContext["confirm"]): Promise<void> {
  const receiver = action.whole ? { origin: tab.origin } : await receiverOf(tab, action.target);
  if (receiver.origin !== action.origin) await confirm(receiver.origin, action.describe(receiver));
}

// Playwright's errors name its own methods, and end in a log of which one line at most says why.
function explain(error: unknown): string {
  const [first = "", ...log] = stripVTControlCharacters(messageOf(error)).split("\n");
  const why = log.findLast((line) => /intercepts pointer|element is (not|outside)/.test(line))?.replace(/^[\s-]+/, "");
  return [first.replace(/^\w+\.\w+: (Error: )?/, ""), why].filter(Boolean).join(" ");
}
