/** A JSON object of which nothing is known yet. */
export type Fields = Record<string, unknown>;

export const isRecord = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const fieldsOf = (value: unknown): Fields => (isRecord(value) ? value : {});

export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export const partOf = (whole: unknown, key: string | number): unknown =>
  Array.isArray(whole) ? whole[Number(key)] : isRecord(whole) ? whole[key] : undefined;
