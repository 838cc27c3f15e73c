import { spawnSync } from "node:child_process";

/** A zombie that nobody has collected does not count. */
export function isRunning(pid) {
  const state = spawnSync("ps", ["-o", "stat=", "-p", String(pid).trim()], { encoding: "utf8" }).stdout.trim();
  return state !== "" && !state.startsWith("Z");
}
