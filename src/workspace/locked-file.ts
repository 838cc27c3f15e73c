import { readFileSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { attempt, codeOf, reasonOf } from "../contract/errors.ts";
import { digestOf } from "./digest.ts";
import { signatureOf } from "./disk.ts";
import { MAX_EDITABLE_BYTES, readWhole, statFile } from "./files.ts";
import { tryMutex } from "./lock.ts";
import { replaceFile } from "./replace-file.ts";

/** A change holds its lock for milliseconds, so a holder that takes this long has been suspended. */
const MAX_WAIT_MS = 60_000;

/** Each change holds a few descriptors and its file's bytes, so a large batch could otherwise run out of either. */
const inTurn = pLimit(8);

/** A file that no other agent can change for now. Call `replace` or `remove` at most once. */
export interface LockedFile {
  /** Undefined if the file does not exist. */
  readonly bytes: Buffer | undefined;
  replace(bytes: Buffer): Promise<void>;
  remove(): void;
}

/**
 * The one way to read, modify and write a user's file. Other agents wait for the lock. Editors know nothing of it, so
 * `replace` and `remove` also check at the last moment that the file is still as it was read. Error messages call it `name`,
 * and `signal` ends the wait for the lock.
 */
export function withLockedFile<T>(
  real: string,
  { name, signal }: { name: string; signal?: AbortSignal },
  use: (file: LockedFile) => Promise<T>,
): Promise<T> {
  return inTurn(async () => {
    const release = await lockFile(real, name, signal);
    return openLocked(real, name).then(use).finally(release);
  });
}

/** Locks the file's inode, which all its hard links and mounts share, or its path if it does not exist yet. */
async function lockFile(real: string, name: string, signal: AbortSignal | undefined): Promise<() => void> {
  const currentKey = (): string => {
    const stats = statFile(real, name);
    return stats ? `${stats.dev}:${stats.ino}` : real;
  };
  for (let waited = 0; waited < MAX_WAIT_MS; ) {
    const key = currentKey();
    const release = await tryMutex(key);
    // The last holder may have renamed a new inode into place.
    if (release && attempt(currentKey) === key) return release;
    release?.();
    const pause = 1 + Math.random() * 10;
    await sleep(pause, undefined, { signal });
    waited += pause;
  }
  throw new Error(`Another agent has held ${name} for a minute, and may be suspended. Nothing was written.`);
}

async function openLocked(real: string, name: string): Promise<LockedFile> {
  const stats = statFile(real, name);
  const bytes = await readWhole(real, name);
  const check = (): void => {
    // File times are coarse, so the bytes are compared too. The quicker test comes last, closest to the change.
    const hasSameBytes = !bytes || (statFile(real, name)?.size === stats?.size && readFileSync(real).equals(bytes));
    if (hasSameBytes && signatureOf(statFile(real, name)) === signatureOf(stats)) return;
    throw new Error(`Another program changed ${name} just now, so nothing was written. Read it and try again.`);
  };
  return {
    bytes,
    replace: (next) =>
      replaceFile(real, (put) => put(next), { check }).catch((error) => {
        throw codeOf(error) ? new Error(`Cannot write ${name} (${reasonOf(error)}), so it is unchanged.`) : error;
      }),
    remove() {
      check();
      rmSync(real);
    },
  };
}

/** File times may be this coarse, so a younger file could change again without its times changing. */
const SETTLED_AFTER_MS = 2000;

/** Gives the digests of files, and reads a file again only if it may have changed. */
export class FileDigests {
  readonly #cache = new Map<string, { signature: string; digest: string }>();

  /** Null if the file does not exist. Undefined if it is unreadable, too large to edit, or not a regular file. */
  of(real: string): string | null | undefined {
    try {
      const stats = statFile(real, real);
      if (!stats) return null;
      if (stats.size > MAX_EDITABLE_BYTES) return undefined;
      const signature = signatureOf(stats);
      const cached = this.#cache.get(real);
      if (cached?.signature === signature) return cached.digest;
      const isSettled = Date.now() - stats.ctimeMs > SETTLED_AFTER_MS;
      // The files in /proc claim to be empty, and some of them never end.
      const digest = digestOf(stats.size === 0 ? "" : readFileSync(real));
      if (isSettled) this.#cache.set(real, { signature, digest });
      return digest;
    } catch {
      return undefined;
    }
  }
}
