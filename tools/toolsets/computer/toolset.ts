import * as z from "zod";
import type { NameOption } from "../../../src/contract/errors.ts";
import type { Tool, Toolset } from "../../../src/contract/tool.ts";
import { direction, heldKeys, keys, pixel, region, repeat } from "../common/inputs.ts";
import { defineMember, footprintIn, runMember } from "../common/member.ts";
import { openDisplay } from "./display.ts";
import { ComputerDriver } from "./driver.ts";

const TOOLSET = { name: "computer", skipText: "Not executed: an earlier computer action in this turn failed." };
const OBSERVERS = ["screenshot", "zoom", "cursor_position", "wait"];
const CLICKS = ["left_click", "right_click", "middle_click", "double_click", "triple_click"];

const point = z.tuple([pixel, pixel]);
const duration = z.number().min(0).max(300);
const click = { coordinate: point.nullish(), text: heldKeys };
const typeable = z
  .string()
  .max(20_000)
  .regex(/^(?:[^\p{Cc}\p{Cs}]|[\t\r\n])*$/u, "Control characters cannot be typed: use key");

/** The desktop on an X11 display. Every call asks, since even a screenshot may show anything. */
export async function openComputer(displayName: string | undefined, nameOption: NameOption): Promise<Toolset> {
  const display = await openDisplay(displayName, nameOption);
  const driver = new ComputerDriver(display);
  const member = <Shape extends z.ZodRawShape>(
    name: string,
    shape: Shape,
    say: (input: z.output<z.ZodObject<Shape>>) => string = () => "",
  ): Tool =>
    defineMember({
      toolset: TOOLSET,
      name,
      input: z.object(shape),
      plan: (input) => ({
        summary: say(input),
        detail: `On display ${display.name}: ${name.replaceAll("_", " ")} ${say(input)}`.trimEnd(),
        footprint: footprintIn(TOOLSET.name, !OBSERVERS.includes(name)),
        approval: "ask",
        run: ({ signal }) => runMember(driver, { name, input }, signal),
      }),
    });

  const tools = [
    ...["screenshot", "cursor_position", "left_mouse_down", "left_mouse_up"].map((name) => member(name, {})),
    ...CLICKS.map((name) => member(name, click, where)),
    member("zoom", { region }, (input) => `on ${at(input.region)}`),
    member("wait", { duration }, (input) => `${input.duration} s`),
    member("type", { text: typeable }, ({ text }) => JSON.stringify(text)),
    member("key", { text: keys, repeat }, (input) => input.text + (input.repeat ? ` ×${input.repeat}` : "")),
    member("hold_key", { text: keys, duration }, (input) => `${input.text} for ${input.duration} s`),
    member("mouse_move", { coordinate: point }, ({ coordinate }) => `to ${at(coordinate)}`),
    member(
      "left_click_drag",
      { start_coordinate: point, coordinate: point, text: heldKeys },
      (input) => `from ${at(input.start_coordinate)}, let go ${where(input)}`,
    ),
    member(
      "scroll",
      { ...click, scroll_direction: direction, scroll_amount: z.int().min(1).max(100) },
      (input) => `${input.scroll_direction} ×${input.scroll_amount} ${where(input)}`,
    ),
  ];
  return { definition: driver.toJSON(), tools, close: () => driver.close() };
}

const at = (numbers: readonly number[]): string => `(${numbers.join(", ")})`;

function where({ coordinate, text }: { coordinate?: readonly number[] | null; text?: string }): string {
  return `at ${coordinate ? at(coordinate) : "the pointer"}${text ? `, holding ${text}` : ""}`;
}
