import { readFileSync } from "node:fs";
import { digestOf } from "./digest.ts";
import { MAX_EDITABLE_BYTES, statFile } from "./files.ts";
import { signatureOf } from "./locked-file.ts";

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
