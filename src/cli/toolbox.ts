import { batchTool } from "../../tools/batch-tool.ts";
import { builtInTools } from "../../tools/built-in.ts";
import { shellSetup } from "../../tools/shell/setup.ts";
import type { Emit } from "../contract/event.ts";
import type { Tool } from "../contract/tool.ts";
import { rulesOf } from "../policy/permissions.ts";
import { matchesText, parseRule } from "../policy/rule.ts";
import { type Settings, sandboxOptionsOf } from "./settings.ts";

/** The built-in tools and the user's own, before `--tools` narrows them. */
export interface Toolbox {
  /** Those that are up now, in a steady order. It follows `settings.choices.parallel`, which a REPL may change. */
  tools(): readonly Tool[];
  /** Resolves when every server is up or has failed, when a bounded wait is over, or when the signal aborts. */
  ready(signal: AbortSignal): Promise<void>;
  /** The real paths of the scripts and modules that the user's tools run. */
  readonly files: readonly string[];
  close(): Promise<void>;
}

export async function openToolbox(settings: Settings, emit: Emit): Promise<Toolbox> {
  const { config, flags, root, permissions } = settings;
  const entries = [...Object.values(config.tools ?? {}), ...(config.modules ?? []), ...Object.values(config.mcp ?? {})];
  const warn = (text: string): void => emit({ type: "notice", level: "warning", text });
  const shell = shellSetup(sandboxOptionsOf(settings), warn);
  let known: { parallel: boolean; tools: readonly Tool[] } | undefined;
  const changed = (): void => {
    known = undefined;
  };
  const own =
    entries.length > 0
      ? await (await import("../../tools/user/collection.ts")).openCollection(config, { root, warn, changed })
      : undefined;

  const tools = (): readonly Tool[] => {
    const { parallel } = settings.choices;
    if (known?.parallel === parallel) return known.tools;
    const builtIn = [...builtInTools(shell, { each: parallel }), ...(flags.batchTool && parallel ? [batchTool] : [])];
    known = { parallel, tools: [...builtIn, ...(own?.beside(builtIn, { each: parallel }) ?? [])] };
    return known.tools;
  };
  // The names of a server's tools could not be checked any sooner.
  const settled = (own?.settled ?? Promise.resolve()).then(() => {
    const named = [...rulesOf(permissions, "deny").map((rule) => parseRule(rule).tool), ...(flags.tools ?? [])];
    for (const pattern of named.filter(
      (it) => it.includes("__") && !tools().some(({ name }) => matchesText(it, name)),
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
    close: async () => void (await Promise.all([own?.close(), shell.close()])),
  };
}
