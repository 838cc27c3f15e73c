import { setTimeout as sleep } from "node:timers/promises";
import {
  BetaAbstractComputerToolset20260801,
  type BetaComputerCursorPositionResult,
  type BetaComputerMemberResult,
  type BetaScreenshotResult,
  type BetaToolsetCallContext as Context,
  ToolError,
} from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type * as Api from "@anthropic-ai/sdk/resources/beta";
import { messageOf } from "../../../src/contract/errors.ts";
import { capture, screenOf, toReal, toShown, type X11Display, xdotool } from "./display.ts";
import { holding, pressKeys, typeText } from "./keyboard.ts";

const BUTTONS = { left: 1, middle: 2, right: 3 };
const WHEEL = { up: 4, down: 5, left: 6, right: 7 };
/** X11 does not tell when a window has drawn the effect of an input, so a screenshot gives it this long. */
const REDRAW_MS = 500;

type Click = Api.BetaComputerLeftClickInput;

export class ComputerDriver extends BetaAbstractComputerToolset20260801 {
  readonly #display: X11Display;
  #drawnAt = 0;
  #isButtonDown = false;

  constructor(display: X11Display) {
    // The SDK need not confirm anything, because the gate has approved each call before it gets here.
    super({ confirm: () => true });
    this.#display = display;
  }

  override async close(): Promise<void> {
    await super.close();
    if (this.#isButtonDown) await this.left_mouse_up();
  }

  protected override async execute(
    context: Context,
    name: Api.BetaComputerMemberName,
    input: Api.BetaComputerMemberInput,
  ): Promise<BetaComputerMemberResult> {
    const looks = name === "screenshot" || name === "zoom";
    try {
      if (looks) await sleep(Math.max(0, this.#drawnAt - performance.now()));
      return await super.execute(context, name, input);
    } catch (error) {
      throw new ToolError(messageOf(error));
    } finally {
      if (!looks && name !== "wait") this.#drawnAt = performance.now() + REDRAW_MS;
    }
  }

  protected override screenshot(): Promise<BetaScreenshotResult> {
    return capture(this.#display);
  }

  protected override zoom(_: Context, { region }: Api.BetaComputerZoomInput): Promise<BetaScreenshotResult> {
    return capture(this.#display, region);
  }

  protected override async cursor_position(): Promise<BetaComputerCursorPositionResult> {
    const [, ...point] = /x:(\d+) y:(\d+)/.exec(await xdotool(this.#display, "getmouselocation")) ?? [];
    return toShown(await screenOf(this.#display), point.map(Number));
  }

  protected override wait({ signal }: Context, { duration }: Api.BetaComputerWaitInput): Promise<void> {
    return sleep(duration * 1000, undefined, { signal: signal ?? undefined });
  }

  protected override type_({ signal }: Context, { text }: Api.BetaComputerTypeInput): Promise<void> {
    return typeText(this.#display, text, signal);
  }

  protected override key(_: Context, { text, repeat }: Api.BetaComputerKeyInput): Promise<void> {
    return pressKeys(this.#display, text, repeat ?? 1);
  }

  protected override hold_key(context: Context, input: Api.BetaComputerHoldKeyInput): Promise<void> {
    return holding(this.#display, input.text, () => this.wait(context, input));
  }

  protected override async mouse_move(_: Context, { coordinate }: Api.BetaComputerMouseMoveInput): Promise<void> {
    await xdotool(this.#display, await this.#moveTo(coordinate));
  }

  protected override async left_mouse_down(): Promise<void> {
    this.#isButtonDown = true;
    await xdotool(this.#display, "mousedown 1");
  }

  protected override async left_mouse_up(): Promise<void> {
    await xdotool(this.#display, "mouseup 1");
    this.#isButtonDown = false;
  }

  protected override left_click(_: Context, input: Click): Promise<void> {
    return this.#click(input, BUTTONS.left);
  }

  protected override middle_click(_: Context, input: Click): Promise<void> {
    return this.#click(input, BUTTONS.middle);
  }

  protected override right_click(_: Context, input: Click): Promise<void> {
    return this.#click(input, BUTTONS.right);
  }

  protected override double_click(_: Context, input: Click): Promise<void> {
    return this.#click(input, BUTTONS.left, 2);
  }

  protected override triple_click(_: Context, input: Click): Promise<void> {
    return this.#click(input, BUTTONS.left, 3);
  }

  protected override scroll(_: Context, input: Api.BetaComputerScrollInput): Promise<void> {
    return this.#click(input, WHEEL[input.scroll_direction], input.scroll_amount);
  }

  protected override async left_click_drag(_: Context, input: Api.BetaComputerLeftClickDragInput): Promise<void> {
    const { start_coordinate: from, coordinate: to, text } = input;
    // Many programs begin a drag only at the first move, and need another to find where it ends.
    const halfway = from.map((at, axis) => (at + (to[axis] ?? at)) / 2);
    const [start, middle, end] = [await this.#moveTo(from), await this.#moveTo(halfway), await this.#moveTo(to)];
    const steps = [start, "mousedown 1", middle, end, "mouseup 1"].flatMap((step) => [step, "sleep 0.05"]);
    await holding(this.#display, text, () => xdotool(this.#display, ...steps));
  }

  async #click({ coordinate, text }: Click, button: number, times = 1): Promise<void> {
    const move = coordinate ? [await this.#moveTo(coordinate)] : [];
    const click = `click --repeat ${times} --delay 30 ${button}`;
    await holding(this.#display, text, () => xdotool(this.#display, ...move, click));
  }

  async #moveTo(coordinate: readonly number[]): Promise<string> {
    return `mousemove ${toReal(await screenOf(this.#display), coordinate).join(" ")}`;
  }
}
