import { readdirSync, readFileSync } from "node:fs";
import { attempt } from "../../src/contract/attempt.ts";

const GRACE_MS = 1000;
const SWEEP_MS = 2000;
/** An interrupt signals hundreds of groups in one go, and they share one look at the process table. */
const CENSUS_MS = 20;

// Each child leads a session as well as a group. Programs such as `timeout` leave the group and stay in the session.
const leaders = new Set<number>();
let sweeper: NodeJS.Timeout | undefined;
let census: { at: number; groupsBySession: Map<number, Set<number>> } | undefined;

/** Ties a detached child's life, and its descendants', to the agent's: what is left is killed when the agent exits. */
export function adoptGroup(pid: number): void {
  leaders.add(pid);
  census = undefined;
  if (sweeper) return;
  process.on("exit", killAll);
  // The number of a group that has ended may be given to a stranger's, so it is not kept for long.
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
  process.off("exit", killAll);
}

/** Asks the group to end, and after a moment makes it. */
export function endGroup(pid: number): void {
  signalGroup(pid, "SIGTERM");
  setTimeout(() => leaders.has(pid) && signalGroup(pid, "SIGKILL"), GRACE_MS).unref();
}

/** False if nothing is left of the group. */
export function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  if (!census || performance.now() - census.at > CENSUS_MS) {
    census = { groupsBySession: groupsBySession(), at: performance.now() };
  }
  const groups = new Set([pid, ...(census.groupsBySession.get(pid) ?? [])]);
  return [...groups].filter((group) => send(group, signal)).length > 0;
}

function send(group: number, signal: NodeJS.Signals | 0): boolean {
  return attempt(() => process.kill(-group, signal)) ?? false;
}

/** Empty where there is no /proc, so that only the child's own group is reached there. */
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
  census = undefined;
  for (const pid of leaders) signalGroup(pid, "SIGKILL");
}
