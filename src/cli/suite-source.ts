import { dirname, resolve } from "node:path";
import type { ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import { BUILT_IN_TOOLS } from "../../tools/built-in.ts";
import { unshieldIntegers } from "../check/long-integers.ts";
import { textIn } from "../check/rules/entries.ts";
import { readSaved } from "../check/saved.ts";
import { UsageError } from "../contract/errors.ts";
import { fieldsOf, listOf } from "../contract/json.ts";
import type { Source } from "../eval/plan.ts";
import { systemPrompt } from "../loop/system.ts";
import { readInput } from "../workspace/input.ts";
import { MOST_HISTORY_MB } from "./commands/check-file.ts";
import { printNotices } from "./notices.ts";
import { definitionOf, openOffer } from "./offer.ts";
import type { Settings } from "./settings.ts";

/** The same everywhere, so that runs on different machines send the same requests. */
const NOMINAL_ROOT = "/workspace";

/** What a suite's `from` names: the built-in tools, the agent as it is configured here, or a saved request. */
export async function openSource(from: string, suitePath: string, settings: Settings): Promise<Source> {
  const { choices, strategy } = settings;
  const batching = !choices.parallel ? "off" : strategy === "parallel" ? "independent" : "ordered";
  const agent = (root: string, tools: ToolUnion[]): Source => ({
    root,
    tools,
    system: systemPrompt({ batching, instructions: "", project: false }, root),
  });
  if (from === "built-in") return agent(NOMINAL_ROOT, BUILT_IN_TOOLS.map(definitionOf));
  if (from !== "agent") return savedSource(resolve(dirname(suitePath), from));
  const offer = await openOffer(settings, printNotices);
  try {
    return agent(settings.root, await offer.definitions(new AbortController().signal));
  } finally {
    await offer.close();
  }
}

async function savedSource(path: string): Promise<Source> {
  const text = await readInput(path, MOST_HISTORY_MB).catch((error: Error) => {
    throw new UsageError(`${error.message} A suite's \`from\` is built-in, agent, or the path of a saved request.`);
  });
  const { body } = readSaved(text, path);
  // The server would execute its own tools, and the suite sets cache marks of its own.
  const tools = listOf(body.tools)
    .map(fieldsOf)
    .filter((tool) => !isRunByServer(tool.type))
    .map(({ cache_control, ...tool }) => tool);
  if (tools.length === 0)
    throw new UsageError(`${path} has no tools. Save the whole request body, not only its messages.`);
  // Their form is checked with the rest of the request, before any is sent.
  return { root: "/", system: textIn(body.system), tools: JSON.parse(unshieldIntegers(JSON.stringify(tools))) };
}

const isRunByServer = (type: unknown): boolean =>
  !/^(custom$|bash_|text_editor_|memory_|computer_|browser_)/.test(String(type ?? "custom"));
