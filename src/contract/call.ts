import type { BrowserStateBlockParam, TextBlockParam } from "@anthropic-ai/sdk/resources/messages";
import type { Footprint } from "./footprint.ts";
import type { MediaBlock } from "./media.ts";
import type { CallState as StateFields } from "./published.ts";

export type CallId = string;

/** One use of a tool, as the model asked for it. */
export interface Call {
  readonly id: CallId;
  readonly name: string;
  readonly input: unknown;
  /** Set for a member of the browser or computer toolset. */
  readonly toolset?: string;
}

/** A call as it is shown to people. */
export interface CallInfo extends Call {
  /** The main argument: a path, a command, a host. */
  readonly summary: string;
  /** Absent when the call does not run here: a server tool, or one that fans out into children. */
  readonly footprint?: Footprint;
  /** The call changes files only through `updateFile`, so `undo` reverts all that it does. */
  readonly undoable?: true;
  /** The program, `batch_tool` or `each` call that this one is a child of. */
  readonly parent?: CallId;
  /** The call is a read that a copy of a program made, to find out what to ask about. */
  readonly rehearsal?: true;
}

/** A program runs from its start to its end, and its calls are its children. */
export const isProgram = ({ footprint }: CallInfo): boolean => footprint?.role === "program";

export type ResultBlock = TextBlockParam | MediaBlock | BrowserStateBlockParam;

/** What the model is told about a call. */
export interface Result {
  readonly content: readonly ResultBlock[];
  readonly isError: boolean;
}

export type Denier = "user" | "rule" | "read-only" | "hook" | "nobody";

export interface Refusal {
  readonly by: Denier;
  /** The `--allow` rules that would have let the call run, if there are any. */
  readonly rules: readonly string[];
  /** `--accept-edits` would have let it run. */
  readonly isEdit?: boolean;
}

/** How a call ended. Only `done` counts as success. */
export type Ending =
  | { readonly status: "done" | "failed"; readonly result: Result; readonly ms: number }
  | { readonly status: "skipped"; readonly result: Result; readonly cause?: CallId }
  | ({ readonly status: "denied"; readonly result: Result } & Refusal);

export type CallState =
  /** `on` has calls of its own batch. If it is empty, the call waits for its reply, a slot or another conversation. */
  | { readonly status: "waiting"; readonly on: readonly CallId[] }
  | { readonly status: "asking" }
  | { readonly status: "running" }
  | Ending;

export const success = (text: string): Result => ({ content: [{ type: "text", text }], isError: false });
export const failure = (text: string): Result => ({ content: [{ type: "text", text }], isError: true });
export const notExecuted = (why: string): Result => failure(`Not executed: ${why}`);

export function textOf({ content }: Pick<Result, "content">): string {
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}

/** The name by which people and rules know a tool, such as `shell` or `browser.navigate`. */
export function toolLabel({ name, toolset }: Pick<Call, "name" | "toolset">): string {
  return toolset ? `${toolset}.${name}` : name;
}

export const hasEnded = (state: CallState): state is Ending => "result" in state;

/** A call's state as JSON output spells it. */
export function stateFields(state: CallState): StateFields {
  if (!hasEnded(state)) return { status: state.status, ...(state.status === "waiting" && { on: state.on }) };
  const { status, result } = state;
  return {
    status,
    is_error: result.isError,
    output: textOf(result),
    ...("ms" in state && { ms: Math.round(state.ms) }),
  };
}
