import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../../src/contract/attempt.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import { cacheFolder, PRIVATE_FOLDER, sandboxCacheOf } from "../../../src/workspace/folders.ts";
import { identify } from "../../../src/workspace/identity.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import { Secrets } from "../../../src/workspace/secrets.ts";
import { temporaryFolder } from "../../../src/workspace/temporary-folder.ts";
import { statsOf } from "../../common/disk.ts";
import { programOutsideProject } from "../find-program.ts";
import type { Program } from "../run-program.ts";
import { findBubblewrap } from "./bubblewrap.ts";
import { type Changes, changesIn, leftoversIn } from "./changes.ts";
import { homeFilesFor } from "./credentials.ts";
import { type DroppedChanges, sortChanges } from "./dropped.ts";
import { CARGO_CACHE, sandboxEnvironment } from "./environment.ts";
import { type CurrentMasks, MaskTracker } from "./masks.ts";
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

  /** Calls `start` to run bash with these arguments in the sandbox, and then finds what it tried to change. */
  async run<T>(
    bashArgs: readonly string[],
    start: (program: Program) => Promise<T>,
  ): Promise<{ ended: T; dropped: DroppedChanges; hiddenCode: readonly string[] }> {
    const { view, cache, env } = this;
    mkdirSync(cache, { recursive: true, mode: PRIVATE_FOLDER });
    return this.#scratch.lend(async (scratch) => {
      const [masks, homeFiles] = await Promise.all([this.masks(), this.#homeFiles]);
      const launch = { view, masks, scratch, cache, homeFiles, env, argv: [this.#bash, ...bashArgs] };
      const { program, writes } = this.backEnd.launch(launch);
      const started = join(scratch, "started");
      writeFileSync(started, "");
      const ended = await start(program);
      const changes = changesIn(writes, masks, view);
      if (changes.touchedSources) await this.#forgetBuildsSince(started);
      const elsewhere = leftoversIn(writes, view);
      for (const folder of await this.#remadeFolders(changes, launch)) changes.paths.push(folder);
      return { ended, dropped: { ...(await sortChanges(changes, masks)), elsewhere }, hiddenCode: masks.hiddenCode };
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

  /**
   * Finds folders that were removed and created again. Only an extended attribute marks them, and Node cannot read it.
   * So we mount the layers once more, and check whether each folder's sample entry is still there.
   */
  async #remadeFolders({ samples }: Changes, launch: LaunchOptions): Promise<string[]> {
    if (samples.size === 0) return [];
    const { execa } = await import("../execa.ts");
    const script = `while IFS= read -r -d '' path; do [ -e "$path" ] || [ -L "$path" ] || printf '%s\\0' "$path"; done`;
    const input = [...samples.keys()].map((path) => `${path}\0`).join("");
    // The command may have left symlinks in its HOME, so this run reuses only its layers.
    const { stdout = "" } = await this.#scratch.lend(async (scratch) => {
      const argv = [this.#bash, "--norc", "-c", script];
      const { program } = this.backEnd.launch({ ...launch, scratch, layersOf: launch.scratch, argv });
      return await execa(program.file, program.args, { env: program.env, extendEnv: false, input, reject: false });
    });
    return stdout.split("\0").flatMap((path) => samples.get(path) ?? []);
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
