const GRACE_MS = 1000;
const SWEEP_MS = 2000;

const groups = new Set<number>();
let sweeper: NodeJS.Timeout | undefined;

/** Ties a process group's life to the agent's: whatever is left of it is killed when the agent exits. */
export function adoptGroup(pid: number): void {
  groups.add(pid);
  if (sweeper) return;
  process.on("exit", killAll);
  // The number of a group that has ended may be given to a stranger's, so it is not kept for long.
  sweeper = setInterval(() => {
    for (const group of groups) forgetIfEnded(group);
  }, SWEEP_MS).unref();
}

export function forgetIfEnded(pid: number): void {
  if (signalGroup(pid, 0)) return;
  groups.delete(pid);
  if (groups.size > 0) return;
  clearInterval(sweeper);
  sweeper = undefined;
  process.off("exit", killAll);
}

/** Asks the group to end, and after a moment makes it. */
export function endGroup(pid: number): void {
  signalGroup(pid, "SIGTERM");
  setTimeout(() => groups.has(pid) && signalGroup(pid, "SIGKILL"), GRACE_MS).unref();
}

export function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-pid, signal);
  } catch {
    return false;
  }
}

function killAll(): void {
  for (const pid of groups) signalGroup(pid, "SIGKILL");
}
