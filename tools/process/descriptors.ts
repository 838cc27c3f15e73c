import { readFileSync } from "node:fs";

/** The descriptors that Node, the journal, the API's sockets and the start of one program need. */
const RESERVED = 40;
/** A running call holds an output pipe, a status pipe, a file for long output and its share of the spare pipes. */
const PER_CALL = 6;

let capacity: number | undefined;

/** How many calls can run at once before the process runs out of file descriptors, as under `ulimit -n 64`. */
export function callCapacity(): number {
  capacity ??= Math.max(1, Math.floor((descriptorLimit() - RESERVED) / PER_CALL));
  return capacity;
}

function descriptorLimit(): number {
  // Node raises its soft limit to the hard limit, and only on Linux is the hard limit often low.
  if (process.platform !== "linux") return Infinity;
  return Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1] ?? Infinity);
}
