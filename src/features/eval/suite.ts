import { dirname, resolve } from "node:path";
import type { ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import * as z from "zod";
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
import { MAX_HISTORY_MB, readSaved, unshieldIntegers } from "../check/check-history.ts";
import { textIn } from "../check/rules/saved-message.ts";
import { matcherSchema } from "./matcher.ts";
import type { SuiteBase } from "./plan.ts";

const words = z.string().refine((text) => text.trim() !== "", "is empty.");

/** Accepts a single string in place of a list of one item. */
const oneOrMore = <Item extends z.ZodType>(item: Item) =>
  z.preprocess((given) => (typeof given === "string" ? [given] : given), z.array(item));

const tool = z.looseObject({
  name: z.string().regex(/^[\w-]{1,64}$/, "takes up to 64 ASCII letters, digits, _ and -."),
  description: z.string().optional(),
  input_schema: z.looseObject({ type: z.literal("object"), properties: z.record(z.string(), z.unknown()).optional() }),
});

const callPattern = z.preprocess(
  (given) => (typeof given === "string" ? { tool: given } : given),
  z.strictObject({ tool: words, input: z.record(z.string(), matcherSchema).default({}) }),
);

const testCase = z
  .strictObject({
    name: words.optional(),
    prompt: words,
    tags: oneOrMore(words).default([]),
    expect: oneOrMore(callPattern).optional(),
    forbid: oneOrMore(callPattern).default([]),
    only: z.boolean().default(false),
    ordered: z.boolean().default(false),
  })
  .refine(
    ({ expect, forbid }) => expect || forbid.length > 0,
    "needs `expect` or `forbid`. `expect: []` means no call.",
  )
  .transform((given) => ({ ...given, name: given.name ?? given.prompt.trim() }));

const variant = z.strictObject({
  system: z.string().optional(),
  add_system: z.string().optional(),
  descriptions: z.record(z.string(), z.string()).default({}),
});

export const suiteSchema = z.strictObject({
  version: z.literal(1).optional(),
  about: z.string().optional(),
  from: words.optional(),
  keep: oneOrMore(words).optional(),
  system: z.string().optional(),
  tools: z.array(tool).default([]),
  repeats: z.int().min(1, "must be 1 or more.").max(1000, "must be 1000 at most.").default(5),
  cases: z.array(testCase).min(1, "needs at least one case."),
  variants: z.record(z.string(), variant).default({}),
});

export type Suite = z.output<typeof suiteSchema>;
export type Case = Suite["cases"][number];
export type CallPattern = Case["forbid"][number];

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
