import { spawn } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt } from "../../src/contract/attempt.ts";
import { offExit, onExit } from "../../src/workspace/on-exit.ts";

const GRACE_MS = 1000;
const SWEEP_MS = 2000;
/** An interrupt signals hundreds of groups at once, so one reading of the process table is reused for this long. */
const PROCESS_TABLE_MS = 20;

// Each child leads a session as well as a group. Programs such as `timeout` leave the group and stay in the session.
const leaders = new Set<number>();
let sweeper: NodeJS.Timeout | undefined;
let processTable: { at: number; groupsBySession: Map<number, Set<number>> } | undefined;

/** Makes sure that a detached child and its descendants are killed when the agent exits. */
export function adoptGroup(pid: number): void {
  leaders.add(pid);
  processTable = undefined;
  if (sweeper) return;
  onExit(killAll);
  // The system may reuse the id of a group that has ended, so we forget such ids soon.
  sweeper = setInterval(() => {
    for (const leader of leaders) forgetIfEnded(leader);
  }, SWEEP_MS).unref();
}

export function forgetIfEnded(pid: number): void {
  if (send(pid, 0) || signalGroup(pid, 0)) return;
  leaders.delete(pid);
  if (leaders.size > 0) return;
  clearInterval(sweeper);
  sweeper = undefined;
  offExit(killAll);
}

/**
 * Kills the group even if the agent itself is killed outright, when no exit hook runs. A small shell waits for its pipe
 * from us to close. Returns the function that dismisses that shell, which must be called when the group's leader ends.
 */
export function killGroupWithAgent(pid: number): () => void {
  const script = 'read -r line; kill -s KILL -- "-$1"';
  const watchdog = spawn("/bin/sh", ["-c", script, "sh", `${pid}`], {
    cwd: "/",
    env: {},
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  watchdog.on("error", () => {});
  return () => void watchdog.kill("SIGKILL");
}

/** Waits briefly until the killed processes of a group are gone, so that their ports and locks are free again. */
export async function waitForGroup(pid: number): Promise<void> {
  for (let tries = 0; tries < 10 && signalGroup(pid, 0); tries++) await sleep(PROCESS_TABLE_MS);
}

/** Sends the group SIGTERM, and SIGKILL a moment later if it is still there. */
export function endGroup(pid: number): void {
  signalGroup(pid, "SIGTERM");
  setTimeout(() => leaders.has(pid) && signalGroup(pid, "SIGKILL"), GRACE_MS).unref();
}

/** Signals every group in the child's session. Returns false if no process is left. */
export function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  if (!processTable || performance.now() - processTable.at > PROCESS_TABLE_MS) {
    processTable = { groupsBySession: groupsBySession(), at: performance.now() };
  }
  const groups = new Set([pid, ...(processTable.groupsBySession.get(pid) ?? [])]);
  return [...groups].filter((group) => send(group, signal)).length > 0;
}

function send(group: number, signal: NodeJS.Signals | 0): boolean {
  return attempt(() => process.kill(-group, signal)) ?? false;
}

/** Maps each child's session to its groups. Without /proc the map is empty, and only the child's group is reached. */
function groupsBySession(): Map<number, Set<number>> {
  const found = new Map<number, Set<number>>();
  for (const name of process.platform === "linux" ? readdirSync("/proc") : []) {
    try {
      if (!/^\d+$/.test(name)) continue;
      const stat = readFileSync(`/proc/${name}/stat`, "utf8");
      const [, , group = 0, session = 0] = stat
        .slice(stat.lastIndexOf(")") + 2)
        .split(" ", 4)
        .map(Number);
      if (group > 1 && leaders.has(session)) found.set(session, (found.get(session) ?? new Set<number>()).add(group));
    } catch {
      // It ended while we were looking.
    }
  }
  return found;
}

function killAll(): void {
  processTable = undefined;
  for (const pid of leaders) signalGroup(pid, "SIGKILL");
}
