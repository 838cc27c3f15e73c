import { readFileSync } from "node:fs";

/** What Node, the journal, the API's sockets and the start of one program hold open. */
const RESERVED = 40;
/** A running call holds its output's pipe, a pipe for statuses, a file for long output, and its share of the spare pipes. */
const PER_CALL = 6;

let capacity: number | undefined;

/** How many calls can run at once before the process runs out of file descriptors, as under `ulimit -n 64`. */
export function callCapacity(): number {
  capacity ??= Math.max(1, Math.floor((descriptorLimit() - RESERVED) / PER_CALL));
  return capacity;
}

function descriptorLimit(): number {
  // Node raises its own limit as far as it may, and only on Linux is that often set low.
  if (process.platform !== "linux") return Infinity;
  return Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1] ?? Infinity);
}
