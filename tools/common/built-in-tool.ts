import * as z from "zod";
import { success } from "../../src/contract/call.ts";
import { isRecord } from "../../src/contract/json.ts";
import type { RunnableCall, Tool, ToolContext, ToolOutput } from "../../src/contract/tool.ts";
import { describeIssues, invalidInput } from "./invalid-input.ts";

type Declared = Omit<RunnableCall, "kind" | "run">;

interface BuiltIn<Shape extends z.ZodRawShape, Input = z.output<z.ZodObject<Shape>>>
  extends Omit<Tool, "inputSchema" | "origin" | "prepare"> {
  readonly input: Shape;
  /** Returns the call's footprint and summary, from its input alone. */
  declare(input: Input): Declared | Promise<Declared>;
  run(input: Input, context: ToolContext): Promise<string | ToolOutput>;
}

/** Builds a tool from a zod input and a `run` function. */
export function builtInTool<Shape extends z.ZodRawShape>(spec: BuiltIn<Shape>): Tool {
  const { input: shape, declare, run, ...about } = spec;
  const { inputSchema, parse } = builtInInput(spec.name, shape);
  return {
    strict: true,
    ...about,
    inputSchema,
    origin: "built-in",
    async prepare(raw) {
      const input = parse(raw);
      return {
        kind: "runnable",
        ...(await declare(input)),
        async run(context) {
          const output = await run(input, context);
          return typeof output === "string" ? success(output) : output;
        },
      };
    },
  };
}

/** Builds the strict schema and the parser of an input. We validate locally too, since strict is no guarantee. */
export function builtInInput<Shape extends z.ZodRawShape>(
  name: string,
  shape: Shape,
): { inputSchema: Tool["inputSchema"]; parse(raw: unknown): z.output<z.ZodObject<Shape>> } {
  const schema = z.strictObject(shape);
  const { $schema: _, ...inputSchema } = z.toJSONSchema(schema, {
    override({ jsonSchema }) {
      for (const keyword of REFUSED_WHEN_STRICT) delete jsonSchema[keyword];
    },
  });
  return {
    inputSchema: { ...inputSchema, type: "object" },
    parse(raw) {
      const parsed = schema.safeParse(withoutNulls(raw));
      if (parsed.success) return parsed.data;
      throw invalidInput(name, describeIssues(parsed.error.issues));
    },
  };
}

const REFUSED_WHEN_STRICT = ["minimum", "maximum", "exclusiveMinimum", "minLength", "maxLength"];

// Models often spell an input that they leave out as null.
function withoutNulls(input: unknown): unknown {
  if (!isRecord(input)) return input;
  return Object.fromEntries(Object.entries(input).filter(([, value]) => value !== null));
}
