// The record of changes. Edits and commands write it, and undo, diffs, tasks' reports and crash recovery read it.
import type { Stats } from "node:fs";
import { dirname, resolve } from "node:path";
import type { CallId } from "./call.ts";
import type { JournalRecord } from "./journal.ts";

/** What is at a path, or null if nothing is. This is a stored format: docs/journal.md describes it. */
export type PathState =
  | null
  /** An edit leaves the mode alone, and so records none. Journals before version 3 have no `size` either. */
  | ({ readonly kind: "file"; readonly digest: string; readonly size?: number } & Metadata)
  | { readonly kind: "link"; readonly target: string }
  /** The folder itself. Each entry in it has a change of its own. */
  | ({ readonly kind: "folder" } & Metadata)
  /** A large folder of dependencies or builds, with all that is in it. `copy` names it in the undo folder. */
  | { readonly kind: "tree"; readonly copy: string };

interface Metadata {
  readonly mode?: number;
  /** For what a command deleted or moved away: the name under which the undo folder keeps its owner, ACL and the like. */
  readonly attributes?: string;
}

/** `path` is absolute, and no folder above it is a symlink. */
export interface PathChange {
  readonly path: string;
  readonly before: PathState;
  readonly after: PathState;
}

/** A change that is about to be made. */
export interface Step extends PathChange {
  /** The stats of the path when it was found to be in the state `before`. */
  readonly found: Stats | undefined;
  /** Where the contents of the file or tree in `after` are, or where the tree in `before` is to be moved. */
  readonly copy?: string;
  /** An empty file or folder with the attributes for `after`. By default, a file keeps those of the one it replaces. */
  readonly attributesFrom?: string;
  /** The modification time for the file in `after`. The default is now, so that build tools notice the change. */
  readonly mtimeMs?: number;
}

/** A change that can be shown. */
export interface ReadableChange extends PathChange {
  /** The bytes of the file on that side. It is undefined if that side is no file, or if no copy of it is kept. */
  read(side: "before" | "after"): Promise<Buffer | undefined>;
}

export interface RecordedChange extends PathChange {
  /** Counted from 1. */
  readonly turn: number;
  /** The id of a task's call begins with the task's id and a slash. */
  readonly call: CallId;
  readonly at: number;
  /** A `workspace-write` command made it, together with the call's other changes. */
  readonly byCommand: boolean;
  /** False if the agent stopped between recording the change and confirming it, so that it may not have been made. */
  isCertain: boolean;
}

/** What happened to one file, for people to read. */
export interface FileDiff {
  readonly path: string;
  /** Anything but a change of lines, such as `new`, `deleted` or `binary`. */
  readonly notes: readonly string[];
  /** Absent if the file is not text, or was not compared. */
  readonly hunks?: string;
  /** The file comes after the limit on how much is compared. */
  readonly isSkipped?: true;
}

/** The net change of a conversation or of one turn. */
export interface ChangeReport {
  readonly title: string;
  readonly files: readonly FileDiff[];
  /** What the reader should know besides, such as that a command's changes are not recorded. */
  readonly remarks: readonly string[];
}

/** Whether two states agree in all that both of them record. */
export function isSameState(a: PathState, b: PathState): boolean {
  if (!a || !b) return a === b;
  if (a.kind === "tree" || b.kind === "tree") return isFolder(a) && isFolder(b);
  if (a.kind === "link" || b.kind === "link") return a.kind === "link" && b.kind === "link" && a.target === b.target;
  if (a.mode !== undefined && b.mode !== undefined && a.mode !== b.mode) return false;
  return a.kind === "file" ? b.kind === "file" && a.digest === b.digest : b.kind === "folder";
}

export const isFolder = (state: PathState): boolean => state?.kind === "folder" || state?.kind === "tree";

export const digestIn = (state: PathState): string | null => (state?.kind === "file" ? state.digest : null);

/** The folders that have one of these paths below them. */
export function foldersAbove(paths: Iterable<string>): Set<string> {
  const folders = new Set<string>();
  for (const path of paths)
    for (let folder = dirname(path); !folders.has(folder); folder = dirname(folder)) folders.add(folder);
  return folders;
}

/** The changes that a list for people names. A folder that came or went with the files in it is left out. */
export function worthNaming<T extends PathChange>(changes: readonly T[]): T[] {
  const implied = foldersAbove(changes.map(({ path }) => path));
  return changes.filter(({ path, before, after }) => (before && after) || !implied.has(path));
}

/** Follows a conversation's records, and knows which changes it and its tasks have made that are not undone. */
export class ChangeLog {
  readonly #changes = new Set<RecordedChange>();
  /** For each call, the changes that it has recorded and not yet confirmed. */
  readonly #unconfirmed = new Map<CallId, { changes: RecordedChange[]; isOldFormat: boolean }>();
  readonly #root: string;
  readonly #locate: (path: string) => string;
  #turn = 0;

  /** `locate` says where a recorded path is today, if the workspace has moved. */
  constructor(root: string, locate = (path: string): string => path) {
    this.#root = root;
    this.#locate = locate;
  }

  /** In the order in which they were made. */
  get changes(): RecordedChange[] {
    return [...this.#changes];
  }

  take(entry: JournalRecord & { readonly at?: number }): void {
    const record = entry.type === "task_record" ? entry.record : entry;
    if (entry.type === "turn") this.#turn++;
    else if (entry.type === "undo") this.#settle(entry.turn, entry.paths);
    if (!("id" in record)) return;
    const call = entry.type === "task_record" ? `${entry.task}/${record.id}` : record.id;
    if (record.type === "changes" || record.type === "change") {
      // In the old format, only its next change shows that a call has made the one before.
      this.#confirm(call, true);
      const byCommand = record.type === "changes" && record.command === true;
      const made = { turn: this.#turn, call, at: entry.at ?? 0, byCommand, isCertain: false };
      const changes = changesIn(record).map((change) => ({ ...change, ...made, path: this.#locate(change.path) }));
      for (const change of changes) this.#changes.add(change);
      this.#unconfirmed.set(call, { changes, isOldFormat: record.type === "change" });
    } else if (record.type === "changes_end") this.#confirm(call, record.applied);
    else if (record.type === "result" && this.#unconfirmed.get(call)?.isOldFormat)
      this.#confirm(call, record.status !== "failed");
  }

  #confirm(call: CallId, wasApplied: boolean): void {
    for (const change of this.#unconfirmed.get(call)?.changes ?? []) {
      if (wasApplied) change.isCertain = true;
      else this.#changes.delete(change);
    }
    this.#unconfirmed.delete(call);
  }

  #settle(turn: number, paths: readonly string[]): void {
    const settled = new Set(paths.map((path) => this.#locate(resolve(this.#root, path))));
    const ofTurn = this.changes.filter((change) => change.turn === turn);
    // An undo does not list the folders that were made for new files. They are settled with the last of those files.
    const emptied = foldersAbove(settled);
    const isEmptied = ({ path, before, after }: PathChange): boolean => !before && isFolder(after) && emptied.has(path);
    const open = ofTurn.filter((change) => !settled.has(change.path) && !isEmptied(change));
    const inUse = foldersAbove(open.map(({ path }) => path));
    for (const change of ofTurn)
      if (settled.has(change.path) || (isEmptied(change) && !inUse.has(change.path))) this.#changes.delete(change);
  }
}

/** The changes that a record announces, in today's form. */
export function changesIn(record: JournalRecord): readonly PathChange[] {
  if (record.type === "changes") return record.changes;
  if (record.type !== "change") return [];
  const { path, before, after, folders = [] } = record;
  return [
    ...folders.map((folder) => ({ path: folder, before: null, after: { kind: "folder" } }) as const),
    { path, before: before === null ? null : { kind: "file", digest: before }, after: { kind: "file", digest: after } },
  ];
}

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
