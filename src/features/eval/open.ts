import { dirname, resolve } from "node:path";
import type { ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import accessSuite from "../../../fixtures/eval/access.yaml" with { type: "text" };
import builtInSuite from "../../../fixtures/eval/built-in.yaml" with { type: "text" };
import { BUILT_IN_TOOLS } from "../../../tools/built-in/index.ts";
import type { AgentOptions } from "../../agent/options.ts";
import { batchingOf } from "../../agent/prefix.ts";
import { openRegistry } from "../../agent/registry.ts";
import { loadSettings } from "../../agent/settings.ts";
import { UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { fieldsOf, listOf } from "../../contract/json.ts";
import type { RequestOptions } from "../../contract/model.ts";
import { definitionOf } from "../../contract/tool.ts";
import { systemPrompt } from "../../loop/system.ts";
import { inputName, readInput } from "../../workspace/input.ts";
import { audit } from "../check/audit.ts";
import { MAX_HISTORY_MB, readSaved, unshieldIntegers } from "../check/check-history.ts";
import { textIn } from "../check/rules/saved-message.ts";
import { type EvalPlan, planEval, type SuiteBase } from "./plan.ts";
import { requestFor } from "./run.ts";

const MAX_SUITE_MB = 2;

/** These suites come with the program, and are run by name. */
const SHIPPED_SUITES = new Map([
  ["built-in", builtInSuite],
  ["access", accessSuite],
]);

/** These options choose the part of a suite to run. */
export interface EvalOptions {
  readonly repeats?: number;
  readonly variants?: readonly string[];
  readonly tags?: readonly string[];
}

export const readSuite = async (path: string): Promise<string> =>
  SHIPPED_SUITES.get(path) ?? readInput(path, MAX_SUITE_MB);

/** Plans a suite's requests, and throws if the API would refuse them. It sends nothing. */
export async function openPlan(
  { path, text }: { path: string; text: string },
  wanted: EvalOptions,
  { agent, request, warn }: { agent: AgentOptions; request: RequestOptions; warn: Warn },
): Promise<EvalPlan> {
  const whole = await planEval(text, inputName(path), (from) => openSuiteBase(from, path, agent, warn));
  const plan = narrowed(whole, wanted);
  refuseInvalidRequests(plan, request, inputName(path));
  return plan;
}

function narrowed(plan: EvalPlan, wanted: EvalOptions): EvalPlan {
  const refuseUnknown = (names: readonly string[] = [], known: string[], what: string): void => {
    const unknown = names.find((name) => !known.includes(name));
    if (unknown !== undefined)
      throw new UsageError(`The suite has no ${what} ${unknown}. It has: ${[...new Set(known)].join(", ") || "none"}.`);
  };
  const [variantNames, tagNames] = [plan.variants.map(({ name }) => name), plan.cases.flatMap(({ tags }) => tags)];
  refuseUnknown(wanted.variants, variantNames, "variant");
  refuseUnknown(wanted.tags, tagNames, "tag");
  const variants = plan.variants.filter(({ name }) => wanted.variants?.includes(name) ?? true);
  const cases = plan.cases.filter(({ tags }) => wanted.tags?.some((tag) => tags.includes(tag)) ?? true);
  if (variants.length === 0 || cases.length === 0)
    throw new UsageError("--variants and --tags each need at least one name.");
  return { ...plan, variants, cases, repeats: wanted.repeats ?? plan.repeats };
}

/** Audits one request of each variant, because a fault in the tools or settings would fail them all. */
function refuseInvalidRequests({ variants, cases: [first] }: EvalPlan, options: RequestOptions, name: string): void {
  for (const variant of variants) {
    const body = first && requestFor(variant, first, options);
    const { findings } = audit(JSON.parse(JSON.stringify(body)), { parallel: true });
    const lines = findings.flatMap(({ level, place, problem, repair }) =>
      level === "error" ? `  ${place}: ${problem} ${repair}` : [],
    );
    if (lines.length > 0)
      throw new UsageError(`${name}: the API would refuse the requests of ${variant.name}.\n${lines.join("\n")}`);
  }
}

/** The workspace in the prompt is fixed, so that runs on different machines send the same requests. */
const NOMINAL_ROOT = "/workspace";

/** Loads what a suite's `from` names: the built-in tools, the agent as it is configured here, or a saved request. */
async function openSuiteBase(from: string, suitePath: string, options: AgentOptions, warn: Warn): Promise<SuiteBase> {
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
