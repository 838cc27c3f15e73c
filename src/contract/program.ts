// What tools give to a program, and how the model is told of a program's calls.

import type { Call } from "./call.ts";
import { tryParseJson } from "./errors.ts";
import { quoteLongIntegers } from "./json.ts";
import { keepStart } from "./text.ts";

/** What a call resolves with in a program. `missing` says why the tool cannot give its value whole and right. */
export type ToolValue = { readonly json: string } | { readonly text: string } | { readonly missing: string };

/** The maximum length in characters of one value. */
export const VALUE_LIMIT = 5_000_000;
export const VALUE_TOO_LONG: ToolValue = {
  missing: `it is longer than ${VALUE_LIMIT / 1e6} million characters. Ask for less at a time`,
};

export const VALUE_IS_MEDIA: ToolValue = {
  missing: "it holds an image, a PDF or other data that is not text. Call the tool directly",
};

export function listValue(values: readonly ToolValue[]): ToolValue {
  const items: string[] = [];
  let length = 0;
  for (const value of values) {
    if ("missing" in value) return value;
    const json = "json" in value ? value.json : JSON.stringify(value.text);
    length += json.length;
    if (length > VALUE_LIMIT) return VALUE_TOO_LONG;
    items.push(json);
  }
  return { json: `[${items.join(",")}]` };
}

/** The value of a tool that gives only text: the parsed JSON if the text is an object or a list. */
export function valueOfText(text: string): ToolValue {
  if (text.length > VALUE_LIMIT) return VALUE_TOO_LONG;
  const isJson = /^\s*[[{]/.test(text) && tryParseJson(text.trim()) !== undefined;
  return isJson ? { json: quoteLongIntegers(text.trim()) } : { text };
}

const MAX_INPUT_LENGTH = 300;
const MAX_LIST_LENGTH = 4000;

export const RAN_ALREADY = "These actions ran. Do not repeat them:";

/** Names one of a program's calls. The model has not written its input, so it needs to see it. */
export const callLine = ({ name, input }: Pick<Call, "name" | "input">): string =>
  `${name} ${keepStart(JSON.stringify(input) ?? "", MAX_INPUT_LENGTH)}`;

/** A titled list for a result, or nothing if it is empty. `save` stores a long one, and says where it can be read. */
export function titledList(title: string, lines: readonly string[], save?: (text: string) => string): string[] {
  if (lines.length === 0) return [];
  const whole = [title, ...lines].join("\n");
  if (whole.length <= MAX_LIST_LENGTH) return [whole];
  const kept = whole.slice(0, whole.lastIndexOf("\n", MAX_LIST_LENGTH));
  const left = whole.slice(kept.length).split("\n").length - 1;
  return [`${kept}\n[${left} more lines${save ? `; ${save(whole)}` : ", which there is no room for"}]`];
}
