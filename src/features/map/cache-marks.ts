import type { Block, RequestBody } from "../../contract/model.ts";
import type { RowContext } from "./row-context.ts";

/**
 * Marks the template's opening, which every row shares. Without tools a row's own words are sent only once, and
 * caching them would cost a quarter more for nothing.
 */
export function withCacheMarks(body: RequestBody, { opening, hasTools }: RowContext): RequestBody {
  const marked = (block: Block, isInPrompt: boolean): Block => {
    if (block.type !== "text") return block;
    if (isInPrompt && block.text === opening) return { ...block, cache_control: { type: "ephemeral" } };
    const { cache_control: _, ...plain } = block;
    return hasTools ? block : plain;
  };
  const messages = body.messages.map((message, index) => {
    if (message.role !== "user" || typeof message.content === "string") return message;
    return { ...message, content: message.content.map((block) => marked(block, index === 0)) };
  });
  return { ...body, messages };
}
