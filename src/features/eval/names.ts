import type { Tool, ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import type * as z from "zod";
import { didYouMean } from "../../config/near-miss.ts";
import type { Suite } from "./suite.ts";

/** Checks the tool and argument names in a suite, because a misspelt one would silently match nothing. */
export function checkNames(suite: Suite, tools: readonly Tool[], context: z.RefinementCtx): void {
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
export function checkKept({ keep = [] }: Suite, given: readonly ToolUnion[], context: z.RefinementCtx): void {
  const names = given.flatMap((tool) => ("name" in tool ? tool.name : []));
  for (const [index, name] of keep.entries()) {
    const message = `\`from\` gives no tool named ${name}.${didYouMean(name, names)}`;
    if (!names.includes(name)) context.addIssue({ code: "custom", message, path: ["keep", index] });
  }
}
