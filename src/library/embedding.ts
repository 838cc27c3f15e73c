// What a host brings to an agent: an earlier history, images, MCP servers and a schema.

import * as z from "zod";
import { imageBlock } from "../../tools/common/image.ts";
import type { UserSchema } from "../agent/options.ts";
import type { Config } from "../config/config.ts";
import { keyOf } from "../config/faults.ts";
import { sumOf } from "../contract/collections.ts";
import { messageOf, UsageError } from "../contract/errors.ts";
import type { Warn } from "../contract/event.ts";
import { fieldsOf, isDeeperThan, listOf, MAX_FILE_DEPTH } from "../contract/json.ts";
import type { Block, Message } from "../contract/model.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { schemaFault } from "../schema/faults.ts";
import { upgradeInPlace } from "../schema/normalize.ts";
import { validatorFor } from "../schema/validator.ts";
import { parseOptions } from "./shared-options.ts";

const MAX_IMAGES = 20;
/** In base64, this many bytes leave room for the rest of a request. */
const MAX_IMAGE_BYTES = 15_000_000;

export const images = z
  .array(z.instanceof(Uint8Array, { error: "must be the bytes of an image, as readFile gives them." }))
  .max(MAX_IMAGES, `may have at most ${MAX_IMAGES} images.`)
  .refine((all) => sumOf(all, ({ length }) => length) <= MAX_IMAGE_BYTES, "may have 15 MB in all.");

export function imageBlocksOf(all: readonly Uint8Array[]): Promise<Block[]> {
  return Promise.all(all.map((bytes, index) => imageBlock(Buffer.from(bytes), `images[${index}]`))).catch((error) => {
    throw new UsageError(`run: ${messageOf(error)}`);
  });
}

export const history = z
  .array(
    z.object({
      role: z.enum(["user", "assistant"]),
      content: z.union([z.string(), z.array(z.looseObject({}))]),
      tool_calls: z.tuple([], "is OpenAI's form. Give calls as tool_use blocks.").nullish(),
    }),
  )
  .refine((messages) => !isDeeperThan(messages, MAX_FILE_DEPTH), "is nested too deeply.");

const checkedMessages = z.array(z.object({ role: z.enum(["user", "assistant"]), content: z.array(z.custom<Block>()) }));

/** Takes a history as the API has it. What `check --fix` would repair is repaired, and any other fault is an error. */
export async function messagesFrom(given: z.output<typeof history>, warn: Warn): Promise<Message[]> {
  const { audit } = await import("../features/check/audit.ts");
  // A history is valid if a prompt can follow it.
  const next = { role: "user", content: [{ type: "text", text: NEXT_PROMPT }] };
  const messages = given.map(({ role, content }) => ({ role, content: withoutContext(content) }));
  const { findings, repaired } = audit({ messages: [...messages, next] }, { parallel: false });
  for (const { level, place, problem, repair, fixable } of findings) {
    const text = `${place.replace(/^messages/, "history")}: ${problem}`;
    if (level === "error" && !fixable) throw new UsageError(`createAgent: ${text} ${repair}`);
    if (level === "error") warn(`${text} It has been repaired.`);
  }
  const checked = repaired.messages.map(({ role, content }) => ({
    role,
    content: withoutContext(content).filter((block) => fieldsOf(block).text !== NEXT_PROMPT),
  }));
  return checkedMessages.parse(checked).filter(({ content }) => content.length > 0);
}

const NEXT_PROMPT = "(the prompt that follows the history)";

/** Thinking is signed together with the request that it came from, and we set the cache marks ourselves. */
export function withoutContext(content: unknown): object[] {
  if (typeof content === "string") return [{ type: "text", text: content }];
  const blocks = listOf(content).filter((block) => !/thinking$/.test(String(fieldsOf(block).type)));
  return blocks.map((block) => {
    const { cache_control: _, ...fields } = fieldsOf(block);
    const isNested = fields.type === "tool_result" && Array.isArray(fields.content);
    return structuredClone(isNested ? { ...fields, content: withoutContext(fields.content) } : fields);
  });
}

/** The host's servers count as those of a user's config that lies in the current folder. */
export async function serversFrom(mcpServers: unknown, root: string): Promise<Config["mcp"]> {
  const [{ resolveServer }, { schemaFor }] = await Promise.all([
    import("../config/layer.ts"),
    import("../config/schema.ts"),
  ]);
  const servers = parseOptions("createAgent", schemaFor("user"), { mcpServers }).mcpServers ?? {};
  const origin = { owner: "user", root, base: process.cwd() } as const;
  return Object.fromEntries(
    Object.entries(servers).map(([name, server]) => [name, { ...resolveServer(server, origin), isRequired: true }]),
  );
}

export function userSchemaFrom(given: JsonSchema): UserSchema {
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
