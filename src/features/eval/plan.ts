import type { Tool, ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import { parse } from "yaml";
import * as z from "zod";
import { didYouMean } from "../../config/near-miss.ts";
import { checkYaml, errorOf, type KeyFault, readYaml } from "../../config/yaml.ts";
import { messageOf } from "../../contract/errors.ts";
import { checkFileDepth, isRecord, partOf } from "../../contract/json.ts";
import type { Prefix } from "../../contract/model.ts";
import { schemaFaults } from "../../schema/faults.ts";
import { validatorFor } from "../../schema/validator.ts";
import { attachRaw, matcherSchema } from "./matcher.ts";

const BASELINE = "baseline";

const words = z.string().refine((text) => text.trim() !== "", "is empty.");

/** Accepts a single string in place of a list of one item. */
const oneOrMore = <Item extends z.ZodType>(item: Item) =>
  z.preprocess((given) => (typeof given === "string" ? [given] : given), z.array(item));

const tool = z.looseObject({
  name: z.string().regex(/^[\w-]{1,64}$/, "takes up to 64 ASCII letters, digits, _ and -."),
  description: z.string().optional(),
  input_schema: z.looseObject({ type: z.literal("object"), properties: z.record(z.string(), z.unknown()).optional() }),
});

const callPattern = z.preprocess(
  (given) => (typeof given === "string" ? { tool: given } : given),
  z.strictObject({ tool: words, input: z.record(z.string(), matcherSchema).default({}) }),
);

const testCase = z
  .strictObject({
    name: words.optional(),
    prompt: words,
    tags: oneOrMore(words).default([]),
    expect: oneOrMore(callPattern).optional(),
    forbid: oneOrMore(callPattern).default([]),
    only: z.boolean().default(false),
    ordered: z.boolean().default(false),
  })
  .refine(
    ({ expect, forbid }) => expect || forbid.length > 0,
    "needs `expect` or `forbid`. `expect: []` means no call.",
  )
  .transform((given) => ({ ...given, name: given.name ?? given.prompt.trim() }));

const variant = z.strictObject({
  system: z.string().optional(),
  add_system: z.string().optional(),
  descriptions: z.record(z.string(), z.string()).default({}),
});

const suiteSchema = z.strictObject({
  version: z.literal(1).optional(),
  about: z.string().optional(),
  from: words.optional(),
  keep: oneOrMore(words).optional(),
  system: z.string().optional(),
  tools: z.array(tool).default([]),
  repeats: z.int().min(1, "must be 1 or more.").max(1000, "must be 1000 at most.").default(5),
  cases: z.array(testCase).min(1, "needs at least one case."),
  variants: z.record(z.string(), variant).default({}),
});

type Suite = z.output<typeof suiteSchema>;
export type Case = Suite["cases"][number];
export type CallPattern = Case["forbid"][number];

/** The prompt and tools that a suite's `from` names, and the folder that the model takes for its workspace. */
export interface SuiteBase extends Prefix {
  readonly root: string;
}

export interface Variant extends Prefix {
  readonly name: string;
}

export interface EvalPlan {
  readonly about?: string;
  readonly root: string;
  readonly repeats: number;
  readonly cases: readonly Case[];
  readonly variants: readonly Variant[];
}

/** Reads a suite. Every fault, a name that no tool has included, is thrown with its line. */
export async function planEval(
  text: string,
  name: string,
  open: (from: string) => Promise<SuiteBase>,
): Promise<EvalPlan> {
  checkFileDepth(text, name);
  const file = readYaml(text, name);
  const suite = checkYaml(file, suiteSchema);
  const { about, from, keep, repeats, cases } = suite;
  const source = from === undefined ? { system: "", tools: [], root: "/" } : await open(from);
  const isNamed = (tool: ToolUnion, names: string[]): boolean => "name" in tool && names.includes(tool.name);
  const replaced = suite.tools.map(({ name }) => name);
  const kept = source.tools.filter((tool) => !isNamed(tool, replaced) && (!keep || isNamed(tool, keep)));
  const tools = [...kept, ...suite.tools];
  const custom = tools.filter(isCustom);
  const faults = [...keepFaults(suite, source.tools), ...nameFaults(suite, custom), ...toolFaults(suite, custom)];
  if (faults.length > 0) throw errorOf(file, faults);

  // The failsafe schema reads every scalar as the text that was typed.
  const typed: unknown = parse(file.text, { schema: "failsafe", merge: true, logLevel: "error" });
  for (const [{ input }, path] of patternsIn(suite)) attachRaw(input, [...path, "input"].reduce(partOf, typed));

  const changed: Suite["variants"] = { [BASELINE]: { descriptions: {} }, ...suite.variants };
  const variants = Object.entries(changed).map(([name, { system, add_system, descriptions }]) => ({
    name,
    system: [system ?? suite.system ?? source.system, add_system].filter((text) => text?.trim()).join("\n\n"),
    tools: tools.map((tool) => (isCustom(tool) ? reworded(tool, descriptions) : tool)),
  }));
  return { about, root: source.root, repeats, cases, variants };
}

export const isCustom = (tool: ToolUnion): tool is Tool => "input_schema" in tool;

function reworded(tool: Tool, descriptions: Record<string, string>): Tool {
  const texts = new Map(Object.entries(descriptions));
  const properties = Object.entries(tool.input_schema.properties ?? {}).map(([name, schema]) => {
    const description = texts.get(`${tool.name}.${name}`);
    return [name, description === undefined ? schema : { ...(isRecord(schema) && schema), description }];
  });
  const input_schema = {
    ...tool.input_schema,
    ...(properties.length > 0 && { properties: Object.fromEntries(properties) }),
  };
  return { ...tool, description: texts.get(tool.name) ?? tool.description, input_schema };
}

/** Each call that a case expects or forbids, with its place in the suite. */
function* patternsIn({ cases }: Suite): Generator<[CallPattern, (string | number)[]]> {
  for (const [index, testCase] of cases.entries())
    for (const list of ["expect", "forbid"] as const)
      for (const [at, pattern] of (testCase[list] ?? []).entries()) yield [pattern, ["cases", index, list, at]];
}

/** Finds the names under `keep` that are not among the tools that `from` gives. */
function* keepFaults({ keep = [] }: Suite, given: readonly ToolUnion[]): Generator<KeyFault> {
  const names = given.flatMap((tool) => ("name" in tool ? tool.name : []));
  for (const [index, name] of keep.entries()) {
    if (names.includes(name)) continue;
    yield { path: ["keep", index], text: `\`from\` gives no tool named ${name}.${didYouMean(name, names)}` };
  }
}

/** Checks the tool and argument names in a suite, because a misspelt one would silently match nothing. */
function nameFaults(suite: Suite, tools: readonly Tool[]): KeyFault[] {
  if (tools.length === 0)
    return [{ path: ["tools"], text: "there are no tools. List them here, or name `from: agent` or a saved request." }];
  const faults: KeyFault[] = [];
  const argumentsOf = new Map(tools.map((tool) => [tool.name, Object.keys(tool.input_schema.properties ?? {})]));
  const checkTool = (tool: string, path: PropertyKey[]): void => {
    if (argumentsOf.has(tool)) return;
    faults.push({ path, text: `there is no tool named ${tool}.${didYouMean(tool, [...argumentsOf.keys()])}` });
  };
  const checkArgument = (tool: string, name: string, path: PropertyKey[]): void => {
    const known = argumentsOf.get(tool);
    if (!known || known.includes(name)) return;
    faults.push({ path, text: `${tool} has no argument ${name}.${didYouMean(name, known)}` });
  };

  const seen = new Set<string>();
  for (const [index, { name }] of suite.cases.entries()) {
    if (seen.has(name)) faults.push({ path: ["cases", index], text: "an earlier case has the same name or prompt." });
    seen.add(name);
  }
  for (const [{ tool, input }, path] of patternsIn(suite)) {
    checkTool(tool, path);
    // A schema that lists no property takes any.
    if (!argumentsOf.get(tool)?.length) continue;
    for (const name of Object.keys(input)) checkArgument(tool, name, [...path, "input", name]);
  }
  for (const [variant, { descriptions }] of Object.entries(suite.variants)) {
    for (const key of Object.keys(descriptions)) {
      const [tool = "", name] = key.split(/\.(.*)/s);
      checkTool(tool, ["variants", variant, "descriptions", key]);
      if (name !== undefined) checkArgument(tool, name, ["variants", variant, "descriptions", key]);
    }
  }
  return faults;
}

/** A schema that is misspelt or cannot be used would let every input count as right. */
function* toolFaults(suite: Suite, tools: readonly Tool[]): Generator<KeyFault> {
  for (const { name, input_schema } of tools) {
    const index = suite.tools.findIndex((tool) => tool.name === name);
    const place = index < 0 ? ["from"] : ["tools", index, "input_schema"];
    try {
      validatorFor(input_schema);
    } catch (error) {
      yield { path: place, text: `the schema of ${name} cannot be used: ${messageOf(error)}.` };
      continue;
    }
    // A tool that comes from elsewhere is judged as it is, because the suite's author may be unable to change it.
    if (index < 0) continue;
    for (const { path, why, kind } of schemaFaults(input_schema))
      if (kind === "misspelt") yield { path: [...place, ...path], text: why };
  }
}
