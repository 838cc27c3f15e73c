import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { attempt } from "../contract/attempt.ts";
import { codeOf, UsageError } from "../contract/errors.ts";
import { PRIVATE_FILE } from "./folders.ts";
import { offExit, onExit } from "./on-exit.ts";

const held = new Set<string>();

/**
 * Makes this process the only writer of `path`, and returns the way to give that up. Each contender leaves a mark
 * and then looks for others, so two can never both win, and the mark of a dead process is simply removed.
 */
export function lock(path: string, what: string): () => void {
  const [folder, prefix] = [dirname(path), `.${basename(path)}.lock.`];
  const own = join(folder, `${prefix}${process.pid}.${birthOf(process.pid)}.${hostname()}`);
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
    const mark = join(folder, name);
    const [, pid, birth, host] =
      (name.startsWith(prefix) && /^(\d+)\.(\d*)\.(.*)$/.exec(name.slice(prefix.length))) || [];
    if (!pid || mark === own) continue;
    if (host === hostname() && !isAlive(Number(pid), birth)) rmSync(mark, { force: true });
    else {
      release();
      const advice =
        host === hostname() ? "Let that one end first." : `If nothing runs on ${host} any more, delete ${mark}.`;
      throw new UsageError(`${what} is in use by process ${pid}. ${advice}`);
    }
  }
  return release;
}

export function isAlive(pid: number, birth?: string): boolean {
  if (birth) return birthOf(pid) === birth;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/** Tells a process from a later one with the same number. Empty where there is no /proc, and for a zombie. */
export function birthOf(pid: number): string {
  const stat = attempt(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "";
  const fields = stat.replace(/^.*\) /s, "").split(" ");
  return fields[0] === "Z" ? "" : (fields[19] ?? "");
}
