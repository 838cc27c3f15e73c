import { chmodSync, mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../../../src/contract/errors.ts";
import { digestOf } from "../../../src/workspace/digest.ts";
import { namesIn, onDisk, readTextOrEmpty, statsOf } from "../../../src/workspace/disk.ts";
import { PRIVATE_FOLDER, sandboxCacheOf } from "../../../src/workspace/folders.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { SYSTEM_PATH } from "../environment.ts";
import type { Changes } from "./changes.ts";
import { isWhiteout } from "./layer.ts";
import { removeSoon } from "./scratch.ts";
import type { SandboxView } from "./types.ts";
import { isInView } from "./view.ts";

/** Cargo's intermediate files. Its final programs are dropped, like any other output of a build. */
const CARGO_BUILDS =
  /^(.*\/target)\/(?:[\w.-]+\/)?(?:debug|release)\/(?:deps|build|incremental|examples|\.fingerprint)\/$/;
/** This file holds the workspace's path, and its time says when the cache was last used. */
const OWNER = "workspace";
const UNUSED_MS = 90 * 24 * 3_600_000;
/** After this time, a folder that names no owner belongs to no running agent. */
const LEFT_OVER_MS = 24 * 3_600_000;
const MAX_WAITING = 16;

/** A folder that a check wrote. */
interface Addition {
  readonly from: string;
  /** The path at which the check saw it, and the folder of the view that has that path. */
  readonly path: string;
  readonly target: string;
}

/**
 * Keeps what a workspace's checks have compiled, so that the next check need not do it again. It has one layer for each
 * folder that it adds to, which commands see on top of the user's own files there. Nothing outside runs its contents.
 */
export class PrivateCache {
  readonly folder: string;
  /** The additions of checks that have ended. A layer must not change while a command has it mounted, so they wait. */
  readonly #waiting: { folder: string; additions: Addition[] }[] = [];
  #running = 0;

  /** `fallback` lasts only as long as the process. It is used if HOME is read-only, or if commands could see the cache. */
  constructor(view: SandboxView, fallback: string, { hasLastingCache = true }) {
    const make = (folder: string): string => {
      mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER });
      writeFileSync(join(folder, OWNER), view.workspace);
      return realpathSync(folder);
    };
    const lasting = sandboxCacheOf(view.workspace);
    const mayLast = hasLastingCache && !isInView(view, identify("/", lasting).real);
    this.folder = (mayLast && attempt(() => make(lasting))) || make(fallback);
    removeAbandoned(dirname(lasting));
  }

  /** Calls `run`, during which the layers stay as they are. */
  async use<T>(root: string, run: () => Promise<T>): Promise<T> {
    if (this.#running++ === 0) attempt(() => this.#forgetCleanedBuilds(root));
    try {
      return await run();
    } finally {
      if (--this.#running === 0) this.#addWaiting();
    }
  }

  /** Takes over what a check added to the caches. Call it only if the check has ended without touching a source file. */
  async keep(layers: ReadonlyMap<string, string>, { caches }: Changes, view: SandboxView): Promise<void> {
    const whole = [view.cacheHome, ...view.buildCaches].flatMap((target) => {
      const from = layers.get(target);
      return from && namesIn(from)?.some((name) => holdsFiles(join(from, name))) ? { from, path: target, target } : [];
    });
    const builds = caches.flatMap(({ path, upper, kind }) => {
      const output = CARGO_BUILDS.exec(path)?.[1];
      if (!output || kind === "deleted" || !isWithin(view.root, path) || !cargoStamp(output)) return [];
      return { from: upper, path: path.slice(0, -1), target: view.root, output };
    });
    if (whole.length + builds.length === 0 || this.#waiting.length >= MAX_WAITING) return;
    try {
      mkdirSync(join(this.folder, "targets"), { recursive: true, mode: PRIVATE_FOLDER });
      for (const { output } of builds)
        writeFileSync(join(this.folder, "targets", digestOf(output)), `${cargoStamp(output)}\0${output}`);
      const folder = mkdtempSync(join(this.folder, "new-"));
      const additions: Addition[] = [];
      // Cargo's fingerprints go last, so that after a crash none vouches for a file that has not arrived.
      for (const [index, addition] of [...whole, ...builds.sort((a, b) => (a.path < b.path ? 1 : -1))].entries()) {
        await move(addition.from, join(folder, `${index}`));
        additions.push({ ...addition, from: join(folder, `${index}`) });
      }
      this.#waiting.push({ folder, additions });
    } catch {
      // With a full disk, the next check only takes longer.
    }
  }

  #addWaiting(): void {
    const waiting = this.#waiting.splice(0);
    for (const { from, path, target } of waiting.flatMap(({ additions }) => additions)) {
      const layer = layerOf(this.folder, target);
      const to = layer + path.slice(target.length);
      try {
        makeFolders(layer, to, target);
        mergeInto(to, from);
      } catch {
        // Half of a build could pass for a whole one.
        discard(layer, this.folder);
      }
    }
    removeSoon(waiting.map(({ folder }) => folder));
  }

  /** Forgets the builds of a crate that is gone, or whose `target` the user has removed or made since. */
  #forgetCleanedBuilds(root: string): void {
    const records = join(this.folder, "targets");
    const isOutdated = (name: string): boolean => {
      const [stamp, target = ""] = readTextOrEmpty(join(records, name)).split("\0");
      return stamp !== cargoStamp(target);
    };
    if (namesIn(records)?.some(isOutdated))
      for (const it of [layerOf(this.folder, root), records]) discard(it, this.folder);
  }
}

/** The folder of a cache that holds what checks have added below `target`. */
export const layerOf = (cache: string, target: string): string => join(cache, `layer-${digestOf(target).slice(0, 12)}`);

/**
 * Makes the folders from `layer` down to `folder`, with the modes that they have below `model`, since an overlay shows
 * the mode of its top layer. A symlink that a command has left on the way is not followed.
 */
export function makeFolders(layer: string, folder: string, model: string): void {
  if (folder !== layer) makeFolders(layer, dirname(folder), model);
  if (statsOf(folder)?.isDirectory()) return;
  rmSync(onDisk(folder), { force: true });
  mkdirSync(onDisk(folder), { recursive: true, mode: PRIVATE_FOLDER });
  chmodSync(onDisk(folder), (statsOf(model + folder.slice(layer.length))?.mode ?? 0o755) | 0o700);
}

/** Identifies a real `target` folder, or its absence. It is empty if there is no crate beside it. */
function cargoStamp(target: string): string {
  const stats = statsOf(target);
  const isCrate = statsOf(join(target, "../Cargo.toml")) && stats?.isDirectory() !== false;
  return isCrate ? `${stats?.ino} ${stats?.birthtimeMs}` : "";
}

const holdsFiles = (path: string): boolean =>
  !statsOf(path)?.isDirectory() || !!namesIn(path)?.some((name) => holdsFiles(join(path, name)));

/** Moves files one by one, since an upper layer's folder may carry a mark that would hide the user's own files. */
function mergeInto(folder: string, upper: string): void {
  for (const name of namesIn(upper) ?? []) {
    const [from, to] = [join(upper, name), join(folder, name)];
    const stats = statsOf(from);
    if (stats?.isDirectory()) {
      makeFolders(to, to, from);
      mergeInto(to, from);
      continue;
    }
    if (isWhiteout(stats) || statsOf(to)?.isDirectory()) rmSync(onDisk(to), { recursive: true, force: true });
    if (stats?.isFile() || stats?.isSymbolicLink()) renameSync(onDisk(from), onDisk(to));
  }
}

/** Across file systems, `cp` keeps the hard links and the exact times that build tools compare. */
async function move(from: string, to: string): Promise<void> {
  if (attempt(() => renameSync(from, to) ?? true)) return;
  const { execa } = await import("../execa.ts");
  await execa("cp", ["-dR", "--preserve=mode,timestamps", "--", from, to], {
    env: { PATH: SYSTEM_PATH },
    stdin: "ignore",
  });
}

function discard(folder: string, cache: string): void {
  attempt(() => {
    const bin = mkdtempSync(join(cache, "new-"));
    renameSync(folder, join(bin, "old"));
    removeSoon([bin]);
  });
}

/** Removes the caches of workspaces that are gone or have not been used for long, and what a crash has left in others. */
function removeAbandoned(parent: string): void {
  const isOlder = (path: string, ms: number): boolean => Date.now() - (statsOf(path)?.mtimeMs ?? Date.now()) > ms;
  const abandoned = (namesIn(parent) ?? []).flatMap((name) => {
    if (name.startsWith("parallel-agent-run-")) return [];
    const [cache, owner] = [join(parent, name), join(parent, name, OWNER)];
    const workspace = readTextOrEmpty(owner);
    if (workspace ? !statsOf(workspace) || isOlder(owner, UNUSED_MS) : isOlder(cache, LEFT_OVER_MS)) return cache;
    const leftovers = (namesIn(cache) ?? []).filter((it) => it.startsWith("new-")).map((it) => join(cache, it));
    return leftovers.filter((it) => isOlder(it, LEFT_OVER_MS));
  });
  removeSoon(abandoned);
}
