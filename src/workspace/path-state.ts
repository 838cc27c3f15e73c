import { lstatSync, readFileSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import { dirname } from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { PathState } from "../contract/changes.ts";
import { attempt } from "../contract/errors.ts";
import { newHash } from "./digest.ts";
import { nameFrom, onDisk } from "./disk.ts";
import { chunksOf } from "./file-chunks.ts";

/** A file of up to this size is read in one piece. */
const SMALL_FILE_BYTES = 2 ** 20;
const MAX_BUSY_MS = 30;
let lastPause = 0;

/** Await this in a long loop of synchronous file calls, so that the screen and other calls get their turn. */
export async function pauseIfBusy(): Promise<void> {
  if (performance.now() - lastPause < MAX_BUSY_MS) return;
  await yieldToEventLoop();
  lastPause = performance.now();
}

export const modeOf = ({ mode }: Stats): number => mode & 0o7777;

/** A file's bytes, in as few pieces as its size allows. */
export function piecesOf(path: string, size: number | undefined): Iterable<Buffer> {
  return size !== undefined && size <= SMALL_FILE_BYTES ? [readFileSync(onDisk(path))] : chunksOf(onDisk(path));
}

/** Describes the file, symlink or folder that has these stats. It throws for anything else. */
export async function stateOf(path: string, stats: Stats | undefined): Promise<PathState> {
  await pauseIfBusy();
  if (!stats) return null;
  if (stats.isDirectory()) return { kind: "folder", mode: modeOf(stats) };
  if (stats.isSymbolicLink()) return { kind: "link", target: nameFrom(readlinkSync(onDisk(path), "buffer")) };
  if (!stats.isFile()) throw new Error("it is a pipe, socket or device");
  const hash = newHash();
  for (const piece of piecesOf(path, stats.size)) {
    hash.update(piece);
    await pauseIfBusy();
  }
  return { kind: "file", digest: hash.digest("hex"), size: stats.size, mode: modeOf(stats) };
}

/** Whether a path is a folder that is reached without following any symlink. */
export function isRealFolder(path: string): boolean {
  return attempt(() => nameFrom(realpathSync.native(onDisk(`${path}/`), "buffer"))) === path;
}

/** What is at a recorded path now. Nothing is, if a file or a symlink has taken the place of a folder above it. */
export function currentState(path: string): Promise<PathState> {
  const stats = isRealFolder(dirname(path)) ? lstatSync(onDisk(path), { throwIfNoEntry: false }) : undefined;
  return stateOf(path, stats);
}
