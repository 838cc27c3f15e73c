import type { CallId, CallInfo, Ending, Result } from "./call.ts";
import type { KnownFile, PathChange } from "./changes.ts";
import type { ConversationConsent } from "./gate.ts";
import type { Message, Prefix, RequestBody, RequestOptions } from "./model.ts";
import type { TaskEnding, TaskInfo } from "./task.ts";
import type { Usage } from "./usage.ts";

/** The port through which a conversation is saved. */
export interface Journal {
  /** Never throws. What cannot be written now is held, and written ahead of the next record. */
  append(record: JournalRecord): void;
  /** Resolves once everything appended is on the disk, and rejects if it cannot be. No action starts before that. */
  commit(): Promise<void>;
  /** Absent if the conversation is not saved. */
  readonly undo?: UndoCopies;
  /** Saves what the conversation now knows of a file, together with the next record. */
  noteFile(path: string, known: KnownFile): void;
  /** What the conversation knew of files when it was resumed or rewound, by their real paths. */
  knownFiles(): Iterable<readonly [string, KnownFile]>;
}

/** Where a conversation keeps the contents of the files that it changes. */
export interface UndoCopies {
  readonly folder: string;
  /** Stores a version of the file at `path`. If that fails, it throws what `cannotKeep` returns. */
  keep(path: string, digest: string, bytes: Buffer): Promise<void>;
  /** Tells the user that a change is held back for want of a copy, and returns the error for its call. */
  cannotKeep(error: unknown): Error;
}

/** The lines of a journal after its header. This is a stored format: docs/journal.md describes it. */
export type JournalRecord =
  | { readonly type: "turn" }
  | { readonly type: "turn_end"; readonly stopReason: string }
  /** From here on this prefix is sent, and the thinking blocks of earlier messages are not. */
  | { readonly type: "prefix"; readonly prefix: Prefix; readonly basis: PrefixBasis }
  | { readonly type: "message"; readonly message: Message }
  /** From here on these messages are sent in place of all earlier ones. */
  | { readonly type: "compaction"; readonly messages: readonly Message[] }
  /** The conversation went back to before this turn, counted from 1. These were its messages then, and now are again. */
  | { readonly type: "rewind"; readonly turn: number; readonly messages: readonly Message[] }
  | { readonly type: "request"; readonly options: RequestOptions }
  /** A request that is not made of the history: the one that asks for a summary. */
  | { readonly type: "side_request"; readonly body: RequestBody }
  | {
      readonly type: "reply";
      /** The API's, or `abandoned` for an attempt that failed or was interrupted. */
      readonly stopReason: string;
      readonly usage: Usage;
      readonly contextTokens?: number;
      readonly calls: number;
    }
  | { readonly type: "call"; readonly call: CallInfo }
  | { readonly type: "intent"; readonly id: CallId }
  | {
      readonly type: "result";
      readonly id: CallId;
      readonly status: Ending["status"];
      readonly result: Result;
      /** The last call that this one had to wait for. */
      readonly after?: CallId;
    }
  /** These paths are about to change. `command` marks all the changes of a `workspace-write` command. */
  | { readonly type: "changes"; readonly id: CallId; readonly command?: true; readonly changes: readonly PathChange[] }
  /** The call's latest changes have all been made, or none has. Without this record, any part of them may have been. */
  | { readonly type: "changes_end"; readonly id: CallId; readonly applied: boolean }
  /** What versions 1 and 2 have in place of those two. `before` and `after` are digests; `before` is null for a new file. */
  | {
      readonly type: "change";
      readonly id: CallId;
      readonly path: string;
      readonly before: string | null;
      readonly after: string;
      /** The folders that have to be made for a new file, the deepest first. */
      readonly folders?: readonly string[];
    }
  /** A hook has ended, after running for `ms`. Undo looks for the files that changed in that time. */
  | { readonly type: "hook"; readonly command: string; readonly ms: number }
  /** A background job has started, or the model has been told that it is over. */
  | { readonly type: "job"; readonly job: number; readonly status: "started" | "reported" }
  /** A note has told the model that the date is no longer the one in its system prompt. */
  | { readonly type: "date"; readonly date: string }
  /** From here on a chat has this mode, and these rules from the gate. */
  | ({ readonly type: "consent" } & ConversationConsent)
  | { readonly type: "task"; readonly task: TaskInfo }
  /** A record of the task with this id. A task's records make up a conversation of their own. */
  | { readonly type: "task_record"; readonly task: string; readonly record: JournalRecord }
  | { readonly type: "task_end"; readonly task: string; readonly ending: TaskEnding }
  /** The changes to these paths in this turn, counted from 1, have been reverted or given up on. */
  | {
      readonly type: "undo";
      readonly turn: number;
      readonly paths: readonly string[];
      /** The later turns that the user agreed to pass over, each as `CONVERSATION/TURN`. */
      readonly passed?: readonly string[];
    };

/** The user's choices that a system prompt was made from. While they stay the same, so does the prompt. */
export interface PrefixBasis {
  readonly batching: "ordered" | "independent" | "off";
  /** What a host has put in the place of the first sentence. */
  readonly opening?: string;
  /** The model has no tool for files or commands, and is told nothing of them. */
  readonly withoutWorkspace?: true;
  readonly instructions: string;
  readonly project: boolean;
  readonly readOnly?: true;
  /** The date that the prompt states. A new day does not change the prompt: a note tells the model instead. */
  readonly date?: string;
}

export const NO_JOURNAL: Journal = {
  append() {},
  async commit() {},
  noteFile() {},
  knownFiles: () => [],
};
