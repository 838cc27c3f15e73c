import type * as Api from "@anthropic-ai/sdk/resources/beta";
import type { BetaBrowserFormInputInput } from "@anthropic-ai/sdk/resources/beta";
import type { Locator } from "playwright-core";
import { tryParseJson } from "../../../src/contract/errors.ts";
import { type Chord, checkInside, parseKeys } from "../common/inputs.ts";
import type { ActiveCall } from "./browser.ts";
import { activate, type Field, fieldOf } from "./in-page.ts";
import { VIEWPORT } from "./launch.ts";

/** How long an element may take to be visible, still and uncovered. */
const READY_MS = 5000;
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

async function checkEnabled(locator: Locator): Promise<void> {
  if (await locator.isDisabled({ timeout: READY_MS })) throw new Error("That element is disabled.");
}

/** The format of each field that silently becomes empty when it is given a value in another format. */
const FORMATS = new Map([
  ["date", "2026-12-31"],
  ["time", "14:30"],
  ["datetime-local", "2026-12-31T14:30"],
  ["month", "2026-12"],
  ["week", "2026-W53"],
]);

/** Gives a form's field its value, or says why the field does not have it. */
export async function setField(
  { session, tab, signal }: ActiveCall,
  { target, value }: BetaBrowserFormInputInput,
): Promise<void> {
  const locator = (await tab.elements.locate(target.ref)).locator;
  const options = { timeout: READY_MS, signal };
  await checkEnabled(locator);
  const field = await locator.evaluate(fieldOf, undefined, options);
  const { kind, maxLength } = field;
  const text = String(value);
  if (kind === "select") await locator.selectOption({ index: indexOfOption(field, text) }, options);
  else if (kind === "multi-select") {
    await locator.selectOption(
      chosenOptions(field, text).map((index) => ({ index })),
      options,
    );
    const now = (await locator.evaluate(fieldOf, undefined, options)).options.filter(({ selected }) => selected);
    const labels = JSON.stringify(now.map(({ label }) => label));
    session.note(`Selected now: ${labels}. One option is added to the selection, and a JSON list replaces it.`);
  } else if (["checkbox", "radio", "switch"].includes(kind)) {
    if (!/^(true|false)$/i.test(text)) throw new Error(`A ${kind} takes true or false.`);
    const wanted = plain(text) === "true";
    if ((await locator.isChecked(options)) === wanted) return;
    if (kind === "radio" && !wanted) throw new Error("A radio button cannot be cleared. Choose another of its group.");
    // The box is clicked by script, because a styled box often lies hidden under its label.
    if (!(await locator.evaluate(activate, undefined, options))) throw new Error("The page did not let it change.");
  } else {
    if (text.length > maxLength)
      throw new Error(`The field takes ${maxLength} characters at most, and was left as it is.`);
    await locator.fill(text, options);
    if (text === "" || !FORMATS.has(kind) || (await locator.inputValue(options)) !== "") return;
    await locator.fill(field.value, options);
    throw new Error(`A ${kind} field takes a value such as ${FORMATS.get(kind)}, and was left as it is.`);
  }
}

/** A value is one string, so a single option joins the selection, and a JSON list such as `["A", "B"]` replaces it. */
function chosenOptions(field: Field, text: string): number[] {
  const isOption = field.options.some(({ label, value }) => plain(label) === plain(text) || value === text);
  const list = isOption ? undefined : tryParseJson(text);
  if (Array.isArray(list)) return list.map((item) => indexOfOption(field, String(item)));
  if (!isOption) throw new Error(`${noSuchOption(field, text)} To select several, give a JSON list of them.`);
  const added = indexOfOption(field, text);
  return field.options.flatMap(({ selected }, index) => (selected || index === added ? index : []));
}

function noSuchOption({ options }: Field, text: string): string {
  const labels = options.map(({ label }) => JSON.stringify(label)).join(", ");
  return `There is no option ${JSON.stringify(text)}. The options: ${labels}.`;
}

/** Labels come first, since the model sees no values: among months, the label 3 may well have the value 2. */
function indexOfOption(field: Field, text: string): number {
  const { options } = field;
  const option =
    options.find(({ label }) => plain(label) === plain(text)) ?? options.find(({ value }) => value === text);
  if (!option) throw new Error(noSuchOption(field, text));
  if (option.disabled) throw new Error(`The option ${JSON.stringify(option.label)} is disabled.`);
  return options.indexOf(option);
}

const plain = (text: string): string => text.normalize("NFC").trim().toLowerCase();
