import { spawn, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readlinkSync, realpathSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { digestOf } from "../../../src/workspace/digest.ts";
import { PRIVATE_FOLDER } from "../../../src/workspace/folders.ts";
import { isAlive } from "../../../src/workspace/lock.ts";
import { offExit, onExit } from "../../../src/workspace/on-exit.ts";
import { SYSTEM_PATH } from "../environment.ts";
import { isFolderAt, pathsIn } from "./paths.ts";

/** An overlay or a command may leave folders of mode 000, so we have to make them writable first. */
const REMOVE = ["-c", 'chmod -R u+rwx "$@"; rm -rf "$@"', "sh"];
export const QUIETLY = { stdio: "ignore", env: { PATH: SYSTEM_PATH } } as const;
export const SCRATCH_PREFIX = "parallel-agent-run-";
const MAX_FINISHED = 64;

/** A process number means something only on its own host and in its own namespace. */
export const pidNamespace = (): string => (process.platform === "linux" ? readlinkSync("/proc/self/ns/pid") : "");

/** Holds one sandbox's masks and runs. It is removed on exit or, after a crash, when the next process starts. */
export class Scratch {
  readonly path: string;
  readonly #finished: string[] = [];
  readonly #waiting: (() => void)[] = [];
  #inUse = 0;

  constructor(parent: string) {
    mkdirSync(parent, { recursive: true, mode: PRIVATE_FOLDER });
    const machine = digestOf(`${hostname()} ${pidNamespace()} ${process.getuid?.()}`).slice(0, 8);
    const prefix = join(parent, `${SCRATCH_PREFIX}${machine}-`);
    const earlier = pathsIn(parent).filter((path) => path.startsWith(prefix) && isFolderAt(path));
    removeSoon(earlier.filter((path) => !isAlive(Number.parseInt(path.slice(prefix.length), 10))));
    this.path = realpathSync(mkdtempSync(`${prefix}${process.pid}-`));
    onExit(this.remove);
  }

  get isIdle(): boolean {
    return this.#inUse === 0;
  }

  /** Lends a new empty folder. It is removed once no command is running, so that the removal slows none of them. */
  async lend<T>(use: (folder: string) => Promise<T>): Promise<T> {
    const folder = mkdtempSync(join(this.path, "run-"));
    this.#inUse++;
    try {
      return await use(folder);
    } finally {
      this.#finished.push(folder);
      if (--this.#inUse === 0) for (const act of this.#waiting.splice(0)) act();
      if (this.isIdle || this.#finished.length >= MAX_FINISHED)
        setTimeout(() => removeSoon(this.#finished.splice(0)), 500).unref();
    }
  }

  /** Calls `act` when the last run ends. A layer must not change while a command has it mounted. */
  afterRuns(act: () => void): void {
    this.#waiting.push(act);
  }

  readonly remove = (): void => {
    offExit(this.remove);
    this.#finished.length = 0;
    spawnSync("/bin/sh", [...REMOVE, this.path], QUIETLY);
  };
}

export function removeSoon(folders: readonly string[]): void {
  if (folders.length === 0) return;
  const child = spawn("/bin/sh", [...REMOVE, ...folders], QUIETLY);
  child.on("error", () => {}).unref();
}
