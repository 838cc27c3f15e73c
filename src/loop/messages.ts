import { type Call, notExecuted, type Result, success } from "../contract/call.ts";
import { isMedia, type MediaBlock } from "../contract/media.ts";
import type { Block, Message } from "../contract/model.ts";
import { STOPPED } from "./notes.ts";

export const NOT_BEGUN = notExecuted("the agent stopped before this call began.");

export const ROUND_ENDED: Message = { role: "assistant", content: [{ type: "text", text: STOPPED }] };

/** The one place where results become a message: one for each call, in call order, ahead of any text. */
export function resultsMessage(calls: readonly Call[], results: readonly Result[]): Message {
  const content = calls.map(({ id, toolset }, index): Block => {
    const { content, isError } = results[index] ?? NOT_BEGUN;
    const [first] = content;
    return {
      type: "tool_result",
      tool_use_id: id,
      content: content.length === 1 && first?.type === "text" ? first.text : [...content],
      ...(isError && { is_error: true }),
      ...(toolset && { toolset_name: toolset }),
    };
  });
  return { role: "user", content };
}

export function userMessage(...texts: string[]): Message {
  return { role: "user", content: texts.map((text) => ({ type: "text", text: text.toWellFormed() })) };
}

/** Untrusted text as a call that has already been answered, so that it is never taken for the user's words. */
export function asToolResult(name: string, text: string): Message[] {
  const call = ownCall(name, {});
  return [callsMessage([call]), resultsMessage([call], [success(text.toWellFormed())])];
}

/** A call that the agent makes in the model's place. */
export function ownCall(name: string, input: unknown): Call {
  return { id: `toolu_${name}_${Math.random().toString(36).slice(2)}`, name, input };
}

export function callsMessage(calls: readonly Call[]): Message {
  return { role: "assistant", content: calls.map(({ id, name, input }) => ({ type: "tool_use", id, name, input })) };
}

export const isThinking = ({ type }: Block): boolean => type === "thinking" || type === "redacted_thinking";

/** Replaces blocks, and drops each message that is left without content, which the API would refuse. */
export function withBlocksReplaced(
  messages: readonly Message[],
  replace: (block: Block) => Block | Block[],
): Message[] {
  return messages
    .map(({ role, content }) => ({ role, content: content.flatMap(replace) }))
    .filter(({ content }) => content.some((block) => block.type !== "text" || block.text.trim() !== ""));
}

/** The images and PDFs in a message and in its tool results. */
export function mediaIn({ content }: { content: readonly Block[] }): MediaBlock[] {
  const parts = content.flatMap((block): readonly { readonly type: string }[] =>
    block.type === "tool_result" && Array.isArray(block.content) ? block.content : [block],
  );
  return parts.filter(isMedia);
}

export function unfinishedServerCalls(content: readonly Block[]): Set<string> {
  const open = new Set<string>();
  for (const block of content) {
    if (block.type === "server_tool_use") open.add(block.id);
    else if ("tool_use_id" in block) open.delete(block.tool_use_id);
  }
  return open;
}
