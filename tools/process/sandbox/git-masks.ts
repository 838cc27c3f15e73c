// Keeps git working when paths are hidden, and stops it from printing them.

import { createHash } from "node:crypto";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { deflateSync } from "node:zlib";
import { entriesOf, readTextOrEmpty, statsOf } from "../../../src/workspace/disk.ts";
import { expandBraces } from "../../../src/workspace/glob.ts";
import { isPrivateKey } from "../../../src/workspace/private-key.ts";
import * as names from "../../../src/workspace/secret-names.ts";
import { isExampleOrFixture, isSourceCode } from "../../../src/workspace/secrets.ts";
import { filtersOf, quietGit } from "../quiet-git.ts";
import { gitQuoted, MIXED_SETTINGS, withoutGitCredentials, withoutUrlCredentials } from "./credentials.ts";
import { type HidingRules, INSTALLED, isSecretInPackage } from "./hidden-files.ts";
import { pathsIn, realOf, stampOf } from "./paths.ts";
import { copyIndex, type Repository, trackedAmong } from "./repository.ts";
import { PLACEHOLDER, type SandboxView } from "./types.ts";

/** Older commits are searched only for denied paths. Secrets in them are hidden by their file names alone. */
const RECENT_COMMITS = 5000;
const KEY_BYTES = { min: 60, max: 16_384 };
const BLOBS_AT_A_TIME = 2000;
/** These match the ids and the path in git's raw list of changes, and in its list of the index. */
const RAW_CHANGE = /:(?:\d{6} )+([0-9a-f ]+) [A-Z]+\0([^\0]+)/g;
const INDEX_ENTRY = /\d{6} ([0-9a-f]+) \d\t([^\0]+)/g;

/** Separates the blobs in git's output. It is random, so that no file contains it. */
const SEPARATOR = `<${Math.random()}>`;

/** A path, and what a command finds there in place of the real file. */
export type StandIn = readonly [path: string, content: string | Buffer];

interface GitMasks {
  /** The secrets that are committed as examples or fixtures, and so are shown after all. */
  readonly fixtures: readonly string[];
  readonly standIns: StandIn[];
  /** The repository has credentials or committed secrets, so it cannot be shown as it is. */
  readonly holdsSecrets: boolean;
}

/** A fingerprint of git's files, which changes whenever the repository's masks may need an update. */
export function gitStamp({ gitFolder, commonFolder }: Repository): string {
  const own = ["index", "HEAD", "FETCH_HEAD", "config.worktree"];
  const common = ["config", "packed-refs", "info/attributes", "reftable", "logs/refs/stash", "modules", "worktrees"];
  const paths = [...own.map((name) => join(gitFolder, name)), ...common.map((name) => join(commonFolder, name))];
  // Another worktree's commit may be on no branch, and then it changes only that worktree's log.
  const worktrees = [commonFolder, ...pathsIn(join(commonFolder, "worktrees"))];
  const logs = worktrees.map((folder) => join(folder, "logs/HEAD"));
  // Git writes a ref by renaming a file, which changes the folder that holds it.
  return stampOf([...paths, ...logs, ...foldersAt(join(commonFolder, "refs"))]);
}

function foldersAt(folder: string): string[] {
  const inner = (entriesOf(folder) ?? []).filter(({ type }) => type.isDirectory());
  return [folder, ...inner.flatMap(({ name }) => foldersAt(join(folder, name)))];
}

/** Finds the secrets in a repository's index and history, and masks them. It reads each commit and blob only once. */
export class GitMasker {
  readonly #top: string;
  readonly #view: SandboxView;
  readonly #rules: HidingRules;
  readonly #scratch: string;
  /** The ids of the blobs that are secret, each with its real paths. */
  readonly #secrets = new Map<string, Set<string>>();
  /** The blobs that have been seen at some path that is no secret. Hiding them would only break that file. */
  readonly #open = new Set<string>();
  /** Some commit or the index holds a denied path, or git could not list them in time. */
  #holdsDeniedPath = false;
  /** Some commits have not been searched for secrets. */
  #isPartial = false;
  #searchedTips = "";
  #readAhead: Promise<string | undefined> | undefined;
  #latest: { key: string; masks: GitMasks } | undefined;

  constructor(top: string, view: SandboxView, rules: HidingRules, scratch: string) {
    this.#top = top;
    this.#view = view;
    this.#rules = rules;
    this.#scratch = scratch;
  }

  /** Starts to list the commits, which takes long the first time, so that the first search finds that done. */
  readAhead(): void {
    this.#readAhead = this.#newCommits();
  }

  /** `hidden` are the repository's hidden paths. Returns undefined if its history holds a denied path. */
  async masksFor(repository: Repository, hidden: string[], allHidden: Set<string>): Promise<GitMasks | undefined> {
    if (this.#holdsDeniedPath) return undefined;
    const key = JSON.stringify([gitStamp(repository), hidden]);
    if (this.#latest?.key === key) return this.#latest.masks;
    await this.#searchHistory(allHidden);
    if (this.#holdsDeniedPath) return undefined;

    const { top, commonFolder } = repository;
    const tracked = [...(await trackedAmong([top], hidden))];
    const isFixture = (path: string): boolean =>
      isExampleOrFixture(relative(top, path)) && hidden.includes(path) && !this.#view.options.denied?.has(path);
    const [fixtures, committed] = [tracked.filter(isFixture), tracked.filter((path) => !isFixture(path))];
    const files = cleanedFiles(commonFolder);
    const holdsSecrets = files.length > 0 || committed.length > 0 || this.#secrets.size > 0;

    const secretPaths = new Set([...committed, ...[...this.#secrets.values()].flatMap((paths) => [...paths])]);
    // A file that no longer holds a key keeps its diffs. They show the placeholder as its old version.
    const withoutDiffs = [...secretPaths].filter((path) => tracked.includes(path) || !statsOf(path));
    const patternOf = (path: string): string => gitQuoted(path.slice(top.length).replace(/[\\*?[]/g, "\\$&"));
    const lines = [
      ...(this.#isPartial ? SECRET_ATTRIBUTES : []),
      ...withoutDiffs.map((path) => `${patternOf(path)} -diff`),
      ...fixtures.map((path) => `${patternOf(path)} !diff`),
    ];
    const attributes = join(commonFolder, "info/attributes");
    files.push([attributes, `${readTextOrEmpty(attributes)}\n${lines.join("\n")}\n`]);
    if (committed.length > 0) files.push(await indexSkipping(repository, committed, this.#scratch));
    // A folder in the mask layer would cover a symlink, such as that of `objects` to a shared store.
    const inRealFolder = ([path, content]: StandIn): StandIn => [join(realOf(dirname(path)), basename(path)), content];
    const standIns = [...files, ...blobMasks(commonFolder, [...this.#secrets.keys()])].map(inRealFolder);
    this.#latest = { key, masks: { fixtures, standIns, holdsSecrets } };
    return this.#latest.masks;
  }

  async #newCommits(): Promise<string | undefined> {
    const tips = await quietGit(this.#top, ["rev-parse", "--all"]);
    const log = "log --all --reflog --format=%x01 -z --raw --no-abbrev --no-renames -c --root".split(" ");
    // The search for denied paths needs every commit.
    const limit = this.#view.options.denied ? [] : [`--max-count=${RECENT_COMMITS}`];
    const input = this.#searchedTips;
    this.#searchedTips = tips ? `${tips.replace(/^/gm, "^")}\n` : "";
    return quietGit(this.#top, [...log, ...limit, "--ignore-missing", "--stdin"], { input });
  }

  async #searchHistory(hidden: ReadonlySet<string>): Promise<void> {
    const { denied } = this.#view.options;
    const earlier = this.#readAhead ? await this.#readAhead : "";
    this.#readAhead = undefined;
    const [later, staged] = await Promise.all([
      this.#newCommits(),
      quietGit(this.#top, ["diff-index", "--cached", "-z", "HEAD", "--"]),
    ]);
    const commits = `${earlier ?? ""}\0${later ?? ""}`;
    const isUnlisted = earlier === undefined || later === undefined;
    const hasGaps = isUnlisted || (!denied && commits.split("\x01").length > RECENT_COMMITS);
    // The rest of the index is in the commits. Listing all of it takes far longer, and is needed only if some are unread.
    const index = hasGaps || staged === undefined ? await quietGit(this.#top, ["ls-files", "-z", "--stage"]) : staged;
    const hasFailed = isUnlisted || index === undefined;
    this.#holdsDeniedPath ||= hasFailed && !!denied;
    this.#isPartial ||= hasFailed || hasGaps;

    const unread = new Map<string, string[]>();
    const take = (id: string, path: string): void => {
      if (this.#open.has(id) && !denied) return;
      const kind = this.#kindOf(path, hidden);
      if (kind === "denied") this.#holdsDeniedPath = true;
      else if (kind === "secret") this.#hide(id, path);
      else if (kind === "shown") this.#open.add(id);
      else unread.set(id, [...(unread.get(id) ?? []).slice(0, 100), path]);
    };
    for (const listing of [commits, index ?? ""])
      for (const [, ids = "", path = ""] of listing.matchAll(/^\d/.test(listing) ? INDEX_ENTRY : RAW_CHANGE))
        for (const id of ids.split(" ")) if (/[^0]/.test(id)) take(id, path);
    const keys = await privateKeysAmong(this.#top, [...unread.keys()]);
    for (const [id, paths] of unread) {
      if (keys.has(id)) for (const path of paths) this.#hide(id, path);
      else this.#open.add(id);
    }
    for (const id of this.#secrets.keys()) if (this.#open.has(id)) this.#secrets.delete(id);
  }

  /** What a path's name says about it. Only the contents of `ordinary` files are searched for keys. */
  #kindOf(path: string, hidden: ReadonlySet<string>): "denied" | "secret" | "shown" | "ordinary" {
    const { options, secrets } = this.#view;
    const real = `${this.#top}/${path}`;
    if (options.denied?.has(real)) return "denied";
    const isSecret = secrets.hasName(real) || (hidden.has(real) && (isSourceCode(path) || MIXED_SETTINGS.test(real)));
    if (!isSecret && isSourceCode(path)) return "shown";
    const isInstalled = INSTALLED.test(path) && !isSecretInPackage(real);
    if (this.#rules.isShownByUser(real) || isExampleOrFixture(path) || isInstalled) return "shown";
    return isSecret ? "secret" : "ordinary";
  }

  #hide(id: string, path: string): void {
    this.#secrets.set(id, (this.#secrets.get(id) ?? new Set<string>()).add(`${this.#top}/${path}`));
  }
}

async function privateKeysAmong(top: string, ids: readonly string[]): Promise<Set<string>> {
  const sizes = ids.length > 0 ? await quietGit(top, ["cat-file", "--batch-check"], { input: ids.join("\n") }) : "";
  const small = [...(sizes ?? "").matchAll(/^(\w+) blob (\d+)$/gm)].flatMap(([, id = "", size]) =>
    Number(size) >= KEY_BYTES.min && Number(size) <= KEY_BYTES.max ? id : [],
  );
  const keys = new Set<string>();
  for (let from = 0; from < small.length; from += BLOBS_AT_A_TIME) {
    const input = small.slice(from, from + BLOBS_AT_A_TIME).join("\n");
    const blobs = await quietGit(top, ["cat-file", `--batch=${SEPARATOR}%(objectname)`], { input });
    for (const blob of blobs?.split(SEPARATOR) ?? []) {
      const end = blob.indexOf("\n");
      if (isPrivateKey(Buffer.from(blob.slice(end + 1)))) keys.add(blob.slice(0, end));
    }
  }
  return keys;
}

/**
 * Builds replacement refs that make git read the placeholder instead of each of these blobs. They also work where the
 * parser cannot see, as when a script runs `git show HEAD:.env`.
 */
function blobMasks(commonFolder: string, ids: readonly string[]): StandIn[] {
  const blob = (text: string): Buffer => Buffer.from(`blob ${text.length}\0${text}`);
  const idOf = (text: string): string =>
    createHash(ids[0]?.length === 64 ? "sha256" : "sha1")
      .update(blob(text))
      .digest("hex");
  const placeholder = idOf(PLACEHOLDER);
  // Every empty file has the same id.
  const hidden = ids.filter((id) => id !== idOf("") && id !== placeholder);
  if (hidden.length === 0) return [];
  return [
    [join(commonFolder, "objects", placeholder.slice(0, 2), placeholder.slice(2)), deflateSync(blob(PLACEHOLDER))],
    ...hidden.map((id): StandIn => [join(commonFolder, "refs/replace", id), `${placeholder}\n`]),
  ];
}

/** For the commits that have not been searched, these keep secrets out of diffs by their names alone. */
export const SECRET_ATTRIBUTES = [
  ...names.SECRET_FOLDERS.map((folder) => `**/${folder}/** -diff`),
  ...names.SECRET_FOLDERS.flatMap((folder) => names.SOURCE_NAMES.map((name) => `**/${folder}/**/${name} !diff`)),
  ...names.SECRET_NAMES.map((name) => `${name} -diff`),
  ...names.PUBLIC_NAMES.map((name) => `${name} !diff`),
  ...names.SECRET_PLACES.flatMap((place) => [`**/${place} -diff`, `**/${place}/** -diff`]),
].flatMap(expandBraces);

/** Copies the index and marks these files skip-worktree. Their placeholders would otherwise show as changes. */
async function indexSkipping({ top, gitFolder }: Repository, paths: string[], scratch: string): Promise<StandIn> {
  const folder = mkdtempSync(join(scratch, "index-"));
  try {
    const copy = copyIndex(gitFolder, folder);
    const input = paths.map((path) => relative(top, path)).join("\0");
    const options = { input, env: { GIT_INDEX_FILE: copy }, filters: await filtersOf(top) };
    await quietGit(top, ["update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin"], options);
    return [join(gitFolder, "index"), readFileSync(copy)];
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Git's configs and logs with their credentials removed, including those of submodules and worktrees. */
function cleanedFiles(folder: string, isLogs = false): StandIn[] {
  const isGitsOwn = existsSync(join(folder, "HEAD")) && !isLogs;
  return (entriesOf(folder) ?? []).flatMap(({ name, type }): StandIn[] => {
    const path = join(folder, name);
    if (type.isDirectory()) {
      const isWanted = !isGitsOwn || ["logs", "modules", "worktrees"].includes(name);
      return isWanted ? cleanedFiles(path, isLogs || (isGitsOwn && name === "logs")) : [];
    }
    if (!isLogs && !/^(config|FETCH_HEAD$|.*credentials)/.test(name)) return [];
    const text = readTextOrEmpty(path);
    const cleaned = !isLogs && name.startsWith("config") ? withoutGitCredentials(text) : withoutUrlCredentials(text);
    // The target of a symlink may be out of view.
    return cleaned !== text || (text !== "" && !type.isFile()) ? [[path, cleaned]] : [];
  });
}
