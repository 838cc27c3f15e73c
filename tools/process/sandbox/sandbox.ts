import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../../src/contract/errors.ts";
import type { DroppedFile } from "../../../src/contract/footprint.ts";
import { nameFrom, onDisk } from "../../../src/workspace/disk.ts";
import { cacheFolder, temporaryFolder } from "../../../src/workspace/folders.ts";
import { identify } from "../../../src/workspace/identity.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import { Secrets } from "../../../src/workspace/secrets.ts";
import { programOutsideProject } from "../find-program.ts";
import { recordsOf } from "../quiet-git.ts";
import type { Program } from "../run-program.ts";
import { findBubblewrap, remedyForRefusal } from "./bubblewrap.ts";
import { changesIn, leftoversIn } from "./changes.ts";
import { gitSettings, userSettings } from "./credentials.ts";
import { type HasWritten, sortChanges } from "./dropped.ts";
import { sandboxEnvironment } from "./environment.ts";
import type { Layers } from "./layer.ts";
import { type CurrentMasks, type HiddenFile, MaskTracker } from "./masks.ts";
import { listOf } from "./notes.ts";
import { PrivateCache } from "./private-cache.ts";
import { Scratch } from "./scratch.ts";
import { findSeatbelt } from "./seatbelt.ts";
import { selfTest } from "./self-test.ts";
import type { BackEnd, LaunchOptions, SandboxOptions, SandboxUnavailable, SandboxView } from "./types.ts";
import { isInView, shownIn, viewOf, viewStamp } from "./view.ts";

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

/** An overlay is no snapshot, so a command can read a secret that someone creates while it runs. */
function refuseIfExposed(during: CurrentMasks, after: CurrentMasks, { workspace }: SandboxView): void {
  if (after.layer === during.layer) return;
  const known = new Set(during.hidden);
  // The agent's own copy of a file that it is editing has a secret's name, whatever it holds.
  const exposed = after.hidden.filter((path) => !known.has(path) && !path.includes("/.parallel-agent-"));
  if (exposed.length > 0)
    throw new Error(
      `A secret appeared while it ran (${listOf(exposed, workspace)}), so its output is withheld and its changes were dropped. Run it again.`,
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
export interface EndedRun<T> extends Layers {
  readonly ended: T;
  readonly view: SandboxView;
  readonly masks: CurrentMasks;
  readonly hidden: readonly HiddenFile[];
  /** What the command left in its HOME and its temporary folders. */
  readonly leftovers: readonly string[];
  /** The folder that holds those, and the caches and temporary files that they leave out. */
  readonly elsewhere?: string;
  /** False only if it is certain that nobody has removed a real file at this path since the command started. */
  mayHaveVanished(path: string): boolean;
}

/** Runs commands so that they change nothing, reach nothing and see no secret. */
export class Sandbox {
  readonly backEnd: BackEnd;
  readonly #parts: SandboxParts;
  readonly #scratch: Scratch;
  readonly #cache: PrivateCache;
  readonly #bash: string;
  #view: SandboxView;
  #viewStamp: string;
  #env: Readonly<Record<string, string>>;
  #masks: MaskTracker;
  #gitSettings: Promise<ReadonlyMap<string, string>>;
  #latestSettings: ReadonlyMap<string, string> | undefined;
  /** Resolves when every `workspace-write` command that has begun is over. */
  #applied = Promise.resolve();

  constructor(parts: SandboxParts) {
    const { options, view, backEnd, scratch } = parts;
    this.backEnd = backEnd;
    this.#parts = parts;
    this.#scratch = scratch;
    this.#cache = new PrivateCache(view, join(scratch.path, "cache"), options);
    this.#bash = programOutsideProject("bash", view.workspace) ?? "bash";
    this.#view = view;
    this.#viewStamp = viewStamp(view, options);
    this.#env = sandboxEnvironment(view, options.env);
    this.#masks = this.#trackMasks();
    this.#gitSettings = gitSettings(view.workspace);
  }

  get view(): SandboxView {
    return this.#view;
  }

  get env(): Readonly<Record<string, string>> {
    return this.#env;
  }

  /** The host's folder for the caches of this workspace's commands. */
  get cache(): string {
    return this.#cache.folder;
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
    return this.#runThen(bashArgs, start, "read", async (run) => {
      const { ended, view, masks, layers, leftovers, hidden } = run;
      const changes = await changesIn(run, masks, view);
      const { dropped, touchedSources } = await sortChanges(changes, { view, masks, hasWritten });
      for (const path of leftovers) dropped.push({ path, kind: "elsewhere" });
      // Cargo compares only times, so it would take a build of the dropped sources for one of the real sources.
      if (!touchedSources) await this.#cache.keep(layers, changes, view);
      return { ended, dropped, hidden };
    });
  }

  /**
   * Runs a `workspace-write` command, and calls `apply` while its changes still exist. Commands that overlap, as the
   * runs of an `each` do, take turns to apply, in the order in which they began.
   */
  runToApply<T, R>(
    bashArgs: readonly string[],
    start: (program: Program) => Promise<T>,
    apply: (run: EndedRun<T>) => Promise<R>,
  ): Promise<R> {
    const earlier = this.#applied;
    const result = this.#runThen(bashArgs, start, "workspace-write", (run) => earlier.then(() => apply(run)));
    this.#applied = Promise.allSettled([earlier, result]).then(() => {});
    return result;
  }

  async #runThen<T, R>(
    bashArgs: readonly string[],
    start: (program: Program) => Promise<T>,
    access: "read" | "workspace-write",
    inspect: (run: EndedRun<T>) => Promise<R>,
  ): Promise<R> {
    const ownSettings = this.#lookAround();
    const [{ view, cache, env }, tracker] = [this, this.#masks];
    const run = async (scratch: string): Promise<R> => {
      const [masks, git] = await Promise.all([tracker.current(), this.#gitSettings]);
      const settings = new Map([...ownSettings, ...git].filter(([path]) => !this.#parts.options.denied?.has(path)));
      const argv = [this.#bash, ...bashArgs];
      const launch = { view, masks, scratch, cache, settings, env, argv, mayBeApplied: access !== "read" };
      const { program, writes } = this.backEnd.launch(launch);
      const stamp = join(scratch, "started");
      writeFileSync(stamp, "");
      const startedAt = statSync(stamp).ctimeMs;
      const { mayHaveVanished, stop } = tracker.observe();
      try {
        const [ended, hidden] = await Promise.all([start(program), tracker.describe(masks)]);
        refuseIfExposed(masks, await tracker.current(), view);
        const missingAmong = (paths: readonly string[]): Promise<string[]> => this.#missingAmong(paths, launch);
        const found = { ...writes, leftovers: leftoversIn(writes, view), missingAmong, mayHaveVanished };
        return await inspect({ ended, startedAt, view, masks, hidden, ...found });
      } finally {
        stop();
      }
    };
    return this.#cache.use(view.root, () => this.#scratch.lend(run));
  }

  close(): void {
    this.#masks.close();
    this.#scratch.remove();
  }

  #trackMasks(): MaskTracker {
    const { options, secrets, backEnd, scratch } = this.#parts;
    return new MaskTracker({ ...options, view: this.#view, secrets, hasOverlays: backEnd.hasOverlays, scratch });
  }

  /** Updates the view and reads the user's settings. Commands that start in the same instant share one look. */
  #lookAround(): ReadonlyMap<string, string> {
    if (this.#latestSettings) return this.#latestSettings;
    this.#updateView();
    this.#latestSettings = userSettings(this.#view.root);
    process.nextTick(() => {
      this.#latestSettings = undefined;
    });
    return this.#latestSettings;
  }

  /** A command that ran outside may have installed a program, or filled a cache for the first time. */
  #updateView(): void {
    const { options, secrets } = this.#parts;
    const stamp = viewStamp(this.#view, options);
    const view = stamp === this.#viewStamp ? undefined : viewOf(options, secrets);
    if (!view || "reason" in view) return;
    const showsSame = shownIn(view).join("\0") === shownIn(this.#view).join("\0");
    [this.#view, this.#viewStamp] = [view, stamp];
    this.#env = sandboxEnvironment(view, options.env);
    this.#gitSettings = gitSettings(view.workspace);
    if (showsSame) return;
    this.#masks.close();
    this.#masks = this.#trackMasks();
  }

  /** Mounts the layers of a run once more, and lists those of these paths that cannot be seen through them. */
  async #missingAmong(paths: readonly string[], launch: LaunchOptions): Promise<string[]> {
    const { execa } = await import("../execa.ts");
    const script = `while IFS= read -r -d '' path; do [ -e "$path" ] || [ -L "$path" ] || printf '%s\\0' "$path"; done`;
    const input = onDisk(paths.map((path) => `${path}\0`).join(""));
    // The command may have left symlinks in its HOME, so this run reuses only its layers.
    const { stdout, stderr, failed } = await this.#scratch.lend(async (scratch) => {
      const argv = [this.#bash, "--norc", "-c", script];
      const view = { ...launch.view, workspace: "/" };
      const { program } = this.backEnd.launch({ ...launch, view, scratch, layersOf: launch.scratch, argv });
      const options = { env: program.env, extendEnv: false, input, reject: false, encoding: "latin1" } as const;
      return await execa(program.file, program.args, options);
    });
    if (failed)
      throw new Error(`It ran in the sandbox, and its changes were dropped, but they could not be listed: ${stderr}`);
    return recordsOf(stdout).map((path) => path.replace(/[^/]+/g, (name) => nameFrom(Buffer.from(name, "latin1"))));
  }
}
