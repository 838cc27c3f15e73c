// Tool modules and users of the library both get this file from "parallel-agent". It imports nothing, so that it loads
// quickly and its published types need no other package.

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

/** The type of the input that `run` gets. */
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
  /** What a call looks at: `file:{path}` for a file or folder, or any key such as `order:{id}`. */
  readonly reads?: readonly string[];
  /** What a call changes, in the same form as `reads`. */
  readonly writes?: readonly string[];
}

export interface ToolContext {
  /** Aborts on a time-out or an interrupt. Pass it on to whatever the tool waits for. */
  readonly signal: AbortSignal;
  /** The real path of the workspace. Relative paths in a footprint start from there. */
  readonly workspace: string;
  /** Shows a line beside the running call. */
  progress(line: string): void;
}

export interface ToolDefinition<Schema extends Inputs = Inputs> extends Footprint {
  /** Up to 64 ASCII letters, digits, `_` and `-`. */
  readonly name: string;
  /** What it does, when to use it, when not to, and what its inputs mean. */
  readonly description: string;
  /** A JSON Schema for each input, or one schema such as `z.object({ … })`. */
  readonly input?: Schema;
  /** Works out `reads` and `writes` when templates are not enough. It runs before approval, so it must change nothing. */
  footprint?(input: InputOf<Schema>): Footprint | Promise<Footprint>;
  /** The input for which the model passes a list. `run` gets one value at a time. */
  readonly each?: string;
  /** The most calls of this tool that run at once. */
  readonly concurrency?: number;
  /** The most calls that start in a time, such as `5/s`, `30/min` or `2/10s`. */
  readonly rate?: string;
  /** After this many failures in one turn, the tool's remaining calls are skipped. */
  readonly max_failures?: number;
  /** The seconds after which a call fails and its signal aborts. The default is 120. */
  readonly timeout_s?: number;
  /** By default, actions ask and observations do not. */
  readonly approval?: "ask" | "never";
  /** Makes the API hold the model to the input's schema. The input is validated here in any case. */
  readonly strict?: boolean;
  /** Returns text, bytes, a `Response` or a value to send as JSON. A throw or an HTTP error status fails the call. */
  run(input: InputOf<Schema>, context: ToolContext): unknown;
}

/** Defines a tool, for a tool module, `createAgent` or `runBatch`. It infers the type of `run`'s input. */
export function defineTool<const Schema extends Inputs = Record<never, never>>(
  tool: ToolDefinition<Schema>,
): ToolDefinition<Schema> {
  return tool;
}

/** Names a path in a footprint. A folder covers everything below it. */
export const file = (path: string): string => `file:${path}`;
