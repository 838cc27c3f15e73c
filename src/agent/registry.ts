import type { ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import { delegateTool, type RunTasks } from "../../tools/built-in/delegate.ts";
import { findToolsTool, runProgramTool, toolsToLeaveOut } from "../../tools/built-in/programs.ts";
import { webTools } from "../../tools/toolsets/web.ts";
import { UsageError } from "../contract/errors.ts";
import type { Warn } from "../contract/event.ts";
import { definitionOf, type Tool } from "../contract/tool.ts";
import { isForced } from "../model/options.ts";
import { rulesOf } from "../policy/permissions.ts";
import { matchesText, parseRule } from "../policy/rule.ts";
import { openLocalTools } from "./local-tools.ts";
import type { Settings } from "./settings.ts";
import { openToolsets } from "./toolsets.ts";
import { checkTypedNames, typedRules } from "./typed-names.ts";

/** The tools that the model is offered, of every kind. */
export interface ToolRegistry {
  /** The tools that run on this machine and are up now. */
  tools(): readonly Tool[];
  /** The definitions for a request, once the MCP servers have had their time to start. */
  definitions(signal: AbortSignal): Promise<ToolUnion[]>;
  /** The real paths of the scripts and modules that the user's tools run. */
  readonly files: readonly string[];
  /**
   * Leaves out what tasks are not offered: `delegate`, and the browser and the desktop, whose one screen would change
   * under each task.
   */
  forTasks(definitions: readonly ToolUnion[]): { tools: readonly Tool[]; definitions: ToolUnion[] };
  close(): Promise<void>;
}

/** `isParallel` says whether a reply may hold several calls, which decides the form of the tools that take lists. */
export async function openRegistry(
  settings: Settings,
  warn: Warn,
  isParallel = (): boolean => settings.choices.parallel,
  runTasks: RunTasks = async () => [],
): Promise<ToolRegistry> {
  const { options, config, permissions, nameOption } = settings;
  const { exactTools, only, toolChoice } = options;
  if (exactTools) {
    const definitions = exactTools.map(definitionOf);
    const forTasks: ToolRegistry["forTasks"] = () => ({ tools: exactTools, definitions });
    return { tools: () => exactTools, definitions: async () => definitions, forTasks, files: [], async close() {} };
  }
  const denied = rulesOf(permissions, "deny").map((rule) => parseRule(rule).tool);
  const typed = typedRules(settings);
  const toolsets = await openToolsets(settings);
  const delegate = settings.delegation && delegateTool(runTasks, settings.delegation.max_tasks);
  const local = await openLocalTools(settings, warn, isParallel, delegate);
  // The server runs these without asking us, so the only way to deny one is not to offer it.
  const web = options.web ? webTools(config.web).filter(({ name }) => !denied.some((it) => matchesText(it, name))) : [];
  const members = toolsets.flatMap(({ tools }) => tools);

  const isWanted = ({ name }: Tool): boolean =>
    name === "batch_tool" || (only?.some((it) => matchesText(it, name)) ?? true);
  let cached: { all: readonly Tool[]; offered: readonly Tool[]; leftOut: ReadonlySet<Tool> } | undefined;
  const tools = (): readonly Tool[] => {
    const all = local.tools();
    if (cached?.all !== all) {
      const wanted = all.filter(isWanted);
      const { added, leftOut } = programToolsFor(wanted, settings, isParallel());
      cached = { all, offered: [...wanted, ...added, ...members], leftOut };
    }
    return cached.offered;
  };

  try {
    checkTypedNames(typed, settings, local.tools());
  } catch (error) {
    await local.close();
    throw error;
  }

  return {
    tools,
    forTasks: (definitions) => ({
      tools: tools().filter((tool) => tool !== delegate && !tool.toolset),
      definitions: definitions.filter(
        (it) =>
          !("name" in it && it.name === delegate?.name) &&
          !toolsets.some(({ definition }) => definition.type === it.type),
      ),
    }),
    files: local.files,
    async definitions(signal) {
      await local.ready(signal);
      const own = tools().flatMap((tool) => (tool.toolset || cached?.leftOut.has(tool) ? [] : definitionOf(tool)));
      const all = [...own, ...web, ...toolsets.map(({ definition }) => definition)];
      const isChosen = (tool: ToolUnion): boolean =>
        toolChoice === "any" || ("name" in tool && tool.name === toolChoice);
      if (!isForced(toolChoice) || all.some(isChosen)) return all;
      throw new UsageError(
        `${nameOption("toolChoice")} ${toolChoice} matches no tool on offer. Use auto, any, none or a tool's name.`,
      );
    },
    async close() {
      await Promise.allSettled([local, ...toolsets].map((it) => it.close()));
    },
  };
}

/** Chooses which of `run_program` and `find_tools` join these tools, and whose definitions `find_tools` stands in for. */
function programToolsFor(
  tools: readonly Tool[],
  { options, config, permissions }: Settings,
  isParallel: boolean,
): { added: Tool[]; leftOut: ReadonlySet<Tool> } {
  const { only, toolChoice } = options;
  const isIn = (patterns: readonly string[], name: string): boolean => patterns.some((it) => matchesText(it, name));
  const deniedOutright = rulesOf(permissions, "deny").filter((rule) => parseRule(rule).pattern === undefined);
  // The user may have a tool of their own with one of these names, and it is then theirs.
  const isFree = (name: string): boolean => !tools.some((it) => it.name === name) && !isIn(deniedOutright, name);
  const own = tools.filter(({ origin }) => origin !== "built-in");
  const { name } = runProgramTool;
  const isWanted =
    options.programs ?? config.programs ?? (only ? isIn(only, name) : own.length > 0 || toolChoice === name);
  if (!isWanted || !isParallel || !isFree(name) || tools.length === 0) return { added: [], leftOut: new Set() };
  const leftOut = only || !isFree("find_tools") ? [] : toolsToLeaveOut(own).filter((it) => it.name !== toolChoice);
  return {
    added: [runProgramTool, ...(leftOut.length > 0 ? [findToolsTool(leftOut)] : [])],
    leftOut: new Set(leftOut),
  };
}
