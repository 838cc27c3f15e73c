import { constants, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { canAccess } from "../../src/workspace/files.ts";

/** The first of these names or absolute paths that can be run. A relative folder on PATH would be the project's, so it is left out. */
export function findProgram(...names: string[]): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  return names.flatMap((name) => (isAbsolute(name) ? name : folders.map((folder) => join(folder, name)))).find(runs);
}

const runs = (path: string): boolean => canAccess(path, constants.X_OK) && statSync(path).isFile();
