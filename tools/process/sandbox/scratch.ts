import { spawn, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readlinkSync, realpathSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { digestOf } from "../../../src/workspace/digest.ts";
import { PRIVATE_FOLDER } from "../../../src/workspace/folders.ts";
import { isAlive } from "../../../src/workspace/lock.ts";
import { offExit, onExit } from "../../../src/workspace/on-exit.ts";
import { SYSTEM_PATH } from "../environment.ts";

/** An overlay or a command may leave folders of mode 000, so we have to make them writable first. */
const REMOVE = ["-c", 'chmod -R u+rwx "$@"; rm -rf "$@"', "sh"];
const QUIETLY = { stdio: "ignore", env: { PATH: SYSTEM_PATH } } as const;
const MAX_WAITING = 64;

/** Holds one sandbox's masks and runs. It is removed on exit or, after a crash, when the next process starts. */
export class Scratch {
  readonly path: string;
  readonly #finished: string[] = [];
  readonly #retired: string[] = [];
  #inUse = 0;

  constructor(parent: string) {
    mkdirSync(parent, { recursive: true, mode: PRIVATE_FOLDER });
    // A process number means something only on its own host and in its own namespace.
    const namespace = process.platform === "linux" ? readlinkSync("/proc/self/ns/pid") : "";
    const prefix = `parallel-agent-run-${digestOf(`${hostname()} ${namespace} ${process.getuid?.()}`).slice(0, 8)}-`;
    const abandoned = readdirSync(parent, { withFileTypes: true })
      .filter((entry) => entry.isDirectory() && entry.name.startsWith(prefix))
      .filter(({ name }) => !isAlive(Number.parseInt(name.slice(prefix.length), 10), undefined));
    removeSoon(abandoned.map(({ name }) => join(parent, name)));
    this.path = realpathSync(mkdtempSync(join(parent, `${prefix}${process.pid}-`)));
    onExit(this.remove);
  }

  /** Lends a new empty folder. It is removed once no command is running, so that the removal slows none of them. */
  async lend<T>(use: (folder: string) => Promise<T>): Promise<T> {
    const folder = mkdtempSync(join(this.path, "run-"));
    this.#inUse++;
    try {
      return await use(folder);
    } finally {
      this.#finished.push(folder);
      if (--this.#inUse === 0) this.#finished.push(...this.#retired.splice(0));
      if (this.#inUse === 0 || this.#finished.length >= MAX_WAITING)
        setTimeout(() => removeSoon(this.#finished.splice(0)), 500).unref();
    }
  }

  /** Schedules a folder for removal once every run that may still use it has ended. */
  retire(folder: string): void {
    this.#retired.push(folder);
  }

  readonly remove = (): void => {
    offExit(this.remove);
    this.#finished.length = 0;
    spawnSync("/bin/sh", [...REMOVE, this.path], QUIETLY);
  };
}

export function removeSoon(folders: readonly string[]): void {
  if (folders.length > 0)
    spawn("/bin/sh", [...REMOVE, ...folders], QUIETLY)
      .on("error", () => {})
      .unref();
}
