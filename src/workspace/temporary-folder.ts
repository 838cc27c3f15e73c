import { accessSync, constants, mkdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { attempt } from "../contract/attempt.ts";
import { cacheFolder, PRIVATE_FOLDER } from "./folders.ts";

/** Where the agent keeps its own short-lived files. TMPDIR may name a folder that is gone or read-only. */
export function temporaryFolder(): string {
  const usable = [tmpdir(), "/tmp", "/dev/shm"].find(isWritable);
  if (usable) return usable;
  mkdirSync(cacheFolder(), { recursive: true, mode: PRIVATE_FOLDER });
  return cacheFolder();
}

const isWritable = (folder: string): boolean =>
  attempt(() => accessSync(`${folder}/.`, constants.W_OK | constants.X_OK) ?? true) ?? false;
