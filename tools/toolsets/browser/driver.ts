import { setTimeout as sleep } from "node:timers/promises";
import {
  BetaAbstractBrowserToolset20260801,
  type BetaBrowserMemberResult,
  type BetaBrowserNavigateResult,
  type BetaScreenshotResult,
  type BetaToolsetCallContext as Context,
  ToolError,
} from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type * as Api from "@anthropic-ai/sdk/resources/beta";
import type { Call } from "../../../src/contract/call.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import type { ToolContext, ToolOutput } from "../../../src/contract/tool.ts";
import { parseKeys } from "../common/inputs.ts";
import { runMember } from "../common/member.ts";
import { addressOf, historyMove, isWeb } from "./address.ts";
import type { ActiveCall, ApprovedCall, Browser } from "./browser.ts";
import { centre } from "./in-page.ts";
import { click, drag, holding, moveTo, pressKeys, scroll, setField, typeText } from "./input.ts";
import { capture, find, outline, pageText } from "./reading.ts";

const OFF = { enabled: false };
const CONFIGS = { file_upload: OFF, javascript_exec: OFF, read_console: OFF, read_network: OFF };

type Click = Api.BetaBrowserLeftClickInput;
type TabEntry = Api.BetaBrowserStateTabEntry;

/** The SDK's toolset on Playwright. The SDK words the results and attaches the state of the tabs. */
export class BrowserDriver extends BetaAbstractBrowserToolset20260801 {
  readonly #browser: Browser;
  // A toolset's calls run one at a time, so these belong to the one that is running.
  #call: { readonly intent: ApprovedCall; readonly context: ToolContext } | undefined;
  #current: ActiveCall | undefined;

  constructor(browser: Browser) {
    super({ configs: CONFIGS, browserState: () => browser.state() });
    this.#browser = browser;
  }

  answer(call: Pick<Call, "name" | "input">, intent: ApprovedCall, context: ToolContext): Promise<ToolOutput> {
    this.#call = { intent, context };
    return runMember(this, call, context.signal);
  }

  protected override async execute(
    context: Context,
    name: Api.BetaBrowserMemberName,
    input: Api.BetaBrowserMemberInput,
  ): Promise<BetaBrowserMemberResult> {
    if (!this.#call) throw new ToolError("A browser call has to pass the gate first.");
    try {
      return await this.#browser.perform(this.#call.intent, this.#call.context, (active) => {
        this.#current = active;
        return super.execute(context, name, input);
      });
    } catch (error) {
      throw new ToolError(messageOf(error));
    }
  }

  get #active(): ActiveCall {
    if (!this.#current) throw new Error("The browser has not started.");
    return this.#current;
  }

  protected override navigate(_: Context, { url }: Api.BetaBrowserNavigateInput): Promise<BetaBrowserNavigateResult> {
    return navigate(this.#active, url);
  }

  protected override screenshot(): Promise<BetaScreenshotResult> {
    return capture(this.#active.tab);
  }

  protected override zoom(_: Context, { region }: Api.BetaBrowserZoomInput): Promise<BetaScreenshotResult> {
    return capture(this.#active.tab, region);
  }

  protected override async read_page(_: Context, input: Api.BetaBrowserReadPageInput): Promise<string> {
    return outline(await this.#active.tab.elements.read(this.#active.signal), input);
  }

  protected override async find(_: Context, { query }: Api.BetaBrowserFindInput): Promise<string> {
    return find(await this.#active.tab.elements.read(this.#active.signal), query);
  }

  protected override get_page_text(): Promise<string> {
    return pageText(this.#active.tab.page);
  }

  protected override wait(_: Context, { duration }: Api.BetaBrowserWaitInput): Promise<void> {
    return sleep(duration * 1000, undefined, { signal: this.#active.signal });
  }

  protected override left_click(_: Context, input: Click): Promise<void> {
    return click(this.#active, input, "left");
  }

  protected override right_click(_: Context, input: Click): Promise<void> {
    return click(this.#active, input, "right");
  }

  protected override middle_click(_: Context, input: Click): Promise<void> {
    return click(this.#active, input, "middle");
  }

  protected override double_click(_: Context, input: Click): Promise<void> {
    return click(this.#active, input, "left", 2);
  }

  protected override triple_click(_: Context, input: Click): Promise<void> {
    return click(this.#active, input, "left", 3);
  }

  protected override hover(_: Context, { target }: Api.BetaBrowserHoverInput): Promise<void> {
    return moveTo(this.#active, target);
  }

  protected override mouse_move(_: Context, { target }: Api.BetaBrowserMouseMoveInput): Promise<void> {
    return moveTo(this.#active, target);
  }

  protected override async left_mouse_down(_: Context, { target }: Api.BetaBrowserLeftMouseDownInput): Promise<void> {
    const active = this.#active;
    await moveTo(active, target);
    await active.tab.page.mouse.down();
  }

  protected override async left_mouse_up(_: Context, { target }: Api.BetaBrowserLeftMouseUpInput): Promise<void> {
    const active = this.#active;
    await moveTo(active, target);
    await active.tab.page.mouse.up();
  }

  protected override left_click_drag(_: Context, input: Api.BetaBrowserLeftClickDragInput): Promise<void> {
    return drag(this.#active, input);
  }

  protected override scroll(_: Context, input: Api.BetaBrowserScrollInput): Promise<void> {
    return scroll(this.#active, input);
  }

  protected override async scroll_to(_: Context, { target }: Api.BetaBrowserScrollToInput): Promise<void> {
    await (await this.#active.tab.elements.locate(target.ref)).locator.evaluate(centre);
  }

  protected override type_(_: Context, { text }: Api.BetaBrowserTypeInput): Promise<void> {
    return typeText(this.#active, text);
  }

  protected override key(_: Context, { text, repeat }: Api.BetaBrowserKeyInput): Promise<void> {
    return pressKeys(this.#active, text, repeat ?? 1);
  }

  protected override hold_key(context: Context, input: Api.BetaBrowserHoldKeyInput): Promise<void> {
    return holding(this.#active, parseKeys(input.text).flat(), () => this.wait(context, input));
  }

  protected override form_input(_: Context, input: Api.BetaBrowserFormInputInput): Promise<void> {
    return setField(this.#active, input);
  }

  protected override async new_tab(): Promise<TabEntry> {
    return (await this.#active.session.open()).entry;
  }

  protected override list_tabs(): TabEntry[] {
    return [...this.#active.session.tabs.values()].map(({ entry }) => entry);
  }

  protected override async switch_tab(): Promise<TabEntry> {
    const { session, tab } = this.#active;
    session.activeId = tab.id;
    await tab.page.bringToFront();
    return tab.entry;
  }

  protected override async close_tab(): Promise<void> {
    const { session, tab } = this.#active;
    // A browser with a window would quit with its last tab, and forget its cookies.
    if (session.tabs.size === 1) await session.open();
    await tab.page.close();
  }
}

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
