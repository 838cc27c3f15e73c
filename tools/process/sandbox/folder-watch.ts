import { type FSWatcher, type Stats, statfsSync, watch } from "node:fs";
import { dirname } from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { codeOf } from "../../../src/contract/errors.ts";
import { nameFrom, onDisk, readTextOrEmpty, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";

/**
 * ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs and overlay. A network file system does not report other hosts' changes.
 */
const LOCAL_FILE_SYSTEMS = [0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0xf2f52010, 0xca451a4e, 0x01021994, 0x794c7630];
const MAX_CHANGES = 1000;

const kernelLimit = (name: string): number => Number(readTextOrEmpty(`/proc/sys/fs/inotify/${name}`));

/** All watches of a process share one queue in the kernel, which drops events in silence when it is full. */
let eventCount = 0;

/** Reports which entries of some folders have changed. Whenever it cannot be sure, it says so. */
export class FolderWatch {
  readonly #watchers = new Map<string, { watcher: FSWatcher; identity: string }>();
  readonly #changed = new Set<string>();
  /** For each observer, the paths that have changed since it began. */
  readonly #observed = new Set<Set<string>>();
  readonly #localDevices = new Set<number>();
  /** We use half of the watches and leave the rest to the user's editor. Without inotify, the capacity is 0. */
  #capacity = kernelLimit("max_user_watches") / 2;
  readonly #queueLength = kernelLimit("max_queued_events");
  #eventsSeen = 0;
  #isSure = false;

  /** Returns the paths that have changed since the last call, or undefined if some changes may have been missed. */
  async takeChanges(top: string): Promise<string[] | undefined> {
    // The kernel has queued every earlier change, and a whole turn of the event loop delivers them.
    await yieldToEventLoop();
    await yieldToEventLoop();
    const mayHaveOverflowed = eventCount - this.#eventsSeen >= this.#queueLength / 2;
    const isSameTop = this.#watchers.get(top)?.identity === identityOf(statsOf(top));
    const changes = this.#isSure && isSameTop && !mayHaveOverflowed ? [...this.#changed] : undefined;
    this.#changed.clear();
    this.#eventsSeen = eventCount;
    this.#isSure = true;
    return changes;
  }

  /** Calls `during` with a test for the paths that someone may have removed since then. */
  observe<T>(during: (mayHaveVanished: (path: string) => boolean) => Promise<T>): Promise<T> {
    const [changed, eventsBefore, since] = [new Set<string>(), eventCount, Date.now()];
    this.#observed.add(changed);
    return during((path) => {
      const isCovered = this.#watchers.has(dirname(path)) || (statsOf(dirname(path))?.birthtimeMs ?? 0) > since;
      return changed.has(path) || !isCovered || eventCount - eventsBefore >= this.#queueLength / 2;
    }).finally(() => this.#observed.delete(changed));
  }

  add(folder: string): void {
    const stats = statsOf(folder);
    const identity = identityOf(stats);
    if (this.#watchers.get(folder)?.identity === identity) return;
    this.#remove(folder);
    try {
      if (stats && !this.#localDevices.has(stats.dev) && LOCAL_FILE_SYSTEMS.includes(statfsSync(onDisk(folder)).type))
        this.#localDevices.add(stats.dev);
      if (this.#watchers.size >= this.#capacity || (stats && !this.#localDevices.has(stats.dev))) {
        this.invalidate();
        return;
      }
      const watcher = watch(onDisk(folder), { persistent: false, encoding: "buffer" }, (_, name) => {
        eventCount++;
        if (name) for (const changed of this.#observed) changed.add(`${folder}/${nameFrom(name)}`);
        if (name === null || this.#changed.size >= MAX_CHANGES) this.invalidate();
        else this.#changed.add(`${folder}/${nameFrom(name)}`);
      });
      this.#watchers.set(folder, { watcher: watcher.on("error", () => this.invalidate()), identity });
    } catch (error) {
      // If the folder is missing or unreadable, the watch on its parent will report when that changes.
      if (!["ENOENT", "EACCES"].includes(codeOf(error) ?? "")) this.invalidate();
    }
  }

  /** Stops watching the folders at and below `start`, except for those in `folders`. */
  async keepOnly(start: string, folders: readonly string[]): Promise<void> {
    if (!this.#watchers.has(start)) return;
    const kept = new Set(folders);
    const gone = [...this.#watchers.keys()].filter((folder) => isWithin(start, folder) && !kept.has(folder));
    for (const [index, folder] of gone.entries()) {
      this.#remove(folder);
      // Each removal queues an event that we cannot count, so we let the kernel's queue drain now and then.
      if (index % MAX_CHANGES === MAX_CHANGES - 1) await yieldToEventLoop();
    }
  }

  /** Makes the next `takeChanges` report that changes may have been missed. */
  invalidate(): void {
    this.#isSure = false;
  }

  close(): void {
    this.#capacity = 0;
    for (const folder of this.#watchers.keys()) this.#remove(folder);
  }

  #remove(folder: string): void {
    this.#watchers.get(folder)?.watcher.close();
    this.#watchers.delete(folder);
  }
}

/** A new folder often reuses the inode of the one it replaces, so the identity includes the creation time. */
function identityOf(stats: Stats | undefined): string {
  return stats ? `${stats.ino} ${stats.birthtimeMs || stats.ctimeMs}` : "";
}
