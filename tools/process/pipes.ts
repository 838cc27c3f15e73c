import { execFileSync } from "node:child_process";
import { closeSync, constants, mkdtempSync, openSync, readSync, rmSync, unlinkSync, writeFileSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { join } from "node:path";
import { PRIVATE_FILE } from "../../src/workspace/folders.ts";
import { temporaryFolder } from "../../src/workspace/temporary-folder.ts";
import { callCapacity } from "./descriptors.ts";

export interface Pipe {
  /** For the child's stdout and stderr both, so that their lines keep their order. */
  readonly childEnd: number;
  /** Call once the child has its copy. */
  handedOver(): void;
  /** Delivers what has been written so far, and throws away what background processes write later. */
  drain(): void;
}

const STOCK = 40;
/** More than a pipe can hold, so a background process that never stops writing cannot hold up a drain. */
const MAX_DRAIN_READS = 32;
const stock: { reader: number; writer: number }[] = [];
const buffer = Buffer.allocUnsafe(64 * 1024);

/**
 * Node's own child "pipes" are sockets, on which `echo > /dev/stderr` fails, and they cannot say when all that a
 * finished command wrote has been read while a background process still holds them. `onBytes` must copy what it keeps.
 */
export function openPipe(onBytes: (bytes: Buffer) => void): Pipe {
  const { reader, writer } = stock.pop() ?? restock();
  let isWanted = true;
  const callback = (count: number): boolean => {
    if (isWanted) onBytes(buffer.subarray(0, count));
    return true;
  };
  const options: SocketConstructorOpts & { onread: object } = {
    fd: reader,
    writable: false,
    onread: { buffer, callback },
  };
  const socket = new Socket(options).on("error", () => {}).resume();
  return {
    childEnd: writer,
    handedOver: () => closeSync(writer),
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

/** A nameless file for a child's stdin. On a socket `cat /dev/stdin` would fail, and on a FIFO it would block. */
export function openInput(text: string): number {
  const path = join(temporaryFolder(), `parallel-agent-${process.pid}-${Math.random().toString(36).slice(2)}`);
  writeFileSync(path, text, { flag: "wx", mode: PRIVATE_FILE });
  const descriptor = openSync(path, "r");
  unlinkSync(path);
  return descriptor;
}

export function stockUp(): void {
  if (stock.length === 0) stock.push(restock());
}

// Node cannot make a pipe, so one run of mkfifo makes many. Their names are gone before anything else can open them.
function restock(): { reader: number; writer: number } {
  const folder = mkdtempSync(join(temporaryFolder(), "parallel-agent-"));
  const open = (name: string): { reader: number; writer: number } => ({
    reader: openSync(join(folder, name), constants.O_RDONLY | constants.O_NONBLOCK),
    writer: openSync(join(folder, name), constants.O_WRONLY),
  });
  try {
    const names = Array.from({ length: Math.min(STOCK, callCapacity() - 1) }, (_, index) => String(index));
    execFileSync("mkfifo", ["first", ...names], {
      cwd: folder,
      env: { PATH: "/usr/bin:/bin:/run/current-system/sw/bin" },
    });
    for (const name of names) stock.push(open(name));
    return open("first");
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
