import * as z from "zod";
import { success } from "../src/contract/call.ts";
import type { Output, Task, Tool, ToolContext } from "../src/contract/tool.ts";

type Declared = Omit<Task, "kind" | "run">;

export interface BuiltIn<Shape extends z.ZodRawShape, Input = z.output<z.ZodObject<Shape>>>
  extends Pick<Tool, "name" | "description" | "touches" | "observesOnly"> {
  readonly input: Shape;
  /** What the call will touch and how it is shown, from its input alone. */
  declare(input: Input): Declared | Promise<Declared>;
  run(input: Input, context: ToolContext): Promise<string | Output>;
}

/** A built-in tool: sent as strict, and validated here all the same, since strict is no guarantee. */
export function defineTool<Shape extends z.ZodRawShape>(spec: BuiltIn<Shape>): Tool {
  const { input: shape, declare, run, ...about } = spec;
  const schema = z.strictObject(shape);
  const { $schema: _, ...inputSchema } = z.toJSONSchema(schema, {
    override({ jsonSchema }) {
      for (const keyword of REFUSED_WHEN_STRICT) delete jsonSchema[keyword];
    },
  });
  return {
    ...about,
    inputSchema: { ...inputSchema, type: "object" },
    strict: true,
    origin: "built-in",
    async prepare(raw) {
      const parsed = schema.safeParse(withoutNulls(raw));
      if (!parsed.success) {
        const problems = parsed.error.issues.map(({ path, message }) =>
          [path.join("."), message].filter(Boolean).join(": "),
        );
        throw new Error(`invalid input for ${spec.name}. ${problems.join("; ")}. Correct it and call again.`);
      }
      return {
        kind: "task",
        ...(await declare(parsed.data)),
        async run(context) {
          const output = await run(parsed.data, context);
          return typeof output === "string" ? success(output) : output;
        },
      };
    },
  };
}

const REFUSED_WHEN_STRICT = ["minimum", "maximum", "exclusiveMinimum", "minLength", "maxLength"];

// Models often spell an input that they leave out as null.
function withoutNulls(input: unknown): unknown {
  if (typeof input !== "object" || input === null || Array.isArray(input)) return input;
  return Object.fromEntries(Object.entries(input).filter(([, value]) => value !== null));
}
