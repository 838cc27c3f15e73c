import type Anthropic from "@anthropic-ai/sdk";
import * as z from "zod";
import { BUILT_IN_TOOLS, REPLACEABLE_TOOLS } from "../../tools/built-in/index.ts";
import type { AgentOptions as CoreOptions, UserSchema } from "../agent/options.ts";
import { keyOf } from "../config/faults.ts";
import { count } from "../config/tool-schema.ts";
import { messageOf, UsageError } from "../contract/errors.ts";
import { warnVia } from "../contract/event.ts";
import { SANDBOX_MODES } from "../contract/footprint.ts";
import { fieldsOf, isRecord } from "../contract/json.ts";
import { EFFORTS, type Message, PROVIDERS } from "../contract/model.ts";
import { type JsonSchema, RESERVED_NAMES } from "../contract/tool.ts";
import { schemaFault } from "../schema/faults.ts";
import { upgradeInPlace } from "../schema/normalize.ts";
import { validatorFor } from "../schema/validator.ts";
import { rootOf } from "../workspace/project.ts";
import { history, messagesFrom, serversFrom } from "./embedding.ts";
import { approverFrom, emitterFor, parseOptions, sharedOptions } from "./shared-options.ts";
import { toolsFrom } from "./tools.ts";

const [text, flag] = [z.string(), z.boolean()];
const isClient = (value: unknown): boolean => typeof fieldsOf(fieldsOf(value).messages).create === "function";

const agentOptions = z
  .strictObject({
    ...sharedOptions.shape,
    ...{
      only: z.array(text),
      delegate: flag,
      batchTool: flag,
      web: flag,
      browser: flag,
      computer: flag,
      display: text,
    },
    ...{
      model: text,
      apiKey: text,
      baseUrl: text,
      maxTokens: count,
      effort: z.enum(EFFORTS),
      fast: z.boolean(),
      toolChoice: text,
    },
    ...{ disableParallel: flag, system: text, maxTurns: count, maxCost: z.number().positive("must be above 0.") },
    ...{
      yes: flag,
      readOnly: flag,
      acceptEdits: flag,
      allow: z.array(text),
      deny: z.array(text),
      sandbox: z.enum(SANDBOX_MODES),
    },
    ...{ config: flag, project: flag, save: flag, resume: text, continue: flag },
    opening: text.regex(/\S/, "must not be empty."),
    history,
    mcpServers: z.unknown(),
    provider: z.enum(PROVIDERS),
    client: z.custom<Anthropic>(isClient, "must be a client of @anthropic-ai/sdk."),
    schema: z.custom<JsonSchema>(isRecord, "must be a JSON Schema, as an object."),
  })
  .partial();

/** Validates the options of the public `createAgent`, and turns them into those of the core. */
export async function coreOptionsFrom(
  given: unknown,
): Promise<CoreOptions & { signal?: AbortSignal; history?: Message[] }> {
  const {
    tools = [],
    approve,
    onEvent,
    schema,
    mcpServers,
    ...options
  } = parseOptions("createAgent", agentOptions, given);
  const conflict = conflictIn(options);
  if (conflict) throw new UsageError(`createAgent: ${conflict}`);

  const converted = toolsFrom(tools, rootOf(options.cwd), { each: !options.disableParallel });
  const taken = [
    ...RESERVED_NAMES,
    ...BUILT_IN_TOOLS.filter((tool) => !REPLACEABLE_TOOLS.includes(tool)).map(({ name }) => name),
  ];
  const clash = converted.find(({ name }) => taken.includes(name));
  if (clash) throw new UsageError(`${clash.name} is the name of a built-in tool. Give yours another name.`);

  const emit = emitterFor(onEvent);
  return {
    ...options,
    save: options.save ?? options.acceptEdits,
    tools: converted,
    history: options.history && (await messagesFrom(options.history, warnVia(emit))),
    servers: mcpServers === undefined ? undefined : await serversFrom(mcpServers, rootOf(options.cwd)),
    onEvent: emit,
    approver: approve && approverFrom(approve, warnVia(emit)),
    schema: schema && userSchemaFrom(schema),
  };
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

function userSchemaFrom(given: JsonSchema): UserSchema {
  try {
    // The result of `z.toJSONSchema` has a `~standard` key too, but it has no `parse`.
    if ("~standard" in given && ("parse" in given || Object.keys(given).includes("~standard"))) {
      throw new Error("it must be a JSON Schema, such as z.toJSONSchema(schema) gives");
    }
    const schema: JsonSchema = JSON.parse(JSON.stringify(given));
    upgradeInPlace(schema);
    const fault = schemaFault(schema);
    if (fault) throw new Error(`at ${keyOf(fault.path) || "its root"}, ${fault.why}`);
    return { schema, validate: validatorFor(schema) };
  } catch (error) {
    throw new UsageError(`createAgent: schema cannot be used: ${messageOf(error).replace(/\.$/, "")}.`);
  }
}
