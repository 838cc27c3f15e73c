import { textsOf } from "../../../src/config/template.ts";
import { hasRoundedInteger, isRecord } from "../../../src/contract/json.ts";
import { keepStart } from "../../../src/contract/text.ts";
import type { JsonSchema, Tool } from "../../../src/contract/tool.ts";
import { propertiesOf } from "../../../src/schema/subschemas.ts";
import { type Validate, validatorFor } from "../../../src/schema/validator.ts";
import { invalidInput } from "../../common/invalid-input.ts";

export type Input = Record<string, unknown>;

/** What a tool takes. */
export interface ToolSchema {
  /** The schema that the API is sent. It has no union at its root, and only input names that the API accepts. */
  readonly sent: Tool["inputSchema"];
  /** Like `sent`, but with the original input names. */
  readonly flat: JsonSchema;
  /** Checks an input against the original schema, including its unions. */
  readonly validate: Validate;
  /** The original name of each input, by the name that the model knows. */
  readonly originalNames?: ReadonlyMap<string, string>;
}

/** An input is required unless it has a default. A default of null makes it optional, and gives it no value. */
export function schemaOfInputs(inputs: Readonly<Record<string, JsonSchema>> = {}): ToolSchema {
  const withoutNull = ({ default: value, ...rest }: JsonSchema): JsonSchema =>
    value === null || value === undefined ? rest : { ...rest, default: value };
  const properties = Object.fromEntries(Object.entries(inputs).map(([name, schema]) => [name, withoutNull(schema)]));
  const required = Object.keys(inputs).filter((name) => inputs[name]?.default === undefined);
  const sent = { type: "object" as const, properties, required, additionalProperties: false };
  return { sent, flat: sent, validate: validatorFor(sent) };
}

/** Gives each input another name, if `names` has one for it. */
export const renamed = (input: Input, names?: ReadonlyMap<string, string>): Input =>
  Object.fromEntries(Object.entries(input).map(([name, value]) => [names?.get(name) ?? name, value]));

export function checkInput(name: string, raw: unknown, validate: Validate): Input {
  if (!isRecord(raw)) throw invalidInput(name, ["it must be an object"]);
  if (hasRoundedInteger(raw)) {
    throw invalidInput(name, ["an integer of 16 or more digits gets rounded, so it has to be passed as a string"]);
  }
  if (validate(raw).length === 0) return raw;
  // Models often send null for an input that they mean to leave out. A null is kept only where the schema accepts it.
  let input = Object.fromEntries(Object.entries(raw).filter(([, value]) => value !== null));
  for (const key of Object.keys(raw).filter((it) => raw[it] === null)) {
    const withNull = { ...input, [key]: null };
    if (validate(withNull).length <= validate(input).length) input = withNull;
  }
  const faults = validate(input);
  if (faults.length > 0) throw invalidInput(name, faults);
  return input;
}

export function withDefaults(input: Input, schema: JsonSchema): Input {
  const defaults = Object.entries(propertiesOf(schema)).flatMap(([name, property]) =>
    isRecord(property) && property.default !== undefined ? [[name, property.default]] : [],
  );
  return { ...Object.fromEntries(defaults), ...input };
}

/** A call's values on one line, in the schema's order. The input named `first` goes ahead of the others. */
export function summaryOf(input: Input, schema: JsonSchema, first?: string): string {
  const names = new Set([first ?? [], Object.keys(propertiesOf(schema)), Object.keys(input)].flat());
  const texts = [...names].flatMap((name) => (Object.hasOwn(input, name) ? textsOf(input[name]) : []));
  return texts.map((text) => keepStart(text, 120)).join(" ");
}
