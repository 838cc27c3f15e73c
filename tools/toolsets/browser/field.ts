import type { BetaBrowserFormInputInput } from "@anthropic-ai/sdk/resources/beta";
import { tryParseJson } from "../../../src/contract/attempt.ts";
import type { ActiveCall } from "./browser.ts";
import { activate, type Field, fieldOf } from "./in-page.ts";
import { checkEnabled, READY_MS } from "./input.ts";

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
