/** `trust` is for a container that is a sandbox already: checks ask, run unconfined and overlap. */
export const SANDBOX_MODES = ["auto", "off", "trust"] as const;
export type SandboxMode = (typeof SANDBOX_MODES)[number];

/** What a shell command may do. The model states it, the parser may raise it, and the sandbox enforces the first two. */
export const ACCESSES = ["read", "workspace-write", "remote-read", "write"] as const;
export type Access = (typeof ACCESSES)[number];

/** The least access that covers both. Only `write` covers both changing the workspace and reaching the network. */
export function combinedAccess(a: Access, b: Access): Access {
  if (a === "read") return b;
  return b === "read" || a === b ? a : "write";
}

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
