import type { Tool, ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import { parseYaml } from "../../config/yaml.ts";
import { isRecord } from "../../contract/json.ts";
import { checkFileDepth } from "../../contract/json-limits.ts";
import type { Prefix } from "../../contract/model.ts";
import { withoutFence } from "../../contract/pasted-text.ts";
import { checkKept, checkNames } from "./names.ts";
import { attachRawScalars } from "./raw-scalars.ts";
import { type Case, type Suite, suiteSchema } from "./suite.ts";
import { checkToolSchemas } from "./tool-schemas.ts";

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
