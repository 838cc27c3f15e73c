import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../../src/contract/errors.ts";
import type { DroppedFile } from "../../../src/contract/footprint.ts";
import { onDisk } from "../../../src/workspace/disk.ts";
import { cacheFolder, temporaryFolder } from "../../../src/workspace/folders.ts";
import { runQuietly } from "../execa.ts";
import { programOutsideProject } from "../find-program.ts";
import { recordsOf } from "../quiet-git.ts";
import type { Program } from "../run-program.ts";
import { findBubblewrap } from "./bubblewrap.ts";
import { gitSettings, sandboxEnvironment, userSettings } from "./credentials.ts";
import { sortChanges } from "./dropped.ts";
import { MaskTracker } from "./masks.ts";
import { listOf } from "./notes.ts";
import { decodedPath, realOf } from "./paths.ts";
import { PrivateCache } from "./private-cache.ts";
import { Scratch } from "./scratch.ts";
import { findSeatbelt } from "./seatbelt.ts";
import { selfTest } from "./self-test.ts";
import type {
  BackEnd,
  EndedRun,
  HasWritten,
  LaunchOptions,
  Masks,
  SandboxOptions,
  SandboxUnavailable,
  SandboxView,
} from "./types.ts";
import { isInView, shownIn, viewOf, viewStamp } from "./view.ts";

const NO_SCRATCH = "it needs a temporary folder that commands cannot see, and each one lies in a folder that they can";

/** Returns a sandbox that has passed its self-test, or the reason why there is none. It never rejects. */
export async function openSandbox(options: SandboxOptions): Promise<Sandbox | SandboxUnavailable> {
  if (options.mode !== "auto") return { reason: `its mode is ${options.mode}` };
  if (!["linux", "darwin"].includes(process.platform)) return { reason: `there is none for ${process.platform}` };
  const view = viewOf(options);
  if ("reason" in view) return view;
  const backEnd = process.platform === "linux" ? await findBubblewrap(view.workspace) : findSeatbelt();
  if ("reason" in backEnd) return backEnd;

  // An overlay's layers cannot lie within the view, nor on NFS, nor on the overlay that a container runs on.
  const parents = [temporaryFolder(), join(cacheFolder(), "sandbox"), "/dev/shm"];
  let first: SandboxUnavailable | undefined;
  for (const parent of parents.filter((it) => !isInView(view, realOf(it)))) {
    let sandbox: Sandbox | undefined;
    try {
      sandbox = new Sandbox(view, backEnd, new Scratch(parent));
      const failure = await sandbox.selfTest();
      if (!failure) return sandbox;
      first ??= failure;
    } catch (error) {
      first ??= { reason: messageOf(error) };
    }
    sandbox?.close();
  }
  return first ?? { reason: NO_SCRATCH };
}

/** An overlay is no snapshot, so a command can read a secret that someone creates while it runs. */
function refuseIfExposed(during: Masks, after: Masks, { workspace }: SandboxView): void {
  if (after.layer === during.layer) return;
  const known = new Set(during.hidden);
  // The agent's own copy of a file that it is editing has a secret's name, whatever it holds.
  const exposed = after.hidden.filter((path) => !known.has(path) && !path.includes("/.parallel-agent-"));
  if (exposed.length > 0)
    throw new Error(
      `A secret appeared while it ran (${listOf(exposed, workspace)}), so its output is withheld and its changes were dropped. Run it again.`,
    );
}

/** Runs the program that starts bash in the sandbox. */
type Start<T> = (program: Program) => Promise<T>;

/** Runs commands so that they change nothing, reach nothing and see no secret. */
export class Sandbox {
  view: SandboxView;
  env: Readonly<Record<string, string>>;
  readonly backEnd: BackEnd;
  readonly cache: PrivateCache;
  readonly #scratch: Scratch;
  readonly #bash: string;
  #tracker: MaskTracker;
  #gitSettings: Promise<ReadonlyMap<string, string>>;
  #latestSettings: ReadonlyMap<string, string> | undefined;
  /** Resolves when every `workspace-write` command that has begun is over. */
  #applied = Promise.resolve();

  constructor(view: SandboxView, backEnd: BackEnd, scratch: Scratch) {
    this.view = view;
    this.env = sandboxEnvironment(view);
    this.backEnd = backEnd;
    this.cache = new PrivateCache(view, scratch);
    this.#scratch = scratch;
    this.#bash = programOutsideProject("bash", view.workspace) ?? "bash";
    this.#tracker = new MaskTracker(view, scratch, backEnd);
    this.#gitSettings = gitSettings(view.workspace);
  }

  selfTest(): Promise<SandboxUnavailable | undefined> {
    const { view, cache, env, backEnd } = this;
    const result = this.#scratch.lend((scratch) => selfTest(backEnd, { view, cache: cache.folder, env, scratch }));
    // The first search for secrets runs meanwhile. If it fails, the command's own search reports the same error.
    this.masks().catch(() => {});
    return result;
  }

  masks(): Promise<Masks> {
    return this.#tracker.current();
  }

  /** Whether a file or folder is a secret or is denied. A committed fixture is shown all the same. */
  hides(real: string): boolean {
    return this.#tracker.hides(real);
  }

  /** Runs a check, and drops its changes. */
  run<T>(
    bashArgs: readonly string[],
    start: Start<T>,
    hasWritten: HasWritten = () => false,
  ): Promise<EndedRun<T> & { dropped: readonly DroppedFile[] }> {
    return this.#runThen(bashArgs, start, "read", async (run) => {
      const { dropped, caches, touchedSources } = await sortChanges(run, hasWritten);
      // Cargo compares only times, so it would take a build of the dropped sources for one of the real sources.
      if (!touchedSources) await this.cache.keep(run, caches);
      return { ...run, dropped };
    });
  }

  /**
   * Runs a `workspace-write` command, and calls `apply` while its changes still exist. Commands that overlap, as the
   * runs of an `each` do, take turns to apply, in the order in which they began.
   */
  runToApply<T, R>(bashArgs: readonly string[], start: Start<T>, apply: (run: EndedRun<T>) => Promise<R>): Promise<R> {
    const earlier = this.#applied;
    const result = this.#runThen(bashArgs, start, "workspace-write", (run) => earlier.then(() => apply(run)));
    this.#applied = Promise.allSettled([earlier, result]).then(() => {});
    return result;
  }

  async #runThen<T, R>(
    bashArgs: readonly string[],
    start: Start<T>,
    access: "read" | "workspace-write",
    inspect: (run: EndedRun<T>) => Promise<R>,
  ): Promise<R> {
    const ownSettings = this.#lookAround();
    // A later command may replace these while this one runs.
    const { view, env } = this;
    const tracker = this.#tracker;
    if (this.#scratch.isIdle) this.cache.forgetCleanedBuilds(view.root);
    return this.#scratch.lend(async (scratch) => {
      const [masks, git] = await Promise.all([tracker.current(), this.#gitSettings]);
      const settings = new Map([...ownSettings, ...git].filter(([path]) => !view.options.denied?.has(path)));
      const argv = [this.#bash, ...bashArgs];
      const cache = this.cache.folder;
      const launch = { view, masks, scratch, cache, settings, env, argv, mayBeApplied: access !== "read" };
      const { program, writes } = this.backEnd.launch(launch);
      const stamp = join(scratch, "started");
      writeFileSync(stamp, "");
      const startedAt = statSync(stamp).ctimeMs;
      const missingAmong = (paths: readonly string[]): Promise<string[]> => this.#missingAmong(paths, launch);
      return tracker.project.watch.observe(async (mayHaveVanished) => {
        const [ended, hidden] = await Promise.all([start(program), tracker.describe(masks)]);
        refuseIfExposed(masks, await tracker.current(), view);
        return inspect({ ...writes, ended, startedAt, view, masks, hidden, missingAmong, mayHaveVanished });
      });
    });
  }

  close(): void {
    this.#tracker.close();
    this.#scratch.remove();
  }

  /** Updates the view and reads the user's settings. Commands that start in the same instant share one look. */
  #lookAround(): ReadonlyMap<string, string> {
    if (this.#latestSettings) return this.#latestSettings;
    this.#updateView();
    this.#latestSettings = userSettings(this.view.root);
    process.nextTick(() => {
      this.#latestSettings = undefined;
    });
    return this.#latestSettings;
  }

  /** A command that ran outside may have installed a program, or filled a cache for the first time. */
  #updateView(): void {
    const former = this.view;
    const view = viewStamp(former.options, former.root) === former.stamp ? undefined : viewOf(former.options);
    if (!view || "reason" in view) return;
    this.view = view;
    this.env = sandboxEnvironment(view);
    this.#gitSettings = gitSettings(view.workspace);
    if (shownIn(view).join("\0") === shownIn(former).join("\0")) return;
    this.#tracker.close();
    this.#tracker = new MaskTracker(view, this.#scratch, this.backEnd);
  }

  /** Mounts the layers of a run once more, and lists those of these paths that cannot be seen through them. */
  async #missingAmong(paths: readonly string[], launch: LaunchOptions): Promise<string[]> {
    const script = `while IFS= read -r -d '' path; do [ -e "$path" ] || [ -L "$path" ] || printf '%s\\0' "$path"; done`;
    const input = onDisk(paths.map((path) => `${path}\0`).join(""));
    // The command may have left symlinks in its HOME, so this run reuses only its layers.
    const { stdout, stderr, failed } = await this.#scratch.lend(async (scratch) => {
      const argv = [this.#bash, "--norc", "-c", script];
      const view = { ...launch.view, workspace: "/" };
      const { program } = this.backEnd.launch({ ...launch, view, scratch, layersOf: launch.scratch, argv });
      const options = { env: program.env, stdin: "pipe", input, encoding: "latin1" } as const;
      return await runQuietly(program.file, program.args, options);
    });
    if (!failed) return recordsOf(stdout).map(decodedPath);
    throw new Error(`It ran in the sandbox, and its changes were dropped, but they could not be listed: ${stderr}`);
  }
}
