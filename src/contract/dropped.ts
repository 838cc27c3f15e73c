/** A change that a check made, and that the sandbox dropped. */
export interface DroppedFile {
  /** The real path. A folder's path ends in a slash. */
  readonly path: string;
  /**
   * `git` is git's own state. A `source` file is one that git tracks or that the conversation wrote or, outside a
   * repository, any file that existed. `elsewhere` is outside the project, such as in HOME or /tmp.
   */
  readonly kind: "git" | "source" | "untracked" | "ignored" | "cache" | "elsewhere";
}

export interface DroppedOutput {
  /** Later actions that might use these files are skipped, and a later read of one says that it is out of date. */
  readonly dropped?: readonly DroppedFile[];
}

/** How a call that cannot list its paths says which dropped files concern it. */
export interface DroppedUse {
  /** The words of a command, any of which may be a path. */
  readonly words?: readonly string[];
  /** Whether an action might use one of these files without naming it. By default, all but file edits might. */
  readonly mayUse?: (dropped: readonly DroppedFile[]) => boolean;
}
