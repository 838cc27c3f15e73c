import { once } from "node:events";
import { closeSync, constants, openSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { hostname, tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { attempt, codeOf, UsageError } from "../contract/errors.ts";
import { digestOf } from "./digest.ts";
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
  const fields = statFieldsOf(pid);
  return fields[0] === "Z" ? "" : (fields[19] ?? "");
}

/** The fields of /proc/PID/stat from the third on. The second is the program's name, which may hold spaces. */
export const statFieldsOf = (pid: number | "self"): string[] =>
  (attempt(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "").replace(/^.*\) /s, "").split(" ");

type Release = () => void;

/**
 * Takes the lock with this name, unless some process on this machine holds it. The kernel keeps the lock, so it ends
 * with its holder, however that ends, and leaves nothing in the user's folders.
 */
export async function tryMutex(name: string): Promise<Release | undefined> {
  try {
    return await (process.platform === "linux" ? holdSocketName : holdLockFile)(digestOf(name));
  } catch (error) {
    if (codeOf(error) === "EADDRINUSE" || codeOf(error) === "EAGAIN") return undefined;
    throw error;
  }
}

/** Node 20 pads an abstract socket's name to this length and later versions do not, so we pad it for all of them. */
const SOCKET_NAME_LENGTH = 108;

/** Only one socket at a time can have a name in Linux's abstract namespace, and the name is no file. */
async function holdSocketName(digest: string): Promise<Release> {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(`\0parallel-agent-${digest}`.padEnd(SOCKET_NAME_LENGTH, "\0")), "listening");
  return () => server.close();
}

/** The flag with which `open` takes an exclusive lock on macOS and the BSDs. */
const O_EXLOCK = 0x20;

/** A lock file cannot safely be deleted, so all names share 256 of them. */
function holdLockFile(digest: string): Release {
  const path = join(tmpdir(), `parallel-agent-lock-${digest.slice(0, 2)}`);
  const descriptor = openSync(path, constants.O_CREAT | constants.O_NONBLOCK | O_EXLOCK);
  return () => closeSync(descriptor);
}
