import * as z from "zod";
import { faultsOf, keyOf } from "../../../src/config/faults.ts";
import { description, inputs, templateFaults, toolName, toolSettings } from "../../../src/config/tool-schema.ts";
import { failure, success } from "../../../src/contract/call.ts";
import { tryParseJson } from "../../../src/contract/errors.ts";
import { kindOf } from "../../../src/contract/footprint.ts";
import { type ToolValue, VALUE_IS_MEDIA } from "../../../src/contract/program.ts";
import { DEFAULT_TIMEOUT_S, type ToolContext } from "../../../src/contract/tool.ts";
import { propertiesOf } from "../../../src/schema/subschemas.ts";
import { validatorFor } from "../../../src/schema/validator.ts";
import { imageOrNote } from "../../common/image.ts";
import { adaptSchema } from "../common/adapt-schema.ts";
import { footprintOf, literalFootprint } from "../common/footprint.ts";
import { checkInput, objectSchema, summaryOf, withDefaults } from "../common/input.ts";
import { fieldsFromSettings, limitsText, sharingText, type UserTool } from "../common/source.ts";
import type { ToolRequest } from "./definition.ts";
import type { ToolResponse } from "./returned-value.ts";

const PREPARE_TIMEOUT_S = 10;
/** How long a call has to end once its signal has aborted. */
export const GRACE_MS = 1000;

/** Where a definition's functions run: in a module's process, or in this one. */
export interface ToolHost {
  readonly origin: string;
  /** The files of the tool's code. */
  readonly files: readonly string[];
  send(request: ToolRequest, options: SendOptions): Promise<ToolResponse>;
}

export interface SendOptions {
  readonly timeoutS: number;
  /** Only a `run` request has these. */
  readonly context?: ToolContext;
  readonly isAction?: boolean;
}

const definitionData = z.strictObject({
  name: toolName,
  description,
  input: inputs.optional(),
  /** It takes the place of `input` when that is a schema from a library such as zod. */
  schema: z.looseObject({}).optional(),
  hasFootprint: z.boolean(),
  ...toolSettings.shape,
});
const footprintData = z.strictObject({ reads: z.array(z.string()).optional(), writes: z.array(z.string()).optional() });

/** Makes a tool from what `describeDefinition` gave. It throws if the definition is malformed. */
export function definedTool(data: unknown, host: ToolHost): UserTool {
  const spec = parseFields(definitionData, data);
  const { name, schema, hasFootprint, timeout_s: timeoutS = DEFAULT_TIMEOUT_S } = spec;
  const plain = objectSchema(spec.input);
  const adapted = schema
    ? adaptSchema(schema)
    : { sent: plain, flat: plain, validate: validatorFor(plain), restore: (raw: unknown) => raw };
  const names = Object.keys(propertiesOf(adapted.flat));
  const [fault] = templateFaults(spec, names);
  if (fault) throw new Error(`${keyOf(fault.path)}: ${fault.message}`);
  if (hasFootprint && (spec.reads || spec.writes)) throw new Error("give footprint, or reads and writes, not both.");

  const askForFootprint = async (input: unknown): Promise<z.output<typeof footprintData>> => {
    const response = await host.send({ type: "prepare", tool: name, input }, { timeoutS: PREPARE_TIMEOUT_S });
    const { data } = footprintData.safeParse(JSON.parse(responseText(response)));
    if (!data) throw new Error(`the footprint function of ${name} must return { reads, writes }, as lists of text.`);
    return data;
  };

  return {
    name,
    description: spec.description,
    inputSchema: adapted.sent,
    origin: host.origin,
    ...fieldsFromSettings(spec),
    ...(hasFootprint && {
      touches: "as its footprint function says",
      footprintVaries: true,
      scheduling: sharingText("a resource") + limitsText(spec),
    }),
    async prepare(raw) {
      const given = checkInput(name, adapted.restore(raw), adapted.validate);
      const filled = withDefaults(given, adapted.flat);
      // A schema library fills in its own defaults. Its own checks run as part of the request for the footprint.
      const input = schema ? given : filled;
      const stated = schema || hasFootprint ? await askForFootprint(input) : {};
      const footprint = hasFootprint
        ? literalFootprint(stated, host.files)
        : footprintOf(spec, names, filled, host.files);
      return {
        kind: "runnable",
        summary: summaryOf(given, adapted.flat, spec.each),
        footprint,
        async run(context) {
          const isAction = kindOf(footprint) !== "observation";
          const response = await host.send({ type: "run", tool: name, input }, { timeoutS, context, isAction });
          if (response.type === "error" && response.stillRunning)
            return { ...failure(response.message), stillRunning: response.stillRunning };
          if (response.type === "image")
            return { content: [await imageOrNote(response.base64)], isError: false, value: VALUE_IS_MEDIA };
          return {
            ...success(responseText(response)),
            value: context.wantsValue ? returnedValue(response) : undefined,
          };
        },
      };
    },
  };
}

/** A program gets what `run` returned, so a number stays a number and a text is not parsed. */
function returnedValue(response: ToolResponse): ToolValue | undefined {
  if (response.type !== "value" || !response.form) return undefined;
  const { value, form } = response;
  if (form === "text") return { text: value };
  return value !== "" && tryParseJson(value) === undefined ? { missing: value } : { json: value || "null" };
}

/** Validates an object that a programmer wrote. The error names each key that is wrong. */
export function parseFields<Schema extends z.ZodType>(schema: Schema, fields: unknown): z.output<Schema> {
  const parsed = schema.safeParse(fields, { reportInput: true });
  if (parsed.success) return parsed.data;
  const faults = faultsOf(parsed.error.issues, schema);
  throw new Error(faults.map(({ path, text }) => `${keyOf(path) || "options"}: ${text}`).join(" "));
}

/** The text of a response. It throws if the response is an error. */
export function responseText(response: ToolResponse): string {
  if (response.type === "error") throw new Error(response.message);
  return response.type === "value" ? response.value : "";
}
