import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";

/** The kernel's own record of a process's peak resident size, on Linux. Its children are not counted. */
export function highWaterMb(pid: number | undefined): number {
  try {
    return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0) / 1024;
  } catch {
    return 0;
  }
}

/** The processor time that a process has used so far. */
export function cpuMs(pid: number): number {
  if (process.platform !== "linux") {
    const clock = execFileSync("ps", ["-o", "time=", "-p", String(pid)], { encoding: "utf8" });
    return 1000 * clock.split(":").reduce((seconds, part) => seconds * 60 + Number(part), 0);
  }
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]?.split(" ").slice(11, 13) ?? [];
  return (Number(user) + Number(system)) * 10;
}
