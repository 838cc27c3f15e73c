import { createHash } from "node:crypto";
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import { isPrivateKey } from "../../../src/workspace/private-key.ts";
import { quietGit } from "../quiet-git.ts";
import { PLACEHOLDER } from "./mask-layer.ts";
import type { Repository } from "./repository.ts";

/** Older commits are searched only for denied paths. Secrets in them are hidden by their file names alone. */
const RECENT_COMMITS = 5000;
const KEY_BYTES = { min: 60, max: 16_384 };
const BLOBS_AT_A_TIME = 2000;
/** These match the ids and the path in git's raw list of changes, and in its list of the index. */
const RAW_CHANGE = /:(?:\d{6} )+([0-9a-f ]+) [A-Z]+\0([^\0]+)/g;
const INDEX_ENTRY = /\d{6} ([0-9a-f]+) \d\t([^\0]+)/g;

/**
 * What a path's name says about it. The contents of `ordinary` files are searched for keys, and `shown` ones are not.
 */
export type PathKind = "denied" | "secret" | "shown" | "ordinary";

/** Finds the secrets in a repository's index and history. It reads each commit and each blob only once. */
export class GitHistory {
  /** Some commit or the index holds a denied path, or git could not list them in time. */
  holdsDeniedPath = false;
  /** Some commits have not been searched for secrets. */
  isPartial = false;
  /** The ids of the blobs that are secret, each with its paths. */
  readonly secrets = new Map<string, Set<string>>();
  /** The blobs that have been seen at some path that is no secret. Hiding them would only break that file. */
  readonly #open = new Set<string>();
  readonly #top: string;
  readonly #kindOf: (path: string) => PathKind;
  readonly #readsAll: boolean;
  #searchedTips = "";
  #readAhead: Promise<string | undefined> | undefined;

  /** With `readsAll`, every commit is searched. The search for denied paths needs that. */
  constructor(top: string, kindOf: (path: string) => PathKind, { readsAll }: { readsAll: boolean }) {
    this.#top = top;
    this.#kindOf = kindOf;
    this.#readsAll = readsAll;
  }

  /** Starts to list the commits, which takes long the first time, so that the first `update` finds that done. */
  readAhead(): void {
    this.#readAhead ??= this.#newCommits();
  }

  async #newCommits(): Promise<string | undefined> {
    const tips = await quietGit(this.#top, ["rev-parse", "--all"]);
    const log = "log --all --reflog --format=%x01 -z --raw --no-abbrev --no-renames -c --root".split(" ");
    const limit = this.#readsAll ? [] : [`--max-count=${RECENT_COMMITS}`];
    const input = this.#searchedTips;
    this.#searchedTips = tips ? `${tips.replace(/^/gm, "^")}\n` : "";
    return quietGit(this.#top, [...log, ...limit, "--ignore-missing", "--stdin"], { input });
  }

  async update(): Promise<void> {
    if (this.holdsDeniedPath) return;
    const earlier = this.#readAhead ? await this.#readAhead : "";
    this.#readAhead = undefined;
    const [later, staged] = await Promise.all([
      this.#newCommits(),
      quietGit(this.#top, ["diff-index", "--cached", "-z", "HEAD", "--"]),
    ]);
    const commits = `${earlier ?? ""}\0${later ?? ""}`;
    const isUnlisted = earlier === undefined || later === undefined;
    const hasGaps = isUnlisted || (!this.#readsAll && commits.split("\x01").length > RECENT_COMMITS);
    // The rest of the index is in the commits. Listing all of it takes far longer, and is needed only if some are unread.
    const index = hasGaps || staged === undefined ? await quietGit(this.#top, ["ls-files", "-z", "--stage"]) : staged;
    const hasFailed = isUnlisted || index === undefined;
    this.holdsDeniedPath ||= hasFailed && this.#readsAll;
    this.isPartial ||= hasFailed || hasGaps;

    const unread = new Map<string, string[]>();
    for (const listing of [commits, index ?? ""]) {
      const isRaw = !/^\d/.test(listing);
      for (const [, ids = "", path = ""] of listing.matchAll(isRaw ? RAW_CHANGE : INDEX_ENTRY))
        for (const id of ids.split(" ")) if (/[^0]/.test(id)) this.#take(id, path, unread);
    }
    await this.#findKeys(unread);
    for (const id of this.secrets.keys()) if (this.#open.has(id)) this.secrets.delete(id);
  }

  #take(id: string, path: string, unread: Map<string, string[]>): void {
    if (this.#open.has(id) && !this.#readsAll) return;
    const kind = this.#kindOf(path);
    if (kind === "denied") this.holdsDeniedPath = true;
    else if (kind === "secret") this.#hide(id, path);
    else if (kind === "shown") this.#open.add(id);
    else unread.set(id, [...(unread.get(id) ?? []).slice(0, 100), path]);
  }

  #hide(id: string, path: string): void {
    this.secrets.set(id, (this.secrets.get(id) ?? new Set<string>()).add(path));
  }

  async #findKeys(unread: ReadonlyMap<string, readonly string[]>): Promise<void> {
    if (unread.size === 0) return;
    const sizes = await quietGit(this.#top, ["cat-file", "--batch-check"], { input: [...unread.keys()].join("\n") });
    const small = [...(sizes ?? "").matchAll(/^(\w+) blob (\d+)$/gm)].flatMap(([, id = "", size]) =>
      Number(size) >= KEY_BYTES.min && Number(size) <= KEY_BYTES.max ? id : [],
    );
    const keys = new Set<string>();
    for (let from = 0; from < small.length; from += BLOBS_AT_A_TIME) {
      const input = small.slice(from, from + BLOBS_AT_A_TIME).join("\n");
      const blobs = await quietGit(this.#top, ["cat-file", `--batch=${SEPARATOR}%(objectname)`], { input });
      for (const blob of blobs?.split(SEPARATOR) ?? []) {
        const end = blob.indexOf("\n");
        if (isPrivateKey(Buffer.from(blob.slice(end + 1)))) keys.add(blob.slice(0, end));
      }
    }
    for (const [id, paths] of unread) {
      if (keys.has(id)) for (const path of paths) this.#hide(id, path);
      else this.#open.add(id);
    }
  }
}

/** Separates the blobs in git's output. It is random, so that no file contains it. */
const SEPARATOR = `<${Math.random()}>`;

/**
 * Builds replacement refs that make git read the placeholder instead of each of these blobs. They also work where the
 * parser cannot see, as when a script runs `git show HEAD:.env`.
 */
export function blobMasks({ commonFolder }: Repository, ids: readonly string[]): [string, string | Buffer][] {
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
    ...hidden.map((id): [string, string] => [join(commonFolder, "refs/replace", id), `${placeholder}\n`]),
  ];
}
