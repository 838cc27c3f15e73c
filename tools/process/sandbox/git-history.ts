import { createHash } from "node:crypto";
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import { quietGit, recordsOf } from "../quiet-git.ts";
import { STAND_IN } from "./mask-layer.ts";
import type { Repository } from "./repository.ts";

const EVERY_COMMIT = ["log", "--all", "--reflog", "--format=", "-z", "--no-renames", "-c", "--root"];

/** Finds out whether a repository's history or index holds a denied path. It reads each commit only once. */
export class DeniedHistory {
  readonly #top: string;
  readonly #isDenied: (real: string) => boolean;
  #searched = "";
  #isFound = false;

  constructor(top: string, isDenied: (real: string) => boolean) {
    this.#top = top;
    this.#isDenied = isDenied;
  }

  /** A history that git cannot list in time may hold anything. */
  async holdsDeniedPath(): Promise<boolean> {
    if (this.#isFound) return true;
    const tips = await quietGit(this.#top, ["rev-parse", "--all"]);
    const listings = await Promise.all([
      quietGit(this.#top, [...EVERY_COMMIT, "--name-only", "--ignore-missing", "--stdin"], { input: this.#searched }),
      quietGit(this.#top, ["ls-files", "-z"]),
    ]);
    const paths = new Set(listings.flatMap(recordsOf).map((path) => join(this.#top, path.replace(/^\n+/, ""))));
    this.#isFound = listings.includes(undefined) || [...paths].some(this.#isDenied);
    this.#searched = tips ? `${tips.replace(/^/gm, "^")}\n` : "";
    return this.#isFound;
  }
}

/**
 * Replacement refs that have git read the stand-in in place of every version of these files.
 * They hold where the parser cannot see, as when a script runs `git show HEAD:.env`.
 */
export async function blobMasks(
  { top, commonFolder }: Repository,
  paths: readonly string[],
): Promise<[string, string | Buffer][]> {
  const pathspecs = ["--", ...paths.slice(0, 500).map((path) => `:(literal)${path}`)];
  const listings = await Promise.all([
    quietGit(top, ["ls-files", "-z", "--stage", ...pathspecs]),
    quietGit(top, [...EVERY_COMMIT, "--raw", "--no-abbrev", "--full-history", ...pathspecs]),
  ]);
  const ids = new Set(listings.flatMap((listing) => listing?.match(/(?<= )([0-9a-f]{64}|[0-9a-f]{40})(?= )/g) ?? []));
  const blob = (text: string): Buffer => Buffer.from(`blob ${text.length}\0${text}`);
  const idOf = (text: string): string =>
    createHash([...ids][0]?.length === 64 ? "sha256" : "sha1")
      .update(blob(text))
      .digest("hex");
  const standIn = idOf(STAND_IN);
  // Every empty file has the same id.
  const secretIds = [...ids].filter((id) => !/^0+$/.test(id) && id !== idOf("") && id !== standIn);
  return [
    [join(commonFolder, "objects", standIn.slice(0, 2), standIn.slice(2)), deflateSync(blob(STAND_IN))],
    ...secretIds.map((id): [string, string] => [join(commonFolder, "refs/replace", id), `${standIn}\n`]),
  ];
}
