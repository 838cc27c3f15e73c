import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { readTextOrEmpty } from "../../../src/workspace/disk.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import { Secrets } from "../../../src/workspace/secrets.ts";
import { isWithinAny, realOf, stampOf } from "./paths.ts";
import { isCommonFolder, programFolders } from "./programs.ts";
import { repositoryAt } from "./repository.ts";
import { cacheHome, foldersIn, gitSettingsFiles, toolchainFolders } from "./toolchains.ts";
import type { SandboxOptions, SandboxUnavailable, SandboxView } from "./types.ts";

const MACOS_FOLDERS = "/System /usr /bin /sbin /opt /Library /Applications /etc /var/db /var/select /nix".split(" ");
const LINUX_FOLDERS = [
  ..."/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys/devices /nix/store /gnu/store /snap".split(" "),
  // Runtimes size their thread pools by cgroup limits. Version 1 is left out, since its many mounts slow each start.
  ...(existsSync("/sys/fs/cgroup/cgroup.controllers") ? ["/sys/fs/cgroup"] : []),
];

/** These belong to the sandbox itself, so no folder of the host can take their place. */
const RESERVED = /^\/(proc|dev|run|tmp|var|var\/tmp)?$|^\/proc\//;

/** Decides what a sandboxed command sees. */
export function viewOf(options: SandboxOptions): SandboxView | SandboxUnavailable {
  const { workspace, read = [] } = options;
  const home = realOf(homedir());
  const mayShow = (real: string): boolean => !isWithin(real, home) && !RESERVED.test(real);
  if (!mayShow(workspace)) {
    const what = isWithin(workspace, home) ? "contains your home folder" : "is a folder of the system";
    return { reason: `the workspace ${what}`, remedy: "Start the agent in a project's folder." };
  }
  // A repository of dotfiles has its top at HOME.
  const root = [projectRoot(workspace)].find(mayShow) ?? workspace;
  const secrets = new Secrets(projectRoot(workspace));
  const stamp = viewStamp(options, root);
  const aliases = new Map([[homedir(), home]]);
  // The user may have entered the workspace through a symlink, and so may name it that way.
  const { PWD } = process.env;
  if (PWD?.startsWith("/") && isWithin(root, realOf(PWD))) aliases.set(resolve(PWD), realOf(PWD));
  const shown = [root];
  /** Shows each allowed path that exists and is not visible yet, and returns their real paths, outermost first. */
  const add = (paths: readonly string[], isAllowed: (real: string) => boolean): string[] => {
    const found = paths.filter(existsSync).map((path) => identify("/", path));
    const allowed = found.filter(({ real }) => isAllowed(real));
    const countBefore = shown.length;
    for (const { real, links } of allowed.sort((a, b) => a.real.length - b.real.length)) {
      for (const link of links) aliases.set(link, realOf(link));
      // If HOME lies inside a system folder, showing that folder does not show HOME.
      const covering = isWithin(home, real) ? shown.filter(mayShow) : shown;
      if (!isWithinAny(covering, real)) shown.push(real);
    }
    return shown.slice(countBefore);
  };

  const system = add(process.platform === "darwin" ? MACOS_FOLDERS : LINUX_FOLDERS, () => true);
  const extra = add(read, (real) => !RESERVED.test(real));
  const gitFolders = add(gitFoldersOf(root), mayShow);
  const { installed, libraries, packageCaches, buildCaches } = toolchainFolders();
  const onPath = [...foldersIn(process.env.PATH), dirname(process.execPath)];
  const managed = [...installed, ...packageCaches.filter((it) => it.endsWith("/pypoetry"))];
  const programs = programFolders({ onPath, managed }, home, root);
  const linked = linkedFrom(workspace, root);
  const isToolchain = (real: string): boolean =>
    mayShow(real) && !isWithin(real, root) && !isCommonFolder(real, home) && !secrets.hasFolder(real);
  const loose = [...programs.loose, ...libraries, ...linked.filter((path) => basename(path) === "node_modules")];
  const wanted = [...installed, ...programs.installations, ...loose, ...packageCaches, ...buildCaches, ...linked];
  const toolchains = add(wanted, isToolchain);
  for (const link of programs.links) aliases.set(link, realOf(link));
  const among = (paths: readonly string[]): string[] =>
    [...new Set(paths.filter(existsSync).map(realOf))].filter((real) => toolchains.includes(real));
  const installations = among(installed);
  return {
    ...{ options, secrets, stamp, workspace, root, home, system, extra, gitFolders, toolchains, aliases },
    cacheHome: realOf(cacheHome()),
    searched: among(loose).filter((folder) => !installations.includes(folder)),
    packageCaches: among(packageCaches),
    buildCaches: among(buildCaches),
  };
}

/** A fingerprint that changes whenever `viewOf` may give another view, as after a program was installed. */
export function viewStamp({ workspace, read = [] }: SandboxOptions, root: string): string {
  const times = stampOf([...foldersIn(process.env.PATH), ...gitSettingsFiles()].map(realOf));
  const folders = [...Object.values(toolchainFolders()).flat(), ...read, join(root, ".git")];
  return JSON.stringify([times, folders.filter(existsSync), linkedFrom(workspace, root)]);
}

/** All the files and folders of a view. */
export function shownIn({ root, system, extra, gitFolders, toolchains }: SandboxView): string[] {
  return [...system, ...toolchains, ...gitFolders, ...extra, root];
}

/** The folders of a view in which the user keeps files of their own. */
export const ownFoldersOf = ({ root, extra, searched }: SandboxView): string[] => [root, ...extra, ...searched];

/** Whether a real path lies within the view. Masks may still hide it. */
export function isInView(view: SandboxView, real: string): boolean {
  const holds = (folder: string): boolean =>
    isWithin(folder, real) &&
    !(view.system.includes(folder) && isWithin(folder, view.home) && isWithin(view.home, real));
  return shownIn(view).some(holds);
}

/** Whether a path lies in the folders of programs, and outside the project. */
export const isInstalled = (path: string, { root, toolchains }: SandboxView): boolean =>
  !isWithin(root, path) && isWithinAny(toolchains, path);

function gitFoldersOf(root: string): string[] {
  const repository = repositoryAt(root);
  if (!repository) return [];
  const objects = join(repository.commonFolder, "objects");
  // A clone that was made with --shared or --reference borrows another's objects.
  const borrowed = readTextOrEmpty(join(objects, "info/alternates"))
    .split("\n")
    .filter((line) => line.endsWith("/objects"));
  // Tools such as Android's repo link these folders into a store. No link may bring any other folder into view.
  const linked = ["objects", "refs", "packed-refs", "info", "hooks", "shallow", "lfs"]
    .map((name) => join(repository.commonFolder, name))
    .filter((path) => (path === objects ? existsSync(join(path, "pack")) : basename(realOf(path)) === basename(path)));
  const folders = [repository.commonFolder, repository.gitFolder, ...linked];
  return [...folders, ...borrowed.map((path) => resolve(realOf(objects), path))];
}

/**
 * The environments that a project links to, and the Python of its virtual environment, which need not be on PATH. A
 * project is not trusted to bring anything else into view.
 */
function linkedFrom(...folders: string[]): string[] {
  const inProject = (...names: string[]): string[] => folders.flatMap((it) => names.map((name) => join(it, name)));
  const environments = inProject(".venv", "venv", "env").filter((path) => existsSync(join(path, "pyvenv.cfg")));
  const pythons = environments
    .flatMap((path) => /^home = (\/.*)\/bin$/m.exec(readTextOrEmpty(join(path, "pyvenv.cfg")))?.[1] ?? [])
    .filter((prefix) => existsSync(join(prefix, "bin/python3")) && existsSync(join(prefix, "include")));
  const packages = inProject("node_modules").filter((path) => basename(realOf(path)) === "node_modules");
  return [...environments, ...pythons, ...packages];
}
