import type * as Api from "@anthropic-ai/sdk/resources/beta";
import type { Locator } from "playwright-core";
import { checkInside } from "../common/inputs.ts";
import { type Chord, parseKeys } from "../common/keys.ts";
import type { ActiveCall } from "./browser.ts";
import { VIEWPORT } from "./launch.ts";

/** How long an element may take to be visible, still and uncovered. */
export const READY_MS = 5000;
/** Longer text goes in at once, as if pasted. */
const MAX_KEYSTROKES = 200;
const NOTCH_PIXELS = 100;
const DIRECTIONS = { up: [0, -1], down: [0, 1], left: [-1, 0], right: [1, 0] } as const;

export async function moveTo(
  { tab, signal }: ActiveCall,
  target: Api.BetaBrowserClickTarget,
  steps = 1,
): Promise<void> {
  if (target.type === "ref") {
    await (await tab.elements.locate(target.ref)).locator.hover({ timeout: READY_MS, signal });
  } else {
    checkInside(VIEWPORT, target.x, target.y);
    await tab.page.mouse.move(target.x, target.y, { steps });
  }
  signal.throwIfAborted();
}

export async function click(
  active: ActiveCall,
  { target, modifiers }: Api.BetaBrowserLeftClickInput,
  button: "left" | "middle" | "right",
  times = 1,
): Promise<void> {
  const { elements, page } = active.tab;
  if (target.type === "ref") await checkEnabled((await elements.locate(target.ref)).locator);
  await moveTo(active, target);
  await holding(active, modifiers ? parseKeys(modifiers).flat() : [], async () => {
    for (let clickCount = 1; clickCount <= times; clickCount++) {
      await page.mouse.down({ button, clickCount });
      // A button may close its own window.
      await page.mouse.up({ button, clickCount }).catch((error) => page.isClosed() || Promise.reject(error));
    }
  });
}

export async function drag(active: ActiveCall, { from, target }: Api.BetaBrowserLeftClickDragInput): Promise<void> {
  const { mouse } = active.tab.page;
  checkInside(VIEWPORT, target.x, target.y);
  await moveTo(active, from);
  await mouse.down();
  await moveTo(active, target, 10).finally(() => mouse.up());
}

export async function scroll(active: ActiveCall, input: Api.BetaBrowserScrollInput): Promise<void> {
  const by = (input.scroll_amount ?? 3) * NOTCH_PIXELS;
  const [across, down] = DIRECTIONS[input.scroll_direction];
  await moveTo(active, input.target);
  await active.tab.page.mouse.wheel(across * by, down * by);
}

export async function typeText({ tab: { page }, signal }: ActiveCall, text: string): Promise<void> {
  for (const line of text.replace(/\r\n?/g, "\n").split(/(\n)/)) {
    signal.throwIfAborted();
    await (line.length > MAX_KEYSTROKES ? page.keyboard.insertText(line) : page.keyboard.type(line));
  }
}

export async function pressKeys(active: ActiveCall, text: string, times: number): Promise<void> {
  const chords = parseKeys(text);
  for (let round = 0; round < times; round++) {
    for (const chord of chords) {
      active.signal.throwIfAborted();
      await holding(active, chord, async () => {});
    }
  }
}

/** Holds keys down during `work`, and lets go however that ends. */
export async function holding({ tab }: ActiveCall, chord: Chord, work: () => Promise<void>): Promise<void> {
  const { keyboard } = tab.page;
  const isShifted = chord.some(({ web }) => web === "Shift");
  const held: string[] = [];
  try {
    for (const { web } of chord) {
      const key = isShifted && web.length === 1 ? web.toUpperCase() : web;
      await keyboard.down(key);
      held.unshift(key);
    }
    await work();
  } finally {
    // A key may have closed the page.
    for (const key of held) await keyboard.up(key).catch(() => {});
  }
}

export async function checkEnabled(locator: Locator): Promise<void> {
  if (await locator.isDisabled({ timeout: READY_MS })) throw new Error("That element is disabled.");
}
