import { textsOf } from "../../../src/config/template.ts";
import { isRecord } from "../../../src/contract/json.ts";
import { keepStart } from "../../../src/contract/shorten.ts";
import type { JsonSchema, Tool } from "../../../src/contract/tool.ts";
import { propertiesOf } from "../../../src/schema/subschemas.ts";
import type { Validate } from "../../../src/schema/validator.ts";

export type Input = Record<string, unknown>;

/** An input is required unless it has a default. A default of null only says that it may be left out. */
export function objectSchema(inputs: Readonly<Record<string, JsonSchema>> = {}): Tool["inputSchema"] {
  const entries = Object.entries(inputs);
  const withoutNull = ({ default: value, ...rest }: JsonSchema): JsonSchema =>
    value === null || value === undefined ? rest : { ...rest, default: value };
  return {
    type: "object",
    properties: Object.fromEntries(entries.map(([name, schema]) => [name, withoutNull(schema)])),
    required: entries.flatMap(([name, schema]) => (schema.default === undefined ? name : [])),
    additionalProperties: false,
  };
}

export function checkInput(name: string, raw: unknown, validate: Validate): Input {
  if (!isRecord(raw)) throw invalidInput(name, ["it must be an object"]);
  if (hasRoundedInteger(raw)) {
    throw invalidInput(name, ["an integer of 16 or more digits gets rounded, so it has to be passed as a string"]);
  }
  if (validate(raw).length === 0) return raw;
  // Models often spell an input that they leave out as null. A null that its schema accepts means something, and stays.
  let input = Object.fromEntries(Object.entries(raw).filter(([, value]) => value !== null));
  for (const key of Object.keys(raw).filter((it) => raw[it] === null)) {
    const withNull = { ...input, [key]: null };
    if (validate(withNull).length <= validate(input).length) input = withNull;
  }
  const faults = validate(input);
  if (faults.length > 0) throw invalidInput(name, faults);
  return input;
}

/** A rounded id would have an action hit another record. */
function hasRoundedInteger(value: unknown): boolean {
  if (typeof value === "number") return Number.isInteger(value) && !Number.isSafeInteger(value);
  return typeof value === "object" && value !== null && Object.values(value).some(hasRoundedInteger);
}

export function invalidInput(name: string, faults: readonly string[]): Error {
  return new Error(`invalid input for ${name}. ${faults.join("; ")}. Correct it and call again.`);
}

export function withDefaults(input: Input, schema: JsonSchema): Input {
  const defaults = Object.entries(propertiesOf(schema)).flatMap(([name, property]) =>
    isRecord(property) && property.default !== undefined ? [[name, property.default]] : [],
  );
  return { ...Object.fromEntries(defaults), ...input };
}

/** The values in the schema's order, with the one that tells a call from its siblings first. */
export function summaryOf(input: Input, schema: JsonSchema, first?: string): string {
  const names = new Set([
    ...(first === undefined ? [] : [first]),
    ...Object.keys(propertiesOf(schema)),
    ...Object.keys(input),
  ]);
  return [...names]
    .flatMap((name) => (Object.hasOwn(input, name) ? textsOf(input[name]) : []))
    .map((text) => keepStart(text, 120))
    .join(" ");
}
