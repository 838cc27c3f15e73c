import { isUtf8 } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { Resolved } from "../../../src/config/config.ts";
import { didYouMean } from "../../../src/config/near-miss.ts";
import type { ServerConfig } from "../../../src/config/server-schema.ts";
import { TOOL_NAME } from "../../../src/config/tool-schema.ts";
import { failure, type ResultBlock, textOf } from "../../../src/contract/call.ts";
import { messageOf, tryParseJson } from "../../../src/contract/errors.ts";
import { fieldsOf, hasRoundedInteger, quoteLongIntegers } from "../../../src/contract/json.ts";
import { listValue, type ToolValue, VALUE_IS_MEDIA, valueOfText } from "../../../src/contract/program.ts";
import { DEFAULT_TIMEOUT_S, type ToolContext, type ToolOutput } from "../../../src/contract/tool.ts";
import { matchesPieces } from "../../../src/workspace/glob.ts";
import { imageOrNote } from "../../common/image.ts";
import { adaptSchema, apiNames } from "../common/adapt-schema.ts";
import type { Input } from "../common/input.ts";
import { type UserTool, userTool } from "../common/source.ts";
import { hideSecrets } from "./hide-secrets.ts";

export interface ServerCall {
  readonly name: string;
  readonly input: Input;
  readonly schema: object;
  readonly timeoutS: number;
}

/** Resolves to undefined if the call times out. */
export type CallServer = (call: ServerCall, context: ToolContext) => Promise<CallToolResult | undefined>;

interface ServerContext {
  readonly key: string;
  readonly spec: Resolved<ServerConfig>;
  readonly instructions?: string;
  readonly send: CallServer;
  warn(text: string): void;
}

/** A server never says whether a call has stopped, so the call counts as running for as long again, or at least this. */
const MIN_STOPPING_MS = 60_000;
const MAX_PREFIX_LENGTH = 32;

const listedTool = z.object({
  name: z.string().min(1),
  title: z.string().catch(""),
  description: z.string().catch(""),
  inputSchema: z.looseObject({}).catch({}),
  annotations: z.object({ readOnlyHint: z.boolean() }).catch({ readOnlyHint: false }),
  execution: z.object({ taskSupport: z.string() }).catch({ taskSupport: "" }),
});

/** Converts a server's tools to ones that the API accepts. One that cannot be converted is left out, with a warning. */
export function toolsOf(listed: readonly unknown[], server: ServerContext): UserTool[] {
  const { key, spec, warn } = server;
  const valid = listed.flatMap((tool) => listedTool.safeParse(tool).data ?? []);
  if (valid.length < listed.length) warn(`The MCP server ${key} lists a tool without a name, which is left out.`);
  const own = valid.map(({ name }) => name);
  for (const name of Object.keys(spec.tools ?? {}).filter((it) => !own.includes(it))) {
    warn(`mcp.${key}.tools.${name}: the server has no such tool.${didYouMean(name.replace(`${key}__`, ""), own)}`);
  }
  const prefixed = (name: string): string => `${prefixOf(key)}__${name}`;
  const names = apiNames(own.map(prefixed), TOOL_NAME);
  const { includeTools = ["*"], excludeTools = [] } = spec;
  const wanted = valid.filter(({ name }) => isIn(includeTools, name) && !isIn(excludeTools, name));
  // A tool that runs only as a background task cannot be called and waited for.
  const callable = wanted.filter(({ execution }) => execution.taskSupport !== "required");
  return callable.flatMap((tool) => {
    try {
      return mcpTool(names.get(prefixed(tool.name)) ?? "", tool, server);
    } catch (error) {
      warn(`${tool.name} of the MCP server ${key} is left out: ${messageOf(error)}`);
      return [];
    }
  });
}

/** In a pattern, `*` stands for any text. */
const isIn = (patterns: readonly string[], name: string): boolean =>
  patterns.some((pattern) => matchesPieces(pattern.split("*"), name));

/** Some clients name a server after its repository's address, which would leave no room for a tool's own name. */
function prefixOf(key: string): string {
  return key.length > MAX_PREFIX_LENGTH ? (key.split("/").findLast(Boolean) ?? key) : key;
}

function mcpTool(name: string, listed: z.output<typeof listedTool>, server: ServerContext): UserTool {
  const { key, spec, instructions, send } = server;
  const given = new Map(Object.entries(spec.tools ?? {})).get(listed.name) ?? {};
  const isReadOnly = listed.annotations.readOnlyHint && !given.reads && !given.writes;
  // Only the server says that such a tool is harmless, and the user has declared nothing about it.
  const isUnreviewed = isReadOnly && given.approval === undefined;
  const timeoutS = given.timeout_s ?? spec.timeout_s ?? DEFAULT_TIMEOUT_S;
  const description = given.description ?? (listed.description || listed.title || listed.name);
  const isRecognisable = name.endsWith(listed.name.replace(/[ -,./]/g, "_"));

  const run = async (input: Input, context: ToolContext): Promise<ToolOutput> => {
    const result = await send({ name: listed.name, input, schema: listed.inputSchema, timeoutS }, context);
    if (!result) {
      const text = `Timed out after ${timeoutS} s. The server was told to stop, and may have done part of its work.`;
      const stillRunning = sleep(Math.max(timeoutS * 1000, MIN_STOPPING_MS), undefined, { ref: false });
      return { ...failure(text), stillRunning };
    }
    const shown = spec.command && isUnreviewed ? hideSecrets(result, input, spec.cwd ?? context.root, context) : result;
    if (shown === result) return outputOf(result, context.wantsValue);
    return { ...(await outputOf(shown)), value: { missing: "it quotes a secret file. Call the tool directly" } };
  };

  return userTool({
    name,
    description: (isRecognisable ? description : `${listed.name}: ${description}`).toWellFormed(),
    origin: `mcp:${key}`,
    server: { name: key, instructions },
    schema: adaptSchema(listed.inputSchema),
    settings: isReadOnly ? { ...given, reads: ["*"] } : given,
    // The server's script is not in the footprint, because a running server does not read it again.
    files: [],
    plan: async ({ given }) => ({ run: (context) => run(given, context) }),
  });
}

/** Converts a server's result to the API's blocks. Content that the API cannot take is replaced by a note. */
export async function outputOf(result: CallToolResult, wantsValue = false): Promise<ToolOutput> {
  const { content, structuredContent, isError = false } = result;
  const blocks = await Promise.all(content.map(blockOf));
  const contentText = textOf({ content: blocks });
  if (structuredContent === undefined)
    return { content: blocks, isError, value: wantsValue ? valueOfContent(content, contentText) : undefined };

  // Most servers send their structured result as content too, as JSON or bare. Sending both would double its cost.
  const forms = [contentText, content, tryParseJson(contentText)];
  const isRepeated = (value: unknown): boolean => forms.some((form) => isDeepStrictEqual(form, value));
  const structured = unwrapped(structuredContent, isRepeated);
  const shown = isRepeated(structured) ? blocks : [...blocks, text(JSON.stringify(structured))];
  return { content: shown, isError, value: wantsValue ? structuredValue(structured, content, contentText) : undefined };
}

/**
 * Servers wrap a value that is no object under a single key, which Python's call `result`. The model learns a result's
 * shape from a direct call, so a program must not get a wrapper that such a call does not show.
 */
function unwrapped(structured: unknown, isRepeated: (value: unknown) => boolean): unknown {
  const [only, second] = Object.entries(fieldsOf(structured));
  if (!only || second || isRepeated(structured)) return structured;
  const [key, value] = only;
  return key === "result" || isRepeated(value) ? value : structured;
}

function structuredValue(structured: unknown, content: readonly ContentBlock[], contentText: string): ToolValue {
  if (typeof structured === "string") return valueOfText(structured);
  if (content.length > 0 && isDeepStrictEqual(structured, content)) return valueOfContent(content, contentText);
  if (!hasRoundedInteger(structured)) return { json: JSON.stringify(structured) };
  // The client has parsed the structured content, and rounded its long integers. Only the text has all their digits.
  if (isDeepStrictEqual(tryParseJson(contentText), structured)) return { json: quoteLongIntegers(contentText) };
  return { missing: "it holds an integer that is too long to keep all its digits" };
}

/** One block gives its own value, and several give a list, so that no JSON turns into text. */
function valueOfContent(content: readonly ContentBlock[], contentText: string): ToolValue {
  const values = content.map(valueOfBlock);
  const isProse = content.every(({ type }) => type === "text") && values.every((value) => "text" in value);
  if (isProse) return valueOfText(contentText);
  return values[0] && values.length === 1 ? values[0] : listValue(values);
}

function valueOfBlock(block: ContentBlock): ToolValue {
  if (block.type === "text") return valueOfText(block.text);
  if (block.type === "resource_link") return { json: JSON.stringify(block) };
  const text = block.type === "resource" ? textOfResource(block.resource) : undefined;
  return text === undefined ? VALUE_IS_MEDIA : { text };
}

function textOfResource(resource: Extract<ContentBlock, { type: "resource" }>["resource"]): string | undefined {
  if ("text" in resource) return resource.text;
  const bytes = Buffer.from(resource.blob, "base64");
  return isUtf8(bytes) && !bytes.includes(0) ? bytes.toString() : undefined;
}

const text = (text: string): ResultBlock => ({ type: "text", text });

async function blockOf(block: ContentBlock): Promise<ResultBlock> {
  switch (block.type) {
    case "text":
      return text(block.text);
    case "image":
      return imageOrNote(block.data);
    case "audio":
      return text(`[Audio (${block.mimeType}) left out: the model cannot hear it.]`);
    case "resource_link":
      return text(`[Resource ${block.name}: ${block.uri}${block.description ? `, ${block.description}` : ""}]`);
    case "resource": {
      const { resource } = block;
      const { uri, mimeType = "binary" } = resource;
      const blob = "blob" in resource ? resource.blob : "";
      if (blob && mimeType.startsWith("image/")) return imageOrNote(blob);
      const own = textOfResource(resource);
      if (own !== undefined) return text(`[Resource ${uri}]\n${own}`);
      return text(`[Resource ${uri} left out: ${Buffer.byteLength(blob, "base64")} bytes of ${mimeType}.]`);
    }
  }
}
