import { spawnSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { attempt } from "../contract/errors.ts";
import { signatureOf } from "./disk.ts";
import { cacheFolder, configFolder, MCP_JSON, PROJECT_CONFIG, PROJECT_FOLDER, stateFolder } from "./folders.ts";
import { displayPath, identify, isWithin } from "./identity.ts";
import { pathOutsideProject, projectFolders, projectRoot } from "./project.ts";

const OWN = "the agent's own config or tools";
const AGENTS = "an agent's settings or skills";
const RUNS_BY_ITSELF = "a file that other programs run by themselves";

const LEFTHOOK = ["lefthook", ".lefthook", "lefthook-local", ".lefthook-local"].flatMap((name) =>
  ["yml", "yaml", "toml", "json"].map((extension) => `${name}.${extension}`),
);
const HOOKS = [".husky", ".pre-commit-config.yaml", ".pre-commit-config.yml", ".lefthook", ...LEFTHOOK];

/** A name or a path, and what it holds. */
type Place = readonly [path: string, what: string];

const holding = (what: string, paths: readonly string[]): Place[] => paths.map((path) => [path, what]);

/** These names are protected at any depth and in any letter case, with all that is below them. */
const NAMES = [
  ...holding("git's own files", [".git"]),
  ...holding(OWN, [PROJECT_FOLDER, MCP_JSON]),
  ...holding(AGENTS, [".claude", ".agents"]),
  ...holding(RUNS_BY_ITSELF, [...HOOKS, ".envrc", ".vscode/tasks.json"]),
];

/**
 * The paths that grant rights, or that something outside the sandbox runs by itself. Neither a rule nor accepting edits
 * lets a file tool or a `workspace-write` command change one.
 */
export class ProtectedPaths {
  readonly #workspace: string;
  readonly #project: string;
  readonly #toolFiles: readonly string[];
  #git: HooksFolder | undefined;
  #places: (HooksFolder & { list: Place[] }) | undefined;

  /** `toolFiles` are the scripts and modules that the user's tools run, which trust covers. */
  constructor(workspace: string, toolFiles: readonly string[] = []) {
    this.#workspace = workspace;
    this.#project = projectRoot(workspace);
    this.#toolFiles = toolFiles;
  }

  /**
   * Says what a protected path holds, as in "git's own files", and returns undefined for any other path.
   * `links` are the symlinks that lead to it. Set `isLink` if the path itself is to become a symlink.
   */
  whatIs(
    real: string,
    { links = [], isLink = false }: { links?: readonly string[]; isLink?: boolean } = {},
  ): string | undefined {
    const spellings = [real, ...links].map((path) => `/${displayPath(this.#project, path).toLowerCase()}/`);
    // A link in place of a folder decides what every path below it leads to.
    if (isLink) spellings.push(`${spellings[0]}tasks.json/`);
    const named = NAMES.find(([name]) => spellings.some((path) => path.includes(`/${name}/`)));
    const path = real.toLowerCase();
    return (named ?? this.#currentPlaces().find(([it]) => isWithin(it, path) || (isLink && isWithin(path, it))))?.[1];
  }

  /** The real paths, in lower case, that no name gives away: the folder of git's hooks, and the targets of symlinks. */
  #currentPlaces(): Place[] {
    if (!this.#git?.isCurrent()) this.#git = findHooksFolder(this.#project);
    const { hooks } = this.#git;
    if (this.#places?.isCurrent() && this.#places.hooks === hooks) return this.#places.list;

    const folders = projectFolders(this.#workspace);
    const inFolders = (name: string): string[] => folders.map((folder) => join(folder, name));
    const own = [configFolder(), join(configFolder(), "config.yaml"), join(configFolder(), "AGENTS.md")];
    // A hook, a skill or a settings file is often a link to a file that the project keeps under a plain name.
    const holders = [
      ...holding(RUNS_BY_ITSELF, [...(hooks ? [hooks] : []), ...inFolders(".husky")]),
      ...holding(AGENTS, [".claude", ".claude/skills", ".agents", ".agents/skills"].flatMap(inFolders)),
    ];
    const list = [
      ...holding(OWN, [...own, stateFolder(), cacheFolder(), ...inFolders(PROJECT_CONFIG), ...this.#toolFiles]),
      ...NAMES.flatMap(([name, what]) => holding(what, inFolders(name))),
      ...holders.flatMap(([folder, what]) => holding(what, [folder, ...linksIn(folder)])),
    ].map(([path, what]): Place => [identify(this.#workspace, path).real.toLowerCase(), what]);
    this.#places = { hooks, list, isCurrent: watch([...folders, ...holders.map(([folder]) => folder)]) };
    return list;
  }
}

function linksIn(folder: string): string[] {
  const entries = attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
  return entries.filter((entry) => entry.isSymbolicLink()).map(({ name }) => join(folder, name));
}

/** Returns a function that says whether these files and folders are still as they are now. */
function watch(paths: readonly string[]): () => boolean {
  const stampOf = (path: string): string => signatureOf(attempt(() => statSync(path, { throwIfNoEntry: false })));
  const stamps = paths.map(stampOf);
  // A command's changes bring thousands of questions in one loop, so the disk is looked at once for all of them.
  let isJustChecked = false;
  return () => {
    if (isJustChecked) return true;
    isJustChecked = paths.every((path, index) => stampOf(path) === stamps[index]);
    queueMicrotask(() => {
      isJustChecked = false;
    });
    return isJustChecked;
  };
}

interface HooksFolder {
  readonly hooks?: string;
  isCurrent(): boolean;
}

/** Asks git where its hooks are, since any of its configs may set `core.hooksPath`. This runs no program of the project's. */
function findHooksFolder(project: string): HooksFolder {
  const ownConfig = join(project, ".git/config");
  if (!attempt(() => statSync(join(project, ".git")))) return { isCurrent: watch([ownConfig]) };
  const args = ["hooks", "config", "config.worktree"].flatMap((name) => ["--git-path", name]);
  const gitVariables = Object.entries(process.env).filter(([name]) => /^(GIT_|XDG_|HOME$)/.test(name));
  const { stdout, status } = spawnSync("git", ["rev-parse", ...args], {
    cwd: project,
    env: { ...Object.fromEntries(gitVariables), PATH: pathOutsideProject(project) },
    encoding: "utf8",
    timeout: 5000,
  });
  const lines = status === 0 ? stdout.trimEnd().split("\n") : [];
  const [hooks, ...configs] = lines.map((path) => resolve(project, path));
  const userConfigs = [join(homedir(), ".gitconfig"), join(dirname(configFolder()), "git/config")];
  return { hooks, isCurrent: watch([...new Set([ownConfig, ...configs]), ...userConfigs]) };
}
