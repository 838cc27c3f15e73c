import { INPUT_NAME } from "../../../src/config/tool-schema.ts";
import { groupBy } from "../../../src/contract/collections.ts";
import { attempt } from "../../../src/contract/errors.ts";
import { isRecord } from "../../../src/contract/json.ts";
import type { JsonSchema } from "../../../src/contract/tool.ts";
import { tidySchema } from "../../../src/schema/normalize.ts";
import { propertiesOf, subschemasOf, targetOf } from "../../../src/schema/subschemas.ts";
import { checkSchemaDepth, type Validate, validatorFor } from "../../../src/schema/validator.ts";
import { digestOf } from "../../../src/workspace/digest.ts";
import { renamed, type ToolSchema } from "./input.ts";

/** Adapts a schema from a server or a library. If the API refused the schema, it would refuse the whole request. */
export function adaptSchema(original: unknown): ToolSchema {
  checkSchemaDepth(original);
  const tidy = withoutBrokenRefs(tidySchema(original));
  const flat = flatten(structuredClone(tidy));
  const sentNames = apiNames(Object.keys(propertiesOf(flat)), INPUT_NAME);
  const properties = renamed(propertiesOf(flat), sentNames);
  const required = requiredOf(flat).flatMap((name) => sentNames.get(name) ?? []);
  const sent = withoutBrokenRefs({ ...flat, type: "object" as const, properties, required });
  // `format` is not checked, because the tool may accept more than our validator would.
  for (const node of subschemasOf(tidy)) delete node.format;
  let compiled: Validate | undefined;
  const validate: Validate = (value) => {
    compiled ??= attempt(() => validatorFor(tidy)) ?? (() => []);
    return compiled(value);
  };
  return { sent, flat, validate, originalNames: new Map([...sentNames].map(([name, sent]) => [sent, name])) };
}

const requiredOf = ({ required }: JsonSchema): string[] => (Array.isArray(required) ? required : []);

/** Merges a schema's unions into one object that accepts all of their forms, and lists the forms in its description. */
function flatten(schema: JsonSchema, root = schema, known = new Map<JsonSchema, JsonSchema>()): JsonSchema {
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  const parts = (list: unknown): JsonSchema[] =>
    [list]
      .flat()
      .filter(isRecord)
      .map((part) => {
        // References may lead in circles, so a part counts as empty while it is being flattened.
        if (!known.has(part)) known.set(part, flatten(part, root, known.set(part, {})));
        return known.get(part) ?? {};
      });
  const every = [own, ...parts(targetOf($ref, root)), ...parts(allOf)];
  const unions = [parts(anyOf), parts(oneOf)].filter((forms) => forms.length > 0);
  if (every.length === 1 && unions.length === 0) return own;

  const entries = [...every, ...unions.flat()].flatMap((part) => Object.entries(propertiesOf(part)));
  const properties = [...groupBy(entries, ([name]) => name)].map(([name, found]) => {
    const distinct = [...new Map(found.map(([, property]) => [JSON.stringify(property), property])).values()];
    return [name, distinct.length === 1 ? distinct[0] : { anyOf: distinct }];
  });
  const common = (forms: JsonSchema[]): string[] =>
    forms.flatMap(requiredOf).filter((name) => forms.every((form) => requiredOf(form).includes(name)));
  const notes = unions.map((forms) => `Give one of these sets of inputs: ${forms.map(formText).join("; or ")}.`);
  const { additionalProperties: _, ...rest } = own;
  return {
    ...rest,
    ...(notes.length > 0 && { description: [own.description, ...notes].filter(Boolean).join(" ") }),
    properties: Object.fromEntries(properties),
    required: [...new Set([...every.flatMap(requiredOf), ...unions.flatMap(common)])],
  };
}

function formText(form: JsonSchema): string {
  const fixed = (name: string): string => {
    const property = propertiesOf(form)[name];
    return isRecord(property) && property.const !== undefined ? `${name}=${JSON.stringify(property.const)}` : name;
  };
  return requiredOf(form).map(fixed).join(", ") || "none in particular";
}

function withoutBrokenRefs<Schema extends JsonSchema>(schema: Schema): Schema {
  for (const node of subschemasOf(schema)) if (targetOf(node.$ref, schema) === undefined) delete node.$ref;
  return schema;
}

const MAX_LENGTH = 64;

/** Maps each name to one that the API accepts. A name that has to change gets the same replacement in every run. */
export function apiNames(names: readonly string[], accepted: RegExp): Map<string, string> {
  const plain = (name: string): string => name.replace(/[^\w-]/g, "_");
  const alike = groupBy(new Set(names), plain);
  return new Map(
    names.map((name) => {
      if (accepted.test(name)) return [name, name];
      const isClear = /^[ -~]+$/.test(name) && name.length <= MAX_LENGTH && alike.get(plain(name))?.length === 1;
      return [name, isClear ? plain(name) : `${plain(name).slice(0, MAX_LENGTH - 9)}_${digestOf(name).slice(0, 8)}`];
    }),
  );
}
