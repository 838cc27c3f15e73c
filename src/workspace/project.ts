import { lstatSync, realpathSync, statSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import { attempt, UsageError } from "../contract/errors.ts";
import { identify, isWithin } from "./identity.ts";

/** The top folder of the repository that holds this real folder, if one does. */
export function repositoryTop(folder: string): string | undefined {
  const owners = [ownerOf(folder), process.getuid?.()];
  for (let current = folder; ; current = dirname(current)) {
    const owner = ownerOf(join(current, ".git"));
    // Anybody can make /tmp/.git, so git too refuses a repository that belongs to a stranger.
    if (owner !== undefined) return current === folder || owners.includes(owner) ? current : undefined;
    if (current === "/") return undefined;
  }
}

/** The root of a workspace's project: its repository's top, or else the workspace itself. */
export const projectRoot = (workspace: string): string => repositoryTop(workspace) ?? workspace;

/** The folders whose instructions and config apply in a workspace, from the project's root down to the workspace. */
export function projectFolders(workspace: string): string[] {
  const root = projectRoot(workspace);
  const folders = [workspace];
  for (let folder = workspace; folder !== root; folders.unshift(folder)) folder = dirname(folder);
  return folders;
}

function ownerOf(path: string): number | undefined {
  return attempt(() => lstatSync(path).uid);
}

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
