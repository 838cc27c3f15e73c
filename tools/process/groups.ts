import { type ChildProcess, spawn } from "node:child_process";
import { readdirSync } from "node:fs";
import { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { addToGroup } from "../../src/contract/collections.ts";
import { attempt } from "../../src/contract/errors.ts";
import { statFieldsOf } from "../../src/workspace/lock.ts";
import { offExit, onExit } from "../../src/workspace/on-exit.ts";
import { SYSTEM_PATH } from "./environment.ts";

const GRACE_MS = 1000;
const SWEEP_MS = 2000;
/** An interrupt signals hundreds of groups at once, so one reading of the process table is reused for this long. */
const PROCESS_TABLE_MS = 20;

/**
 * No exit hook runs if the agent is killed outright. This shell keeps a list of the agent's children, and ends their
 * sessions when its pipe from the agent closes. Without /proc it reaches only each child's own group.
 */
const WATCHDOG = `
while read -r id isRunning; do
  if [ "$isRunning" ]; then eval "leader_$id=1"; else unset "leader_$id"; fi
done
signal() { eval "[ \\"\\$leader_$3\\" ]" && kill -s "$1" -- "-$2"; }
for name in TERM KILL; do
  if [ -e /proc/self/stat ]; then
    for file in /proc/[0-9]*/stat; do
      read -r line < "$file" && set -- \${line##*) } && signal $name "$3" "$4"
    done
  else
    ps -A -o pgid= | while read -r group; do signal $name "$group" "$group"; done
  fi
  [ $name = KILL ] || sleep ${GRACE_MS / 1000}
done`;

/**
 * The children that may still have processes, each with its owner. A child leads a session as well as a group, and
 * programs such as `timeout` leave the group and stay in the session.
 */
const leaders = new Map<number, object | undefined>();
let watch: { sweeper: NodeJS.Timeout; watchdog: ChildProcess } | undefined;
let processTable: { at: number; groupsBySession: Map<number, number[]> } | undefined;

/** Makes sure that a detached child and its descendants end with the agent's process, however that ends. */
export function adoptGroup(pid: number, owner?: object): void {
  leaders.set(pid, owner);
  processTable = undefined;
  watch ??= startWatching();
  watch.watchdog.stdin?.write(`${pid} yes\n`);
}

function startWatching(): NonNullable<typeof watch> {
  onExit(killAll);
  const watchdog = spawn("/bin/sh", ["-c", WATCHDOG], {
    cwd: "/",
    env: { PATH: SYSTEM_PATH },
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  watchdog.on("error", () => {}).unref();
  if (watchdog.stdin instanceof Socket) watchdog.stdin.on("error", () => {}).unref();
  // The system may reuse the id of a group that has ended, so we forget such ids soon.
  const sweeper = setInterval(() => {
    for (const leader of leaders.keys()) forgetIfEnded(leader);
  }, SWEEP_MS).unref();
  return { sweeper, watchdog };
}

/** Whether the child, or anything that it started, is still there. */
export const hasProcesses = (pid: number): boolean => leaders.has(pid) && (send(pid, 0) || signalGroup(pid, 0));

export function forgetIfEnded(pid: number): void {
  if (hasProcesses(pid) || !leaders.delete(pid)) return;
  watch?.watchdog.stdin?.write(`${pid}\n`);
  if (leaders.size > 0) return;
  clearInterval(watch?.sweeper);
  watch?.watchdog.kill("SIGKILL");
  watch = undefined;
  offExit(killAll);
}

/** Ends what an owner's programs have left running. A process that embeds agents may outlive them by months. */
export async function endGroupsOf(owner: object): Promise<void> {
  await Promise.all([...leaders].flatMap(([pid, other]) => (other === owner ? endLeftovers(pid) : [])));
}

/** Ends the processes that have outlived a child, and waits until they are gone. */
export async function endLeftovers(pid: number): Promise<void> {
  processTable = undefined;
  if (!hasProcesses(pid)) return;
  signalGroup(pid, "SIGTERM");
  for (let waited = 0; waited < GRACE_MS && hasProcesses(pid); waited += PROCESS_TABLE_MS)
    await sleep(PROCESS_TABLE_MS);
  signalGroup(pid, "SIGKILL");
  await waitForGroup(pid);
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
function groupsBySession(): Map<number, number[]> {
  const found = new Map<number, number[]>();
  const names = process.platform === "linux" ? readdirSync("/proc") : [];
  for (const pid of names.map(Number).filter(Number.isInteger)) {
    const [, , group = 0, session = 0] = statFieldsOf(pid).slice(0, 4).map(Number);
    if (group > 1 && leaders.has(session)) addToGroup(found, session, group);
  }
  return found;
}

function killAll(): void {
  processTable = undefined;
  for (const pid of leaders.keys()) signalGroup(pid, "SIGKILL");
  watch?.watchdog.kill("SIGKILL");
}
