import { closeSync, fdatasync, ftruncateSync, openSync, readSync, writeSync } from "node:fs";
import { promisify } from "node:util";
import { PRIVATE_FILE } from "./folders.ts";

interface Hooks {
  /** Runs before the file is first opened. If it throws, that counts as a failed write. */
  readonly beforeOpen?: () => void;
  readonly onFailure?: (error: unknown) => void;
}

/** A log of lines that survives a crash or a full disk. A journal and the state of `map` are each one. */
export class AppendOnlyFile {
  /** The length of the file once all that was appended is written. */
  size: number;
  /** Why the latest write or sync failed, if it did. */
  failure: unknown;
  readonly #path: string;
  readonly #hooks: Hooks;
  /** What has been appended and not written. */
  readonly #held: Buffer[] = [];
  #writtenBytes: number;
  #descriptor: number | undefined;
  #isTruncated = false;
  #nextSync: Promise<void> | undefined;
  #lastSync: Promise<unknown> = Promise.resolve();

  /** `wholeBytes` is the length of the lines that are whole. The first write removes what a crash left after them. */
  constructor(path: string, wholeBytes: number, hooks: Hooks = {}) {
    this.#path = path;
    this.#hooks = hooks;
    this.size = this.#writtenBytes = wholeBytes;
  }

  /** It never throws. What cannot be written now is held, and written ahead of the next bytes. */
  append(bytes: Buffer): void {
    this.#held.push(bytes);
    this.size += bytes.length;
    this.#write();
  }

  /** Resolves once all that was appended is on the disk. All callers who arrive during one sync share the next one. */
  commit(): Promise<void> {
    this.#nextSync ??= this.#lastSync.then(async () => {
      this.#nextSync = undefined;
      this.#write();
      if (!this.failure) await promisify(fdatasync)(this.#open()).catch((error) => this.#fail(error));
      if (this.failure) throw this.failure;
    });
    this.#lastSync = this.#nextSync.catch(() => {});
    return this.#nextSync;
  }

  read(start: number, length: number): Buffer {
    const bytes = Buffer.alloc(length);
    readSync(this.#open(), bytes, 0, length, start);
    return bytes;
  }

  close(): void {
    if (this.#held.length > 0) this.#write();
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  #open(): number {
    if (this.#descriptor === undefined) this.#hooks.beforeOpen?.();
    this.#descriptor ??= openSync(this.#path, "a+", PRIVATE_FILE);
    return this.#descriptor;
  }

  #write(): void {
    try {
      for (let next = this.#held[0]; next; next = this.#held[0]) {
        if (!this.#isTruncated) ftruncateSync(this.#open(), this.#writtenBytes);
        this.#isTruncated = true;
        // A full disk may take part of a line. The rest follows when there is room, or is dropped as torn next time.
        const written = writeSync(this.#open(), next);
        this.#writtenBytes += written;
        if (written < next.length) this.#held[0] = next.subarray(written);
        else this.#held.shift();
      }
      this.failure = undefined;
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    if (!this.failure) this.#hooks.onFailure?.(error);
    this.failure = error;
  }
}
