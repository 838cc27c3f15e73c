import type { BetaBrowserMemberResult } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type { BetaBrowserClickTarget } from "@anthropic-ai/sdk/resources/beta";
import * as z from "zod";
import { CLICKS, direction, heldKeys, keys, parseKeys, pixel, region, repeat, wait } from "../common/inputs.ts";
import { centre } from "./in-page.ts";
import { click, drag, holding, moveTo, navigate, pressKeys, scroll, setField, typeText } from "./input.ts";
import { capture, find, outline, pageText } from "./reading.ts";
import type { ActiveCall } from "./session.ts";

/** What the inputs of all members have in common. */
export interface CommonInput {
  readonly tab_id?: string | null;
  readonly url?: string;
  readonly target?: BetaBrowserClickTarget;
  readonly from?: BetaBrowserClickTarget;
  readonly duration?: number;
}

export interface Member<Input = CommonInput> {
  readonly name: string;
  readonly schema: z.ZodType<Input>;
  /** What the call does, for people. `it` names its target, or where the focus is. */
  say?(input: Input, it: string): string;
  run(call: ActiveCall, input: Input): Promise<BetaBrowserMemberResult>;
}

type Behaviour<Input> = Pick<Member<NoInfer<Input>>, "say" | "run">;

function member<Input extends CommonInput>(
  name: string,
  schema: z.ZodType<Input>,
  behaviour: Behaviour<Input>,
): Member {
  return { name, schema, ...behaviour };
}

const point = z.object({ type: z.literal("coordinate"), x: pixel, y: pixel });
const ref = z.object({ type: z.literal("ref"), ref: z.string() });
const target = z.discriminatedUnion("type", [point, ref]);
const duration = z.number().min(0).max(30);
const filter = z.enum(["all", "interactive"]).nullish();
const notches = z.int().min(1).max(100).nullish();
const onTab = z.object({ tab_id: z.string().nullish() });
const onNamedTab = z.object({ tab_id: z.string().min(1) });

export const NAVIGATE = member("navigate", onTab.extend({ url: z.string() }), { run: navigate });

/** These need no consent on a page that is open. */
export const OBSERVATIONS: Member[] = [
  member("screenshot", onTab, { run: ({ tab }) => capture(tab) }),
  member("get_page_text", onTab, { run: ({ tab }) => pageText(tab.page) }),
  member("list_tabs", onTab, { run: async ({ session }) => [...session.tabs.values()].map(({ entry }) => entry) }),
  member("new_tab", onTab, { run: async ({ session }) => (await session.open()).entry }),
  member("switch_tab", onNamedTab, {
    say: ({ tab_id }) => tab_id,
    async run({ session, tab }) {
      session.activeId = tab.id;
      await tab.page.bringToFront();
      return tab.entry;
    },
  }),
  member("close_tab", onNamedTab, {
    say: ({ tab_id }) => tab_id,
    async run({ session, tab }) {
      // A browser with a window would quit with its last tab, and forget its cookies.
      if (session.tabs.size === 1) await session.open();
      await tab.page.close();
    },
  }),
  member("read_page", onTab.extend({ filter, depth: z.int().min(1).nullish(), ref: z.string().nullish() }), {
    say: ({ ref, filter }) => ref ?? filter ?? "",
    run: async ({ tab, signal }, input) => outline(await tab.elements.read(signal), input),
  }),
  member("find", onTab.extend({ query: z.string().min(1).max(1000) }), {
    say: ({ query }) => query,
    run: async ({ tab, signal }, { query }) => find(await tab.elements.read(signal), query),
  }),
  member("zoom", onTab.extend({ region }), {
    say: ({ region }) => `(${region.join(", ")})`,
    run: ({ tab }, { region }) => capture(tab, region),
  }),
  member("wait", onTab.extend({ duration }), {
    say: ({ duration }) => `${duration} s`,
    run: ({ signal }, input) => wait(input, signal),
  }),
  member("scroll", onTab.extend({ target: point, scroll_direction: direction, scroll_amount: notches }), {
    say: (input) => input.scroll_direction,
    run: scroll,
  }),
  member("scroll_to", onTab.extend({ target: ref }), {
    say: (_, it) => it,
    async run({ session, tab, signal }, { target }) {
      await (await tab.elements.locate(target.ref)).locator.evaluate(centre);
      await session.settle(tab, signal);
    },
  }),
];

/** These ask, with the element that gets the input. */
export const ACTIONS: Member[] = [
  ...CLICKS.map(({ name, verb, button, times }) =>
    member(name, onTab.extend({ target, modifiers: heldKeys }), {
      say: ({ modifiers }, it) => `${verb} ${it}${modifiers ? `, holding ${modifiers}` : ""}`,
      run: (call, input) => click(call, input, button, times),
    }),
  ),
  member("mouse_move", onTab.extend({ target: point }), { say: (_, it) => `Move the pointer to ${it}`, run: moveTo }),
  member("left_mouse_down", onTab.extend({ target: point }), {
    say: (_, it) => `Press the mouse on ${it}`,
    run: (call, input) => moveTo(call, input).then(() => call.tab.page.mouse.down()),
  }),
  member("left_mouse_up", onTab.extend({ target: point }), {
    say: (_, it) => `Release the mouse on ${it}`,
    run: (call, input) => moveTo(call, input).then(() => call.tab.page.mouse.up()),
  }),
  member("hover", onTab.extend({ target }), { say: (_, it) => `Hover over ${it}`, run: moveTo }),
  member("left_click_drag", onTab.extend({ from: point, target: point }), {
    say: ({ target }, it) => `Drag ${it} to (${target.x}, ${target.y})`,
    run: drag,
  }),
  member("type", onTab.extend({ text: z.string() }), {
    say: ({ text }, it) => `Type ${JSON.stringify(text)} into ${it}`,
    run: typeText,
  }),
  member("key", onTab.extend({ text: keys, repeat }), {
    say: ({ text, repeat }, it) => `Press ${text}${repeat ? ` ×${repeat}` : ""} in ${it}`,
    run: pressKeys,
  }),
  member("hold_key", onTab.extend({ text: keys, duration }), {
    say: ({ text, duration }, it) => `Hold ${text} for ${duration} s in ${it}`,
    run: (call, input) => holding(call, parseKeys(input.text).flat(), () => wait(input, call.signal)),
  }),
  member("form_input", onTab.extend({ target: ref, value: z.union([z.string(), z.number(), z.boolean()]) }), {
    say: ({ value }, it) => `Set ${it} to ${JSON.stringify(value)}`,
    run: setField,
  }),
];
