import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { attempt, codeOf, messageOf } from "../contract/errors.ts";
import { PRIVATE_FILE, temporaryFolder } from "./folders.ts";
import { randomWord, withTemporaryPath } from "./temporary.ts";

/** Hands over the new contents of a file, in one piece or in several. */
export type Fill = (put: (bytes: Buffer) => void) => void | Promise<void>;

export interface ReplaceOptions {
  /** The mode of the file if it does not exist yet. */
  readonly newMode?: number;
  /** Runs immediately before the file changes. If it throws, the file stays as it is. */
  readonly check?: () => void;
}

/** A write failed halfway, and so did putting the old bytes back. After any other error the file is unchanged. */
export class DamagedFileError extends Error {}

/**
 * Replaces a file's contents, and keeps its mode, owner, links, ACL and extended attributes. It renames a finished
 * copy over the file, so that a crash leaves either the old contents or the new. Where a copy could not keep all of
 * those, it writes in place instead.
 */
export async function replaceFile(real: string, fill: Fill, { newMode, check }: ReplaceOptions = {}): Promise<void> {
  const old = fs.statSync(real, { throwIfNoEntry: false });
  // A rename would replace even a file that is meant to be read-only.
  if (old) fs.accessSync(real, fs.constants.W_OK);
  else fs.mkdirSync(dirname(real), { recursive: true });

  await withTemporaryPath(dirname(real), async (copy) => {
    if (old && (old.nlink > 1 || !(await createEmptyCopy(real, old, copy)))) {
      const pieces: Buffer[] = [];
      await fill((bytes) => pieces.push(bytes));
      return overwriteWhole(real, Buffer.concat(pieces), check);
    }
    const descriptor = fs.openSync(copy, old ? "r+" : "wx", newMode);
    try {
      await fill((bytes) => fs.writeFileSync(descriptor, bytes));
      // Writing clears the set-user-ID and set-group-ID bits.
      if (old && old.mode & 0o6000) fs.chmodSync(copy, old.mode);
      await promisify(fs.fdatasync)(descriptor);
    } finally {
      fs.closeSync(descriptor);
    }
    check?.();
    try {
      fs.renameSync(copy, real);
    } catch (error) {
      // A file that is a mount point, as in a container, can be written but not replaced.
      if (!old || !["EBUSY", "EPERM", "EACCES"].includes(codeOf(error) ?? "")) throw error;
      overwriteWhole(real, fs.readFileSync(copy), check);
    }
  });
}

/** Node has no call for ACLs or extended attributes, so `cp` copies them. */
const COPY_ATTRIBUTES = process.platform === "darwin" ? ["-p"] : ["--attributes-only", "--preserve=mode,xattr"];

/** Makes an empty file with all the attributes of `real`. Returns false if the system does not allow that. */
async function createEmptyCopy(real: string, { uid, gid }: fs.Stats, copy: string): Promise<boolean> {
  try {
    fs.writeFileSync(copy, "", { flag: "wx", mode: PRIVATE_FILE });
    fs.chownSync(copy, uid, gid);
    const [exitCode] = await once(spawn("/bin/cp", [...COPY_ATTRIBUTES, real, copy], { stdio: "ignore" }), "exit");
    // The `cp` of macOS copies the contents too.
    fs.writeFileSync(copy, "");
    return exitCode === 0;
  } catch {
    return false;
  }
}

/** Writes in place, in such a way that not even `kill -9` leaves a mix of the old bytes and the new. */
function overwriteWhole(real: string, bytes: Buffer, check: ReplaceOptions["check"]): void {
  // Without room for the copy, the write still goes ahead.
  const copy = attempt(() => openUnlinked(bytes));
  const finisher = copy === undefined ? undefined : startFinisher(real, copy);
  try {
    check?.();
    finisher?.stdin?.on("error", () => {}).write("begun\n");
    overwrite(real, bytes);
  } finally {
    finisher?.kill("SIGKILL");
  }
}

/** If the agent dies once the write has begun, this shell finishes it from the copy on descriptor 3. */
function startFinisher(real: string, copy: number): ChildProcess {
  const script = 'read -r begun && { read -r never; cat <&3 > "$1"; }';
  const shell = spawn("/bin/sh", ["-c", script, "sh", real], {
    stdio: ["pipe", "ignore", "ignore", copy],
    env: { PATH: "/usr/bin:/bin" },
    detached: true,
  });
  fs.closeSync(copy);
  return shell.on("error", () => {});
}

/** Opens a private file that holds these bytes and has no name, so that no crash leaves it behind. */
export function openUnlinked(contents: string | Buffer): number {
  const path = join(temporaryFolder(), `parallel-agent-${process.pid}-${randomWord()}`);
  try {
    fs.writeFileSync(path, contents, { flag: "wx", mode: PRIVATE_FILE });
    return fs.openSync(path, "r");
  } finally {
    fs.rmSync(path, { force: true });
  }
}

/** Writes in place, and puts the old bytes back if that fails. It never yields, so no signal handler can cut in. */
function overwrite(real: string, bytes: Buffer): void {
  const descriptor = fs.openSync(real, "r+");
  let overwritten = 0;
  const write = (source: Buffer, from: number, to: number, onProgress?: (end: number) => void): void => {
    for (let at = from; at < to; onProgress?.(at)) at += fs.writeSync(descriptor, source, at, to - at, at);
  };
  try {
    const old = fs.readFileSync(descriptor);
    try {
      // The file grows first, so that a full disk is met while all the old bytes are still there.
      write(bytes, old.length, bytes.length);
      write(bytes, 0, Math.min(old.length, bytes.length), (end) => {
        overwritten = end;
      });
      // Some file systems report a full disk only now.
      fs.fdatasyncSync(descriptor);
      fs.ftruncateSync(descriptor, bytes.length);
    } catch (error) {
      try {
        fs.ftruncateSync(descriptor, old.length);
        write(old, 0, overwritten);
      } catch {
        throw new DamagedFileError(`${real} may be damaged: it could be written only in part (${messageOf(error)}).`);
      }
      throw error;
    }
  } finally {
    fs.closeSync(descriptor);
  }
}
