import { execFileSync } from "node:child_process";
import { constants, mkdtempSync, openSync, readSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { readTextOrEmpty } from "../../src/workspace/disk.ts";
import { temporaryFolder } from "../../src/workspace/folders.ts";
import { SYSTEM_PATH } from "./environment.ts";

/** The descriptors that Node, the journal, the API's sockets and the start of one program need. */
const RESERVED = 40;
/** A running call holds an output pipe, a status pipe, a file for long output and its share of the spare pipes. */
const PER_CALL = 6;

let descriptorLimit: number | undefined;

/** How many calls can run at once before the process runs out of file descriptors, as under `ulimit -n 64`. */
export function callCapacity(): number {
  // Node raises its soft limit to the hard limit, and only on Linux is the hard limit often low.
  descriptorLimit ??= Number(/^Max open files +(\d+)/m.exec(readTextOrEmpty("/proc/self/limits"))?.[1] ?? Infinity);
  return Math.max(1, Math.floor((descriptorLimit - RESERVED) / PER_CALL));
}

export interface Pipe {
  /** The descriptor to give to the child. Close it once the child has started. */
  readonly childEnd: number;
  /** Delivers what has been written so far, and throws away what background processes write later. */
  drain(): void;
}

const SPARE_PIPES = 40;
/** This many reads empty a full pipe. The limit stops a background process that keeps writing from blocking us. */
const MAX_DRAIN_READS = 32;
const sparePipes: { reader: number; writer: number }[] = [];
const buffer = Buffer.allocUnsafe(64 * 1024);

/**
 * Opens a real pipe. Node's own child "pipes" are sockets, on which `echo > /dev/stderr` fails, and which cannot be
 * drained while a background process holds them. The buffer is reused, so `onBytes` must copy what it keeps.
 */
export function openPipe(onBytes: (bytes: Buffer) => void): Pipe {
  const { reader, writer } = sparePipes.pop() ?? createPipes();
  let isWanted = true;
  const callback = (count: number): boolean => {
    if (isWanted) onBytes(buffer.subarray(0, count));
    return true;
  };
  const options = { fd: reader, writable: false, onread: { buffer, callback } };
  const socket = new Socket(options).on("error", () => {}).resume();
  return {
    childEnd: writer,
    drain() {
      try {
        for (let reads = 0; !socket.destroyed && reads < MAX_DRAIN_READS; reads++) {
          const count = readSync(reader, buffer);
          if (count === 0) socket.destroy();
          else callback(count);
        }
      } catch {
        // Empty for now, and still open in a background process.
      }
      isWanted = false;
      socket.unref();
    },
  };
}

export function prepareSparePipes(): void {
  if (sparePipes.length === 0) sparePipes.push(createPipes());
}

// Node cannot create a pipe, so one run of mkfifo creates many. We delete their names before anyone else can open them.
function createPipes(): { reader: number; writer: number } {
  const folder = mkdtempSync(join(temporaryFolder(), "parallel-agent-"));
  const open = (name: string): { reader: number; writer: number } => ({
    reader: openSync(join(folder, name), constants.O_RDONLY | constants.O_NONBLOCK),
    writer: openSync(join(folder, name), constants.O_WRONLY),
  });
  try {
    const names = Array.from({ length: Math.min(SPARE_PIPES, callCapacity() - 1) }, (_, index) => String(index));
    execFileSync("mkfifo", ["first", ...names], { cwd: folder, env: { PATH: SYSTEM_PATH } });
    for (const name of names) sparePipes.push(open(name));
    return open("first");
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
