import { readFileSync, rmSync, type Stats } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, messageOf } from "../contract/errors.ts";
import { digestOf } from "./digest.ts";
import { MAX_EDITABLE_BYTES, readWhole, statFile } from "./files.ts";
import { tryMutex } from "./lock.ts";
import { replaceFile } from "./replace-file.ts";

/** A change holds its lock for milliseconds, so a holder that takes this long has been suspended. */
const MAX_WAIT_MS = 60_000;

/** Each change holds a few descriptors and its file's bytes, so a large batch could otherwise run out of either. */
const MAX_CHANGES_AT_ONCE = 8;
let changesUnderWay = 0;
const waitingChanges: (() => void)[] = [];

export interface LockOptions {
  /** What error messages call the file. */
  readonly name: string;
  /** Ends the wait for the lock. */
  readonly signal?: AbortSignal;
}

/** A file that no other agent can change for now. Call `replace` or `remove` at most once. */
export interface LockedFile {
  /** Undefined if the file does not exist. */
  readonly bytes: Buffer | undefined;
  replace(bytes: Buffer): Promise<void>;
  remove(): void;
}

/**
 * The one way to read, modify and write a user's file. Other agents wait for the lock. Editors know nothing of it, so
 * `replace` and `remove` also check at the last moment that the file is still as it was read.
 */
export async function withLockedFile<T>(
  real: string,
  options: LockOptions,
  use: (file: LockedFile) => Promise<T>,
): Promise<T> {
  if (changesUnderWay < MAX_CHANGES_AT_ONCE) changesUnderWay++;
  else await new Promise<void>((resolve) => waitingChanges.push(resolve));
  try {
    return await lockAndUse(real, options, use);
  } finally {
    const next = waitingChanges.shift();
    if (next) next();
    else changesUnderWay--;
  }
}

async function lockAndUse<T>(
  real: string,
  { name, signal }: LockOptions,
  use: (file: LockedFile) => Promise<T>,
): Promise<T> {
  const { stats, release } = await lockFile(real, name, signal);
  try {
    const bytes = await readWhole(real, name);
    const check = (): void => {
      // File times are coarse, so the bytes are compared too. The quicker test comes last, closest to the change.
      const hasSameBytes = !bytes || (statFile(real, name)?.size === stats?.size && readFileSync(real).equals(bytes));
      if (hasSameBytes && signatureOf(statFile(real, name)) === signatureOf(stats)) return;
      throw new Error(`Another program changed ${name} just now, so nothing was written. Read it and try again.`);
    };
    return await use({
      bytes,
      replace: (next) =>
        replaceFile(real, (put) => put(next), { check }).catch((error) => {
          throw codeOf(error) ? new Error(`Cannot write ${name} (${reasonOf(error)}), so it is unchanged.`) : error;
        }),
      remove() {
        check();
        rmSync(real);
      },
    });
  } finally {
    release();
  }
}

/** A text that changes whenever the file is written, replaced or given other attributes. */
export const signatureOf = (stats: Stats | undefined): string =>
  stats ? [stats.dev, stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join(":") : "absent";

/** Locks the file's inode, which all its hard links and mounts share, or its path if it does not exist yet. */
async function lockFile(
  real: string,
  name: string,
  signal: AbortSignal | undefined,
): Promise<{ stats: Stats | undefined; release: () => void }> {
  const keyOf = (stats: Stats | undefined): string => (stats ? `${stats.dev}:${stats.ino}` : real);
  for (let waited = 0; waited < MAX_WAIT_MS; ) {
    const key = keyOf(statFile(real, name));
    const release = await tryMutex(key);
    try {
      // The last holder may have renamed a new inode into place.
      const stats = statFile(real, name);
      if (release && keyOf(stats) === key) return { stats, release };
    } catch (error) {
      release?.();
      throw error;
    }
    release?.();
    const pause = 1 + Math.random() * 10;
    await sleep(pause, undefined, { signal });
    waited += pause;
  }
  throw new Error(`Another agent has held ${name} for a minute, and may be suspended. Nothing was written.`);
}

/** Returns a system error's reason without its call and path, because the path would be that of the temporary copy. */
export const reasonOf = (error: unknown): string =>
  codeOf(error) ? (messageOf(error).split(", ")[0] ?? "") : messageOf(error);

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
