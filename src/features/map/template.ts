import { UsageError } from "../../contract/errors.ts";

/** `{{name}}` is the text `{name}`. Braces around quotes or line ends, as in a JSON example, are text too. */
const BRACES = /\{(\{[^{}"\n]+\})\}|\{\s*?([^{}"\s][^{}"\n]*)\}/g;

export interface Template {
  /** The columns that it names, as they were typed. */
  readonly names: readonly string[];
  /** The whole lines that every prompt starts with. */
  readonly opening: string;
  /** `values` match `names`. A value is never searched for placeholders itself. */
  fill(values: readonly string[]): string;
}

export function parseTemplate(text: string): Template {
  const names: string[] = [];
  const parts: (string | number)[] = [];
  let [literal, end] = ["", 0];
  for (const { 0: whole, 1: escaped, 2: name, index } of text.matchAll(BRACES)) {
    literal += text.slice(end, index);
    end = index + whole.length;
    if (name === undefined || whole.includes("\n")) literal += escaped ?? whole;
    else {
      if (!names.includes(name)) names.push(name);
      parts.push(literal, names.indexOf(name));
      literal = "";
    }
  }
  parts.push(literal + text.slice(end));
  if (names.length === 0) {
    throw new UsageError(
      'The template names no column, so every row would get the same prompt. Put one in single braces, as in "Translate: {text}", or {line} for plain lines.',
    );
  }
  const first = String(parts[0]);
  return {
    names,
    opening: first.slice(0, Math.max(0, first.lastIndexOf("\n"))),
    fill: (values) => parts.map((part) => (typeof part === "string" ? part : values[part])).join(""),
  };
}
