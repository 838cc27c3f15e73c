// Searches the disk for what commands must not see.

import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { entriesOf, type FolderEntry, onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { holdsPrivateKey, KEY_HINTS, MAX_KEY_FILE_BYTES } from "../../../src/workspace/private-key.ts";
import { isExampleOrFixture, isSourceCode, looksSecret } from "../../../src/workspace/secrets.ts";
import { SYSTEM_PATH } from "../environment.ts";
import { runQuietly } from "../execa.ts";
import { ripgrepOutput } from "../find-program.ts";
import { recordsOf } from "../quiet-git.ts";
import { holdsCredentials, MIXED_SETTINGS } from "./credentials.ts";
import { FolderWatch } from "./folder-watch.ts";
import { decodedPath, isFolderAt, isWithinAny, pathsIn, realOf, stampOf } from "./paths.ts";
import type { SandboxView } from "./types.ts";
import { isInView, ownFoldersOf } from "./view.ts";

/** What a search has found at each path. `git` is the `.git` of a repository. */
type Findings = Map<string, "file" | "folder" | "socket" | "git">;

/** Decides from a path's name alone whether it is hidden. */
export interface HidingRules {
  file(real: string): boolean;
  folder(real: string): boolean;
  /** Whether the user has chosen to show this file, even if it holds a private key. */
  isShownByUser(real: string): boolean;
  /** Folders that are searched even if they lie among the dependencies. */
  readonly searchAlways: readonly string[];
}

export function hidingRules({ options: { denied, read = [] }, secrets, workspace }: SandboxView): HidingRules {
  // Naming a secret in sandbox.read shows it. Naming the folder that it lies in does not.
  const named = read.map(realOf);
  const opened = named.filter((path) => secrets.hasFolder(path));
  const isShownByUser = (path: string): boolean => named.includes(path) || isWithinAny(opened, path);
  return {
    file: (path) => !!denied?.has(path) || ((secrets.hasName(path) || holdsCredentials(path)) && !isShownByUser(path)),
    // We hide a whole folder if the rules deny two made-up files at different depths in it.
    folder: (path) =>
      (secrets.hasFolder(path) && !isShownByUser(path)) || (!!denied?.has(`${path}/_`) && denied.has(`${path}/a/b.c`)),
    isShownByUser,
    searchAlways: [workspace, ...(denied?.starts ?? [])],
  };
}

/** In these folders only the names are searched, since they make up most of a project's files. */
const DEPENDENCIES = ["node_modules", "site-packages", "dist-packages", "bower_components"];
export const INSTALLED = /(^|\/)(node_modules|site-packages)\//;
/** With more files than this, ripgrep is quicker than reading them here. */
const FEW_FILES = 300;
const FOLDERS_AT_A_TIME = 200;
/** A folder that changed this recently may change again without a new time. */
const TICK_MS = 50;

/** Among installed files, these are mostly public certificates and keyrings, or keys for a package's own tests. */
const MAY_BE_PUBLIC = /\.(pem|gpg|key|jks|keystore|p12)$/;

/** Whether a file among installed packages is a secret. Names such as `secret.json` mostly belong to schemas there. */
export function isSecretInPackage(path: string): boolean {
  const name = basename(path);
  if (!/^[._]|\.env|^id_|credentials|service.?account|client_secret|\.tf(vars|state)/i.test(name)) return false;
  const isPackages = MAY_BE_PUBLIC.test(name) || isSourceCode(name) || isExampleOrFixture(name);
  return (
    !isPackages && looksSecret(name) && (/^\.|\.env$/.test(name) || !/\/(data|schemas?|models?|apis?)\//.test(path))
  );
}

/** Finds what must be hidden below one folder. After the first search, it looks only at what has changed. */
export class HiddenFiles {
  readonly watch = new FolderWatch();
  readonly #top: string;
  readonly #rules: HidingRules;
  /** The folders of installed packages, each with its time of change. Watches for them all would use up the kernel's. */
  readonly #polled = new Map<string, number | undefined>();
  readonly #found: Findings = new Map();

  constructor(top: string, rules: HidingRules) {
    this.#top = top;
    this.#rules = rules;
  }

  /** Brings the findings up to date. Calls must not overlap. */
  async current(): Promise<Findings> {
    try {
      for (const path of (await this.watch.takeChanges(this.#top)) ?? [this.#top]) await this.#search(path);
      await this.#searchPackages();
      return this.#found;
    } catch (error) {
      this.watch.invalidate();
      throw error;
    }
  }

  async #search(start: string): Promise<void> {
    const [found, rules] = [this.#found, this.#rules];
    const stats = statsOf(start);
    for (const known of stats?.isDirectory() ? [found, this.#polled] : [found])
      for (const path of known.keys()) if (isWithin(start, path)) known.delete(path);

    const pending: string[] = [];
    const candidates: string[] = [];
    // Among many files, ripgrep looks for keys while the walk goes on.
    let hinted: Promise<string[] | undefined> | undefined;
    const visit = (path: string, name: string, entry: FolderEntry["type"]): void => {
      if (name === ".git") found.set(path, "git");
      else if (entry.isSocket() || entry.isFIFO()) found.set(path, "socket");
      else if (!entry.isDirectory()) {
        if (rules.file(path)) found.set(path, "file");
        else if (!hinted && entry.isFile()) candidates.push(path);
      } else if (rules.folder(path)) found.set(path, "folder");
      else if (!isDependencies(path, name) || rules.searchAlways.some((it) => isWithin(path, it))) pending.push(path);
      else this.#polled.set(path, undefined);
    };
    if (stats) visit(start, basename(start), stats);
    for (const [index, folder] of pending.entries()) {
      // The watch comes first, so that nothing can appear unseen in between.
      this.watch.add(folder);
      const entries = entriesOf(folder);
      // A folder that cannot be listed may still let a command open a secret by its name.
      if (!entries && statsOf(folder)) found.set(folder, "folder");
      for (const { name, type } of entries ?? []) visit(`${folder}/${name}`, name, type);
      if (candidates.length > FEW_FILES) hinted ??= filesWithKeyHints(start).catch(() => undefined);
      if (index % FOLDERS_AT_A_TIME === FOLDERS_AT_A_TIME - 1) await yieldToEventLoop();
    }
    await this.watch.keepOnly(start, pending);
    const hints = await hinted;
    if (hinted && !hints) throw new Error(`The search for private keys in ${start} did not finish.`);
    const walked = new Set(hints && pending);
    for (const path of hints?.filter((it) => walked.has(dirname(it))) ?? candidates)
      if (!rules.isShownByUser(path) && holdsPrivateKey(onDisk(path))) found.set(path, "file");
  }

  /** Lists the folders of installed packages that have changed, and the folders below them that are new. */
  async #searchPackages(): Promise<void> {
    const [found, polled] = [this.#found, this.#polled];
    const pending = [...polled.keys()].filter((folder) => statsOf(folder)?.ctimeMs !== (polled.get(folder) ?? -1));
    const changed = new Set(pending);
    for (const [path, kind] of found) if (kind === "file" && changed.has(dirname(path))) found.delete(path);
    for (const [index, folder] of pending.entries()) {
      const stats = statsOf(folder);
      if (!stats?.isDirectory()) {
        polled.delete(folder);
        continue;
      }
      polled.set(folder, Date.now() - stats.ctimeMs > TICK_MS ? stats.ctimeMs : undefined);
      for (const { name, type } of entriesOf(folder) ?? []) {
        const path = `${folder}/${name}`;
        if (type.isDirectory() && !polled.has(path)) pending.push(path);
        else if (type.isFile() && isSecretInPackage(path) && !this.#rules.isShownByUser(path)) found.set(path, "file");
      }
      if (index % FOLDERS_AT_A_TIME === FOLDERS_AT_A_TIME - 1) await yieldToEventLoop();
    }
  }
}

function isDependencies(path: string, name: string): boolean {
  if (name !== "vendor") return DEPENDENCIES.includes(name);
  return ["modules.txt", "autoload.php", "bundle"].some((sign) => existsSync(join(path, sign)));
}

/** The files below a folder that may hold a private key. */
async function filesWithKeyHints(folder: string): Promise<string[]> {
  const args = [
    ...["--no-ignore", "--text", "--files-with-matches", "--null", "--fixed-strings", "--encoding=none"],
    `--max-filesize=${MAX_KEY_FILE_BYTES}`,
    ...[".git", ...DEPENDENCIES].map((name) => `--glob=!${name}/`),
    ...KEY_HINTS.map((hint) => `--regexp=${hint}`),
  ];
  const output = await ripgrepOutput(args, folder);
  return recordsOf(output.toString("latin1")).map((path) => folder + decodedPath(path.slice(1)));
}

const SETTINGS = /^(\/private|\/usr|\/usr\/local)?\/etc$/;
/** The bulk of an installation, where nobody keeps files of their own. */
const BULK =
  /^(\.git|node_modules|s?bin|shims|lib\w*|share|include|src|pkg|docs?|man|tests?|api|legal|plugins|store|Cellar)$/;
/** Far enough for `.nvm/versions/node/v20/etc/npmrc`, and for the same with fnm's one more level. */
const MAX_DEPTH = 6;
/** Below this depth, only the folders of version managers and of settings are entered. */
const FREE_DEPTH = 2;

/**
 * Finds the secrets in /etc, and in those parts of /opt and of each installation where people put their own files. In
 * /etc, any file that other users cannot read counts as a secret, because a command run by root could read it.
 */
export function systemSecrets(view: SandboxView): Findings {
  const { secrets, toolchains, packageCaches, buildCaches } = view;
  const found: Findings = new Map();
  const isSecret = (path: string, depth: number): boolean => {
    if (MIXED_SETTINGS.test(path)) return holdsCredentials(path);
    if (MAY_BE_PUBLIC.test(path)) return holdsPrivateKey(path);
    return depth <= FREE_DEPTH ? secrets.hasName(path) : isSecretInPackage(path);
  };
  const search = (folder: string, depth: number, isSettings: boolean): void => {
    const entries = entriesOf(folder) ?? [];
    const isPrefix = entries.some(({ name }) => name === "bin") && depth > FREE_DEPTH;
    const mayGoDeeper = depth < MAX_DEPTH && (depth <= FREE_DEPTH || entries.length <= 50);
    for (const { name, type } of entries.filter((it) => it.type.isFile() || it.type.isDirectory())) {
      const path = `${folder}/${name}`;
      const isClosed = isSettings && ((statsOf(path)?.mode ?? 0o4) & 0o4) === 0;
      if (type.isFile()) {
        if (isClosed || isSecret(path, isSettings ? 0 : depth)) found.set(path, "file");
      } else if (isClosed || secrets.hasFolder(path)) found.set(path, "folder");
      else if (isSettings || (mayGoDeeper && (isPrefix ? /^(etc|conf(ig)?|envs)$/.test(name) : !BULK.test(name))))
        search(path, depth + 1, isSettings);
    }
  };
  for (const folder of [...view.system, "/usr/etc", "/usr/local/etc"]) {
    if (SETTINGS.test(folder)) search(folder, 1, true);
    else if (folder === "/opt") search(folder, 0, false);
  }
  for (const folder of toolchains) {
    const isCache = [...packageCaches, ...buildCaches].includes(folder) || basename(folder) === "node_modules";
    if (statsOf(folder)?.isFile() && secrets.has(folder)) found.set(folder, "file");
    search(folder, isCache ? MAX_DEPTH : 1, false);
  }
  for (const folder of secrets.ownFolders) if (isInView(view, folder)) found.set(folder, "folder");
  return found;
}

/** Returns a search for the hard links to hidden files. It looks again only when a secret's links have changed. */
export function hardLinkSearch(
  view: SandboxView,
  rules: HidingRules,
): (hidden: readonly string[]) => Promise<string[]> {
  const { home, secrets } = view;
  let known: { stamp: string; paths: string[] } = { stamp: "", paths: [] };
  return async (hidden) => {
    // A secret near the top of HOME may have a second name in the project, as `~/.aws/credentials` may.
    const inHome = [...pathsIn(home), ...pathsIn(join(home, ".config"))]
      .flatMap((path) => (secrets.hasFolder(path) && isFolderAt(path) ? pathsIn(path) : path))
      .filter((path) => hasOtherNames(path) && secrets.hasName(path));
    // Package managers link their stores into the project.
    const linked = [...hidden.filter((path) => !INSTALLED.test(path) && hasOtherNames(path)), ...inHome];
    if (linked.length === 0) return [];
    // A new link or a renamed one changes the file's time, and a renamed folder makes a known link vanish.
    if (stampOf([...linked, ...known.paths]) === known.stamp) return known.paths;
    const tests = linked.flatMap((path) => ["-o", "-inum", `${statsOf(path)?.ino}`]).slice(1);
    const args = [...ownFoldersOf(view), "-type", "f", "(", ...tests, ")", "-print0"];
    const { stdout } = await runQuietly("find", args, { env: { PATH: SYSTEM_PATH } });
    const inodes = new Set(linked.map((path) => identify("/", path).inode));
    const paths = recordsOf(stdout).filter(
      (path) => inodes.has(identify("/", path).inode) && !rules.isShownByUser(path),
    );
    known = { stamp: stampOf([...linked, ...paths]), paths };
    return paths;
  };
}

function hasOtherNames(path: string): boolean {
  const stats = statsOf(path);
  return !!stats?.isFile() && stats.nlink > 1 && stats.size > 0;
}
