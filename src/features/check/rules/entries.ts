import { type Fields, isRecord } from "../../../contract/json.ts";

/** A block. It keeps the place that it had in the file, wherever a repair moves it. */
export interface Part {
  readonly place: string;
  fields: Fields;
}

/** A message, open to repair. */
export interface Entry {
  readonly place: string;
  readonly fields: Fields;
  role: string;
  parts: Part[];
}

export const textBlock = (text: string): Fields => ({ type: "text", text });
export const isCall = ({ fields }: Part): boolean => fields.type === "tool_use";
export const isResult = ({ fields }: Part): boolean => fields.type === "tool_result";
export const isThinking = ({ fields }: Part): boolean => /^(redacted_)?thinking$/.test(String(fields.type));
export const isBlank = ({ fields }: Part): boolean => fields.type === "text" && !/\S/.test(String(fields.text));

export const userEntry = (place: string, parts: Part[]): Entry => ({ place, fields: {}, role: "user", parts });

/** The blocks of a `system` prompt or of a result's content, which may be a plain string. */
export function blocksIn(content: unknown): Fields[] {
  if (typeof content === "string") return content ? [textBlock(content)] : [];
  return Array.isArray(content) ? content.filter(isRecord) : [];
}

export const partsIn = (content: unknown, place: string): Part[] =>
  blocksIn(content).map((fields, index) => ({ fields, place: `${place}[${index}]` }));

export const textIn = (content: unknown): string =>
  blocksIn(content)
    .flatMap(({ text }) => (typeof text === "string" ? text : []))
    .join("\n");

/** Every block, with those inside results. */
export function allParts(entries: readonly Entry[]): Part[] {
  const withInner = (part: Part): Part[] =>
    isResult(part) ? [...partsIn(part.fields.content, `${part.place}.content`), part] : [part];
  return entries.flatMap(({ parts }) => parts.flatMap(withInner));
}

export type Turn = [Entry, ...Entry[]];

/** Runs of messages with one role, which the API merges. */
export function turnsOf(entries: readonly Entry[]): Turn[] {
  const turns: Turn[] = [];
  for (const entry of entries) {
    const last = turns.at(-1);
    if (last?.[0].role === entry.role) last.push(entry);
    else turns.push([entry]);
  }
  return turns;
}

export const partsOf = (entries: readonly Entry[]): Part[] => entries.flatMap(({ parts }) => parts);

/** Content that was a string stays one, unless a repair changed it. */
export function messageFrom({ fields, role, parts }: Entry): Fields {
  const isUntouched =
    typeof fields.content === "string" && parts.length === 1 && parts[0]?.fields.text === fields.content;
  return { ...fields, role, content: isUntouched ? fields.content : parts.map((part) => part.fields) };
}
