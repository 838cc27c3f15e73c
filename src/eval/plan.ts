import type { Tool, ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import type * as z from "zod";
import { didYouMean } from "../config/near-miss.ts";
import { parseYaml } from "../config/yaml.ts";
import type { Prefix } from "../contract/model.ts";
import { type Case, type Suite, suiteSchema } from "./suite.ts";

export const BASELINE = "baseline";

/** The prompt and tools that a suite's `from` names, and the folder that the model takes for its workspace. */
export interface Source extends Prefix {
  readonly root: string;
}

export interface Variant extends Prefix {
  readonly name: string;
}

export interface Plan {
  readonly about?: string;
  readonly root: string;
  readonly repeats: number;
  readonly cases: readonly Case[];
  readonly variants: readonly Variant[];
}

/** Reads a suite. Every fault, a name that no tool has included, is thrown with its line. */
export async function planOf(text: string, file: string, open: (from: string) => Promise<Source>): Promise<Plan> {
  const { from, tools: inline } = parseYaml(text, file, suiteSchema);
  const source = from === undefined ? { system: "", tools: [], root: "/" } : await open(from);
  const kept = source.tools.filter((tool) => !inline.some(({ name }) => "name" in tool && tool.name === name));
  const tools = [...kept, ...inline];
  const suite = parseYaml(
    text,
    file,
    suiteSchema.superRefine((given, context) => checkNames(given, tools, context)),
  );

  const variants = Object.entries({
    [BASELINE]: { descriptions: {} },
    ...suite.variants,
  } satisfies Suite["variants"]).map(
    ([name, changes]: [string, Suite["variants"][string]]): Variant => ({
      name,
      system: [changes.system ?? suite.system ?? source.system, changes.add_system]
        .filter((it) => it?.trim())
        .join("\n\n"),
      tools: tools.map((tool) => (isCustom(tool) ? reworded(tool, changes.descriptions) : tool)),
    }),
  );
  return { about: suite.about, root: source.root, repeats: suite.repeats, cases: suite.cases, variants };
}

export const isCustom = (tool: ToolUnion): tool is Tool => "input_schema" in tool;

const propertiesOf = ({ input_schema }: Tool): [string, unknown][] => Object.entries(input_schema.properties ?? {});

function reworded(tool: Tool, descriptions: Record<string, string>): Tool {
  const texts = new Map(Object.entries(descriptions));
  const properties = propertiesOf(tool).map(([name, schema]) => {
    const description = texts.get(`${tool.name}.${name}`);
    return [name, description === undefined ? schema : { ...Object(schema), description }];
  });
  const input_schema = {
    ...tool.input_schema,
    ...(properties.length > 0 && { properties: Object.fromEntries(properties) }),
  };
  return { ...tool, description: texts.get(tool.name) ?? tool.description, input_schema };
}

/** A misspelt name would otherwise forbid nothing, or change nothing, in silence. */
function checkNames(suite: Suite, all: readonly ToolUnion[], context: z.RefinementCtx): void {
  const fault = (message: string, ...path: PropertyKey[]): void => context.addIssue({ code: "custom", message, path });
  const tools = all.filter(isCustom);
  if (tools.length === 0) {
    fault("there are no tools. List them here, or name `from: agent` or a saved request.", "tools");
    return;
  }
  const checkName = (name: string, known: string[], what: string, ...path: PropertyKey[]): void => {
    if (!known.includes(name)) fault(`there is no ${what} named ${name}.${didYouMean(name, known)}`, ...path);
  };
  const names = tools.map(({ name }) => name);
  const seen = new Set<string>();
  for (const [index, testCase] of suite.cases.entries()) {
    if (seen.has(testCase.name)) fault("an earlier case has the same name or prompt.", "cases", index);
    seen.add(testCase.name);
    for (const list of ["expect", "forbid"] as const) {
      for (const [at, { tool, input }] of (testCase[list] ?? []).entries()) {
        checkName(tool, names, "tool", "cases", index, list, at);
        const known = tools
          .filter(({ name }) => name === tool)
          .flatMap(propertiesOf)
          .map(([name]) => name);
        for (const name of known.length > 0 ? Object.keys(input) : [])
          checkName(name, known, `argument of ${tool}`, "cases", index, list, at, "input", name);
      }
    }
  }
  const described = tools.flatMap((tool) => [tool.name, ...propertiesOf(tool).map(([name]) => `${tool.name}.${name}`)]);
  for (const [variant, { descriptions }] of Object.entries(suite.variants))
    for (const name of Object.keys(descriptions))
      checkName(name, described, "tool or argument", "variants", variant, "descriptions", name);
}
