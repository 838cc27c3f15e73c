import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import type { Secrets } from "../../../src/workspace/secrets.ts";
import { readTextOrEmpty } from "../../common/disk.ts";
import { repositoryAt } from "./repository.ts";
import { toolchainFolders } from "./toolchains.ts";
import type { SandboxOptions, SandboxUnavailable, SandboxView } from "./types.ts";

const MACOS_FOLDERS = "/System /usr /bin /sbin /opt /Library /Applications /etc /var/db /var/select /nix".split(" ");
const LINUX_FOLDERS = [
  ..."/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys/devices /nix/store /gnu/store /snap".split(" "),
  // Runtimes size their thread pools by cgroup limits. Version 1 is left out, since its many mounts slow each start.
  ...(existsSync("/sys/fs/cgroup/cgroup.controllers") ? ["/sys/fs/cgroup"] : []),
];

/** These belong to the sandbox itself, so no folder of the host can take their place. */
const RESERVED = /^\/(proc|dev|run|tmp|var|var\/tmp)?$|^\/proc\//;

const realOf = (path: string): string => identify("/", path).real;

/** Decides what a sandboxed command sees. */
export function viewOf({ workspace, read = [] }: SandboxOptions, secrets: Secrets): SandboxView | SandboxUnavailable {
  const home = realOf(homedir());
  const mayShow = (real: string): boolean => !isWithin(real, home) && !RESERVED.test(real);
  if (!mayShow(workspace)) {
    const what = isWithin(workspace, home) ? "contains your home folder" : "is a folder of the system";
    return { reason: `the workspace ${what}`, remedy: "Start the agent in a project's folder." };
  }
  // A repository of dotfiles has its top at HOME.
  const root = [projectRoot(workspace)].find(mayShow) ?? workspace;
  const aliases = new Map([[homedir(), home]]);
  // The user may have entered the workspace through a symlink, and so may name it that way.
  const { PWD } = process.env;
  if (PWD?.startsWith("/") && isWithin(root, realOf(PWD))) aliases.set(resolve(PWD), realOf(PWD));
  const shown = [root];
  /** Shows each allowed path that exists and is not visible yet, and returns their real paths, outermost first. */
  const add = (paths: readonly string[], isAllowed: (real: string) => boolean): string[] => {
    const found = paths.filter((path) => existsSync(path)).map((path) => [resolve(path), realOf(path)] as const);
    return found
      .filter(([, real]) => isAllowed(real))
      .sort((a, b) => a[1].length - b[1].length)
      .flatMap(([path, real]) => {
        aliases.set(path, real);
        // If HOME lies inside a system folder, showing that folder does not show HOME.
        const covers = (folder: string): boolean =>
          isWithin(folder, real) && (mayShow(folder) || !isWithin(home, real));
        if (shown.some(covers)) return [];
        shown.push(real);
        return [real];
      });
  };

  const system = add(process.platform === "darwin" ? MACOS_FOLDERS : LINUX_FOLDERS, () => true);
  const extra = add(read, (real) => !RESERVED.test(real));
  const gitFolders = add(gitFoldersOf(root), mayShow);
  const isToolchain = (real: string): boolean => mayShow(real) && !secrets.hasFolder(real) && !isWithin(real, root);
  const toolchains = add(
    [...toolchainFolders(homedir(), process.env), ...interpretersOf(workspace, root)],
    isToolchain,
  );
  return { workspace, root, home, system, extra, gitFolders, toolchains, aliases };
}

/** All the files and folders of a view. */
export function shownIn({ root, system, extra, gitFolders, toolchains }: SandboxView): string[] {
  return [...system, ...toolchains, ...gitFolders, ...extra, root];
}

/** Whether a real path lies within the view. Masks may still hide it. */
export function isInView(view: SandboxView, real: string): boolean {
  const holds = (folder: string): boolean =>
    isWithin(folder, real) &&
    !(view.system.includes(folder) && isWithin(folder, view.home) && isWithin(view.home, real));
  return shownIn(view).some(holds);
}

function gitFoldersOf(root: string): string[] {
  const repository = repositoryAt(root);
  if (!repository) return [];
  const objects = join(repository.commonFolder, "objects");
  // A clone that was made with --shared or --reference borrows another's objects.
  const borrowed = readTextOrEmpty(join(objects, "info/alternates"))
    .split("\n")
    .filter((line) => line.endsWith("/objects"));
  return [repository.commonFolder, repository.gitFolder, ...borrowed.map((path) => resolve(objects, path))];
}

/** The Python that a project's virtual environment links to, which need not be on PATH. */
function interpretersOf(...folders: string[]): string[] {
  return folders
    .flatMap((folder) => [".venv", "venv"].map((name) => readTextOrEmpty(join(folder, name, "pyvenv.cfg"))))
    .flatMap((config) => /^home = (\/.*\/bin)$/m.exec(config)?.[1] ?? [])
    .map((bin) => dirname(bin))
    .filter((prefix) => existsSync(join(prefix, "bin/python3")) && existsSync(join(prefix, "include")));
}
