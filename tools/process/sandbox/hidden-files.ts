import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { isWithin } from "../../../src/workspace/identity.ts";
import { holdsPrivateKey, KEY_HINTS, MAX_KEY_FILE_BYTES } from "../../../src/workspace/private-key.ts";
import { entriesOf, type FolderEntry, onDisk, statsOf } from "../../common/disk.ts";
import { recordsOf } from "../quiet-git.ts";
import { FolderWatch } from "./folder-watch.ts";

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

/** These folders are not searched: packages need their own .pem files, and make up most of a project's files. */
const DEPENDENCIES = ["node_modules", "site-packages", "dist-packages", "bower_components"];
/** With more files than this, ripgrep is quicker than reading them here. */
const FEW_FILES = 300;
const FOLDERS_AT_A_TIME = 200;

/** Finds what must be hidden below one folder. After the first search, it looks only at what has changed. */
export class HiddenFiles {
  readonly #top: string;
  readonly #rules: HidingRules;
  readonly #watch: FolderWatch;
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
    } catch (error) {
      this.#watch.invalidate();
      throw error;
    }
    return this.#found;
  }

  close(): void {
    this.#watch.close();
  }

  async #search(start: string): Promise<void> {
    const { files, folders, sockets, repositories } = this.#found;
    if (basename(start) === ".git") repositories.delete(dirname(start));
    for (const paths of [files, folders, sockets, repositories])
      for (const path of paths) if (isWithin(start, path)) paths.delete(path);

    const pending: string[] = [];
    const candidates: string[] = [];
    const visit = (path: string, name: string, entry: FolderEntry["type"]): void => {
      if (name === ".git") repositories.add(dirname(path));
      else if (entry.isSocket() || entry.isFIFO()) sockets.add(path);
      else if (!entry.isDirectory()) {
        if (this.#rules.file(path)) files.add(path);
        else if (entry.isFile() && !this.#rules.isShownByUser(path)) candidates.push(path);
      } else if (this.#rules.folder(path)) folders.add(path);
      else if (!isDependencies(path, name) || this.#rules.searchAlways.some((it) => isWithin(path, it)))
        pending.push(path);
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
      if (index % FOLDERS_AT_A_TIME === FOLDERS_AT_A_TIME - 1) await yieldToEventLoop();
    }
    await this.#watch.keepOnly(start, pending);
    for (const path of await withKeyHints(start, candidates)) if (holdsPrivateKey(onDisk(path))) files.add(path);
  }
}

function isDependencies(path: string, name: string): boolean {
  if (name !== "vendor") return DEPENDENCIES.includes(name);
  return ["modules.txt", "autoload.php", "bundle"].some((sign) => existsSync(join(path, sign)));
}

/** Narrows the files below a folder to those that may hold a private key. */
async function withKeyHints(folder: string, files: readonly string[]): Promise<readonly string[]> {
  if (files.length <= FEW_FILES) return files;
  const [{ rgPath }, { execa }] = await Promise.all([import("@vscode/ripgrep"), import("../execa.ts")]);
  const args = [
    ...["--no-config", "--no-ignore", "--hidden", "--text", "--files-with-matches", "--null", "--fixed-strings"],
    `--max-filesize=${MAX_KEY_FILE_BYTES}`,
    ...[".git", ...DEPENDENCIES].map((name) => `--glob=!${name}/`),
    ...KEY_HINTS.map((hint) => `--regexp=${hint}`),
  ];
  const { stdout, exitCode } = await execa(rgPath, [...args, "--", folder], {
    stdin: "ignore",
    stderr: "ignore",
    reject: false,
  });
  if (exitCode === undefined) throw new Error(`The search for private keys in ${folder} did not finish.`);
  const hinted = new Set(recordsOf(stdout));
  return files.filter((path) => hinted.has(path) || !path.isWellFormed());
}
