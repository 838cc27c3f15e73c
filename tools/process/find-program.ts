import { constants, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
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
