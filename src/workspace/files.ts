import { constants, type Stats, statSync } from "node:fs";
import { access, mkdir, open, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../contract/errors.ts";

/** The largest file that is held in memory whole, to be edited, previewed and kept for undo. */
const LARGEST_EDITABLE = 32 * 2 ** 20;

/** The stats of a regular file, or nothing if there is none. Anything else is refused unopened: a FIFO would block. */
export function statFile(real: string, name: string): Stats | undefined {
  const stats = statPath(real, name);
  if (!stats || stats.isFile()) return stats;
  if (stats.isDirectory()) throw new Error(`${name} is a folder. Use search_files with this path to list its files.`);
  throw new Error(`${name} is a pipe, socket or device, not a regular file. Use shell if it must be read or written.`);
}

export function statPath(real: string, name: string): Stats | undefined {
  try {
    return statSync(real);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    if (codeOf(error) !== "ENOTDIR") throw error;
    throw new Error(
      `${name} leads nowhere: a folder in it is really a file, or its symlinks form a loop. Check the path.`,
    );
  }
}

export async function readWhole(real: string, name: string): Promise<Buffer | undefined> {
  const stats = statFile(real, name);
  if (!stats) return undefined;
  if (stats.size > LARGEST_EDITABLE) {
    const megabytes = Math.ceil(stats.size / 2 ** 20);
    throw new Error(`${name} is ${megabytes} MB, and file tools change files of up to 32 MB. Use shell for this one.`);
  }
  return readFile(real);
}

/** Replaces a file's bytes so that a crash leaves the old or the new. Its mode, owner and links survive. */
export async function writeWhole(real: string, bytes: Buffer, newMode?: number): Promise<void> {
  const old = statSync(real, { throwIfNoEntry: false });
  // A rename would part the file from its other names.
  if (old && old.nlink > 1) return writeFile(real, bytes);
  // And it would replace a file that is meant to be read-only.
  if (old) await access(real, constants.W_OK);
  else await mkdir(dirname(real), { recursive: true });
  const temporary = join(dirname(real), `${TEMPORARY_PREFIX}${process.pid}-${Math.random().toString(36).slice(2)}`);
  try {
    const handle = await open(temporary, "wx", old ? 0o600 : newMode);
    try {
      await handle.writeFile(bytes);
      if (old) await handle.chown(old.uid, old.gid).then(() => handle.chmod(old.mode));
      await handle.datasync();
    } finally {
      await handle.close();
    }
    await rename(temporary, real);
  } catch (error) {
    await rm(temporary, { force: true });
    // The file is ours to write but not to replace: it has another owner, or is mounted, or its folder is closed.
    if (old && ["EPERM", "EACCES", "EBUSY"].includes(codeOf(error) ?? "")) return writeFile(real, bytes);
    throw error;
  }
}

const TEMPORARY_PREFIX = ".parallel-agent-";
