import { once } from "node:events";
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { entriesOf, type FolderEntry, nameFrom, namesIn, onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { holdsPrivateKey, KEY_HINTS, MAX_KEY_FILE_BYTES } from "../../../src/workspace/private-key.ts";
import { isExampleOrFixture, isSourceCode, looksSecret, type Secrets } from "../../../src/workspace/secrets.ts";
import { startRipgrep } from "../find-program.ts";
import { holdsCredentials, MIXED_SETTINGS } from "./credentials.ts";
import { FolderWatch, type Observer } from "./folder-watch.ts";
import type { SandboxView } from "./types.ts";

/** Decides from a path's name alone whether it is hidden. */
export interface HidingRules {
  file(real: string): boolean;
  folder(real: string): boolean;
  /** Whether the user has chosen to show this file, even if it holds a private key. */
  isShownByUser(real: string): boolean;
  /** Folders that are searched even if they lie among the dependencies. */
  readonly searchAlways: readonly string[];
}

export interface HiddenPaths {
  readonly files: Set<string>;
  readonly folders: Set<string>;
  readonly sockets: Set<string>;
  /** The top folders of the repositories. */
  readonly repositories: Set<string>;
}

/** In these folders only the names are searched, since they make up most of a project's files. */
const DEPENDENCIES = ["node_modules", "site-packages", "dist-packages", "bower_components"];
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
  readonly #top: string;
  readonly #rules: HidingRules;
  readonly #watch: FolderWatch;
  /** The folders of installed packages, each with its time of change. Watches for them all would use up the kernel's. */
  readonly #polled = new Map<string, number | undefined>();
  readonly #found: HiddenPaths = { files: new Set(), folders: new Set(), sockets: new Set(), repositories: new Set() };

  constructor(top: string, rules: HidingRules) {
    this.#top = top;
    this.#rules = rules;
    this.#watch = new FolderWatch(top);
  }

  /** Brings the list up to date. Calls must not overlap. */
  async current(): Promise<HiddenPaths> {
    const paths = (await this.#watch.takeChanges()) ?? [this.#top];
    try {
      for (const path of paths) await this.#search(path);
      const changed = [...this.#polled].filter(([folder, time]) => statsOf(folder)?.ctimeMs !== (time ?? -1));
      await this.#searchPackages(changed.map(([folder]) => folder));
    } catch (error) {
      this.#watch.invalidate();
      throw error;
    }
    return this.#found;
  }

  observe(): Observer {
    return this.#watch.observe();
  }

  close(): void {
    this.#watch.close();
  }

  async #search(start: string): Promise<void> {
    const { files, folders, sockets, repositories } = this.#found;
    if (basename(start) === ".git") repositories.delete(dirname(start));
    for (const paths of [files, folders, sockets, repositories])
      for (const path of paths) if (isWithin(start, path)) paths.delete(path);

    const isStartFolder = statsOf(start)?.isDirectory();
    if (isStartFolder)
      for (const folder of this.#polled.keys()) if (isWithin(start, folder)) this.#polled.delete(folder);

    const pending: string[] = [];
    const candidates: string[] = [];
    // Among many files, ripgrep looks for keys while the walk goes on.
    let hinted: Promise<string[] | undefined> | undefined;
    const visit = (path: string, name: string, entry: FolderEntry["type"]): void => {
      if (name === ".git") repositories.add(dirname(path));
      else if (entry.isSocket() || entry.isFIFO()) sockets.add(path);
      else if (!entry.isDirectory()) {
        if (this.#rules.file(path)) files.add(path);
        else if (!hinted && entry.isFile()) candidates.push(path);
      } else if (this.#rules.folder(path)) folders.add(path);
      else if (!isDependencies(path, name) || this.#rules.searchAlways.some((it) => isWithin(path, it)))
        pending.push(path);
      else this.#polled.set(path, undefined);
    };
    const stats = statsOf(start);
    if (stats) visit(start, basename(start), stats);
    for (const [index, folder] of pending.entries()) {
      // The watch comes first, so that nothing can appear unseen in between.
      this.#watch.add(folder);
      const entries = entriesOf(folder);
      // A folder that cannot be listed may still let a command open a secret by its name.
      if (!entries && statsOf(folder)) folders.add(folder);
      for (const { name, type } of entries ?? []) visit(`${folder}/${name}`, name, type);
      if (candidates.length > FEW_FILES) hinted ??= filesWithKeyHints(start);
      if (index % FOLDERS_AT_A_TIME === FOLDERS_AT_A_TIME - 1) await yieldToEventLoop();
    }
    await this.#watch.keepOnly(start, pending);
    const hints = await hinted;
    if (hinted && !hints) throw new Error(`The search for private keys in ${start} did not finish.`);
    const walked = new Set(hints && pending);
    for (const path of hints?.filter((it) => walked.has(dirname(it))) ?? candidates)
      if (!this.#rules.isShownByUser(path) && holdsPrivateKey(onDisk(path))) files.add(path);
  }

  /** Lists these folders of installed packages again, and the folders below them that are new. */
  async #searchPackages(pending: string[]): Promise<void> {
    const { files } = this.#found;
    const changed = new Set(pending);
    for (const path of files) if (changed.has(dirname(path))) files.delete(path);
    for (const [index, folder] of pending.entries()) {
      const stats = statsOf(folder);
      if (!stats?.isDirectory()) {
        this.#polled.delete(folder);
        continue;
      }
      this.#polled.set(folder, Date.now() - stats.ctimeMs > TICK_MS ? stats.ctimeMs : undefined);
      for (const { name, type } of entriesOf(folder) ?? []) {
        const path = `${folder}/${name}`;
        if (type.isDirectory() && !this.#polled.has(path)) pending.push(path);
        else if (type.isFile() && isSecretInPackage(path) && !this.#rules.isShownByUser(path)) files.add(path);
      }
      if (index % FOLDERS_AT_A_TIME === FOLDERS_AT_A_TIME - 1) await yieldToEventLoop();
    }
  }
}

function isDependencies(path: string, name: string): boolean {
  if (name !== "vendor") return DEPENDENCIES.includes(name);
  return ["modules.txt", "autoload.php", "bundle"].some((sign) => existsSync(join(path, sign)));
}

/** The files below a folder that may hold a private key. It is undefined if the search did not finish. */
async function filesWithKeyHints(folder: string): Promise<string[] | undefined> {
  const args = [
    ...["--no-config", "--no-ignore", "--hidden", "--text", "--files-with-matches", "--null", "--fixed-strings"],
    "--encoding=none",
    `--max-filesize=${MAX_KEY_FILE_BYTES}`,
    ...[".git", ...DEPENDENCIES].map((name) => `--glob=!${name}/`),
    ...KEY_HINTS.map((hint) => `--regexp=${hint}`),
  ];
  try {
    const child = await startRipgrep([...args, "--", "."], { cwd: folder });
    child.stderr.resume();
    const [output] = await Promise.all([buffer(child.stdout), once(child, "close")]);
    const paths = output.toString("latin1").split("\0").filter(Boolean);
    return child.exitCode === null ? undefined : paths.map((path) => folder + nameFromPath(path.slice(1)));
  } catch {
    return undefined;
  }
}

/** Decodes a path name by name, as a walk of its folders would. */
const nameFromPath = (latin1: string): string =>
  latin1
    .split("/")
    .map((name) => nameFrom(Buffer.from(name, "latin1")))
    .join("/");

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
export function systemSecrets(view: SandboxView, secrets: Secrets): Pick<HiddenPaths, "files" | "folders"> {
  const found = { files: new Set<string>(), folders: new Set<string>() };
  const isSecret = (path: string, depth: number): boolean => {
    if (MIXED_SETTINGS.test(path)) return holdsCredentials(path);
    if (MAY_BE_PUBLIC.test(path)) return holdsPrivateKey(path);
    return depth <= FREE_DEPTH ? secrets.hasName(path) : isSecretInPackage(path);
  };
  const search = (folder: string, depth: number, isSettings: boolean): void => {
    const entries = entriesOf(folder) ?? [];
    const isPrefix = entries.some(({ name }) => name === "bin") && depth > FREE_DEPTH;
    for (const { name, type } of entries) {
      const path = `${folder}/${name}`;
      if (!type.isFile() && !type.isDirectory()) continue;
      const isClosed = isSettings && ((statsOf(path)?.mode ?? 0o4) & 0o4) === 0;
      if (type.isFile()) {
        if (isClosed || isSecret(path, isSettings ? 0 : depth)) found.files.add(path);
      } else if (isClosed || secrets.hasFolder(path)) found.folders.add(path);
      else if (isSettings || (depth < MAX_DEPTH && (isPrefix ? /^(etc|conf(ig)?|envs)$/.test(name) : !BULK.test(name))))
        if (isSettings || depth < FREE_DEPTH + 1 || entries.length <= 50) search(path, depth + 1, isSettings);
    }
  };
  for (const folder of [...view.system, "/usr/etc", "/usr/local/etc"]) {
    if (SETTINGS.test(folder)) search(folder, 1, true);
    else if (folder === "/opt") search(folder, 0, false);
  }
  const { toolchains, packageCaches, buildCaches } = view;
  for (const folder of toolchains) {
    const isCache =
      packageCaches.includes(folder) || buildCaches.includes(folder) || basename(folder) === "node_modules";
    if (statsOf(folder)?.isFile() && secrets.has(folder)) found.files.add(folder);
    search(folder, isCache ? MAX_DEPTH : 1, false);
  }
  return found;
}

/** The secrets near the top of HOME that have a second name somewhere, as `~/.aws/credentials` may have in a project. */
export function linkedHomeSecrets({ home }: SandboxView, secrets: Secrets): string[] {
  const inside = (folder: string): string[] => (namesIn(folder) ?? []).map((name) => join(folder, name));
  const tops = [...inside(home), ...inside(join(home, ".config"))];
  return tops
    .flatMap((path) => (secrets.hasFolder(path) && statsOf(path)?.isDirectory() ? inside(path) : path))
    .filter((path) => hasOtherNames(path) && secrets.hasName(path));
}

export function hasOtherNames(path: string): boolean {
  const stats = statsOf(path);
  return !!stats?.isFile() && stats.nlink > 1 && stats.size > 0;
}
