import { closeSync, existsSync, openSync, readSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { attempt } from "../../../src/contract/errors.ts";
import { entriesOf, namesIn, readTextOrEmpty, statsOf } from "../../../src/workspace/disk.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { pathsIn } from "./paths.ts";

/** What the programs on PATH need in order to start. */
interface ProgramFolders {
  /** Folders that an installer has made. They are large, so only their upper levels are searched for secrets. */
  readonly installations: Set<string>;
  /** Other folders and files. People keep their own things there, so they are searched like the project. */
  readonly loose: Set<string>;
  /** The symlinks that lead to them. */
  readonly links: Set<string>;
}

/** A folder with one of these in it is an installation, which is shown whole. */
const INSTALLATION_SIGNS =
  "pyvenv.cfg conda-meta lib/node_modules pkg/tool lib/modules lib/rustlib Cellar include libexec".split(" ");
/** A folder of this name holds the programs of the folder above it. */
const PROGRAM_FOLDER = /^(s?bin|shims|libexec|exe)$/;
/** What programs conventionally keep beside their `bin`. */
const PROGRAM_PART =
  /^(s?bin|shims|lib\w*|share|node_modules|vendor|dist|versions|installs|toolchains|runtimes?|sdks?|packages|pkgs|plugins|store|current|default|alias(es)?|version|package\.json)$/i;
/** Folders of HOME that hold the data of many programs, or the user's own files. */
const COMMON_FOLDER =
  /^(\.local(\/(share|state|opt))?|\.config|\.cache|Library(\/[^/]+)?|Desktop|Documents|Downloads|\.?dotfiles)$/;
const SHARED_TOP = /^\/(home|Users|Volumes|srv|mnt|media|data|tmp|var|var\/(lib|tmp)|run)$/;
const CODE = /\.(jar|[cm]?js|ts|pyz?|phar|php|rb|pl|dll|sh|bash)$/;
const SYSTEM = /^\/(usr|s?bin|lib\w*|opt|etc|nix|gnu|snap|System|Library|Applications)(\/|$)/;
/** The distribution's own scripts need nothing outside the system's folders. */
const DISTRIBUTION = /^\/(usr\/(?!local\/)|s?bin\/|lib|etc\/|nix\/|gnu\/|snap\/|System\/)/;
/** WSL puts Windows' folders on PATH. Their programs cannot start in the sandbox, and listing them takes seconds. */
const WINDOWS_DRIVE = /^\/mnt\/[a-z]\//;
const SCRIPT_BYTES = 16_384;

/** Whether a folder holds the data of many programs or the user's own files, and so is never shown whole. */
export const isCommonFolder = (folder: string, home: string): boolean =>
  isWithin(folder, home) || (isWithin(home, folder) && COMMON_FOLDER.test(folder.slice(home.length + 1)));

const isInstallation = (folder: string): boolean => INSTALLATION_SIGNS.some((sign) => existsSync(join(folder, sign)));

/**
 * Finds what the programs in these folders need, by following their symlinks, their shebang lines and the commands to
 * which shims hand over. `managed` are folders in which version managers keep languages and environments. It never
 * enters `project`, whose files must not decide what a command may see.
 */
export function programFolders(
  { onPath, managed }: { onPath: readonly string[]; managed: readonly string[] },
  home: string,
  project: string,
): ProgramFolders {
  const found: ProgramFolders = { installations: new Set(), loose: new Set(), links: new Set() };
  const seen = new Set<string>();
  const isNew = (key: string): boolean => seen.size < seen.add(key).size;
  const isCommon = (folder: string): boolean =>
    isCommonFolder(folder, home) || isWithin(folder, project) || SHARED_TOP.test(folder);

  /** Shows a folder of programs, and as much of its surroundings as belongs to them. */
  const showFolder = (folder: string): void => {
    if (SYSTEM.test(folder) && !isWithin(home, folder)) return;
    if (!isNew(`${folder}/`) || isCommon(folder)) return;
    const packages = /^.*?\/node_modules(?=\/)/.exec(folder)?.[0];
    if (packages) return void found.installations.add(packages);
    const prefix = PROGRAM_FOLDER.test(basename(folder)) ? dirname(folder) : folder;
    if (!isCommon(prefix) && isInstallation(prefix)) return void found.installations.add(prefix);
    found.loose.add(folder);
    const parts = (namesIn(prefix) ?? []).filter((name) => PROGRAM_PART.test(name) && name !== basename(folder));
    if (isCommon(prefix)) {
      for (const name of parts) if (/^lib/.test(name)) found.installations.add(join(prefix, name));
    } else if (isCommon(dirname(prefix))) {
      // A tool's own folder, such as ~/.fly, often has a token next to its programs.
      for (const name of parts) found.installations.add(join(prefix, name));
    } else if (parts.length > 0) found.loose.add(prefix);
  };

  const follow = (path: string, isWanted: (real: string) => boolean = isExecutable): void => {
    const { real, links, isFolder, missing } = identify("/", path);
    if (missing.length > 0 || [real, ...links].some((it) => isWithin(project, it))) return;
    if (isFolder ? isWanted === isExecutable : !isWanted(real)) return;
    for (const link of links) {
      found.links.add(link);
      // A virtual environment's python is a link, and finds its packages from where that link lies.
      if (basename(dirname(link)) === "bin") showFolder(dirname(link));
    }
    if (!isNew(real) || (DISTRIBUTION.test(real) && !isWithin(home, real))) return;
    if (isFolder) {
      if (isCommon(real)) return;
      if (PROGRAM_PART.test(basename(real)) || isInstallation(real)) found.installations.add(real);
      else if (existsSync(join(real, "bin"))) showFolder(join(real, "bin"));
      return;
    }
    if (isCommon(dirname(real))) found.loose.add(real);
    else showFolder(packageAbove(real, isCommon) ?? dirname(real));
    const data = join(real, "../../share", basename(real));
    if (isCommon(join(real, "../..")) && existsSync(data)) found.loose.add(data);
    const { commands, nearby } = pathsInScript(real);
    for (const named of commands) follow(named, isProgram);
    for (const named of nearby) {
      const target = identify("/", named);
      if (target.missing.length > 0 || isCommon(target.real) || isWithin(project, target.real)) continue;
      const isOwnFolder = !isCommon(dirname(target.real)) && basename(target.real)[0] !== ".";
      if (target.isFolder && isOwnFolder) found.loose.add(target.real);
      else if (target.isFolder || !isCommon(dirname(dirname(target.real)))) follow(named, isProgram);
    }
  };

  for (const folder of onPath.filter((it) => !WINDOWS_DRIVE.test(it))) {
    const { real, links, isFolder } = identify("/", folder);
    if (!isFolder || [real, ...links].some((it) => isWithin(project, it)) || !isNew(real)) continue;
    for (const link of links) found.links.add(link);
    showFolder(real);
    const isDistributions = DISTRIBUTION.test(`${real}/`) && !isWithin(home, real);
    for (const { name, type } of entriesOf(real) ?? [])
      if (!type.isDirectory() && !(isDistributions && type.isFile())) follow(join(real, name));
  }
  // A manager's version may be a link to a build elsewhere, and an environment links to its Python.
  for (const folder of new Set([...managed, ...found.installations])) {
    for (const version of versionsIn(folder)) {
      if (statsOf(version)?.isSymbolicLink()) follow(version, isProgram);
      if (existsSync(join(version, "pyvenv.cfg"))) follow(join(version, "bin/python"));
    }
  }
  for (const source of [...found.installations].flatMap(editableSourcesOf)) {
    const { real, isFolder } = identify("/", source);
    if (!isCommon(real) && !isWithin(project, real) && (isFolder || existsSync(`${real}.py`)))
      found.loose.add(isFolder ? real : `${real}.py`);
  }
  return found;
}

function versionsIn(manager: string): string[] {
  if (/(virtualenvs|envs|tools)$/.test(manager)) return pathsIn(manager);
  const own = ["versions", "toolchains", "virtualenvs"].map((name) => join(manager, name));
  const candidates = manager.endsWith("/candidates") ? pathsIn(manager) : [];
  return [...own, ...pathsIn(join(manager, "installs")), ...candidates].flatMap(pathsIn);
}

/** The folders from which a virtual environment runs the packages that were installed with `--editable`. */
function editableSourcesOf(environment: string): string[] {
  if (!existsSync(join(environment, "pyvenv.cfg"))) return [];
  return pathsIn(join(environment, "lib"))
    .flatMap((python) => pathsIn(join(python, "site-packages")))
    .filter((path) => /\.pth$|\/__editable__[^/]*\.py$/.test(path))
    .flatMap((path) => readTextOrEmpty(path).match(/^\/.*|(?<=^MAPPING.*: ')\/[^']+/gm) ?? []);
}

function isExecutable(real: string): boolean {
  const stats = attempt(() => statSync(real));
  return !!stats?.isFile() && (stats.mode & 0o111) !== 0;
}

/** A shim also names files of settings and tokens, which stay hidden. */
const isProgram = (real: string): boolean => basename(real)[0] !== "." && (isExecutable(real) || CODE.test(real));

/** The top of the npm package that a script belongs to, as after `npm link`. */
function packageAbove(file: string, isCommon: (folder: string) => boolean): string | undefined {
  if (!/\.[cm]?[jt]s$/.test(file) || file.includes("/node_modules/")) return undefined;
  for (let folder = dirname(file); !isCommon(folder); folder = dirname(folder))
    if (existsSync(join(folder, "package.json"))) return folder;
  return undefined;
}

/**
 * Reads a script for the paths of its interpreter and of the commands to which it hands over, and for the folders that
 * it reaches from its own. A path is cut at the first variable whose value is not known.
 */
function pathsInScript(real: string): { commands: string[]; nearby: string[] } {
  const lines = scriptText(real).replaceAll("\\\n", " ").split("\n");
  const variables = new Map(Object.entries(process.env));
  const expand = (text: string): string =>
    text
      .replace(/(?<=^|[\s=])~(?=\/)/g, "$HOME")
      .replace(/\$\{(\w+):?[-=]([^{}]*(?:\{\w+\}[^{}]*)?)\}/g, (_, name, fallback) => variables.get(name) || fallback)
      .replace(/\$(?:\{(\w+)\}|(\w+))/g, (whole, braced, bare) => variables.get(braced ?? bare) ?? whole);
  const [commands, nearby]: [string[], string[]] = [[], []];
  for (const [index, line] of lines.entries()) {
    if (index > 0 && /^\s*#/.test(line)) continue;
    const [, name, value = ""] = /^\s*(?:export |local |readonly )?(\w+)=(.*)$/.exec(line) ?? [];
    if (name && name !== "PATH") variables.set(name, expand(value.replace(/["']/g, "")).slice(0, 1000));
    // A bare ../ starts from the current folder, and not from the script's.
    const isFromScript = /[^.]\/\.\.\/|__dirname|\b(require|import)\b/.test(line);
    for (const [path] of isFromScript ? line.matchAll(/(?<![.\w])(?:\.\.\/)+[\w.-]+(?:\/[\w.-]+)?/g) : []) {
      const target = resolve(dirname(real), path);
      nearby.push(target, ...(path.split("/").at(-2) === ".." ? [] : [dirname(target)]));
    }
    if (index > 0 && !/\bexec|\$\{?[@*]|\bactivate\b|PATH=|export \w+_(ROOT|HOME)=/.test(line)) continue;
    const words = expand(line.replace(/^#!/, "")).match(/(?:"[^"]*"|'[^']*'|[^\s"';&|<>=])+/g) ?? [];
    const paths = words.flatMap((word) => word.replace(/["']/g, "").split(":"));
    commands.push(...paths.filter(isAbsolute).map((path) => path.replace(/[^/]*[$`*].*/, "")));
  }
  return { commands, nearby };
}

/** The start of a file, if it is a script. */
function scriptText(real: string): string {
  const descriptor = attempt(() => openSync(real, "r"));
  if (descriptor === undefined) return "";
  const bytes = Buffer.allocUnsafe(SCRIPT_BYTES);
  const firstBytes = (count: number): string => bytes.toString("utf8", 0, readSync(descriptor, bytes, 0, count, 0));
  const text = attempt(() => firstBytes(2) === "#!" && firstBytes(SCRIPT_BYTES));
  closeSync(descriptor);
  return text || "";
}
