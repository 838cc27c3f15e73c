import { setTimeout as sleep } from "node:timers/promises";
import {
  BetaAbstractComputerToolset20260801,
  type BetaComputerMemberResult as Result,
} from "@anthropic-ai/sdk/helpers/beta/toolsets";
import * as z from "zod";
import type { NameOption } from "../../../src/contract/errors.ts";
import type { Tool, Toolset } from "../../../src/contract/tool.ts";
import { CLICKS, direction, heldKeys, keys, pixel, region, repeat, wait } from "../common/inputs.ts";
import { footprintIn, type MemberContext, memberTool, runMember } from "../common/member.ts";
import { capture, checkDisplay, cursorPosition, moveCommand, xdotool } from "./display.ts";
import { click, drag, holding, pressKeys, typeText } from "./input.ts";

const TOOLSET = { name: "computer", skipText: "Not executed: an earlier computer action in this turn failed." };
const OBSERVERS = ["screenshot", "zoom", "cursor_position", "wait"];
/** X11 does not tell when a window has drawn the effect of an input, so a screenshot gives it this long. */
const REDRAW_MS = 500;

const nothing = z.object({});
const point = z.tuple([pixel, pixel]);
const duration = z.number().min(0).max(300);
const atPoint = z.object({ coordinate: point.nullish(), text: heldKeys });
const typeable = z
  .string()
  .max(20_000)
  .regex(/^(?:[^\p{Cc}\p{Cs}]|[\t\r\n])*$/u, "Control characters cannot be typed: use key");

class Driver extends BetaAbstractComputerToolset20260801 {
  #drawnAt = 0;

  protected override async execute({ work }: MemberContext<Result>, name: string): Promise<Result> {
    const looks = name === "screenshot" || name === "zoom";
    if (looks) await sleep(Math.max(0, this.#drawnAt - performance.now()));
    return work().finally(() => {
      if (!looks && name !== "wait") this.#drawnAt = performance.now() + REDRAW_MS;
    });
  }
}

interface Member<Input> {
  /** What the call does, for people. It follows the member's name. */
  say?(input: Input): string;
  run(input: Input, signal: AbortSignal): Promise<Result>;
}

/** The desktop on an X11 display. Every call asks, since even a screenshot may show anything. */
export async function openComputer(displayName: string | undefined, nameOption: NameOption): Promise<Toolset> {
  const display = await checkDisplay(displayName, nameOption);
  // The SDK need not confirm anything, because the gate has approved each call before it gets there.
  const driver = new Driver({ confirm: () => true });
  const member = <Input>(name: string, schema: z.ZodType<Input>, { say = () => "", run }: Member<Input>): Tool =>
    memberTool(TOOLSET, { name, schema }, async (input) => ({
      summary: say(input),
      detail: `On display ${display}: ${name.replaceAll("_", " ")} ${say(input)}`.trimEnd(),
      footprint: footprintIn(TOOLSET.name, !OBSERVERS.includes(name)),
      approval: "ask",
      run: ({ signal }) => runMember(driver, { name, input }, signal, () => run(input, signal)),
    }));

  let isButtonDown = false;
  const pressButton = async (): Promise<void> => {
    isButtonDown = true;
    await xdotool(display, "mousedown 1");
  };
  const releaseButton = async (): Promise<void> => {
    await xdotool(display, "mouseup 1");
    isButtonDown = false;
  };

  const tools = [
    member("screenshot", nothing, { run: () => capture(display) }),
    member("cursor_position", nothing, { run: () => cursorPosition(display) }),
    member("left_mouse_down", nothing, { run: pressButton }),
    member("left_mouse_up", nothing, { run: releaseButton }),
    ...CLICKS.map(({ name, button, times }) =>
      member(name, atPoint, { say: where, run: (input) => click(display, input, button, times) }),
    ),
    member("zoom", z.object({ region }), {
      say: ({ region }) => `on ${at(region)}`,
      run: ({ region }) => capture(display, region),
    }),
    member("wait", z.object({ duration }), { say: ({ duration }) => `${duration} s`, run: wait }),
    member("type", z.object({ text: typeable }), {
      say: ({ text }) => JSON.stringify(text),
      run: ({ text }, signal) => typeText(display, text, signal),
    }),
    member("key", z.object({ text: keys, repeat }), {
      say: ({ text, repeat }) => text + (repeat ? ` ×${repeat}` : ""),
      run: ({ text, repeat }) => pressKeys(display, text, repeat ?? 1),
    }),
    member("hold_key", z.object({ text: keys, duration }), {
      say: ({ text, duration }) => `${text} for ${duration} s`,
      run: (input, signal) => holding(display, input.text, () => wait(input, signal)),
    }),
    member("mouse_move", z.object({ coordinate: point }), {
      say: ({ coordinate }) => `to ${at(coordinate)}`,
      run: async ({ coordinate }) => void (await xdotool(display, await moveCommand(display, coordinate))),
    }),
    member("left_click_drag", z.object({ start_coordinate: point, coordinate: point, text: heldKeys }), {
      say: (input) => `from ${at(input.start_coordinate)}, let go ${where(input)}`,
      run: (input) => drag(display, input),
    }),
    member("scroll", atPoint.extend({ scroll_direction: direction, scroll_amount: z.int().min(1).max(100) }), {
      say: (input) => `${input.scroll_direction} ×${input.scroll_amount} ${where(input)}`,
      run: (input) => click(display, input, `wheel_${input.scroll_direction}`, input.scroll_amount),
    }),
  ];
  const close = (): Promise<void> => driver.close().then(() => (isButtonDown ? releaseButton() : undefined));
  return { definition: driver.toJSON(), tools, close };
}

const at = (numbers: readonly number[]): string => `(${numbers.join(", ")})`;

const where = ({ coordinate, text }: z.output<typeof atPoint>): string =>
  `at ${coordinate ? at(coordinate) : "the pointer"}${text ? `, holding ${text}` : ""}`;
