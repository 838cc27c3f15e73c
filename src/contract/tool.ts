import type { Tool as ToolParam, ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import type { Call, CallId, Result } from "./call.ts";
import type { FileAccess } from "./file-access.ts";
import type { Footprint } from "./footprint.ts";
import type { TurnScope } from "./turn-scope.ts";

export type JsonSchema = { [keyword: string]: unknown };

/** Built-in, script, module, MCP and toolset tools all take this shape, and nothing downstream asks which it is. */
export interface Tool {
  readonly name: string;
  readonly description: string;
  /** The schema that the API is sent. `prepare` may hold the input to a stricter one. */
  readonly inputSchema: JsonSchema & { type: "object" };
  readonly strict?: boolean;
  /** Where it comes from, for people: `built-in`, `mcp:files`. */
  readonly origin: string;
  /** The MCP server that it belongs to, and what that server tells a model about its tools. */
  readonly server?: { readonly name: string; readonly instructions?: string };
  /** Its footprint in a few words, for people. */
  readonly touches: string;
  /** Only a call's input tells whether the call observes or acts. */
  readonly footprintVaries?: boolean;
  /** Every valid call is an observation, so an invalid one holds nothing back either. */
  readonly observesOnly?: boolean;
  /** Its observations only look at files, so no later step of a plan depends on their success. */
  readonly readsFiles?: boolean;
  /** The model can read a saved output with it. Unless such a tool is on offer, the cut part of an output is dropped. */
  readonly readsSavedOutput?: boolean;
  /** The model passes it a list, for which it makes one call an item. */
  readonly takesList?: boolean;
  /** Sent after the description: which of its calls overlap, and its limits. */
  readonly scheduling?: string;
  readonly limits?: ToolLimits;
  /** Overrides the default, by which actions ask and observations do not. */
  readonly approval?: Approval;
  /** Its running actions may finish after a first interrupt. */
  readonly outlastsInterrupt?: boolean;
  /** Its calls run in order with the toolset's others, and stop at their first failure. It has no definition of its own. */
  readonly toolset?: { readonly name: string; readonly skipText: string };
  /**
   * Validates the input and says what the call will do, without doing any of it. Throws on invalid input.
   * `earlier` has the calls ahead of it in the same reply, until the first await.
   */
  prepare(input: unknown, earlier?: readonly Call[]): PreparedCall | Promise<PreparedCall>;
}

/** What a request says of a tool. */
export function definitionOf({ name, description, scheduling, inputSchema, strict }: Tool): ToolParam {
  const told = scheduling ? `${description.trimEnd()}\n${scheduling}` : description;
  return { name, description: told, input_schema: inputSchema, ...(strict && { strict }) };
}

/** Tools that the API defines as one, such as the browser's, and that share something that has to be closed. */
export interface Toolset {
  readonly definition: ToolUnion;
  readonly tools: readonly Tool[];
  close(): Promise<void>;
}

export type Approval = "ask" | "never";

export interface ToolLimits {
  readonly concurrency?: number;
  /** At most `calls` start within any `perMs`. */
  readonly rate?: { readonly calls: number; readonly perMs: number };
  readonly maxFailures?: number;
}

export type PreparedCall = RunnableCall | FanOut;

/** What a call says about itself, for the scheduler and the policy. */
export interface CallDeclaration {
  readonly footprint: Footprint;
  /** What the pattern of a rule such as `shell(npm test*)` is matched against. The default is the footprint. */
  readonly target?: RuleTarget;
  readonly mentions?: readonly Mention[];
  /** Why it asks although the model said that it need not. It completes "it …". */
  readonly concern?: string;
  /** For a tool of a project config above the workspace: the config's folder, which counts as the workspace. */
  readonly folder?: string;
}

/** A call that does its own work. */
export interface RunnableCall extends CallDeclaration {
  readonly kind: "runnable";
  readonly summary: string;
  /** Declares the call anew. A call has this if earlier calls can change its meaning, as they can a glob's. */
  readonly redeclare?: () => CallDeclaration;
  /** Exactly what will run, for the gate. The default is the input as JSON. */
  readonly detail?: string;
  /** It changes nothing except through `context.updateFile`, so the gate can run it on copies to show a diff. */
  readonly supportsDryRun?: boolean;
  /**
   * The call only runs other conversations, as `delegate` does. Its footprint orders it within its own batch and
   * nowhere else. It takes no slot, and does not start before its reply is whole.
   */
  readonly runsConversations?: true;
  /** Overrides the tool's `approval` for this call. */
  readonly approval?: Approval;
  /** What it throws becomes an error result. It must end soon after `context.signal` aborts. */
  run(context: ToolContext): Promise<ToolOutput>;
}

export interface RuleTarget {
  /** Rules must allow every one of these. Absent when no pattern can vouch for the call. */
  readonly allow?: readonly string[];
  /** For some of the `allow` texts, a shorter one that rules may match instead, such as a command without `timeout`. */
  readonly shorter?: Readonly<Record<string, string>>;
  /** The `allow` texts that no pattern with a wildcard covers, because one of their flags can do anything. */
  readonly exactOnly?: readonly string[];
  /** A rule that denies any one of these denies the call. */
  readonly deny: readonly string[];
  /** The patterns that "always allow" offers. */
  readonly suggest: readonly string[];
}

/** The rule pattern that matches this text alone. */
export const exactPattern = (text: string): string => text.replaceAll("*", "\\*");

/** A word that may name what a call reads, whatever its footprint says. */
export interface Mention {
  readonly path: string;
  /** The text of `allow` that it stands in. */
  readonly by?: string;
  /** Otherwise it is just a word, as in `npm run build` or `grep process.env`. */
  readonly onlyIf?: "exists" | "is-file";
}

/** A call that stands for several, each of which is validated, gated and scheduled on its own. */
export interface FanOut {
  readonly kind: "fan-out";
  readonly summary: string;
  readonly children: readonly ChildCall[];
  /**
   * Set if the children come from one list of values.
   * The children of a `step` wait for the batch's earlier calls, except file reads, and are held back if one failed.
   * The children of a `group` overlap whatever their footprints, hold none of each other back, and share one question.
   */
  readonly list?: "step" | "group";
  /** For a group's question: what will run, given the places of the children that need consent. */
  readonly detail?: (places: readonly number[]) => string;
  fold(results: readonly Result[]): Result;
}

export interface ChildCall {
  readonly name: string;
  readonly input: unknown;
  /** Used in place of the named tool's `prepare`. If it throws, this child alone is invalid. */
  readonly prepare?: () => PreparedCall | Promise<PreparedCall>;
}

export interface ToolOutput extends Result {
  /** Its text in about `limit` characters, saying how to get the rest. The default keeps both ends and saves the whole. */
  readonly shorten?: (limit: number) => string;
  /** Set if the call holds later actions back although it succeeded. It completes "the preceding call …". */
  readonly holdsBack?: string;
}

export const DEFAULT_TIMEOUT_S = 120;

/** Names that are ours or the server's, though not always on offer. */
export const RESERVED_NAMES = ["batch_tool", "delegate", "web_search", "web_fetch", "browser", "computer"];

/** The most characters that the model is sent of one result, and of a batch's results together. */
export const RESULT_LIMIT = 30_000;
export const BATCH_LIMIT = 200_000;

export interface ToolContext extends FileAccess {
  readonly callId: CallId;
  readonly turn: TurnScope;
  readonly signal: AbortSignal;
  /** The real path of the workspace. */
  readonly root: string;
  /** For a check: the real paths of the files that other conversations have edited since it began. The set grows. */
  readonly editedByOthers?: ReadonlySet<string>;
  /** False for a secret, or a path that a rule keeps from `read_file`. A search leaves such files out. */
  maySearch(real: string): boolean;
  /** A new path for long output, which `read_file` reads without asking. It throws if that tool is not on offer. */
  outputPath(): string;
  /** Shows the latest line of a call that is still running. */
  progress(line: string): void;
  /**
   * Asks for more than the call was approved for, such as an origin that a redirect leads to. Throws if denied.
   * In a toolset, rules judge it as a call to `member`.
   */
  confirm(target: string, detail: string, member?: string): Promise<void>;
}
