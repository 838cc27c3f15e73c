import { once } from "node:events";
import { closeSync, constants, openSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { codeOf } from "../contract/errors.ts";
import { digestOf } from "./digest.ts";

type Release = () => void;

/**
 * Takes the lock with this name, unless some process on this machine holds it. The kernel keeps the lock, so it ends
 * with its holder, however that ends, and leaves nothing in the user's folders.
 */
export async function tryMutex(name: string): Promise<Release | undefined> {
  try {
    return await (process.platform === "linux" ? holdSocketName : holdLockFile)(digestOf(name));
  } catch (error) {
    if (codeOf(error) === "EADDRINUSE" || codeOf(error) === "EAGAIN") return undefined;
    throw error;
  }
}

/** Node 20 pads an abstract socket's name to this length and later versions do not, so we pad it for all of them. */
const SOCKET_NAME_LENGTH = 108;

/** Only one socket at a time can have a name in Linux's abstract namespace, and the name is no file. */
async function holdSocketName(digest: string): Promise<Release> {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(`\0parallel-agent-${digest}`.padEnd(SOCKET_NAME_LENGTH, "\0")), "listening");
  return () => server.close();
}

/** The flag with which `open` takes an exclusive lock on macOS and the BSDs. */
const O_EXLOCK = 0x20;

/** A lock file cannot safely be deleted, so all names share 256 of them. */
function holdLockFile(digest: string): Release {
  const path = join(tmpdir(), `parallel-agent-lock-${digest.slice(0, 2)}`);
  const descriptor = openSync(path, constants.O_CREAT | constants.O_NONBLOCK | O_EXLOCK);
  return () => closeSync(descriptor);
}
