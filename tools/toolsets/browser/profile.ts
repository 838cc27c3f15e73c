import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { temporaryFolder } from "../../../src/workspace/temporary-folder.ts";

// `read` returns when the agent's end of the pipe closes. The browser may still write while it shuts down, so the
// removal is repeated for a few seconds.
const CLEANER_SCRIPT = 'read -r _; for _ in 1 2 3 4 5 6 7 8 9 10; do rm -rf -- "$0"; sleep 1; done';

/** Makes a folder for the browser's profile. A small shell process removes it if the agent is killed before it can. */
export function temporaryProfile(): { readonly path: string; remove(): void } {
  const path = mkdtempSync(join(temporaryFolder(), "pa-browser-"));
  const cleaner = spawn("/bin/sh", ["-c", CLEANER_SCRIPT, path], {
    // A signal to the agent's whole process group must not end the cleaner too.
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    env: { PATH: process.env.PATH },
  });
  // The browser can work without a cleaner, since the agent removes the profile on every other way out.
  cleaner.on("error", () => {}).unref();
  return {
    path,
    remove() {
      rmSync(path, { recursive: true, force: true, maxRetries: 5 });
      cleaner.kill("SIGKILL");
    },
  };
}
