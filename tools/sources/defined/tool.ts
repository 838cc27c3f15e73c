import * as z from "zod";
import { keyOf, parseWithFaults } from "../../../src/config/faults.ts";
import { description, inputs, toolName, toolSettings } from "../../../src/config/tool-schema.ts";
import { textOf } from "../../../src/contract/call.ts";
import { kindOf } from "../../../src/contract/footprint.ts";
import { DEFAULT_TIMEOUT_S, type ToolContext, type ToolOutput } from "../../../src/contract/tool.ts";
import { adaptSchema } from "../common/adapt-schema.ts";
import { footprintOf } from "../common/footprint.ts";
import { schemaOfInputs } from "../common/input.ts";
import { type UserTool, userTool } from "../common/source.ts";
import type { ToolRequest } from "./definition.ts";

const PREPARE_TIMEOUT_S = 10;
/** How long a call has to end once its signal has aborted. */
export const GRACE_MS = 1000;

/** Where a definition's functions run: in a module's process, or in this one. */
export interface ToolHost {
  readonly origin: string;
  /** The files of the tool's code. */
  readonly files: readonly string[];
  send(request: ToolRequest, options: SendOptions): Promise<ToolOutput>;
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
  const { name, description, hasFootprint, timeout_s: timeoutS = DEFAULT_TIMEOUT_S } = spec;
  if (hasFootprint && (spec.reads || spec.writes)) throw new Error("give footprint, or reads and writes, not both.");

  const askForFootprint = async (input: unknown): Promise<z.output<typeof footprintData>> => {
    const response = await host.send({ type: "prepare", tool: name, input }, { timeoutS: PREPARE_TIMEOUT_S });
    const { data } = footprintData.safeParse(dataOf(response));
    if (!data) throw new Error(`the footprint function of ${name} must return { reads, writes }, as lists of text.`);
    return data;
  };

  return userTool({
    name,
    description,
    origin: host.origin,
    schema: spec.schema ? adaptSchema(spec.schema) : schemaOfInputs(spec.input),
    settings: spec,
    files: host.files,
    async plan({ given, filled, footprint: declared }) {
      // A schema library fills in its own defaults. Its own checks run as part of the request for the footprint.
      const input = spec.schema ? given : filled;
      const stated = spec.schema || hasFootprint ? await askForFootprint(input) : {};
      const footprint = hasFootprint ? footprintOf(stated, host.files) : declared;
      const isAction = kindOf(footprint) !== "observation";
      return {
        footprint,
        async run(context) {
          const request = { type: "run", tool: name, input, wantsValue: context.wantsValue } as const;
          const output = await host.send(request, { timeoutS, context, isAction });
          if (output.isError && !output.stillRunning) throw new Error(textOf(output));
          return output;
        },
      };
    },
  });
}

/** Validates an object that a programmer wrote. The error names each key that is wrong. */
export function parseFields<Schema extends z.ZodType>(schema: Schema, fields: unknown): z.output<Schema> {
  const { success, data, faults } = parseWithFaults(schema, fields);
  if (success) return data;
  throw new Error(faults.map(({ path, text }) => `${keyOf(path) || "options"}: ${text}`).join(" "));
}

/** The JSON that a response holds. It throws if the response is an error. */
export function dataOf(response: ToolOutput): unknown {
  if (response.isError) throw new Error(textOf(response));
  return JSON.parse(textOf(response));
}
