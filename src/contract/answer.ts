import type { Message } from "./model.ts";

/** A condition on the answer that ends a turn, such as a JSON Schema. */
export interface AnswerRule {
  check(messages: readonly Message[]): CheckedAnswer;
  /** Is called with the mismatch each time that the model is asked for a repair. */
  onRepair?(mismatch: string): void;
}

export type CheckedAnswer =
  | { readonly text: string }
  /** `mismatch` is for the user, and `repairRequest` is for the model. */
  | { readonly mismatch: string; readonly repairRequest: string };

/** Asks for the schema in words, for when the API cannot enforce it. */
export const schemaInstruction = (schema: unknown): string =>
  `Your final answer must be one JSON value, with nothing around it, that satisfies this JSON Schema:\n${JSON.stringify(schema)}`;
