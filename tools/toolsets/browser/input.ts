import type { BetaBrowserNavigateResult } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type * as Api from "@anthropic-ai/sdk/resources/beta";
import type { Locator } from "playwright-core";
import { messageOf, tryParseJson } from "../../../src/contract/errors.ts";
import { type Chord, checkInside, parseKeys } from "../common/inputs.ts";
import { addressOf, historyMove, isWeb } from "./address.ts";
import { activate, type Field, fieldOf } from "./in-page.ts";
import { VIEWPORT } from "./launch.ts";
import type { ActiveCall } from "./session.ts";

/** How long an element may take to be visible, still and uncovered. */
const READY_MS = 5000;
/** Longer text goes in at once, as if pasted. */
const MAX_KEYSTROKES = 200;
const NOTCH_PIXELS = 100;
const HISTORY_METHODS = { back: "goBack", forward: "goForward", reload: "reload" } as const;
const DIRECTIONS = { up: [0, -1], down: [0, 1], left: [-1, 0], right: [1, 0] } as const;

/** Opens an address or moves through the history, and tells where the tab came to rest. */
export async function navigate(call: ActiveCall, input: { url: string }): Promise<BetaBrowserNavigateResult> {
  const { session, tab, signal } = call;
  const move = historyMove(input.url);
  // The call has its own time limit, which stands still while a person is asked about a redirect.
  const options = { waitUntil: "commit", timeout: 0, signal } as const;
  if (move === "back" || move === "forward") {
    const { currentIndex, entries } = await (await tab.devtools).send("Page.getNavigationHistory");
    if (!entries[currentIndex + (move === "back" ? -1 : 1)]) throw new Error(`There is no page to go ${move} to.`);
  }
  try {
    await (move ? tab.page[HISTORY_METHODS[move]](options) : tab.page.goto(addressOf(input.url), options));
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

export async function moveTo(call: ActiveCall, { target }: Api.BetaBrowserHoverInput, steps = 1): Promise<void> {
  const { tab, signal } = call;
  if (target.type === "ref") {
    await (await tab.elements.locate(target.ref)).locator.hover({ timeout: READY_MS, signal });
  } else {
    checkInside(VIEWPORT, target.x, target.y);
    await tab.page.mouse.move(target.x, target.y, { steps });
  }
  signal.throwIfAborted();
}

export async function click(
  call: ActiveCall,
  { target, modifiers }: Api.BetaBrowserLeftClickInput,
  button: "left" | "middle" | "right",
  times: number,
): Promise<void> {
  const { elements, page } = call.tab;
  if (target.type === "ref") await checkEnabled((await elements.locate(target.ref)).locator);
  await moveTo(call, { target });
  await holding(call, modifiers ? parseKeys(modifiers).flat() : [], async () => {
    for (let clickCount = 1; clickCount <= times; clickCount++) {
      await page.mouse.down({ button, clickCount });
      // A button may close its own window.
      await page.mouse.up({ button, clickCount }).catch((error) => page.isClosed() || Promise.reject(error));
    }
  });
}

export async function drag(call: ActiveCall, { from, target }: Api.BetaBrowserLeftClickDragInput): Promise<void> {
  const { mouse } = call.tab.page;
  checkInside(VIEWPORT, target.x, target.y);
  await moveTo(call, { target: from });
  await mouse.down();
  await moveTo(call, { target }, 10).finally(() => mouse.up());
}

export async function scroll(call: ActiveCall, input: Api.BetaBrowserScrollInput): Promise<void> {
  const by = (input.scroll_amount ?? 3) * NOTCH_PIXELS;
  const [across, down] = DIRECTIONS[input.scroll_direction];
  await moveTo(call, input);
  await call.tab.page.mouse.wheel(across * by, down * by);
  await call.session.settle(call.tab, call.signal);
}

export async function typeText({ tab: { page }, signal }: ActiveCall, { text }: { text: string }): Promise<void> {
  for (const line of text.replace(/\r\n?/g, "\n").split(/(\n)/)) {
    signal.throwIfAborted();
    await (line.length > MAX_KEYSTROKES ? page.keyboard.insertText(line) : page.keyboard.type(line));
  }
}

export async function pressKeys(call: ActiveCall, { text, repeat }: Api.BetaBrowserKeyInput): Promise<void> {
  const chords = parseKeys(text);
  for (let round = 0; round < (repeat ?? 1); round++) {
    for (const chord of chords) {
      call.signal.throwIfAborted();
      await holding(call, chord, async () => {});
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
export async function setField(call: ActiveCall, input: Api.BetaBrowserFormInputInput): Promise<void> {
  const { session, tab, signal } = call;
  const { locator } = await tab.elements.locate(input.target.ref);
  const options = { timeout: READY_MS, signal };
  await checkEnabled(locator);
  const field = await locator.evaluate(fieldOf, undefined, options);
  const { kind, maxLength } = field;
  const text = String(input.value);
  if (kind === "select") await locator.selectOption({ index: indexOfOption(field, text) }, options);
  else if (kind === "multi-select") {
    const chosen = chosenOptions(field, text).map((index) => ({ index }));
    await locator.selectOption(chosen, options);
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
