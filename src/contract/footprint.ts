/** Something that a call reads or writes. A path covers everything below it. */
export type Resource =
  | {
      readonly kind: "path";
      readonly path: string;
      /** The path is the tool's own script or settings. It orders the call, and never needs consent. */
      readonly own?: true;
      /** The call lists the path without reading its contents, so a secret needs no consent. */
      readonly namesOnly?: true;
      /** The call makes any folders that are missing above the path. */
      readonly makesFolders?: true;
    }
  | { readonly kind: "key"; readonly key: string }
  | { readonly kind: "every-path" }
  | { readonly kind: "everything" };

/**
 * What a call touches, declared from its input alone.
 * A call with `writes`, even an empty list, is an action. A call with only `reads` is an observation.
 * A call with neither is unknown, and runs alone.
 */
export interface Footprint {
  readonly reads?: readonly Resource[];
  readonly writes?: readonly Resource[];
  /**
   * Orders a shell command whose reads and writes cannot be listed.
   * A `check` waits for every earlier action, and later actions wait for it.
   * A `remote-read` overlaps only with the `remote-read` commands next to it.
   * A `pause` waits for all earlier calls of its batch, and all later ones wait for it.
   * A `program` touches nothing itself, but its calls may touch anything, so it runs alone in its batch.
   */
  readonly role?: "check" | "remote-read" | "pause" | "program";
  /** The access with which a shell command runs. */
  readonly access?: Access;
  /** The sandbox enforces this footprint. */
  readonly sandboxed?: true;
}

export const file = (path: string): Resource => ({ kind: "path", path });
export const key = (name: string): Resource => ({ kind: "key", key: name });
export const EVERY_PATH: Resource = { kind: "every-path" };
export const EVERYTHING: Resource = { kind: "everything" };
export const UNKNOWN: Footprint = {};

export function kindOf({ reads, writes }: Footprint): "observation" | "action" | "unknown" {
  if (writes) return "action";
  return reads ? "observation" : "unknown";
}

export function pathsIn(resources: readonly Resource[] = []): string[] {
  return resources.flatMap((resource) => (resource.kind === "path" ? [resource.path] : []));
}

/** What a path names on the disk at one moment. */
export interface PathIdentity {
  /** Absolute, with every symlink followed. */
  readonly real: string;
  /** The symlinks that were followed on the way. */
  readonly links: readonly string[];
  readonly isFolder: boolean;
  /** Empty if the path exists. Otherwise it has the real path, and then each missing folder above it. */
  readonly missing: readonly string[];
  /** Set when the file has other hard links. */
  readonly inode?: string;
}

/** The identity of each path in a footprint, by the path as it was declared. */
export type Identities = ReadonlyMap<string, PathIdentity>;

export const STRATEGIES = ["auto", "sequential", "parallel"] as const;
export type Strategy = (typeof STRATEGIES)[number];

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
