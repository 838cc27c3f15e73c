import { dirname, resolve } from "node:path";
import type { ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import { BUILT_IN_TOOLS } from "../../../tools/built-in/index.ts";
import type { AgentOptions } from "../../agent/options.ts";
import { batchingOf } from "../../agent/prefix.ts";
import { openRegistry } from "../../agent/registry.ts";
import { loadSettings } from "../../agent/settings.ts";
import { UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { fieldsOf, listOf } from "../../contract/json.ts";
import { definitionOf } from "../../contract/tool.ts";
import { systemPrompt } from "../../loop/system.ts";
import { readInput } from "../../workspace/input.ts";
import { unshieldIntegers } from "../check/long-integers.ts";
import { textIn } from "../check/rules/saved-message.ts";
import { MAX_HISTORY_MB, readSaved } from "../check/saved-history.ts";
import type { SuiteBase } from "./plan.ts";

/** The workspace in the prompt is fixed, so that runs on different machines send the same requests. */
const NOMINAL_ROOT = "/workspace";

/** Loads what a suite's `from` names: the built-in tools, the agent as it is configured here, or a saved request. */
export async function openSuiteBase(
  from: string,
  suitePath: string,
  options: AgentOptions,
  warn: Warn,
): Promise<SuiteBase> {
  // The caller has loaded the config once already, and has shown its warnings.
  const settings = await loadSettings(options, () => {});
  const batching = batchingOf(settings.choices, settings.strategy);
  const agent = (root: string, tools: ToolUnion[]): SuiteBase => ({
    root,
    tools,
    system: systemPrompt({ batching, instructions: "", project: false }, root),
  });
  if (from === "built-in") return agent(NOMINAL_ROOT, BUILT_IN_TOOLS.map(definitionOf));
  if (from !== "agent") return savedBase(resolve(dirname(suitePath), from));
  const registry = await openRegistry(settings, warn);
  try {
    return agent(settings.root, await registry.definitions(new AbortController().signal));
  } finally {
    await registry.close();
  }
}

async function savedBase(path: string): Promise<SuiteBase> {
  const text = await readInput(path, MAX_HISTORY_MB).catch((error: Error) => {
    throw new UsageError(`${error.message} A suite's \`from\` is built-in, agent, or the path of a saved request.`);
  });
  const { body } = readSaved(text, path);
  // Server tools are dropped because the server would run them, and cache marks because the suite sets its own.
  const tools = listOf(body.tools)
    .map(fieldsOf)
    .filter((tool) => !isRunByServer(tool.type))
    .map(({ cache_control, ...tool }) => tool);
  if (tools.length === 0)
    throw new UsageError(`${path} has no tools. Save the whole request body, not only its messages.`);
  // The tools are not validated here, because the whole request is audited before any is sent.
  return { root: "/", system: textIn(body.system), tools: JSON.parse(unshieldIntegers(JSON.stringify(tools))) };
}

const isRunByServer = (type: unknown): boolean =>
  !/^(custom$|bash_|text_editor_|memory_|computer_|browser_)/.test(String(type ?? "custom"));
