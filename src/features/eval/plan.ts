import type { Tool, ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import { parse } from "yaml";
import type * as z from "zod";
import { didYouMean } from "../../config/near-miss.ts";
import { parseYaml } from "../../config/yaml.ts";
import { messageOf } from "../../contract/errors.ts";
import { checkFileDepth, isRecord, partOf } from "../../contract/json.ts";
import type { Prefix } from "../../contract/model.ts";
import { withoutFence } from "../../contract/parse-json.ts";
import { schemaFaults } from "../../schema/faults.ts";
import { validatorFor } from "../../schema/validator.ts";
import type { Matcher } from "./matcher.ts";
import { type Case, type Suite, suiteSchema } from "./suite.ts";

const BASELINE = "baseline";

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
  saved: string,
  file: string,
  open: (from: string) => Promise<SuiteBase>,
): Promise<EvalPlan> {
  const text = withoutFence(saved);
  checkFileDepth(text, file);
  const { from, keep, tools: inline } = parseYaml(text, file, suiteSchema);
  const source = from === undefined ? { system: "", tools: [], root: "/" } : await open(from);
  const isNamed = (tool: ToolUnion, names: string[]): boolean => "name" in tool && names.includes(tool.name);
  const replaced = inline.map(({ name }) => name);
  const kept = source.tools.filter((tool) => !isNamed(tool, replaced) && (!keep || isNamed(tool, keep)));
  const tools = [...kept, ...inline];
  const suite = parseYaml(
    text,
    file,
    suiteSchema.superRefine((given, context) => {
      checkKept(given, source.tools, context);
      checkNames(given, tools.filter(isCustom), context);
      checkToolSchemas(tools.filter(isCustom), inline, context);
    }),
  );
  attachRawScalars(suite.cases, text);

  const changed: Suite["variants"] = { [BASELINE]: { descriptions: {} }, ...suite.variants };
  const variants = Object.entries(changed).map(([name, { system, add_system, descriptions }]) => ({
    name,
    system: [system ?? suite.system ?? source.system, add_system].filter((text) => text?.trim()).join("\n\n"),
    tools: tools.map((tool) => (isCustom(tool) ? reworded(tool, descriptions) : tool)),
  }));
  return { about: suite.about, root: source.root, repeats: suite.repeats, cases: suite.cases, variants };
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

/** Checks the tool and argument names in a suite, because a misspelt one would silently match nothing. */
function checkNames(suite: Suite, tools: readonly Tool[], context: z.RefinementCtx): void {
  const fault = (message: string, path: PropertyKey[]): void => context.addIssue({ code: "custom", message, path });
  if (tools.length === 0) {
    fault("there are no tools. List them here, or name `from: agent` or a saved request.", ["tools"]);
    return;
  }
  const argumentsOf = new Map(
    tools.map(({ name, input_schema }) => [name, Object.keys(input_schema.properties ?? {})]),
  );
  const checkTool = (tool: string, path: PropertyKey[]): void => {
    if (!argumentsOf.has(tool))
      fault(`there is no tool named ${tool}.${didYouMean(tool, [...argumentsOf.keys()])}`, path);
  };
  const checkArgument = (tool: string, name: string, path: PropertyKey[]): void => {
    const known = argumentsOf.get(tool);
    if (known && !known.includes(name)) fault(`${tool} has no argument ${name}.${didYouMean(name, known)}`, path);
  };

  const seen = new Set<string>();
  for (const [index, testCase] of suite.cases.entries()) {
    if (seen.has(testCase.name)) fault("an earlier case has the same name or prompt.", ["cases", index]);
    seen.add(testCase.name);
    for (const list of ["expect", "forbid"] as const) {
      for (const [at, { tool, input }] of (testCase[list] ?? []).entries()) {
        checkTool(tool, ["cases", index, list, at]);
        // A schema that lists no property takes any.
        if (!argumentsOf.get(tool)?.length) continue;
        for (const name of Object.keys(input)) checkArgument(tool, name, ["cases", index, list, at, "input", name]);
      }
    }
  }
  for (const [variant, { descriptions }] of Object.entries(suite.variants)) {
    for (const key of Object.keys(descriptions)) {
      const [tool = "", name] = key.split(/\.(.*)/s);
      checkTool(tool, ["variants", variant, "descriptions", key]);
      if (name !== undefined) checkArgument(tool, name, ["variants", variant, "descriptions", key]);
    }
  }
}

/** Checks that each name under `keep` is one of the tools that `from` gives. */
function checkKept({ keep = [] }: Suite, given: readonly ToolUnion[], context: z.RefinementCtx): void {
  const names = given.flatMap((tool) => ("name" in tool ? tool.name : []));
  for (const [index, name] of keep.entries()) {
    const message = `\`from\` gives no tool named ${name}.${didYouMean(name, names)}`;
    if (!names.includes(name)) context.addIssue({ code: "custom", message, path: ["keep", index] });
  }
}

/** Gives each matcher its value as it was typed, because YAML turns `02134` and `1.10` into 2134 and 1.1. */
function attachRawScalars(cases: readonly Case[], text: string): void {
  const suite: unknown = parse(text.replace(/\r\n?/g, "\n"), { schema: "failsafe", merge: true, logLevel: "error" });
  for (const [index, testCase] of cases.entries())
    for (const list of ["expect", "forbid"] as const)
      for (const [at, { input }] of (testCase[list] ?? []).entries())
        attachAll(input, ["cases", index, list, at, "input"].reduce(partOf, suite));
}

function attachAll(matchers: Record<string, Matcher> | Matcher[], raw: unknown): void {
  for (const [key, matcher] of Object.entries(matchers)) attach(matcher, partOf(raw, key));
}

function attach(matcher: Matcher, raw: unknown): void {
  if (matcher.equals !== undefined) matcher.raw = isRecord(raw) ? raw.equals : raw;
  if (matcher.not) attach(matcher.not, partOf(raw, "not"));
  for (const key of ["includes", "fields", "any_of"] as const) attachAll(matcher[key] ?? [], partOf(raw, key));
}

/** A schema that is misspelt or cannot be used would let every input count as right. */
function checkToolSchemas(tools: readonly Tool[], own: readonly Pick<Tool, "name">[], context: z.RefinementCtx): void {
  for (const { name, input_schema } of tools) {
    const index = own.findIndex((tool) => tool.name === name);
    const place = index < 0 ? ["from"] : ["tools", index, "input_schema"];
    try {
      validatorFor(input_schema);
    } catch (error) {
      const message = `the schema of ${name} cannot be used: ${messageOf(error)}.`;
      context.addIssue({ code: "custom", path: place, message });
      continue;
    }
    // A tool that comes from elsewhere is judged as it is, because the suite's author may be unable to change it.
    if (index < 0) continue;
    for (const { path, why, kind } of schemaFaults(input_schema))
      if (kind === "misspelt") context.addIssue({ code: "custom", path: [...place, ...path], message: why });
  }
}
