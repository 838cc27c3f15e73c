import * as z from "zod";
import { messageOf } from "../contract/errors.ts";
import { schemaFaults } from "../schema/faults.ts";
import { upgradeInPlace } from "../schema/normalize.ts";
import { JSON_TYPES } from "../schema/subschemas.ts";
import { validatorFor } from "../schema/validator.ts";
import { didYouMean } from "./near-miss.ts";

export const INPUT_NAME = /^[a-zA-Z0-9_.-]{1,64}$/;

const KEYWORDS = [
  ...["type", "description", "default", "enum", "const", "items", "properties", "required", "pattern", "format"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "title"],
  ...["minItems", "maxItems", "uniqueItems", "prefixItems", "contains", "additionalProperties", "patternProperties"],
  ...["propertyNames", "minProperties", "maxProperties", "dependentRequired", "anyOf", "oneOf", "allOf", "not", "if"],
  ...["then", "else", "examples", "deprecated", "$comment", "contentEncoding", "contentMediaType"],
];

const property = z
  .looseObject({ description: z.string().optional(), enum: z.array(z.unknown()).optional() })
  .superRefine((schema, context) => {
    const fault = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
    for (const key of Object.keys(schema).filter((key) => !KEYWORDS.includes(key) && !key.startsWith("x-"))) {
      fault(key, `unknown key.${key === "optional" ? OPTIONAL : didYouMean(key, KEYWORDS)}`);
    }
    if (typeof schema.required === "boolean") fault("required", `is not set here.${OPTIONAL}`);
    for (const type of [schema.type ?? []].flat().map(String)) {
      if (!JSON_TYPES.includes(type))
        fault("type", `expected one of ${JSON_TYPES.join(", ")}.${didYouMean(type, JSON_TYPES)}`);
    }
    try {
      const validate = validatorFor(schema);
      const upgraded = structuredClone(schema);
      upgradeInPlace(upgraded);
      for (const { path, why, kind } of schemaFaults(upgraded)) {
        // The input's own keys and type have been checked above, with hints that suit a config.
        const isReported =
          path.length === 1 && (!KEYWORDS.includes(String(path[0])) || /^(type|required)$/.test(String(path[0])));
        if (kind !== "mistaken" && !isReported) context.addIssue({ code: "custom", path: [...path], message: why });
      }
      const [ofDefault] = schema.default === undefined || schema.default === null ? [] : validate(schema.default);
      if (ofDefault) fault("default", `${ofDefault}.`);
      const [ofEnum] = Array.isArray(schema.enum) ? schema.enum.flatMap(validate) : [];
      if (ofEnum) fault("enum", `${ofEnum}.`);
    } catch (error) {
      context.addIssue({ code: "custom", message: `${messageOf(error)}.` });
    }
  });
const OPTIONAL = " An input is required unless it has a default, which may be null.";

/** A JSON Schema for each input of a tool. A misspelt keyword would otherwise check nothing, in silence. */
export const inputs = z.record(
  z.string().regex(INPUT_NAME, "an input's name has up to 64 ASCII letters, digits, _, . and -."),
  property,
);
