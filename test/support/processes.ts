import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";

/** A zombie that nobody has collected does not count. */
export function isRunning(pid) {
  const state = spawnSync("ps", ["-o", "stat=", "-p", String(pid).trim()], { encoding: "utf8" }).stdout.trim();
  return state !== "" && !state.startsWith("Z");
}

const hasAllUsers = process.platform !== "linux" || readFileSync("/proc/self/uid_map", "utf8").includes("4294967295");

/** Whether the tests can act as another user, or give one a file. */
export const canBeOtherUsers = process.getuid() === 0 && hasAllUsers;
/** In the agent's own sandbox, root is the only user there is. */
export const isLoneRoot = process.getuid() === 0 && !hasAllUsers;
