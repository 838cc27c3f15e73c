/** A JSON object of which nothing is known yet. */
export type Fields = Record<string, unknown>;

export const isRecord = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const fieldsOf = (value: unknown): Fields => (isRecord(value) ? value : {});

export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export const partOf = (whole: unknown, key: string | number): unknown =>
  Array.isArray(whole) ? whole[Number(key)] : isRecord(whole) ? whole[key] : undefined;

/** JSON that is also safe on a terminal: the control and bidirectional characters that JSON lets through are escaped. */
export function toJson(value: unknown, indent?: number): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, undefined, indent).replace(/[\x7f-\x9f\u2028\u2029\p{Bidi_Control}]/gu, escaped);
}
