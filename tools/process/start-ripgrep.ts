import { spawn } from "node:child_process";
import { mkdirSync } from "node:fs";
import { attempt } from "../../src/contract/attempt.ts";
import { cacheFolder, PRIVATE_FOLDER } from "../../src/workspace/folders.ts";

/** Starts the native ripgrep or, in a program that has bundled the library without it, the WebAssembly build. */
export async function startRipgrep(args: string[], options: { cwd: string; signal?: AbortSignal }) {
  const native = await import("@vscode/ripgrep").catch(() => undefined);
  if (native?.rgPath) return spawn(native.rgPath, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const { default: script } = await import("#embedded/ripgrep-worker");
  // That build keeps its code in the temporary folder, where another user could replace it.
  attempt(() => mkdirSync(cacheFolder(), { recursive: true, mode: PRIVATE_FOLDER }));
  const child = spawn(process.execPath, ["-", ...args], { ...options, env: { TMPDIR: cacheFolder() } });
  child.stdin.on("error", () => {}).end(script);
  return child;
}
