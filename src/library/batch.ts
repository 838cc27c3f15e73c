// The entry point "parallel-agent/batch": the scheduler alone, for a loop of the caller's own.
import { tmpdir } from "node:os";
import * as z from "zod";
import { runProgramTool } from "../../tools/built-in/programs.ts";
import type { Call, Result } from "../contract/call.ts";
import { UsageError } from "../contract/errors.ts";
import { warnVia } from "../contract/event.ts";
import { NO_JOURNAL } from "../contract/journal.ts";
import { isComplete } from "../contract/model.ts";
import { type Tool as CoreTool, definitionOf, type TurnScope } from "../contract/tool.ts";
import { Batch } from "../dispatch/batch.ts";
import { type Dispatcher, newDispatcher } from "../dispatch/dispatcher.ts";
import { Activity } from "../dispatch/other-conversations.ts";
import { Policy } from "../policy/policy.ts";
import { runProgram } from "../program/program.ts";
import { Slots } from "../schedule/slots.ts";
import { outputPaths } from "../workspace/outputs.ts";
import { rootOf } from "../workspace/project.ts";
import { anySignal, approverFrom, emitterFor, parseOptions, sharedOptions } from "./shared-options.ts";
import { checkStrictLimits, toolsFrom } from "./tools.ts";
import type { BatchEvent, SharedOptions, Tool } from "./types.ts";

export { defineTool, file } from "../../tools/sources/defined/define-tool.ts";
export type { Approve, BatchEvent, Decision, PendingCall, Tool } from "./types.ts";

/** A message from the API: from `create` or a stream's `finalMessage()`, in the beta namespace or not. */
export interface Reply {
  readonly content: readonly { readonly type: string }[];
  readonly stop_reason: string | null;
}

export interface BatchOptions extends SharedOptions<BatchEvent> {
  /** The same tools that `toolParams` was given. */
  readonly tools: readonly Tool[];
}

/** An item of a request's `tools`. */
export interface ToolParam {
  name: string;
  description?: string;
  input_schema: { type: "object"; [keyword: string]: unknown };
  strict?: boolean;
}

/** A block for the content of the next user message. */
export interface ToolResult {
  type: "tool_result";
  tool_use_id: string;
  content: string | ({ type: "text"; text: string } | { type: "image"; source: ImageSource })[];
  is_error?: boolean;
}

interface ImageSource {
  type: "base64";
  media_type: "image/png" | "image/jpeg" | "image/gif" | "image/webp";
  data: string;
}

const batchOptions = z.strictObject(sharedOptions.shape).partial().required({ tools: true });
const toolList = z.strictObject({ tools: sharedOptions.shape.tools, programs: z.boolean().optional() });
const replyFields = z.object({
  reply: z.object({ content: z.array(z.looseObject({ type: z.string() })), stop_reason: z.string().nullable() }),
});
const toolUse = z.object({ id: z.string(), name: z.string(), input: z.unknown(), toolset_name: z.string().nullish() });

/** The `tools` of a request. Each description also tells the model which of the tool's calls overlap. */
export function toolParams(tools: readonly Tool[], options: Pick<BatchOptions, "programs"> = {}): ToolParam[] {
  const converted = offeredTools(parseOptions("toolParams", toolList, { ...options, tools }), ".");
  checkStrictLimits(converted);
  return converted.map((tool) => structuredClone(definitionOf(tool)));
}

/**
 * Runs a reply's tool calls, overlapping those that do not conflict. It returns one result for each call, in the calls'
 * order, even if a call failed, was denied or was aborted. No call runs from a reply that was cut off or refused.
 * It rejects only if its arguments are invalid.
 */
export async function runBatch(reply: Reply, options: BatchOptions): Promise<ToolResult[]> {
  const { content, stop_reason } = parseOptions("runBatch", replyFields, { reply }).reply;
  const calls = content.flatMap((block): Call[] => {
    if (block.type !== "tool_use") return [];
    const { id, name, input, toolset_name } = parseOptions("runBatch: a tool_use block", toolUse, block);
    return [{ id, name, input, toolset: toolset_name ?? undefined }];
  });
  const parsed = parseOptions("runBatch", batchOptions, options);
  const signal = anySignal(parsed.signal);
  const scope: TurnScope = { interrupted: signal, interruptedTwice: signal, failures: new Map() };
  const batch = new Batch(dispatcherFor(parsed), scope);
  if (!isComplete(stop_reason ?? "")) {
    const advice = stop_reason === "max_tokens" ? " Send the calls again in smaller pieces." : "";
    batch.halt(`the reply stopped with ${stop_reason}, so its calls may be incomplete.${advice}`);
  }
  const results = await batch.finish(calls);
  return calls.flatMap((call, index) => (results[index] ? resultBlock(call, results[index]) : []));
}

function offeredTools({ tools, programs }: z.output<typeof toolList>, root: string): CoreTool[] {
  const own = toolsFrom(tools, root);
  if (programs && own.some(({ name }) => name === runProgramTool.name))
    throw new UsageError(`With programs: true, ${runProgramTool.name} is a built-in tool. Give yours another name.`);
  return programs ? [...own, runProgramTool] : own;
}

function dispatcherFor(options: z.output<typeof batchOptions>): Dispatcher {
  const { approve, strategy = "auto", concurrency = 32 } = options;
  const root = rootOf(options.cwd);
  const tools = offeredTools(options, root);
  const emit = emitterFor(options.onEvent);
  const approver = approve && approverFrom(approve, warnVia(emit));
  return newDispatcher({
    ...{ root, strategy, emit, runProgram },
    tools: () => tools,
    approver: () => approver,
    activity: new Activity(),
    slots: new Slots(() => concurrency),
    policy: new Policy({ root }, { ignoresSavedRules: true }),
    journal: NO_JOURNAL,
    // Nothing is saved here, because the model has no tool that would read it back.
    outputPath: outputPaths(tmpdir()),
  });
}

function resultBlock({ id, toolset }: Call, { content, isError }: Result): ToolResult {
  const blocks = content.flatMap((block): Exclude<ToolResult["content"], string> => {
    if (block.type === "text") return [{ type: "text", text: block.text }];
    return block.type === "image" && block.source.type === "base64" ? [{ type: "image", source: block.source }] : [];
  });
  return {
    type: "tool_result",
    tool_use_id: id,
    content: blocks.length === 1 && blocks[0]?.type === "text" ? blocks[0].text : blocks,
    ...(isError && { is_error: true }),
    ...(toolset && { toolset_name: toolset }),
  };
}
