import type { Step } from "./changes.ts";

/** How a running tool reaches files. */
export interface FileAccess {
  /** The real path that a path from the model names. */
  resolve(path: string): string;
  /** Replaces a file's bytes (`undefined`: there is no such file yet), so that it can be previewed and undone. */
  updateFile(path: string, change: (before: Buffer | undefined) => Buffer, options?: UpdateOptions): Promise<void>;
  /** Makes all of a command's changes and records them. If it throws, it has made none, unless its error says so. */
  applyChanges(steps: readonly Step[]): Promise<void>;
  /** Says why a `workspace-write` command may not change this real path, if it may not. The text follows the word "it". */
  whyCommandMayNotChange(real: string, facts?: { isLink?: boolean }): string | undefined;
  /** Records what `run` does to the files at these real paths as this call's own edits. It is for a formatter's hook. */
  recordOutsideChange<T>(reals: readonly string[], run: () => Promise<T>): Promise<{ value: T; changed: string[] }>;
  /** Whether the conversation or one of its tasks has changed the file at this real path, by an edit or a command. */
  hasWritten(real: string): boolean;
  /**
   * Call this just before reading a file for the model, or on finding that it does not exist. Call the function that it
   * returns once the read has succeeded, with the lines that were shown; the default is all of them.
   */
  beginRead(path: string): (lines?: LineRange) => void;
}

export interface UpdateOptions {
  /** The encoding in which the diff is shown. */
  readonly encoding?: string;
  /** The new bytes are not derived from the old, so the update is refused if someone else has changed the file. */
  readonly overwrites?: boolean;
  /** Ends the wait for a file that another agent is changing. */
  readonly signal?: AbortSignal;
}

/** Lines are counted from 1, and both ends are included. A `last` of null stands for the end of the file. */
export type LineRange = readonly [first: number, last: number | null];

/** What a conversation knows of one file. This is a stored format: docs/journal.md describes it. */
export interface KnownFile {
  /** The digest of the contents that the conversation last read or wrote. It is null if there was no such file. */
  readonly digest: string | null;
  /** The conversation has changed the file at some time. */
  readonly written?: true;
  /** Someone else has changed the file to this digest, and the conversation has read only these lines of it since. */
  readonly reread?: { readonly digest: string | null; readonly lines: readonly LineRange[] };
}
