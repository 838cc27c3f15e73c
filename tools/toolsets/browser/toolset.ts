import { stripVTControlCharacters } from "node:util";
import {
  BetaAbstractBrowserToolset20260801,
  type BetaBrowserMemberResult as Result,
} from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type { Config } from "../../../src/config/config.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import type { DeniedTexts, Tool, ToolContext, ToolOutput, Toolset } from "../../../src/contract/tool.ts";
import { footprintIn, type MemberContext, memberTool, runMember } from "../common/member.ts";
import { CallTimer, tryWithin } from "./call-timer.ts";
import { type BrowserLaunch, findBrowser, launch } from "./launch.ts";
import { ACTIONS, type CommonInput, type Member, NAVIGATE, OBSERVATIONS } from "./members.ts";
import { type Plan, type Planner, planAction, planNavigation, planObservation, predictPage } from "./plan.ts";
import { BrowserSession } from "./session.ts";

const TOOLSET = { name: "browser", skipText: "Not executed: an earlier action in this turn failed." };
const OFF = { enabled: false };
const CONFIGS = { file_upload: OFF, javascript_exec: OFF, read_console: OFF, read_network: OFF };
const ANSWER_TIMEOUT_S = 30;

class Driver extends BetaAbstractBrowserToolset20260801 {
  protected override execute({ work }: MemberContext<Result>): Promise<Result> {
    return work();
  }
}

/**
 * Finds the browser now, so that a missing one is a usage error, but starts it only with the first call.
 * `denied` holds the origins that the user's rules deny, which a page may not reach by itself either.
 */
export function openBrowser(
  { executable, headless = true }: Config["browser"] = {},
  denied: DeniedTexts = { patterns: [], has: () => false },
): Toolset {
  const browser = new Browser({ executable: findBrowser(executable), headless, denied });
  const driver = new Driver({ configs: CONFIGS, browserState: () => browser.session?.state() ?? { tabs: [] } });
  const toolOf = (member: Member, planner: Planner): Tool =>
    memberTool(TOOLSET, member, async (input, earlier) => {
      const plan = await planner(member, input, predictPage(browser.session, earlier, input.tab_id));
      const { origin, opens, action, ...shown } = plan;
      return {
        ...shown,
        footprint: footprintIn(TOOLSET.name, action !== undefined),
        approvalKey: opens,
        target: { allow: [{ text: origin }], deny: [origin] },
        async run(context) {
          const work = (): Promise<Result> => browser.perform(member, input, plan, context);
          const output = await runMember(driver, { name: member.name, input }, context.signal, work);
          const isCancelled = action && browser.session?.cancelled && !output.isError;
          return withNotes(isCancelled ? askToRepeat(output) : output, browser.session);
        },
      };
    });

  const tools = [
    toolOf(NAVIGATE, planNavigation),
    ...OBSERVATIONS.map((member) => toolOf(member, planObservation)),
    ...ACTIONS.map((member) => toolOf(member, planAction)),
  ];
  return { definition: driver.toJSON(), tools, close: () => browser.close() };
}

// The result is an error, because later calls of the batch depend on an action that the page has not carried out.
function askToRepeat({ content }: ToolOutput): ToolOutput {
  const text = "The page asked for confirmation and got Cancel. To answer OK, send the same call again.";
  return { content: [...content.slice(1), { type: "text", text }], isError: true };
}

/** Notes join a result's text. A result without text, such as a screenshot or the list of tabs, leaves them for the next. */
function withNotes(output: ToolOutput, session: BrowserSession | undefined): ToolOutput {
  const last = output.content.findLast((block) => block.type === "text");
  if (!last || !session) return output;
  const text = [last.text, ...session.notes].join("\n");
  session.notes.clear();
  return { ...output, content: output.content.map((block) => (block === last ? { ...last, text } : block)) };
}

/** Starts the browser on first use, and holds each call to what was approved. */
class Browser {
  readonly #how: BrowserLaunch;
  /** These outlive a browser that crashes or is closed, so that no id is ever given out twice. */
  readonly #counts = { tab: 0, ref: 0 };
  #starting: Promise<BrowserSession> | undefined;
  #session: BrowserSession | undefined;

  constructor(how: BrowserLaunch) {
    this.#how = how;
  }

  /** This is undefined until the browser has started, and after it has crashed or the user has closed it. */
  get session(): BrowserSession | undefined {
    return this.#session?.browser.context.isClosed() ? undefined : this.#session;
  }

  async perform(member: Member, input: CommonInput, { opens, action }: Plan, context: ToolContext): Promise<Result> {
    const timer = new CallTimer(ANSWER_TIMEOUT_S + (input.duration ?? 0));
    const { signal } = timer;
    let hasActed = false;
    const ask = async (origin: string, detail: string, isTab: boolean): Promise<boolean> => {
      try {
        await timer.pauseFor(() => context.confirm(origin, detail, "navigate"));
        return true;
      } catch (denial) {
        // The server may have accepted a form before it redirected, so the model is told not to send it twice.
        if (isTab) timer.abort(hasActed ? `${messageOf(denial)} The input itself had reached the page.` : denial);
        return false;
      }
    };
    const work = async (): Promise<Result> => {
      const session = this.session ?? (await this.#start());
      session.guard.approvals = context.approvals;
      if (session.tabs.size === 0) await session.open();
      const tab = session.tab(input.tab_id);
      if (opens) context.approvals.add(opens);
      await session.guard.setAsker({ signal, mayAskAgain: Boolean(opens || action), ask });
      if (tab.isLoading && !opens) await tab.settle(signal);
      // An approval covers what was shown. A redirect or a frame may have put another origin in its place.
      const receiver = await action?.receiverIn(tab);
      if (action && receiver && receiver.origin !== action.shownOrigin)
        await timer.pauseFor(() => context.confirm(receiver.origin, action.describe(receiver)));
      signal.throwIfAborted();

      hasActed = action !== undefined;
      tab.cancelled = undefined;
      tab.accepts = action?.accepts;
      try {
        const result = await member.run({ session, tab, signal }, input);
        if (action) await session.settle(tab, signal);
        return result;
      } finally {
        await session.guard.idle();
        tab.accepts = undefined;
        if (action) session.cancelled = tab.cancelled === undefined ? undefined : { ...action, message: tab.cancelled };
      }
    };
    return timer.over(context.signal, work).catch(async (error) => {
      if (this.session) await tryWithin(2000, this.session.stopLoading());
      throw new Error(explain(error));
    });
  }

  /** A browser that does not close in time, or is still starting, is killed when the agent exits. */
  async close(): Promise<void> {
    if (this.session) await tryWithin(2000, this.session.browser.close());
  }

  #start(): Promise<BrowserSession> {
    if (this.#session) {
      this.#session = undefined;
      throw new Error(
        "The browser has closed or crashed, and its tabs and cookies are gone. The next call starts a new one.",
      );
    }
    this.#starting ??= this.#launch().finally(() => (this.#starting = undefined));
    return this.#starting;
  }

  async #launch(): Promise<BrowserSession> {
    const session = new BrowserSession(await launch(this.#how), (kind) => `${kind}_${++this.#counts[kind]}`);
    await session.guard.start(this.#how.denied);
    this.#session = session;
    return session;
  }
}

// Playwright's errors name its own methods, and end in a log of which one line at most says why.
function explain(error: unknown): string {
  const [first = "", ...log] = stripVTControlCharacters(messageOf(error)).split("\n");
  const why = log.findLast((line) => /intercepts pointer|element is (not|outside)/.test(line))?.replace(/^[\s-]+/, "");
  return [first.replace(/^\w+\.\w+: (Error: )?/, ""), why].filter(Boolean).join(" ");
}
