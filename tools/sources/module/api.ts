/** What a tool module imports from "parallel-agent". It imports nothing, so that its types stand alone. */

/** The JSON Schema of one input. An input is required unless it has a default, which may be null. */
export interface InputSchema {
  readonly type?: "string" | "number" | "integer" | "boolean" | "array" | "object" | "null" | readonly string[];
  readonly description?: string;
  readonly default?: unknown;
  readonly enum?: readonly unknown[];
  readonly items?: InputSchema;
  readonly [keyword: string]: unknown;
}

/** An object schema of a library that implements Standard Schema with JSON Schema output, such as zod 4.2 and later. */
export interface StandardSchema<Output = unknown> {
  readonly "~standard": { readonly vendor: string; readonly types?: { readonly output: Output } | undefined };
}

export type Inputs = StandardSchema | Readonly<Record<string, InputSchema>>;

export type InputOf<Schema> =
  Schema extends StandardSchema<infer Output>
    ? Output
    : {
        -readonly [Name in keyof Schema]:
          | ValueOf<Schema[Name]>
          | (Schema[Name] extends { default: null } ? undefined : never);
      };

type ValueOf<Schema> = Schema extends { enum: readonly (infer Value)[] }
  ? Value
  : Schema extends { type: "array"; items: infer Item }
    ? ValueOf<Item>[]
    : Schema extends { type: infer Name extends keyof Kinds }
      ? Kinds[Name]
      : unknown;

interface Kinds {
  string: string;
  number: number;
  integer: number;
  boolean: boolean;
  array: unknown[];
  object: Record<string, unknown>;
  null: null;
}

/** With `writes`, a call is an action. With `reads` alone, it is an observation. With neither, it runs alone. */
export interface Footprint {
  readonly reads?: readonly string[];
  readonly writes?: readonly string[];
}

export interface ToolContext {
  /** Aborts on a time-out or an interrupt. */
  readonly signal: AbortSignal;
  /** The real path of the workspace, which is also the current folder. */
  readonly workspace: string;
  /** Shows a line beside the running call. */
  progress(line: string): void;
}

export interface ToolDefinition<Schema extends Inputs = Inputs> extends Footprint {
  readonly name: string;
  /** What it does, when to use it, when not to, and what its inputs mean. */
  readonly description: string;
  readonly input?: Schema;
  /** In place of the templates in `reads` and `writes`, such as `order:{id}`. It must change nothing. */
  footprint?(input: InputOf<Schema>): Footprint | Promise<Footprint>;
  /** The input for which the model passes a list. `run` gets one value at a time. */
  readonly each?: string;
  readonly concurrency?: number;
  /** Such as `5/s`, `30/min` or `2/10s`. */
  readonly rate?: string;
  readonly max_failures?: number;
  readonly timeout_s?: number;
  readonly approval?: "ask" | "never";
  readonly strict?: boolean;
  /** Text is sent as it is, a Uint8Array as an image, and anything else as JSON. What it throws fails the call. */
  run(input: InputOf<Schema>, context: ToolContext): unknown;
}

export function defineTool<const Schema extends Inputs = Record<never, never>>(
  tool: ToolDefinition<Schema>,
): ToolDefinition<Schema> {
  return tool;
}

/** A path in a footprint. A folder covers all below it. */
export const file = (path: string): string => `file:${path}`;
