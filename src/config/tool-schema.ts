import * as z from "zod";
import { messageOf } from "../contract/errors.ts";
import type { Fields } from "../contract/json.ts";
import { schemaFaults } from "../schema/faults.ts";
import { upgradeInPlace } from "../schema/normalize.ts";
import { JSON_TYPES } from "../schema/subschemas.ts";
import { validatorFor } from "../schema/validator.ts";
import { didYouMean } from "./near-miss.ts";
import { namesIn } from "./template.ts";

export const INPUT_NAME = /^[a-zA-Z0-9_.-]{1,64}$/;

const KEYWORDS = [
  ...["type", "description", "default", "enum", "const", "items", "properties", "required", "pattern", "format"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "title"],
  ...["minItems", "maxItems", "uniqueItems", "prefixItems", "contains", "additionalProperties", "patternProperties"],
  ...["propertyNames", "minProperties", "maxProperties", "dependentRequired", "anyOf", "oneOf", "allOf", "not", "if"],
  ...["then", "else", "examples", "deprecated", "$comment", "contentEncoding", "contentMediaType"],
];

function checkProperty(schema: Fields, context: z.RefinementCtx): void {
  const fault = (message: string, ...path: PropertyKey[]): void => context.addIssue({ code: "custom", path, message });
  for (const key of Object.keys(schema).filter((key) => !KEYWORDS.includes(key) && !key.startsWith("x-")))
    fault(`unknown key.${key === "optional" ? OPTIONAL : didYouMean(key, KEYWORDS)}`, key);
  if (typeof schema.required === "boolean") fault(`is not set here.${OPTIONAL}`, "required");
  const types = `expected one of ${JSON_TYPES.join(", ")}.`;
  for (const type of [schema.type ?? []].flat().map(String))
    if (!JSON_TYPES.includes(type)) fault(types + didYouMean(type, JSON_TYPES), "type");
  try {
    const validate = validatorFor(schema);
    const upgraded = structuredClone(schema);
    upgradeInPlace(upgraded);
    for (const { path, why, kind } of schemaFaults(upgraded)) {
      // The input's own keys and type have been checked above, with hints that suit a config.
      const key = String(path[0]);
      const isReported = path.length === 1 && (!KEYWORDS.includes(key) || key === "type" || key === "required");
      if (kind !== "mistaken" && !isReported) fault(why, ...path);
    }
    const [ofDefault] = schema.default === undefined || schema.default === null ? [] : validate(schema.default);
    if (ofDefault) fault(`${ofDefault}.`, "default");
    const [ofEnum] = Array.isArray(schema.enum) ? schema.enum.flatMap(validate) : [];
    if (ofEnum) fault(`${ofEnum}.`, "enum");
  } catch (error) {
    fault(`${messageOf(error)}.`);
  }
}

const OPTIONAL = " An input is required unless it has a default, which may be null.";
const property = z.looseObject({ description: z.string().optional(), enum: z.array(z.unknown()).optional() });
const inputName = z.string().regex(INPUT_NAME, "an input's name has up to 64 ASCII letters, digits, _, . and -.");

/** A JSON Schema for each input of a tool. A misspelt keyword would otherwise check nothing, in silence. */
export const inputs = z.record(inputName, property.superRefine(checkProperty));

export const TOOL_NAME = /^[a-zA-Z0-9_-]{1,64}$/;
export const RATE = /^([1-9]\d*) *(?:\/|per ) *([1-9]\d*)? *(s|sec|seconds?|m|min|minutes?|h|hours?)$/;

export const count = z.int().positive("must be above 0.");
export const seconds = z.number().positive("must be above 0.").max(86_400, "must be at most 86400, which is one day.");
export const toolName = z.string().regex(TOOL_NAME, "a tool's name has up to 64 ASCII letters, digits, _ and -.");

const NOT_A_RESOURCE = 'write a path as "file:{path}", and anything else as a kind and a name, such as "host:{host}".';
const resources = z.array(z.string().refine((text) => /^[^:/{]+:\s*\S|^[^:/.{\s]+$/.test(text), NOT_A_RESOURCE));
// An empty `writes:` must not be dropped as other empty keys are, or the tool would run without asking.
const writes = z.preprocess((value) => value ?? [], resources);
const rate = z.string().regex(RATE, "write a rate as 5/s, 30/min, 100/h or 2/10s.");

/** The footprint, limits and approval of a tool. Scripts, modules and MCP tools share these keys. */
export const toolSettings = z.strictObject({
  reads: resources.optional().describe("What it reads. With reads alone, even empty, it runs without asking"),
  writes: writes.optional().describe('What it changes: "file:{path}", or a key such as "host:{host}"'),
  each: z.string().optional().describe("The input for which the model passes a list; each value is a call of its own"),
  concurrency: count.optional().describe("The most calls of this tool in flight"),
  rate: rate.optional().describe("The most calls that start in a time: 5/s, 30/min, 2/10s"),
  max_failures: count.optional().describe("After this many failures in a turn, the rest of its calls are skipped"),
  timeout_s: seconds.optional().describe("Seconds until a call is stopped; default 120"),
  approval: z.enum(["ask", "never"]).optional().describe("By default, actions ask and observations do not"),
  strict: z.boolean().optional().describe("Have the API hold the model's input to the schema"),
});
export type ToolSettings = z.output<typeof toolSettings>;

export const description = z.string().trim().min(1, "must not be empty.");
export const environment = z.record(z.string(), z.string());

const NOT_A_LINE = 'expected a list of arguments, as in [./ops/check.sh, "{host}"], never a shell line.';

export const scriptTool = z
  .strictObject({
    description: description.describe("What it does, when to use it, when not to, and what its inputs mean"),
    input: inputs.optional().describe("A JSON Schema for each input. An input is required unless it has a default"),
    run: z
      .array(z.string(), { error: ({ input }) => (input === undefined ? undefined : NOT_A_LINE) })
      .min(1, "must name a program.")
      .describe('The program and its arguments, with "{name}" for an input. The input is also JSON on stdin'),
    env: environment.optional().describe("Added to its environment"),
    ...toolSettings.shape,
  })
  .superRefine((tool, context) => {
    const names = Object.keys(tool.input ?? {});
    for (const fault of templateFaults(tool, names)) context.addIssue({ code: "custom", ...fault });
    for (const [index, word] of tool.run.slice(0, -1).entries()) {
      const option = tool.run[index - 1] ?? "";
      const isOptional = names.some((name) => word === `{${name}}` && tool.input?.[name]?.default === null);
      if (!isOptional || !/^--?\w[^=]*$/.test(option)) continue;
      const message = `when ${word} is left out, ${option} would take the next argument. Join them, as in "${option}=${word}", or put ${word} last.`;
      context.addIssue({ code: "custom", path: ["run", index], message });
    }
    if (namesIn(tool.run[0] ?? "", names).length === 0) return;
    const message = "the program cannot come from an input. Run a script of your own that chooses the program.";
    context.addIssue({ code: "custom", path: ["run", 0], message });
  });
export type ScriptTool = z.output<typeof scriptTool>;

/** Finds placeholders that name no input of the tool. They would give its calls a wrong footprint. */
export function templateFaults(
  tool: ToolSettings & { run?: readonly string[] },
  names: readonly string[],
): { path: (string | number)[]; message: string }[] {
  const unknown = (name: string, otherwise = ""): string =>
    `there is no input named ${name}.${didYouMean(name, names) || otherwise}`;
  const faults = (["run", "reads", "writes"] as const).flatMap((list) =>
    (tool[list] ?? []).flatMap((template, index) => {
      const unknownNames = namesIn(template, names).filter((name) => !names.includes(name));
      const miswritten = names.filter(
        (name) => template.includes(`{{${name}}}`) || (list !== "run" && template.includes(`\${${name}}`)),
      );
      return [
        ...unknownNames.map((name) => unknown(name, ` For the braces themselves, write '\\{${name}}'.`)),
        ...miswritten.map((name) => `write an input as {${name}}.`),
      ].map((message) => ({ path: [list, index], message }));
    }),
  );
  const { each } = tool;
  return each === undefined || names.includes(each) ? faults : [...faults, { path: ["each"], message: unknown(each) }];
}
