import type { CallInfo, Result } from "./call.ts";
import type { Emit } from "./event.ts";
import type { Journal } from "./journal.ts";
import type { TaskInfo } from "./task.ts";
import type { CallDeclaration, Tool } from "./tool.ts";

/** The port through which the user's hooks see each call. Its functions never reject. */
export interface CallHooks {
  /** Whether any hook runs before this call, or after it. */
  match(event: "PreToolUse" | "PostToolUse", subject: HookSubject): boolean;
  beforeCall(subject: HookSubject, signal: AbortSignal): Promise<HookAnswer>;
  afterCall(subject: HookSubject, result: Result, signal: AbortSignal): Promise<HookAnswer>;
}

/** The port through which they see the main conversation. */
export interface TurnHooks {
  /** Returns what the model should know at a start, after a resume or after a compaction, and otherwise nothing. */
  atSessionStart(signal: AbortSignal): Promise<readonly string[]>;
  /** Call this after a compaction, which counts as a start. */
  noteCompaction(): void;
  beforePrompt(prompt: string, signal: AbortSignal): Promise<HookAnswer>;
  /** `isContinued` says that a hook has already kept this turn going. */
  beforeStop(answer: string, isContinued: boolean, signal: AbortSignal): Promise<HookAnswer>;
}

export interface HookSubject {
  readonly call: CallInfo;
  readonly tool: Tool;
  readonly declaration: CallDeclaration;
  readonly task?: TaskInfo;
  readonly caller: HookCaller;
}

/** The conversation for which a hook runs. */
export interface HookCaller {
  readonly emit: Emit;
  readonly journal: Journal;
  /** Gets consent for running a hook's command. It is undefined if the command is refused without the user's answer. */
  confirm(command: string, detail: string, signal: AbortSignal): Promise<boolean | undefined>;
}

/** What the hooks of one event have said, taken together. */
export interface HookAnswer {
  /** Why the call or the prompt is refused, what is wrong with a result, or why the turn should go on. */
  readonly block?: string;
  /** Why the whole turn has to end. */
  readonly stop?: string;
  readonly permission?: { readonly decision: "allow" | "ask"; readonly reason?: string };
  /** The input with which the call runs instead. */
  readonly input?: unknown;
  /** The text that the model gets in place of the call's result. */
  readonly output?: string;
  /** What the model should be told besides. */
  readonly context: readonly string[];
}
