import { messageOf } from "../contract/errors.ts";
import { type Message, wordsIn } from "../contract/model.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { compactJson, repeatedKey } from "../map/json-text.ts";
import { toJson } from "../print/json.ts";
import { apiSchemaOf } from "../schema/output-format.ts";
import type { Validate } from "../schema/validator.ts";
import type { Runtime } from "./runtime.ts";

/** How often the model is shown what is wrong with its answer before that counts as a failure. */
export const MOST_REPAIRS = 2;

export interface UserSchema {
  readonly schema: JsonSchema;
  readonly validate: Validate;
}

/** What `--schema` asks of an answer. */
export interface Shape extends UserSchema {
  /** The API holds the model to a form of the schema. Otherwise the model has to be asked in words. */
  readonly isEnforced: boolean;
}

export type Checked = { readonly json: string } | { readonly faults: string };

/** From here on, the runtime's requests carry as much of the schema as the API takes. */
export function applySchema({ settings, offer }: Runtime, read: UserSchema): Shape {
  const strict = offer.tools().flatMap(({ strict, inputSchema }) => (strict ? inputSchema : []));
  // Web search cites its sources, and the API cannot combine citations with a format.
  const schema = settings.flags.web ? undefined : apiSchemaOf(read.schema, strict);
  if (schema) settings.choices = { ...settings.choices, format: { type: "json_schema", schema } };
  return { ...read, isEnforced: schema !== undefined };
}

export const askInWords = ({ schema }: Shape): string =>
  `Your final answer must be one JSON value, with nothing around it, that satisfies this JSON Schema:\n${JSON.stringify(schema)}`;

export const repairRequest = (faults: string): string =>
  `That answer does not satisfy the JSON Schema: ${faults}\nGive the whole answer again, corrected, as JSON alone. Do not repeat any action.`;

/** Checks the reply that ended a turn against the user's own schema. The JSON comes back on one line, safe to print. */
export function checkAnswer({ validate }: Shape, messages: readonly Message[]): Checked {
  const last = messages.at(-1);
  const content = last?.role === "assistant" ? last.content : [];
  // Citations split one text into many blocks, and words may also stand in a block of their own ahead of the JSON.
  const closing = content.slice(content.findLastIndex(({ type }) => type !== "text") + 1);
  const whole = wordsIn(closing).trim();
  const fenced = /```(?:json)?[ \t]*\r?\n(.*)\n```/s.exec(whole)?.[1];
  let firstError: unknown;
  for (const text of [whole, wordsIn(closing.slice(-1)), fenced ?? ""]) {
    try {
      const faults = validate(JSON.parse(text));
      // Parsing keeps only the last value of a repeated key, but the answer is printed as it was written.
      const repeated = repeatedKey(text);
      if (repeated !== undefined) faults.push(`the key ${JSON.stringify(repeated)} comes twice in one object`);
      return faults.length > 0 ? { faults: `${faults.join("; ")}.` } : { json: compactJson(text, toJson) };
    } catch (error) {
      firstError ??= error;
    }
  }
  return { faults: whole ? `it is not JSON (${messageOf(firstError)}).` : "it is empty." };
}

export const mismatchMessage = (faults: string): string => `The answer does not satisfy the schema: ${faults}`;
