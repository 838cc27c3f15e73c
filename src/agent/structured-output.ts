import { messageOf } from "../contract/errors.ts";
import { toJson } from "../contract/json.ts";
import { type CheckedAnswer, type Message, schemaInstruction, textIn } from "../contract/model.ts";
import type { ModelChoices } from "../model/models.ts";
import { compactJson, repeatedKey } from "../schema/json-text.ts";
import { apiSchemaOf } from "../schema/output-format.ts";
import type { Validate } from "../schema/validator.ts";
import type { AgentOptions, UserSchema } from "./options.ts";
import type { ToolRegistry } from "./registry.ts";

/** How the model is held to the user's schema. */
export interface OutputSchema {
  /** As much of the schema as the API can enforce. */
  readonly format?: ModelChoices["format"];
  /** If the API can enforce none of it, the model is asked for the schema in these words. */
  readonly instruction?: string;
  /** Checks the reply that ended a turn. The JSON comes back on one line, and is safe to print. */
  check(messages: readonly Message[]): CheckedAnswer;
}

export function outputSchemaFor(
  { schema, validate }: UserSchema,
  registry: ToolRegistry,
  { web }: AgentOptions,
): OutputSchema {
  const strict = registry.tools().flatMap(({ strict, inputSchema }) => (strict ? inputSchema : []));
  // Web search cites its sources, and the API cannot combine citations with a format.
  const enforced = web ? undefined : apiSchemaOf(schema, strict);
  return {
    ...(enforced ? { format: { type: "json_schema", schema: enforced } } : { instruction: schemaInstruction(schema) }),
    check(messages) {
      const checked = checkAnswer(validate, messages.at(-1));
      if ("text" in checked || !enforced) return checked;
      // A gateway may have dropped the format without an error, and then the model has never seen the schema.
      return { ...checked, repairRequest: `${checked.repairRequest}\n${schemaInstruction(schema)}` };
    },
  };
}

function checkAnswer(validate: Validate, last: Message | undefined): CheckedAnswer {
  const content = last?.role === "assistant" ? last.content : [];
  // Citations split one text into many blocks, and words may also stand in a block of their own ahead of the JSON.
  const closing = content.slice(content.findLastIndex(({ type }) => type !== "text") + 1);
  const whole = textIn(closing).trim();
  const fenced = /```(?:json)?[ \t]*\r?\n(.*)\n```/s.exec(whole)?.[1];
  let firstError: unknown;
  for (const text of [whole, textIn(closing.slice(-1)), fenced ?? ""]) {
    try {
      const faults = validate(JSON.parse(text));
      // Parsing keeps only the last value of a repeated key, but the answer is printed as it was written.
      const repeated = repeatedKey(text);
      if (repeated !== undefined) faults.push(`the key ${JSON.stringify(repeated)} comes twice in one object`);
      return faults.length > 0 ? mismatch(`${faults.join("; ")}.`) : { text: compactJson(text, toJson) };
    } catch (error) {
      firstError ??= error;
    }
  }
  return mismatch(whole ? `it is not JSON (${messageOf(firstError)}).` : "it is empty.");
}

const mismatch = (faults: string): CheckedAnswer => ({
  mismatch: `The answer does not satisfy the schema: ${faults}`,
  repairRequest: `That answer does not satisfy the JSON Schema: ${faults}\nGive the whole answer again, corrected, as JSON alone. Do not repeat any action.`,
});
