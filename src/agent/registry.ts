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
import { isForced } from "../model/options.ts";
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
  const { options, config, nameOption } = settings;
  const { exactTools, only, toolChoice } = options;
  if (exactTools) {
    const definitions = exactTools.map(definitionOf);
    const forTasks: ToolRegistry["forTasks"] = () => ({ tools: exactTools, definitions });
    return { tools: () => exactTools, definitions: async () => definitions, forTasks, files: [], async close() {} };
  }
  const denied = deniedNames(settings);
  const typed = typedRules(settings);
  const toolsets = await openToolsets(settings);
  const delegate = settings.delegation && delegateTool(runTasks, settings.delegation.max_tasks);
  const local = await openLocalTools(settings, warn, isParallel, delegate);
  // The server runs these without asking us, so the only way to deny one is not to offer it.
  const web = options.web ? webTools(config.web).filter(({ name }) => !isIn(denied, name)) : [];
  const members = toolsets.flatMap(({ tools }) => tools);

  const isWanted = ({ name }: Tool): boolean => name === "batch_tool" || !only || isIn(only, name);
  let cached: { all: readonly Tool[]; offered: readonly Tool[]; leftOut: ReadonlySet<Tool> } | undefined;
  const tools = (): readonly Tool[] => {
    const all = local.tools();
    if (cached?.all !== all) {
      const wanted = all.filter(isWanted);
      const { added, leftOut } = programToolsFor(wanted, settings, isParallel());
      const builtIn = wanted.filter((tool) => !isOwn(tool));
      cached = { all, offered: [...builtIn, ...added, ...wanted.filter(isOwn), ...members], leftOut };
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

const isIn = (patterns: readonly string[], name: string): boolean => patterns.some((it) => matchesText(it, name));

const deniedNames = ({ permissions }: Settings): string[] =>
  rulesOf(permissions, "deny").map((rule) => parseRule(rule).tool);

const isOwn = ({ origin }: Tool): boolean => origin !== "built-in";

/** Chooses which of `run_program` and `find_tools` join these tools, and whose definitions `find_tools` stands in for. */
function programToolsFor(
  tools: readonly Tool[],
  { options, config, permissions }: Settings,
  isParallel: boolean,
): { added: Tool[]; leftOut: ReadonlySet<Tool> } {
  const { only, toolChoice } = options;
  const deniedOutright = rulesOf(permissions, "deny").filter((rule) => parseRule(rule).pattern === undefined);
  // The user may have a tool of their own with one of these names, and it is then theirs.
  const isFree = (name: string): boolean => !tools.some((it) => it.name === name) && !isIn(deniedOutright, name);
  const own = tools.filter(isOwn);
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

/** The built-in tools and the user's own, before the option `only` narrows them. */
export interface LocalTools {
  /** The tools that are up now, in a steady order. */
  tools(): readonly Tool[];
  /** Resolves when every server is up or has failed, when a bounded wait is over, or when the signal aborts. */
  ready(signal: AbortSignal): Promise<void>;
  /** The real paths of the scripts and modules that the user's tools run. */
  readonly files: readonly string[];
  close(): Promise<void>;
}

async function openLocalTools(
  settings: Settings,
  warn: Warn,
  isParallel: () => boolean,
  delegate?: Tool,
): Promise<LocalTools> {
  const { config, options, root } = settings;
  const entries = [...Object.values(config.tools ?? {}), ...(config.modules ?? []), ...Object.values(config.mcp ?? {})];
  const shell = shellSetup(sandboxOptionsOf(settings), warn);
  const background = !options.only || isIn(options.only, jobTool.name);
  let cached: { parallel: boolean; tools: readonly Tool[] } | undefined;
  const changed = (): void => {
    cached = undefined;
  };
  const userTools =
    entries.length > 0
      ? await (await import("../../tools/sources/configured-tools.ts")).openConfiguredTools(config, {
          root,
          warn,
          changed,
        })
      : undefined;

  const tools = (): readonly Tool[] => {
    const parallel = isParallel();
    if (cached?.parallel === parallel) return cached.tools;
    const builtIn = [
      ...builtInTools(shell, { each: parallel, background, lineNumbers: options.lineNumbers ?? true }).filter(
        ({ name }) => !options.tools?.some((tool) => tool.name === name),
      ),
      ...(options.batchTool && parallel ? [batchTool] : []),
      ...(delegate && parallel ? [delegate] : []),
      ...(options.tools ?? []),
    ];
    cached = { parallel, tools: [...builtIn, ...(userTools?.beside(builtIn, { each: parallel }) ?? [])] };
    return cached.tools;
  };
  // Rules may name the tools of an MCP server, which we can check only once the servers have started.
  const settled = (userTools?.settled ?? Promise.resolve()).then(() => {
    for (const pattern of [...deniedNames(settings), ...(options.only ?? [])]) {
      if (mayNameServerTool(pattern, config) && !tools().some(({ name }) => matchesText(pattern, name)))
        warn(`No tool is named ${pattern} so far. \`parallel-agent tools list\` shows them all.`);
    }
  });

  return {
    tools,
    files: entries.flatMap(({ files }) => files.map(({ real }) => real)),
    ready: (signal) =>
      new Promise((resolve) => {
        const done = (): void => resolve(signal.removeEventListener("abort", done));
        if (signal.aborted) return resolve();
        signal.addEventListener("abort", done);
        void settled.then(done);
      }),
    close: async () => void (await Promise.all([userTools?.close(), shell.close()])),
  };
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
    checkRules([...rulesOf(permissions, "allow"), ...rulesOf(permissions, "deny")].map(parseRule), toolsets);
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
