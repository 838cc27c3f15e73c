import type { BetaBrowserClickTarget } from "@anthropic-ai/sdk/resources/beta";
import * as z from "zod";
import { direction, heldKeys, keys, pixel, region, repeat } from "../common/inputs.ts";

/** What the inputs of all members have in common. */
export interface CommonInput {
  readonly tab_id?: string | null;
  readonly target?: BetaBrowserClickTarget;
  readonly from?: BetaBrowserClickTarget;
  readonly duration?: number;
}

/** `looks` and `scrolls` need no consent on a page that is open; `acts` asks. */
export type MemberEffect = "looks" | "scrolls" | "acts";

export type Define<Result> = <Input extends CommonInput>(
  name: string,
  effect: MemberEffect,
  input: z.ZodType<Input>,
  /** What the call does, for people. `it` names its target, or where the focus is. */
  say: (input: Input, it: string) => string,
) => Result;

const point = z.object({ type: z.literal("coordinate"), x: pixel, y: pixel });
const ref = z.object({ type: z.literal("ref"), ref: z.string() });
const target = z.discriminatedUnion("type", [point, ref]);
const duration = z.number().min(0).max(30);

export const onTab = z.object({ tab_id: z.string().nullish() });

/** Every member on offer but `navigate`, which has rules of its own. */
export function members<Result>(define: Define<Result>): Result[] {
  const nothing = (): string => "";
  const clicks = {
    left: "Click",
    right: "Right-click",
    middle: "Middle-click",
    double: "Double-click",
    triple: "Triple-click",
  };
  const moves = {
    mouse_move: "Move the pointer to",
    left_mouse_down: "Press the mouse on",
    left_mouse_up: "Release the mouse on",
  };
  const filter = z.enum(["all", "interactive"]).nullish();
  return [
    ...["screenshot", "get_page_text", "list_tabs", "new_tab"].map((name) => define(name, "looks", onTab, nothing)),
    ...["switch_tab", "close_tab"].map((name) =>
      define(name, "looks", z.object({ tab_id: z.string().min(1) }), ({ tab_id }) => tab_id),
    ),
    define(
      "read_page",
      "looks",
      onTab.extend({ filter, depth: z.int().min(1).nullish(), ref: z.string().nullish() }),
      (input) => input.ref ?? input.filter ?? "",
    ),
    define("find", "looks", onTab.extend({ query: z.string().min(1).max(1000) }), ({ query }) => query),
    define("zoom", "looks", onTab.extend({ region }), (input) => `(${input.region.join(", ")})`),
    define("wait", "looks", onTab.extend({ duration }), (input) => `${input.duration} s`),
    define(
      "scroll",
      "scrolls",
      onTab.extend({ target: point, scroll_direction: direction, scroll_amount: z.int().min(1).max(100).nullish() }),
      (input) => input.scroll_direction,
    ),
    define("scroll_to", "scrolls", onTab.extend({ target: ref }), (_, it) => it),
    ...Object.entries(clicks).map(([kind, verb]) =>
      define(
        `${kind}_click`,
        "acts",
        onTab.extend({ target, modifiers: heldKeys }),
        ({ modifiers }, it) => `${verb} ${it}${modifiers ? `, holding ${modifiers}` : ""}`,
      ),
    ),
    ...Object.entries(moves).map(([name, verb]) =>
      define(name, "acts", onTab.extend({ target: point }), (_, it) => `${verb} ${it}`),
    ),
    define("hover", "acts", onTab.extend({ target }), (_, it) => `Hover over ${it}`),
    define(
      "left_click_drag",
      "acts",
      onTab.extend({ from: point, target: point }),
      (input, it) => `Drag ${it} to (${input.target.x}, ${input.target.y})`,
    ),
    define(
      "type",
      "acts",
      onTab.extend({ text: z.string() }),
      ({ text }, it) => `Type ${JSON.stringify(text)} into ${it}`,
    ),
    define(
      "key",
      "acts",
      onTab.extend({ text: keys, repeat }),
      (input, it) => `Press ${input.text}${input.repeat ? ` ×${input.repeat}` : ""} in ${it}`,
    ),
    define(
      "hold_key",
      "acts",
      onTab.extend({ text: keys, duration }),
      (input, it) => `Hold ${input.text} for ${input.duration} s in ${it}`,
    ),
    define(
      "form_input",
      "acts",
      onTab.extend({ target: ref, value: z.union([z.string(), z.number(), z.boolean()]) }),
      ({ value }, it) => `Set ${it} to ${JSON.stringify(value)}`,
    ),
  ];
}
