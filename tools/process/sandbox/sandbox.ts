import { mkdirSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../../src/contract/attempt.ts";
import type { DroppedFile } from "../../../src/contract/dropped.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import { cacheFolder, PRIVATE_FOLDER, sandboxCacheOf } from "../../../src/workspace/folders.ts";
import { identify } from "../../../src/workspace/identity.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import { Secrets } from "../../../src/workspace/secrets.ts";
import { temporaryFolder } from "../../../src/workspace/temporary-folder.ts";
import { statsOf } from "../../common/disk.ts";
import { programOutsideProject } from "../find-program.ts";
import { recordsOf } from "../quiet-git.ts";
import type { Program } from "../run-program.ts";
import { findBubblewrap } from "./bubblewrap.ts";
import { type Changes, changesIn, leftoversIn } from "./changes.ts";
import { homeFilesFor } from "./credentials.ts";
import { type HasWritten, sortChanges } from "./dropped.ts";
import { CARGO_CACHE, sandboxEnvironment } from "./environment.ts";
import { type CurrentMasks, type HiddenFile, MaskTracker } from "./masks.ts";
import { remedyForRefusal } from "./remedies.ts";
import { Scratch } from "./scratch.ts";
import { findSeatbelt } from "./seatbelt.ts";
import { selfTest } from "./self-test.ts";
import type { BackEnd, LaunchOptions, SandboxOptions, SandboxUnavailable, SandboxView } from "./types.ts";
import { isInView, viewOf } from "./view.ts";

/** Returns a sandbox that has passed its self-test, or the reason why there is none. It never rejects. */
export async function openSandbox(options: SandboxOptions): Promise<Sandbox | SandboxUnavailable> {
  const { workspace } = options;
  if (options.mode !== "auto") return { reason: `its mode is ${options.mode}` };
  if (!["linux", "darwin"].includes(process.platform)) return { reason: `there is none for ${process.platform}` };
  const secrets = new Secrets(projectRoot(workspace));
  const view = viewOf(options, secrets);
  if ("reason" in view) return view;
  const backEnd = process.platform === "linux" ? await findBubblewrap(workspace) : findSeatbelt();
  if ("reason" in backEnd) return backEnd;

  // An overlay's layers cannot lie within the view, nor on NFS, nor on the overlay that a container runs on.
  const parents = [temporaryFolder(), join(cacheFolder(), "sandbox"), "/dev/shm"];
  let first: SandboxUnavailable | undefined;
  for (const parent of parents.filter((it) => !isInView(view, identify("/", it).real))) {
    let sandbox: Sandbox | undefined;
    try {
      sandbox = new Sandbox({ options, view, secrets, backEnd, scratch: new Scratch(parent) });
      const failure = await sandbox.selfTest();
      if (!failure) return sandbox;
      first ??= {
        reason: failure.reason,
        remedy: failure.hasStarted || !backEnd.hasOverlays ? undefined : remedyForRefusal(),
      };
    } catch (error) {
      first ??= { reason: messageOf(error) };
    }
    sandbox?.close();
  }
  return (
    first ?? {
      reason: "it needs a temporary folder that commands cannot see, and each one lies in a folder that they can",
    }
  );
}

interface SandboxParts {
  readonly options: SandboxOptions;
  readonly view: SandboxView;
  readonly secrets: Secrets;
  readonly backEnd: BackEnd;
  readonly scratch: Scratch;
}

/** A command that has ended in the sandbox, and all that it did there. */
export interface EndedRun<T> {
  readonly ended: T;
  /** The file system's time just before the command started, to compare with a file's `ctimeMs`. */
  readonly startedAt: number;
  /** For each folder of the view, the folder that received its changes. */
  readonly layers: ReadonlyMap<string, string>;
  readonly masks: CurrentMasks;
  readonly changes: Changes;
  /** The changes by how much they matter, and what the command left in its HOME and its temporary folders. */
  readonly dropped: readonly DroppedFile[];
  readonly hidden: readonly HiddenFile[];
  /** Says which of these paths the command could not see when it ended. */
  missingAmong(paths: readonly string[]): Promise<string[]>;
}

/** Runs commands so that they change nothing, reach nothing and see no secret. */
export class Sandbox {
  readonly view: SandboxView;
  readonly backEnd: BackEnd;
  /** The host's folder for the caches of this workspace's commands. Nothing outside the sandbox runs what is in it. */
  readonly cache: string;
  readonly env: Readonly<Record<string, string>>;
  readonly #scratch: Scratch;
  readonly #masks: MaskTracker;
  readonly #bash: string;
  readonly #homeFiles: Promise<LaunchOptions["homeFiles"]>;

  constructor({ options, view, secrets, backEnd, scratch }: SandboxParts) {
    const { workspace } = view;
    this.view = view;
    this.backEnd = backEnd;
    this.cache = makeCache(workspace, scratch);
    this.env = { ...sandboxEnvironment(options.env), PWD: workspace };
    this.#scratch = scratch;
    this.#masks = new MaskTracker({ ...options, view, secrets, hasOverlays: backEnd.hasOverlays, scratch });
    this.#bash = programOutsideProject("bash", workspace) ?? "bash";
    this.#homeFiles = homeFilesFor(workspace);
  }

  selfTest(): ReturnType<typeof selfTest> {
    const { view, cache, env } = this;
    const result = this.#scratch.lend((scratch) => selfTest(this.backEnd, { view, cache, env, scratch }));
    // The first search for secrets runs meanwhile. If it fails, the command's own search reports the same error.
    this.masks().catch(() => {});
    return result;
  }

  masks(): Promise<CurrentMasks> {
    return this.#masks.current();
  }

  /** Whether a file or folder is a secret or is denied. A committed fixture is shown all the same. */
  hides(real: string): boolean {
    return this.#masks.hides(real);
  }

  /**
   * Runs a check, and drops its changes. `start` runs the program that starts bash with these arguments in the sandbox.
   */
  run<T>(
    bashArgs: readonly string[],
    start: (program: Program) => Promise<T>,
    hasWritten: HasWritten = () => false,
  ): Promise<{ ended: T; dropped: readonly DroppedFile[]; hidden: readonly HiddenFile[] }> {
    return this.runThen(bashArgs, start, hasWritten, async ({ ended, dropped, hidden }) => ({
      ended,
      dropped,
      hidden,
    }));
  }

  /** Like `run`, but it calls `inspect` while the overlays' upper layers still exist. */
  async runThen<T, R>(
    bashArgs: readonly string[],
    start: (program: Program) => Promise<T>,
    hasWritten: HasWritten,
    inspect: (run: EndedRun<T>) => Promise<R>,
  ): Promise<R> {
    const { view, cache, env } = this;
    mkdirSync(cache, { recursive: true, mode: PRIVATE_FOLDER });
    return this.#scratch.lend(async (scratch) => {
      const [masks, homeFiles] = await Promise.all([this.masks(), this.#homeFiles]);
      const launch = { view, masks, scratch, cache, homeFiles, env, argv: [this.#bash, ...bashArgs] };
      const { program, writes } = this.backEnd.launch(launch);
      const stamp = join(scratch, "started");
      writeFileSync(stamp, "");
      const startedAt = statSync(stamp).ctimeMs;
      const [ended, hidden] = await Promise.all([start(program), this.#masks.describe(masks)]);
      const missingAmong = (paths: readonly string[]): Promise<string[]> => this.#missingAmong(paths, launch);
      const changes = await changesIn(writes, masks, view, missingAmong);
      const { dropped, touchedSources } = await sortChanges(changes, { view, masks, hasWritten });
      if (touchedSources) await this.#forgetBuildsSince(stamp);
      for (const path of leftoversIn(writes, view)) dropped.push({ path, kind: "elsewhere" });
      return inspect({ ended, startedAt, layers: writes.layers, masks, changes, dropped, hidden, missingAmong });
    });
  }

  close(): void {
    this.#masks.close();
    this.#scratch.remove();
  }

  /** Deletes Cargo's new builds. Cargo compares file times, so it would reuse a build of the dropped sources. */
  async #forgetBuildsSince(stamp: string): Promise<void> {
    const builds = join(this.cache, CARGO_CACHE);
    if (!statsOf(builds)?.isDirectory()) return;
    const { execa } = await import("../execa.ts");
    const find = programOutsideProject("find", this.view.workspace) ?? "find";
    await execa(find, [builds, "-type", "f", "-newer", stamp, "-delete"], { stdin: "ignore", reject: false });
  }

  /** Mounts the layers of a run once more, and lists those of these paths that cannot be seen through them. */
  async #missingAmong(paths: readonly string[], launch: LaunchOptions): Promise<string[]> {
    const { execa } = await import("../execa.ts");
    const script = `while IFS= read -r -d '' path; do [ -e "$path" ] || [ -L "$path" ] || printf '%s\\0' "$path"; done`;
    const input = paths.map((path) => `${path}\0`).join("");
    // The command may have left symlinks in its HOME, so this run reuses only its layers.
    const { stdout, stderr, failed } = await this.#scratch.lend(async (scratch) => {
      const argv = [this.#bash, "--norc", "-c", script];
      const view = { ...launch.view, workspace: "/" };
      const { program } = this.backEnd.launch({ ...launch, view, scratch, layersOf: launch.scratch, argv });
      return await execa(program.file, program.args, { env: program.env, extendEnv: false, input, reject: false });
    });
    if (failed)
      throw new Error(`It ran in the sandbox, and its changes were dropped, but they could not be listed: ${stderr}`);
    return recordsOf(stdout);
  }
}

/** Creates the cache folder. If HOME is read-only, it falls back to one that lasts only as long as the process. */
function makeCache(workspace: string, scratch: Scratch): string {
  const make = (folder: string): string => {
    mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER });
    return realpathSync(folder);
  };
  return attempt(() => make(sandboxCacheOf(workspace))) ?? make(join(scratch.path, "cache"));
}
