import type { Tool as ToolParam, ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import type { JobTable } from "./background-job.ts";
import type { Call, CallId, Result } from "./call.ts";
import type { FileAccess } from "./changes.ts";
import type { DroppedFile, Footprint, Identities } from "./footprint.ts";
import type { ToolValue } from "./program.ts";

export type JsonSchema = { [keyword: string]: unknown };

/** Built-in, script, module, MCP and toolset tools all have this shape, so the scheduler treats them alike. */
export interface Tool {
  readonly name: string;
  readonly description: string;
  /** The schema that is sent to the API. `prepare` may validate the input against a stricter one. */
  readonly inputSchema: JsonSchema & { type: "object" };
  readonly strict?: boolean;
  /** Where the tool comes from, as `tools list` shows it: `built-in`, `mcp:files`. */
  readonly origin: string;
  /** The MCP server that it belongs to, and what that server tells a model about its tools. */
  readonly server?: { readonly name: string; readonly instructions?: string };
  /** The tool's footprint in a few words, as `tools list` shows it. */
  readonly touches: string;
  /** The resources that the user has declared for the tool, such as `host:{host}`. */
  readonly declaredResources?: readonly string[];
  /** Says why no call of the tool could start now, if that can be known without making one. */
  readonly whyCannotStart?: () => string | undefined;
  /** Some calls of the tool are observations and others are actions, depending on their input. */
  readonly footprintVaries?: boolean;
  /** Every valid call is an observation, so an invalid call does not cause later calls to be skipped. */
  readonly observesOnly?: boolean;
  /** The tool's observations only read files, so a later step is not skipped when one of them fails. */
  readonly readsFiles?: boolean;
  /** The model can read a saved output with it. Unless such a tool is on offer, the cut part of an output is dropped. */
  readonly readsSavedOutput?: boolean;
  /** The model may pass a list, and the tool then makes one child call for each item. */
  readonly takesList?: boolean;
  /** Tells the model which of the tool's calls overlap, and its limits. It is appended to the description. */
  readonly scheduling?: string;
  readonly limits?: ToolLimits;
  readonly usage?: ToolUsage;
  /** Waits until no conflicting call of another scheduler runs. It resolves to the function that lets those go on. */
  readonly lock?: (footprint: Footprint, identities: Identities) => Promise<() => void>;
  /** Overrides the default, by which actions ask and observations do not. */
  readonly approval?: Approval;
  /** The tool's running actions go on after a first interrupt, and stop at the second. */
  readonly outlastsInterrupt?: boolean;
  /** A program cannot call it. */
  readonly notInPrograms?: boolean;
  /** The toolset that defines this tool. A toolset's calls run in order, and stop at their first failure. */
  readonly toolset?: { readonly name: string; readonly skipText: string };
  /**
   * Validates the input and says what the call will do, without doing any of it. Throws on invalid input.
   * `earlier` has the preceding calls of the same reply. Read it before the first `await`, because it keeps growing.
   */
  prepare(input: unknown, earlier?: readonly Call[]): PreparedCall | Promise<PreparedCall>;
}

/** The tool's entry in a request's `tools`. */
export function definitionOf({ name, description, scheduling, inputSchema, strict }: Tool): ToolParam {
  const told = scheduling ? `${description.trimEnd()}\n${scheduling}` : description;
  return { name, description: told, input_schema: inputSchema, ...(strict && { strict }) };
}

/** Several tools with one definition in the API, such as the browser's. `close` ends what they share. */
export interface Toolset {
  readonly definition: ToolUnion;
  readonly tools: readonly Tool[];
  close(): Promise<void>;
}

export type Approval = "ask" | "never";

/** What a conversation has approved and is not asked about again, such as an origin or a script's new code. */
export interface Approvals {
  has(key: string): boolean;
  add(key: string): void;
}

/** The texts that the user's rules deny to a tool, for a tool that meets more of them than it can ask about. */
export interface DeniedTexts {
  readonly patterns: readonly string[];
  has(text: string): boolean;
}

export interface ToolLimits {
  readonly concurrency?: number;
  /** At most `calls` start within any `perMs`. */
  readonly rate?: { readonly calls: number; readonly perMs: number };
  readonly maxFailures?: number;
}

/** What counts toward a tool's limits. It belongs to the tool, so that every scheduler which runs the tool shares it. */
export class ToolUsage {
  /** This includes the overdue calls. */
  running = 0;
  /** When the latest calls started. */
  readonly starts: number[] = [];
  readonly overdue = new Set<OverdueCall>();
  /** The schedulers that have a call waiting, and want to know when there may be room. */
  readonly watchers = new Set<() => void>();
}

/** A call that has had its result, after a time-out, and whose work may still go on. */
export interface OverdueCall {
  /** The lock keys that it holds. */
  readonly holds: readonly string[];
  /** Resolves when it has ended, or has been waited for long enough. */
  readonly waitedFor: Promise<void>;
  isStuck: boolean;
}

export type PreparedCall = RunnableCall | FanOut;

/** What a call says about itself, for the scheduler and the policy. */
export interface CallDeclaration {
  readonly footprint: Footprint;
  /** What the pattern of a rule such as `shell(npm test*)` is matched against. The default is the footprint. */
  readonly target?: RuleTarget;
  readonly mentions?: readonly Mention[];
  /** Why the call needs consent although the model said that it only reads. The text follows the word "it". */
  readonly concern?: string;
  /** The call needs no question if the conversation's `Approvals` have this key. */
  readonly approvalKey?: string;
  /** Accepting edits would cover the call, if this machine had a sandbox with an overlay. */
  readonly lacksOverlay?: boolean;
  /** If the tool comes from a config above the workspace, that config's folder. The policy treats it as the workspace. */
  readonly folder?: string;
}

/** A call that does its own work. */
export interface RunnableCall extends CallDeclaration {
  readonly kind: "runnable";
  readonly summary: string;
  /** Declares the call again. This is needed if earlier calls can change what it touches, such as a glob's matches. */
  readonly redeclare?: () => CallDeclaration;
  /** Exactly what will run, for the gate. The default is the input as JSON. */
  readonly detail?: string;
  /** The call changes nothing except through `context.updateFile`, so the gate can run it on copies to show a diff. */
  readonly supportsDryRun?: boolean;
  /**
   * The call does no work itself, but supervises other conversations or a background job. Its footprint orders it
   * within its own batch and nowhere else. It takes no slot, and does not start before its reply is whole.
   */
  readonly onlySupervises?: true;
  /** Overrides the tool's `approval` for this call. */
  readonly approval?: Approval;
  /** The words of a command, any of which may name a file that a check wrote and the sandbox dropped. */
  readonly words?: readonly string[];
  /** Whether an action might use one of these dropped files without naming it. By default, all but file edits might. */
  readonly mayUse?: (dropped: readonly DroppedFile[]) => boolean;
  /** A thrown error becomes an error result. The call must end soon after `context.signal` aborts. */
  run(context: ToolContext): Promise<ToolOutput>;
}

export interface RuleTarget {
  /** Rules must allow every one of these. If there are none, no rule with a pattern allows the call. */
  readonly allow: readonly RuleText[];
  /** A rule that denies any one of these denies the call. */
  readonly deny: readonly string[];
}

/** What an allow rule sees of one part of a call, such as one command of a line. */
export interface RuleText {
  readonly text: string;
  /** Rules may match this instead, such as a command without `timeout`. */
  readonly shorter?: string;
  /** The words that a pattern has to spell out, such as `--force`. */
  readonly hazards?: readonly string[];
  /** The pattern that "always allow" offers. The default matches `text` alone, even if that holds a star. */
  readonly suggest?: string;
}

/** The rule pattern that matches this text alone. */
export const exactPattern = (text: string): string => text.replaceAll("*", "\\*");

/** A word that may name what a call reads, whatever its footprint says. */
export interface Mention {
  readonly path: string;
  /** The `text` in `RuleTarget.allow` that contains the word. */
  readonly by?: string;
  /** The word counts as a path only on this condition, so that `process.env` in `grep process.env` does not. */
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
   * The children of a `group` overlap whatever their footprints, and share one question. If one fails, the rest still run.
   */
  readonly list?: "step" | "group";
  /** Says what will run, for a group's question. It is given the indexes of the children that need consent. */
  readonly detail?: (indexes: readonly number[]) => string;
  fold(results: readonly Result[]): Result;
}

export interface ChildCall {
  readonly name: string;
  readonly input: unknown;
  /** Used in place of the named tool's `prepare`. If it throws, this child alone is invalid. */
  readonly prepare?: () => PreparedCall | Promise<PreparedCall>;
}

export interface ToolOutput extends Result {
  /** Cuts the text to about `limit` characters, and says how to get the rest. The default keeps both ends. */
  readonly shorten?: (limit: number) => string;
  /** Set if the work could not be stopped. The call counts toward its tool's limits until this resolves. */
  readonly stillRunning?: Promise<unknown>;
  /** Set if later actions must be skipped although the call succeeded. The text follows "the preceding call". */
  readonly holdsBack?: string;
  /** Later actions that might use these files are skipped, and a later read of one says that it is out of date. */
  readonly dropped?: readonly DroppedFile[];
  /** What a program gets, if `context.wantsValue` is set. The default is `valueOfText` of the whole text. */
  readonly value?: ToolValue;
  /** What the text says besides that value, such as a warning. The program's tally passes it on to the model. */
  readonly notes?: readonly string[];
}

export const DEFAULT_TIMEOUT_S = 120;

/** The user's tools cannot have these names, even when the built-in or server tool of that name is not on offer. */
export const RESERVED_NAMES = ["batch_tool", "delegate", "web_search", "web_fetch", "browser", "computer"];

/** The maximum length in characters of one result, and of a batch's results together. */
export const RESULT_LIMIT = 30_000;
export const BATCH_LIMIT = 200_000;

export interface ToolContext extends FileAccess {
  readonly callId: CallId;
  readonly turn: TurnScope;
  /** The same object for all the calls of one agent. */
  readonly agent?: object;
  readonly signal: AbortSignal;
  /** The real path of the workspace. */
  readonly root: string;
  /** For a check: the real paths of the files that other conversations have edited since it began. The set grows. */
  readonly editedByOthers?: ReadonlySet<string>;
  /** False for a secret, or a path that a rule keeps from `read_file`. A search leaves such files out. */
  maySearch(real: string): boolean;
  /** A new path for long output, which `read_file` reads without asking. It throws if that tool is not on offer. */
  outputPath(): string;
  /** A program has made the call. It needs the value whole, and without what is added for a model to read. */
  readonly wantsValue?: boolean;
  /** Runs code that calls the conversation's other tools. */
  runProgram(code: string): Promise<ToolOutput>;
  /** Shows the latest line of a call that is still running. */
  progress(line: string): void;
  /**
   * Asks for more than the call was approved for, such as an origin that a redirect leads to. Throws if denied.
   * In a toolset, rules judge it as a call to `member`.
   */
  confirm(target: string, detail: string, member?: string): Promise<void>;
  readonly approvals: Approvals;
}

/** What the batches of one user's turn have in common. */
export interface TurnScope {
  readonly interrupted: AbortSignal;
  readonly interruptedTwice: AbortSignal;
  /**
   * Returns a signal that aborts once a message of the user's is waiting to be sent. That message may forbid what the
   * model is about to do, so no action starts meanwhile. Tasks and programs share this with their conversation.
   */
  readonly messageQueued?: () => AbortSignal;
  /** Failures so far by tool name, for `max_failures`. */
  readonly failures: Map<string, number>;
  /** The reasons that hooks have given for ending the turn. Tasks share this list with their parent. */
  readonly hookStops?: string[];
  /** The conversation's background jobs. A batch that belongs to no conversation cannot start any. */
  readonly jobs?: JobTable;
}
