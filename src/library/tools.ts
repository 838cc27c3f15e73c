import { withEach } from "../../tools/sources/common/each.ts";
import type { UserTool } from "../../tools/sources/common/source.ts";
import { inToolFolder } from "../../tools/sources/common/tool-folder.ts";
import { describeDefinition, isDefinition } from "../../tools/sources/defined/definition.ts";
import { definedTool } from "../../tools/sources/defined/tool.ts";
import { messageOf, UsageError } from "../contract/errors.ts";
import type { Tool } from "../contract/tool.ts";
import { strictExcess, strictFaults, withStrictEnums } from "../schema/strict.ts";
import { inProcessHost, lockInProcess } from "./in-process.ts";

/** Each definition becomes a tool once, so that its limits hold across all the batches and agents that use it. */
const converted = new WeakMap<object, UserTool>();

/** Makes tools of the caller's definitions. It throws if one is malformed, or if the API would refuse them together. */
export function toolsFrom(definitions: readonly unknown[], root: string, { each } = { each: true }): Tool[] {
  const tools = definitions.map((definition, index) => {
    const tool = inToolFolder(convert(definition, index), { workspace: root, root });
    return each ? withEach(tool) : tool;
  });
  const repeated = tools.find(({ name }, index) => tools.findIndex((other) => other.name === name) < index);
  if (repeated) throw new UsageError(`Two tools are named ${repeated.name}. Rename one of them.`);
  for (const { name, strict, inputSchema } of tools) {
    const faults = strict ? strictFaults(inputSchema).join(", ") : "";
    if (faults)
      throw new UsageError(`The tool ${name} cannot be strict, because its input has ${faults}. Remove strict.`);
  }
  return tools.map((tool) => (tool.strict ? { ...tool, inputSchema: withStrictEnums(tool.inputSchema) } : tool));
}

/** Throws if these tools pass one of the limits that the API sets on a request's strict tools. */
export function checkStrictLimits(tools: readonly Tool[]): void {
  const excess = strictExcess(tools.flatMap(({ strict, inputSchema }) => (strict ? inputSchema : [])));
  if (excess) throw new UsageError(`A request would have ${excess}. Remove strict from some of your tools.`);
}

function convert(definition: unknown, index: number): UserTool {
  if (!isDefinition(definition)) throw new UsageError(`tools[${index}] must be made with defineTool({ …, run }).`);
  const known = converted.get(definition);
  if (known) return known;
  try {
    const plain = definedTool(JSON.parse(describeDefinition(definition)), inProcessHost(definition));
    // The library has one signal where the REPL has two interrupts, so an action is told of the first one.
    const tool = { ...plain, outlastsInterrupt: false, lock: lockInProcess };
    converted.set(definition, tool);
    return tool;
  } catch (error) {
    throw new UsageError(`The tool ${definition.name ?? `tools[${index}]`} is invalid. ${messageOf(error)}`);
  }
}
