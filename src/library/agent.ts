import type Anthropic from "@anthropic-ai/sdk";
import * as z from "zod";
import { BUILT_IN_TOOLS, REPLACEABLE_TOOLS } from "../../tools/built-in/index.ts";
import { type AgentCore, createAgent } from "../agent/agent.ts";
import { type RunReport, runPrompt } from "../agent/run.ts";
import { count } from "../config/tool-schema.ts";
import { toolLabel } from "../contract/call.ts";
import { UsageError } from "../contract/errors.ts";
import { warnVia } from "../contract/event.ts";
import { SANDBOX_MODES } from "../contract/footprint.ts";
import { fieldsOf, isRecord, quoteLongIntegers } from "../contract/json.ts";
import { EFFORTS, PROVIDERS } from "../contract/model.ts";
import { type JsonSchema, RESERVED_NAMES } from "../contract/tool.ts";
import { rootOf } from "../workspace/project.ts";
import {
  history,
  imageBlocksOf,
  images,
  messagesFrom,
  serversFrom,
  userSchemaFrom,
  withoutContext,
} from "./embedding.ts";
import type { Agent, AgentOptions, RunResult } from "./index.ts";
import { abortSignal, anySignal, approverFrom, emitterFor, parseOptions, sharedOptions } from "./shared-options.ts";
import { checkStrictLimits, toolsFrom } from "./tools.ts";

const [text, flag] = [z.string(), z.boolean()];
const words = text.regex(/\S/, "must not be empty.");
const isClient = (value: unknown): boolean => typeof fieldsOf(fieldsOf(value).messages).create === "function";

const agentOptions = z
  .strictObject({
    ...sharedOptions.shape,
    only: z.array(text),
    delegate: flag,
    batchTool: flag,
    web: flag,
    browser: flag,
    computer: flag,
    display: text,
    model: text,
    apiKey: text,
    baseUrl: text,
    maxTokens: count,
    effort: z.enum(EFFORTS),
    fast: flag,
    toolChoice: text,
    disableParallel: flag,
    system: text,
    maxTurns: count,
    maxCost: z.number().positive("must be above 0."),
    yes: flag,
    readOnly: flag,
    acceptEdits: flag,
    allow: z.array(text),
    deny: z.array(text),
    sandbox: z.enum(SANDBOX_MODES),
    config: flag,
    project: flag,
    save: flag,
    resume: text,
    continue: flag,
    opening: words,
    history,
    mcpServers: z.unknown(),
    provider: z.enum(PROVIDERS),
    client: z.custom<Anthropic>(isClient, "must be a client of @anthropic-ai/sdk."),
    schema: z.custom<JsonSchema>(isRecord, "must be a JSON Schema, as an object."),
  } satisfies Record<keyof AgentOptions, z.ZodType>)
  .partial();
const promptField = z.object({ prompt: words });
const runOptions = z.strictObject({ data: text, images, signal: abortSignal }).partial();

const TAKEN_NAMES = [
  ...RESERVED_NAMES,
  ...BUILT_IN_TOOLS.filter((tool) => !REPLACEABLE_TOOLS.includes(tool)).map(({ name }) => name),
];

/** Validates the options of the public `createAgent`, and turns them into those of the core. */
export async function openAgent(given: AgentOptions): Promise<Agent<unknown>> {
  const options = parseOptions("createAgent", agentOptions, given);
  const conflict = conflictIn(options);
  if (conflict) throw new UsageError(`createAgent: ${conflict}`);
  const { approve, history, mcpServers, schema, ...rest } = options;
  const root = rootOf(options.cwd);
  const tools = toolsFrom(options.tools ?? [], root, { each: !options.disableParallel });
  const clash = tools.find(({ name }) => TAKEN_NAMES.includes(name));
  if (clash) throw new UsageError(`${clash.name} is the name of a built-in tool. Give yours another name.`);

  const emit = emitterFor(options.onEvent);
  const messages = history ? await messagesFrom(history, warnVia(emit)) : [];
  const core = await createAgent({
    ...rest,
    save: options.save ?? options.acceptEdits,
    tools,
    servers: mcpServers === undefined ? undefined : await serversFrom(mcpServers, root),
    onEvent: emit,
    approver: approve && approverFrom(approve, warnVia(emit)),
    schema: schema && userSchemaFrom(schema),
  });
  try {
    // The built-in tools are strict as well, and count towards the same limits.
    checkStrictLimits(core.runtime.registry.tools());
  } catch (error) {
    await core.close();
    throw error;
  }
  for (const message of messages) core.session.history.add(message);
  return publish(core, options.signal);
}

function conflictIn(options: z.output<typeof agentOptions>): string | undefined {
  const { client, apiKey, baseUrl, resume, save } = options;
  if (client && (apiKey || baseUrl))
    return "apiKey and baseUrl cannot be combined with client. Set them on the client.";
  if (resume !== undefined && options.continue) return "give resume or continue, not both.";
  if (options.acceptEdits && save === false) return "accepted edits are always saved, for undo. Remove save: false.";
  const resumes = resume !== undefined || options.continue;
  if (resumes && options.history) return "a resumed conversation has its own history. Remove history.";
  return resumes && save === false ? "a resumed conversation is always saved. Remove save: false." : undefined;
}

const closedError = (): Error => new UsageError("This agent has been closed. Create a new one.");

/** Wraps the core agent in the small interface that the library publishes. `agentSignal` aborts all of its runs. */
function publish(core: AgentCore, agentSignal?: AbortSignal): Agent<unknown> {
  let [isRunning, isClosed] = [false, false];
  return {
    async run(prompt, more = {}) {
      parseOptions("run", promptField, { prompt });
      const { data, images = [], signal } = parseOptions("run", runOptions, more);
      if (isClosed) throw closedError();
      if (isRunning) {
        throw new UsageError(
          "This agent is already running. Await that run, or create an agent for each conversation.",
        );
      }
      isRunning = true;
      try {
        const blocks = images.length > 0 ? await imageBlocksOf(images) : [];
        if (isClosed) throw closedError();
        const release = stopOnAbort(core, anySignal(agentSignal, signal));
        const running = runPrompt(core, prompt, data?.trim() ? data : undefined, "program", blocks);
        return resultOf(await running.finally(release), core.runtime.outputSchema !== undefined);
      } finally {
        isRunning = false;
      }
    },
    history: () =>
      core.session.history.messages.map(({ role, content }) => ({ role, content: withoutContext(content) })),
    close() {
      isClosed = true;
      return core.close();
    },
  };
}

/** Returns the function to call once the run is over. */
function stopOnAbort(core: AgentCore, signal: AbortSignal): () => void {
  // The first interrupt would let the actions of scripts and modules finish. The second stops them.
  const stop = (): void => {
    core.interrupt();
    core.interrupt();
  };
  // A signal that has aborted already can take effect only once there is a turn to interrupt.
  const unwatch = core.events.watch(({ type }) => type === "turn_start" && signal.aborted && stop());
  signal.addEventListener("abort", stop);
  return () => {
    unwatch();
    signal.removeEventListener("abort", stop);
    // A prompt that was stopped before it was sent must not go out with the next one.
    core.unqueue();
  };
}

function resultOf(report: RunReport, hasSchema: boolean): RunResult<unknown> {
  const { outcome, fields } = report;
  const error = errorOf(report);
  // The inputs of the calls are copied, because the originals are part of the conversation's history.
  const rest = { ...structuredClone(fields), ...(error && { error }) };
  if (!hasSchema) return { result: "text" in outcome ? outcome.text : "", ...rest };
  if (outcome.status !== "finished") return { result: null, ...rest };
  return { result: JSON.parse(quoteLongIntegers(outcome.text)), json: outcome.text, ...rest };
}

function errorOf({ outcome, unapproved, journalFailure }: RunReport): string | undefined {
  if (outcome.status === "interrupted") return "Interrupted.";
  if (outcome.status !== "finished") return outcome.message;
  const names = [...new Set(unapproved.map(({ call }) => toolLabel(call)))].join(", ");
  if (names) return `${names} was denied because nobody could be asked. To allow it, pass approve, allow or yes.`;
  return journalFailure && `An action was held back: ${journalFailure}`;
}
