import { batchTool } from "../../tools/built-in/batch-tool.ts";
import { builtInTools } from "../../tools/built-in/index.ts";
import { jobTool } from "../../tools/built-in/jobs/job-tool.ts";
import { shellSetup } from "../../tools/built-in/shell/setup.ts";
import type { Warn } from "../contract/event.ts";
import type { Tool } from "../contract/tool.ts";
import { rulesOf } from "../policy/permissions.ts";
import { matchesText, parseRule } from "../policy/rule.ts";
import { type Settings, sandboxOptionsOf } from "./settings.ts";
import { mayNameServerTool } from "./typed-names.ts";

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

export async function openLocalTools(
  settings: Settings,
  warn: Warn,
  isParallel: () => boolean,
  delegate?: Tool,
): Promise<LocalTools> {
  const { config, options, root, permissions } = settings;
  const entries = [...Object.values(config.tools ?? {}), ...(config.modules ?? []), ...Object.values(config.mcp ?? {})];
  const shell = shellSetup(sandboxOptionsOf(settings), warn);
  const background = options.only?.some((pattern) => matchesText(pattern, jobTool.name)) ?? true;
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
    const named = [...rulesOf(permissions, "deny").map((rule) => parseRule(rule).tool), ...(options.only ?? [])];
    for (const pattern of named.filter(
      (it) => mayNameServerTool(it, config) && !tools().some(({ name }) => matchesText(it, name)),
    )) {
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
