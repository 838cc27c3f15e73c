/** Something that a call reads or writes. A path covers everything below it. */
export type Resource =
  /**
   * `own`: the tool's own script or settings, which order the call and have no say in consent.
   * `makesFolders`: the call makes whatever folders are missing above it.
   * `namesOnly`: the call lists it and reads nothing of its contents, so it may be a secret.
   */
  | {
      readonly kind: "path";
      readonly path: string;
      readonly own?: true;
      readonly namesOnly?: true;
      readonly makesFolders?: true;
    }
  | { readonly kind: "key"; readonly key: string }
  | { readonly kind: "every-path" }
  | { readonly kind: "everything" };

/**
 * What a call touches, declared from its input alone.
 * With `writes`, even empty, it is an action. With `reads` alone it is an observation. With neither it is unknown.
 */
export interface Footprint {
  readonly reads?: readonly Resource[];
  readonly writes?: readonly Resource[];
  /**
   * How a shell command is ordered when resources cannot say it.
   * A `check` waits for every earlier action, and later actions wait for it.
   * A `remote-read` overlaps only with the others next to it.
   * A `pause` waits for all earlier calls of its batch, and all later ones wait for it.
   */
  readonly role?: "check" | "remote-read" | "pause";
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
  /** If it does not exist: its real path, and then each folder above it that does not exist either. */
  readonly missing: readonly string[];
  /** Set when the file has other hard links. */
  readonly inode?: string;
}

/** The identity of each path in a footprint, by the path as it was declared. */
export type Identities = ReadonlyMap<string, PathIdentity>;

export type Strategy = "auto" | "sequential" | "parallel";
