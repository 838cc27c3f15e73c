import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { codeOf } from "../../src/contract/errors.ts";

/** Why a program could not be started, where the system's code tells. */
export function whyNotStarted(error: unknown, file: string, cwd: string): string | undefined {
  if (codeOf(error) === "EACCES") return "it is not executable";
  if (codeOf(error) !== "ENOENT") return undefined;
  // The system gives the same code for a missing interpreter, and `sh\r` is one.
  return file.includes("/") && existsSync(resolve(cwd, file))
    ? "its interpreter was not found. Check its #! line, and that its lines end in LF, not CRLF"
    : `it was not found from ${cwd}`;
}
