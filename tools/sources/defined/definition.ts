// The code in this file runs beside a tool's own code: in a module's process, or in a program that uses the library.

import { success } from "../../../src/contract/call.ts";
import { type Fields, fieldsOf, isRecord } from "../../../src/contract/json.ts";
import type { ToolOutput } from "../../../src/contract/tool.ts";
import { describeIssues, invalidInput } from "../../common/invalid-input.ts";
import type { ToolContext } from "./define-tool.ts";
import { responseTo } from "./returned-value.ts";

/** `prepare` parses the input with the tool's own schema and returns its footprint. `run` makes the call. */
export interface ToolRequest {
  readonly type: "prepare" | "run";
  readonly tool: string;
  readonly input: unknown;
  readonly wantsValue?: boolean;
}

export const isDefinition = (value: unknown): value is Fields => isRecord(value) && typeof value.run === "function";

/** The parts of a definition that are data, as JSON, so that they can be sent to another process. */
export function describeDefinition(definition: Fields): string {
  const { run: _, footprint, input, ...rest } = definition;
  const standard = standardSchemaOf(input);
  if (!standard && isRecord(input) && Object.values(input).some(standardSchemaOf)) {
    throw new Error(`${definition.name}: give input as one schema, as in z.object({ … })`);
  }
  const missing = `${definition.name}: its input gives no JSON Schema. Use zod 4.2 or later`;
  const schema = standard && callMethod(standard.jsonSchema, "input", [{ target: "draft-2020-12" }], missing);
  return JSON.stringify({ ...rest, ...(standard ? { schema } : { input }), hasFootprint: footprint !== undefined });
}

/** Calls the definition's `footprint` or `run`. It rejects with whatever they throw. */
export async function respond(definition: Fields, request: ToolRequest, context: ToolContext): Promise<ToolOutput> {
  const standard = standardSchemaOf(definition.input);
  const parsed = standard ? await callMethod(standard, "validate", [request.input]) : { value: request.input };
  const { value: input, issues } = fieldsOf(parsed);
  if (Array.isArray(issues)) throw invalidInput(request.tool, describeIssues(issues));
  if (request.type === "prepare") {
    const footprint = definition.footprint === undefined ? {} : await callMethod(definition, "footprint", [input]);
    return success(JSON.stringify(footprint ?? null));
  }
  const output = await responseTo(await callMethod(definition, "run", [input, context]));
  return request.wantsValue ? output : { ...output, value: undefined };
}

function callMethod(owner: unknown, name: string, args: unknown[], missing = `${name} must be a function`): unknown {
  const method = fieldsOf(owner)[name];
  if (typeof method !== "function") throw new Error(missing);
  return method.apply(owner, args);
}

function standardSchemaOf(schema: unknown): Fields | undefined {
  const standard: unknown = Reflect.get(Object(schema), "~standard");
  return isRecord(standard) ? standard : undefined;
}
