import type { SandboxMode } from "../../../src/contract/footprint.ts";
import type { Secrets } from "../../../src/workspace/secrets.ts";
import type { Program } from "../run-program.ts";

export interface SandboxOptions {
  /** The real path of the workspace. */
  readonly workspace: string;
  readonly mode: SandboxMode;
  /** More files and folders to show, as absolute paths. */
  readonly read?: readonly string[];
  /** More variables to pass on. A name may end in `*`. */
  readonly env?: readonly string[];
  /** If this is false, the private cache starts empty, and goes when the sandbox is closed. */
  readonly hasLastingCache?: boolean;
  /** The paths that rules deny to read_file, and the folders in which those rules start. */
  readonly denied?: { has(real: string): boolean; readonly starts: readonly string[] };
}

/** What a sandboxed command sees. All paths are real. */
export interface SandboxView {
  readonly options: SandboxOptions;
  readonly secrets: Secrets;
  /** The value of `viewStamp` when the view was made. */
  readonly stamp: string;
  readonly workspace: string;
  /** The top of the workspace's repository, or else the workspace. */
  readonly root: string;
  readonly home: string;
  readonly system: readonly string[];
  /** The user's programs, and their packages and caches. */
  readonly toolchains: readonly string[];
  /** The toolchains in which people also keep files of their own, and which are searched for secrets like the project. */
  readonly searched: readonly string[];
  /** The toolchains that hold downloads. What a command does there is dropped in silence. */
  readonly packageCaches: readonly string[];
  /** The toolchains that hold compiled code. What a check adds to them goes to the private cache. */
  readonly buildCaches: readonly string[];
  /** Where programs keep their caches. Commands see the private cache there, apart from the toolchains below it. */
  readonly cacheHome: string;
  /** What `sandbox.read` adds. */
  readonly extra: readonly string[];
  /** The git folders of a worktree or submodule, which lie outside `root`. */
  readonly gitFolders: readonly string[];
  /** Other names under which some of the above are known, such as a symlink on PATH. */
  readonly aliases: ReadonlyMap<string, string>;
}

/** What a command reads in place of a secret. Most formats of config take it for a comment. */
export const PLACEHOLDER = "# This file is hidden in the sandbox.\n";

/**
 * The one entry that a `workspace-write` command finds in a hidden folder, by which a copy of that folder is known. It
 * is an empty folder, which neither git nor a formatter takes any notice of.
 */
export const FOLDER_MARK = "hidden-in-the-sandbox";

/** The paths inside the view that are hidden from a command. */
export interface Masks {
  /** A folder with the replacement for each of `files`, stored under that file's absolute path. */
  readonly layer: string;
  readonly files: readonly string[];
  readonly folders: readonly string[];
  /** The sockets and named pipes in the project, through which a command could reach the host. */
  readonly sockets: readonly string[];
  /** The top folders of the visible repositories, innermost first. */
  readonly repositories: readonly string[];
  /** The secrets and denied paths. Git's files that only have their credentials removed are not listed. */
  readonly hidden: readonly string[];
  /** Some repository's history could not be shown safely, so its git folder is among `folders`. */
  readonly hidesGit: boolean;
}

/** A file or folder of the project, or of `sandbox.read`, that commands do not see. */
export interface HiddenFile {
  readonly path: string;
  /** It is the user's own, and hidden whole. Installed files and settings that only lost their credentials are not. */
  readonly isOwn: boolean;
  /** It is source code that was taken for a secret. */
  readonly isCode: boolean;
  /** Outside the sandbox, git would list it as changed. */
  readonly isChanged: boolean;
}

/** All that a back end needs to start one command. */
export interface LaunchOptions {
  readonly view: SandboxView;
  readonly masks: Pick<Masks, "layer" | "files" | "folders" | "sockets">;
  /** An empty folder that belongs to this run. */
  readonly scratch: string;
  /** The scratch folder of an earlier run, whose writes this one is to see. */
  readonly layersOf?: string;
  /**
   * The command's changes may be applied, so nothing that only the sandbox has must get into them unnoticed. The
   * private cache's builds are then left out of the project, and hidden folders are marked.
   */
  readonly mayBeApplied?: boolean;
  /** The folder of the private cache. */
  readonly cache: string;
  /** The user's files of settings outside the project, by their paths and without their credentials. */
  readonly settings: ReadonlyMap<string, string>;
  readonly env: Readonly<Record<string, string>>;
  readonly argv: readonly string[];
}

/** Where the writes of a command that has run can be found. */
export interface WriteLocations {
  /** For each folder of the view, the folder that received its changes. */
  readonly layers: ReadonlyMap<string, string>;
  /** A folder with the files of the command's HOME and temporary folders, stored under their absolute paths. */
  readonly elsewhere?: string;
  /** The files in `elsewhere` that the sandbox created, and not the command. */
  readonly provided: readonly string[];
}

/** A command that has ended in the sandbox, and all that it did there. */
export interface EndedRun<T = unknown> extends WriteLocations {
  readonly ended: T;
  /** The file system's time just before the command started. */
  readonly startedAt: number;
  readonly view: SandboxView;
  readonly masks: Masks;
  readonly hidden: readonly HiddenFile[];
  /** Says which of these paths the command could not see when it ended. */
  missingAmong(paths: readonly string[]): Promise<string[]>;
  /** False only if it is certain that nobody has removed a real file at this path since the command started. */
  mayHaveVanished(path: string): boolean;
}

/** Whether the conversation has written the file at this real path. */
export type HasWritten = (real: string) => boolean;

export interface BackEnd {
  /** The name to show, such as `bubblewrap 0.11.0`. */
  readonly name: string;
  /** With overlays, secrets are replaced and writes are dropped. Without them, both are refused. */
  readonly hasOverlays: boolean;
  launch(launch: LaunchOptions): { program: Program; writes: WriteLocations };
  /** Suggests a fix for the most likely reason why it cannot start. */
  remedy?(): string;
}

/** Why there is no sandbox on this machine, and how to get one. */
export interface SandboxUnavailable {
  readonly reason: string;
  readonly remedy?: string;
}
