// Errors in housekeeping are ignored here, because a read-only home folder must not fail the user's write.

import { lstatSync, mkdirSync, readdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { attempt } from "../contract/errors.ts";
import { digestOf } from "./digest.ts";
import { cacheFolder, PRIVATE_FOLDER } from "./folders.ts";
import { isAlive, startTimeOf } from "./lock.ts";

/** The name of every temporary copy starts with this. A copy may hold a secret, so the policy treats it as one. */
export const TEMPORARY_PREFIX = ".parallel-agent-";

/** After the prefix come the id, start time and host of the process that made the copy, and then a random part. */
const TEMPORARY_NAME = /^\.parallel-agent-(\d+)-(\d*)-([0-9a-f]{8})-[0-9a-z]+$/;

/** We cannot ask whether a process on another host is alive, but no write takes this long. */
const ABANDONED_AFTER_MS = 3_600_000;

const sweptFolders = new Set<string>();

/** For each copy that is being written, this folder holds a symlink of the same name to the copy's folder. */
const notesFolder = (): string => join(cacheFolder(), "writing");

const hostTag = (): string => digestOf(hostname()).slice(0, 8);

export const randomWord = (): string => Math.random().toString(36).slice(2);

/** Calls `use` with an unused path in `folder`, and afterwards removes whatever is left at that path. */
export async function withTemporaryPath<T>(folder: string, use: (path: string) => Promise<T>): Promise<T> {
  if (!sweptFolders.has(folder)) removeAbandonedIn(folder);
  sweptFolders.add(folder);
  const name = `${TEMPORARY_PREFIX}${process.pid}-${startTimeOf(process.pid)}-${hostTag()}-${randomWord()}`;
  attempt(() => {
    mkdirSync(notesFolder(), { recursive: true, mode: PRIVATE_FOLDER });
    symlinkSync(folder, join(notesFolder(), name));
  });
  try {
    return await use(join(folder, name));
  } finally {
    for (const place of [folder, notesFolder()])
      attempt(() => rmSync(join(place, name), { force: true, recursive: true }));
  }
}

/** Removes the copies that killed processes have left behind, in whichever folders they were writing. */
export function removeAbandonedCopies(): void {
  for (const note of abandonedIn(notesFolder())) {
    attempt(() => {
      removeAbandonedIn(readlinkSync(note));
      rmSync(note);
    });
  }
}

function removeAbandonedIn(folder: string): void {
  for (const path of abandonedIn(folder)) attempt(() => rmSync(path, { recursive: true }));
}

function abandonedIn(folder: string): string[] {
  const isAbandoned = (name: string): boolean => {
    const [, pid, startTime, host] = TEMPORARY_NAME.exec(name) ?? [];
    if (!pid) return false;
    if (host === hostTag()) return !isAlive(Number(pid), startTime);
    return Date.now() - lstatSync(join(folder, name)).mtimeMs > ABANDONED_AFTER_MS;
  };
  return (attempt(() => readdirSync(folder).filter(isAbandoned)) ?? []).map((name) => join(folder, name));
}
