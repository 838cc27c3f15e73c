import { existsSync, lstatSync, realpathSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { attempt, UsageError } from "../contract/errors.ts";
import { identify, isWithin, upwardFrom } from "./identity.ts";

/** The top folder of the repository that holds this real folder, if one does. */
export function repositoryTop(folder: string): string | undefined {
  const top = upwardFrom(folder).find((it) => ownerOf(join(it, ".git")) !== undefined);
  if (top === undefined || top === folder) return top;
  // Anybody can make /tmp/.git, so git too refuses a repository that belongs to a stranger.
  return [ownerOf(folder), process.getuid?.()].includes(ownerOf(join(top, ".git"))) ? top : undefined;
}

/** Like `repositoryTop`, but whoever owns the repository. */
export const nearestRepository = (folder: string): string | undefined =>
  upwardFrom(folder).find((it) => existsSync(join(it, ".git")));

/** The root of a workspace's project: its repository's top, or else the workspace itself. */
export const projectRoot = (workspace: string): string => repositoryTop(workspace) ?? workspace;

/** The folders whose instructions and config apply in a workspace, from the project's root down to the workspace. */
export function projectFolders(workspace: string): string[] {
  const root = projectRoot(workspace);
  return upwardFrom(workspace)
    .reverse()
    .filter((folder) => isWithin(root, folder));
}

const ownerOf = (path: string): number | undefined => attempt(() => lstatSync(path).uid);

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

/** The real path of the workspace. */
export function rootOf(cwd = "."): string {
  const root = attempt(() => statSync(cwd).isDirectory() && realpathSync.native(cwd));
  if (root) return root;
  throw new UsageError(`The workspace ${cwd} is not a folder that can be opened.`);
}
