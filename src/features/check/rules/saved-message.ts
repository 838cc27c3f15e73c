import { type Fields, isRecord } from "../../../contract/json.ts";

/** A content block, with the place that it had in the file. It keeps that place when a repair moves it. */
export interface SavedBlock {
  readonly place: string;
  fields: Fields;
}

/** A message from the file. The rules repair it by changing its role and its blocks. */
export interface SavedMessage {
  readonly place: string;
  readonly fields: Fields;
  role: string;
  blocks: SavedBlock[];
}

export const textBlock = (text: string): Fields => ({ type: "text", text });
export const isCall = ({ fields }: SavedBlock): boolean => fields.type === "tool_use";
export const isResult = ({ fields }: SavedBlock): boolean => fields.type === "tool_result";
export const isThinking = ({ fields }: SavedBlock): boolean => /^(redacted_)?thinking$/.test(String(fields.type));
export const isBlank = ({ fields }: SavedBlock): boolean => fields.type === "text" && !/\S/.test(String(fields.text));

export const userMessage = (place: string, blocks: SavedBlock[]): SavedMessage => ({
  place,
  fields: {},
  role: "user",
  blocks,
});

/** The blocks of a `system` prompt or of a result's content, which may be a plain string. */
export function blocksIn(content: unknown): Fields[] {
  if (typeof content === "string") return content ? [textBlock(content)] : [];
  return Array.isArray(content) ? content.filter(isRecord) : [];
}

export const placedBlocks = (content: unknown, place: string): SavedBlock[] =>
  blocksIn(content).map((fields, index) => ({ fields, place: `${place}[${index}]` }));

export const textIn = (content: unknown): string =>
  blocksIn(content)
    .flatMap(({ text }) => (typeof text === "string" ? text : []))
    .join("\n");

/** Lists every block, including those inside results. */
export function allBlocks(messages: readonly SavedMessage[]): SavedBlock[] {
  const withInner = (block: SavedBlock): SavedBlock[] =>
    isResult(block) ? [...placedBlocks(block.fields.content, `${block.place}.content`), block] : [block];
  return messages.flatMap(({ blocks }) => blocks.flatMap(withInner));
}

export type MessageRun = [SavedMessage, ...SavedMessage[]];

/** Groups consecutive messages that have the same role, because the API treats them as one message. */
export function runsOf(messages: readonly SavedMessage[]): MessageRun[] {
  const runs: MessageRun[] = [];
  for (const message of messages) {
    const last = runs.at(-1);
    if (last?.[0].role === message.role) last.push(message);
    else runs.push([message]);
  }
  return runs;
}

export const blocksOf = (messages: readonly SavedMessage[]): SavedBlock[] => messages.flatMap(({ blocks }) => blocks);

/** Turns a message back into JSON. Content that was a string stays a string, unless a repair changed it. */
export function messageFrom({ fields, role, blocks }: SavedMessage): Fields {
  const isUntouched =
    typeof fields.content === "string" && blocks.length === 1 && blocks[0]?.fields.text === fields.content;
  return { ...fields, role, content: isUntouched ? fields.content : blocks.map((block) => block.fields) };
}
