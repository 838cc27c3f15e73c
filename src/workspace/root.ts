import { realpathSync, statSync } from "node:fs";
import { UsageError } from "../contract/errors.ts";

/** The real path of the workspace. */
export function rootOf(cwd = "."): string {
  try {
    if (statSync(cwd).isDirectory()) return realpathSync.native(cwd);
  } catch {}
  throw new UsageError(`The workspace ${cwd} is not a folder that can be opened.`);
}
