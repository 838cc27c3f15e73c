import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { attempt } from "../contract/attempt.ts";
import { codeOf, UsageError } from "../contract/errors.ts";
import { PRIVATE_FILE } from "./folders.ts";
import { offExit, onExit } from "./on-exit.ts";

const held = new Set<string>();

/**
 * Makes this process the only writer of `path`, and returns a function that releases the lock. Each process creates a
 * marker file and then looks for others, so two can never both win. A dead process's marker is removed.
 */
export function lock(path: string, what: string): () => void {
  const [folder, prefix] = [dirname(path), `.${basename(path)}.lock.`];
  const own = join(folder, `${prefix}${process.pid}.${startTimeOf(process.pid)}.${hostname()}`);
  // Two agents in one program would leave the same mark, and so would not see each other's.
  if (held.has(own)) throw new UsageError(`${what} is in use by another agent of this program. Close that one first.`);
  const release = (): void => {
    held.delete(own);
    offExit(release);
    rmSync(own, { force: true });
  };
  writeFileSync(own, "", { mode: PRIVATE_FILE });
  held.add(own);
  onExit(release);
  for (const name of readdirSync(folder)) {
    const marker = join(folder, name);
    const [, pid, startTime, host] =
      (name.startsWith(prefix) && /^(\d+)\.(\d*)\.(.*)$/.exec(name.slice(prefix.length))) || [];
    if (!pid || marker === own) continue;
    if (host === hostname() && !isAlive(Number(pid), startTime)) rmSync(marker, { force: true });
    else {
      release();
      const advice =
        host === hostname() ? "Let that one end first." : `If nothing runs on ${host} any more, delete ${marker}.`;
      throw new UsageError(`${what} is in use by process ${pid}. ${advice}`);
    }
  }
  return release;
}

export function isAlive(pid: number, startTime?: string): boolean {
  if (startTime) return startTimeOf(pid) === startTime;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/**
 * Returns a process's start time, which tells it from a later one with the same id. It is empty for a zombie, or
 * without /proc.
 */
export function startTimeOf(pid: number): string {
  const stat = attempt(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "";
  const fields = stat.replace(/^.*\) /s, "").split(" ");
  return fields[0] === "Z" ? "" : (fields[19] ?? "");
}
