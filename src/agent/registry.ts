import type { ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import { batchTool } from "../../tools/built-in/batch-tool.ts";
import { delegateTool, type RunTasks } from "../../tools/built-in/delegate.ts";
import { builtInTools } from "../../tools/built-in/index.ts";
import { findToolsTool, runProgramTool, toolsToLeaveOut } from "../../tools/built-in/programs.ts";
import { jobTool } from "../../tools/built-in/shell/job.ts";
import { shellSetup } from "../../tools/built-in/shell/shell.ts";
import { webTools } from "../../tools/toolsets/web.ts";
import type { Config } from "../config/config.ts";
import { UsageError } from "../contract/errors.ts";
import type { Warn } from "../contract/event.ts";
import { definitionOf, RESERVED_NAMES, type Tool, type Toolset } from "../contract/tool.ts";
import { deferred, onAbort } from "../contract/waiting.ts";
import { isForced } from "../model/models.ts";
import { deniedTexts, rulesOf } from "../policy/permissions.ts";
import { checkKindOfKey, matchesText, parseRule, type Rule } from "../policy/rule.ts";
import { type Settings, sandboxOptionsOf } from "./settings.ts";

/** The tools that the model is offered, of every kind. */
export interface ToolRegistry {
  /** The tools that run on this machine and are up now. */
  tools(): readonly Tool[];
  /** The definitions for a request, once the MCP servers have had their time to start. */
  definitions(signal: AbortSignal): Promise<ToolUnion[]>;
  /** The real paths of the scripts and modules that the user's tools run. */
  readonly files: readonly string[];
  close(): Promise<void>;
}

/** What is on offer until a source of tools changes, or parallel calls are switched. */
interface Offer {
  readonly parallel: boolean;
  /** The built-in tools and the user's own, before the option `only` narrows them. */
  readonly local: readonly Tool[];
  readonly tools: readonly Tool[];
  /** The tools whose definitions `find_tools` stands in for. */
  readonly leftOut: ReadonlySet<Tool>;
}

/** `isParallel` says whether a reply may hold several calls, which decides the form of the tools that take lists. */
export async function openRegistry(
  settings: Settings,
  warn: Warn,
  isParallel = (): boolean => settings.choices.parallel,
  runTasks: RunTasks = async () => [],
): Promise<ToolRegistry> {
  const { root, options, config, nameOption } = settings;
  const { exactTools, only, toolChoice } = options;
  if (exactTools) {
    const definitions = exactTools.map(definitionOf);
    return { tools: () => exactTools, definitions: async () => definitions, files: [], async close() {} };
  }
  const denied = rulesOf(settings.permissions, "deny").map(({ tool }) => tool);
  const typed = typedRules(settings);
  const toolsets = await openToolsets(settings);
  const delegate = settings.delegation && delegateTool(runTasks, settings.delegation.max_tasks);
  const shell = shellSetup(sandboxOptionsOf(settings), warn);
  // The server runs these without asking us, so the only way to deny one is not to offer it.
  const web = options.web ? webTools(config.web).filter(({ name }) => !isIn(denied, name)) : [];

  let cached: Offer | undefined;
  const changed = (): void => {
    cached = undefined;
  };
  const entries = [...Object.values(config.tools ?? {}), ...(config.modules ?? []), ...Object.values(config.mcp ?? {})];
  const sources = entries.length > 0 ? await import("../../tools/sources/configured-tools.ts") : undefined;
  const userTools = await sources?.openConfiguredTools(config, { root, warn, changed });

  function offer(): Offer {
    const parallel = isParallel();
    if (cached?.parallel === parallel) return cached;
    const { tools: callers = [], lineNumbers = true } = options;
    const plain = builtInTools(shell, { each: parallel, background: !only || isIn(only, jobTool.name), lineNumbers });
    const fixed = [
      ...plain.filter(({ name }) => !callers.some((tool) => tool.name === name)),
      ...(options.batchTool && parallel ? [batchTool] : []),
      ...(delegate && parallel ? [delegate] : []),
      ...callers,
    ];
    const local = [...fixed, ...(userTools?.beside(fixed, { each: parallel }) ?? [])];
    const wanted = local.filter(({ name }) => name === "batch_tool" || !only || isIn(only, name));
    const { added, leftOut } = programToolsFor(wanted, settings, parallel);
    const members = toolsets.flatMap(({ tools }) => tools);
    const tools = [...wanted.filter((tool) => !isOwn(tool)), ...added, ...wanted.filter(isOwn), ...members];
    cached = { parallel, local, tools, leftOut: new Set(leftOut) };
    return cached;
  }

  async function close(): Promise<void> {
    await Promise.allSettled([userTools, shell, ...toolsets].map((it) => it?.close()));
  }

  // Rules may name the tools of an MCP server, which we can check only once the servers have started.
  const settled = Promise.resolve(userTools?.settled).then(() => {
    for (const pattern of [...denied, ...(only ?? [])]) {
      if (mayNameServerTool(pattern, config) && !offer().local.some(({ name }) => matchesText(pattern, name)))
        warn(`No tool is named ${pattern} so far. \`parallel-agent tools list\` shows them all.`);
    }
  });
  try {
    checkTypedNames(typed, settings, offer().local);
  } catch (error) {
    await close();
    throw error;
  }

  return {
    tools: () => offer().tools,
    files: entries.flatMap(({ files }) => files.map(({ real }) => real)),
    async definitions(signal) {
      const aborted = deferred();
      await Promise.race([settled, aborted.promise]).finally(onAbort(signal, aborted.resolve));
      const { tools, leftOut } = offer();
      const own = tools.filter((tool) => !tool.toolset && !leftOut.has(tool)).map(definitionOf);
      const all = [...own, ...web, ...toolsets.map(({ definition }) => definition)];
      const isChosen = (tool: ToolUnion): boolean =>
        toolChoice === "any" || ("name" in tool && tool.name === toolChoice);
      if (!isForced(toolChoice) || all.some(isChosen)) return all;
      throw new UsageError(
        `${nameOption("toolChoice")} ${toolChoice} matches no tool on offer. Use auto, any, none or a tool's name.`,
      );
    },
    close,
  };
}

const isIn = (patterns: readonly string[], name: string): boolean => patterns.some((it) => matchesText(it, name));

const isOwn = ({ origin }: Tool): boolean => origin !== "built-in";

/** Chooses which of `run_program` and `find_tools` join these tools, and whose definitions `find_tools` stands in for. */
function programToolsFor(
  tools: readonly Tool[],
  { options, config, permissions }: Settings,
  isParallel: boolean,
): { added: Tool[]; leftOut: Tool[] } {
  const { only, toolChoice } = options;
  const deniedOutright = rulesOf(permissions, "deny").flatMap(({ tool, pattern }) => (pattern ? [] : tool));
  // The user may have a tool of their own with one of these names, and it is then theirs.
  const isFree = (name: string): boolean => !tools.some((it) => it.name === name) && !isIn(deniedOutright, name);
  const own = tools.filter(isOwn);
  const { name } = runProgramTool;
  const isWanted =
    options.programs ?? config.programs ?? (only ? isIn(only, name) : own.length > 0 || toolChoice === name);
  if (!isWanted || !isParallel || !isFree(name) || tools.length === 0) return { added: [], leftOut: [] };
  const leftOut = only || !isFree("find_tools") ? [] : toolsToLeaveOut(own).filter((it) => it.name !== toolChoice);
  return { added: [runProgramTool, ...(leftOut.length > 0 ? [findToolsTool(leftOut)] : [])], leftOut };
}

/** Loads a toolset only when it is asked for. A toolset starts its lasting process at its first call. */
async function openToolsets({ options, config, permissions, nameOption }: Settings): Promise<Toolset[]> {
  const toolsets: Toolset[] = [];
  if (options.browser) {
    const { openBrowser } = await import("../../tools/toolsets/browser/toolset.ts");
    toolsets.push(openBrowser(config.browser, deniedTexts(permissions, ["browser", "browser.navigate"])));
  }
  if (options.computer) {
    const { openComputer } = await import("../../tools/toolsets/computer/toolset.ts");
    toolsets.push(await openComputer(options.display ?? config.computer?.display, nameOption));
  }
  if (toolsets.length > 0) {
    const { checkRules } = await import("../../tools/toolsets/rules.ts");
    checkRules([...rulesOf(permissions, "allow"), ...rulesOf(permissions, "deny")], toolsets);
  }
  return toolsets;
}

/** The rules that have to match a tool. A config's allow rule may name one that is not offered here. */
function typedRules({ options, config }: Settings): Rule[] {
  const projectDeny = config.projectRules?.flatMap(({ deny = [], hasLapsed }) => (hasLapsed ? [] : deny));
  return [options.allow, config.deny, options.deny, projectDeny].flatMap((it) => it ?? []).map(parseRule);
}

/** Refuses a misspelt name in a rule, which would silently deny nothing, or in the list of tools to offer. */
function checkTypedNames(rules: readonly Rule[], { options, config }: Settings, tools: readonly Tool[]): void {
  const names = [...tools.map(({ name }) => name), ...RESERVED_NAMES, "run_program", "find_tools"];
  const servers = Object.keys(config.mcp ?? {});
  for (const pattern of [...(options.only ?? []), ...rules.map(({ tool }) => tool)]) {
    if (/^(browser|computer)\./.test(pattern) || names.some((name) => matchesText(pattern, name))) continue;
    // Other clients put `mcp__` ahead of a server's name, and take the name alone for all of its tools.
    const bare = servers.length === 0 || servers.includes("mcp") ? pattern : pattern.replace(/^mcp__/, "");
    const meant = servers.includes(bare) ? `${bare}__*` : bare;
    if (meant === pattern && mayNameServerTool(pattern, config)) continue;
    const advice = meant === pattern ? "`parallel-agent tools list` shows them all." : `Write it as ${meant}.`;
    throw new UsageError(`There is no tool named ${pattern}. ${advice}`);
  }
  for (const rule of rules) checkKindOfKey(rule, tools.find(({ name }) => name === rule.tool)?.declaredResources ?? []);
}

/** Such a pattern can be checked only once the servers have started. */
function mayNameServerTool(pattern: string, { mcp = {} }: Config): boolean {
  const [start = ""] = pattern.split("*");
  const mayStart = (server: string): boolean => `${server.replace(/[^\w-]/g, "_")}__`.startsWith(start);
  return pattern.includes("__") || (start !== pattern && Object.keys(mcp).some(mayStart));
}
