import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants, existsSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { codeOf } from "../../src/contract/errors.ts";
import { canAccess } from "../../src/workspace/files.ts";
import { pathOutsideProject } from "../../src/workspace/project.ts";

/** Finds the first of these names or paths that can be run. Relative folders on PATH are skipped as the project's. */
export function findProgram(...names: string[]): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  return names.flatMap((name) => (isAbsolute(name) ? name : folders.map((folder) => join(folder, name)))).find(runs);
}

const runs = (path: string): boolean => canAccess(path, constants.X_OK) && statSync(path).isFile();

/** Finds a program on PATH, without looking in the project's own folders. */
export function programOutsideProject(name: string, workspace: string): string | undefined {
  const folders = pathOutsideProject(workspace).split(delimiter);
  return findProgram(...folders.map((folder) => join(folder, name)));
}

/** Why a program could not be started, where the system's code tells. */
export function whyNotStarted(error: unknown, file: string, cwd: string): string | undefined {
  if (codeOf(error) === "EACCES") return "it is not executable";
  if (codeOf(error) !== "ENOENT") return undefined;
  // The system gives the same code for a missing interpreter, and `sh\r` is one.
  return file.includes("/") && existsSync(resolve(cwd, file))
    ? "its interpreter was not found. Check its #! line, and that its lines end in LF, not CRLF"
    : `it was not found from ${cwd}`;
}

/** Starts the native ripgrep or, in a program that has bundled the library without it, the WebAssembly build. */
export async function startRipgrep(args: string[], options: { cwd: string; signal?: AbortSignal }) {
  const native = await import("@vscode/ripgrep").catch(() => undefined);
  if (native?.rgPath) return spawn(native.rgPath, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const { default: script } = await import("#embedded/ripgrep-worker");
  // That build caches its code in the temporary folder, where another user could replace it and another search could
  // read half of it. So it gets none.
  const child = spawn(process.execPath, ["-", ...args], { ...options, env: { TMPDIR: "/dev/null" } });
  child.stdin.on("error", () => {}).end(script);
  return child;
}

/** All that ripgrep prints. It rejects if the search did not finish. */
export async function ripgrepOutput(args: string[], cwd: string): Promise<Buffer> {
  const child = await startRipgrep(["--no-config", "--hidden", ...args, "--", "."], { cwd });
  child.stderr.resume();
  const [output] = await Promise.all([buffer(child.stdout), once(child, "close")]);
  if (child.exitCode === null) throw new Error(`The search in ${cwd} did not finish.`);
  return output;
}
