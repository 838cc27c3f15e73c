import { realpathSync, statSync } from "node:fs";
import { attempt } from "../contract/attempt.ts";
import { UsageError } from "../contract/errors.ts";

/** The real path of the workspace. */
export function rootOf(cwd = "."): string {
  const root = attempt(() => statSync(cwd).isDirectory() && realpathSync.native(cwd));
  if (root) return root;
  throw new UsageError(`The workspace ${cwd} is not a folder that can be opened.`);
}
