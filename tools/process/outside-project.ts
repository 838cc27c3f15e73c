import { delimiter, isAbsolute, join } from "node:path";
import { identify, isWithin } from "../../src/workspace/identity.ts";
import { projectRoot } from "../../src/workspace/project.ts";
import { findProgram } from "./find-program.ts";

/**
 * PATH without the project's folders, such as the node_modules/.bin that npx adds.
 * A program that runs unasked and outside the sandbox must not be one that the project brings.
 */
export function pathOutsideProject(workspace: string): string {
  const project = projectRoot(workspace);
  const isProjects = (folder: string): boolean => project !== "/" && isWithin(project, identify("/", folder).real);
  const folders = (process.env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => isAbsolute(folder) && !isProjects(folder));
  return folders.join(delimiter) || "/usr/bin:/bin";
}

/** The absolute path of a program on that PATH. */
export function programOutsideProject(name: string, workspace: string): string | undefined {
  return findProgram(
    ...pathOutsideProject(workspace)
      .split(delimiter)
      .map((folder) => join(folder, name)),
  );
}
