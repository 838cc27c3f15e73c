const MAX_FILES = 300_000;
const MAX_MATCHES = 50;
/** A list that is older than this is read again, since files come and go while the agent works. */
const FRESH_MS = 10_000;

/** A keyboard types composed Hangul (NFC), but macOS may store a file's name decomposed (NFD). */
export const comparable = (name: string): string => name.normalize().toLowerCase();

/** The workspace's files, for finding one by any part of its path. The list is read in the background. */
export class FileIndex {
  readonly #list: () => AsyncIterable<string>;
  readonly #onLoaded: () => void;
  #files: { readonly path: string; readonly key: string }[] = [];
  #staleAt = 0;

  constructor(list: () => AsyncIterable<string>, onLoaded: () => void) {
    this.#list = list;
    this.#onLoaded = onLoaded;
  }

  /** The best matches among the files that are known so far. */
  find(typed: string): string[] {
    if (performance.now() >= this.#staleAt) void this.#load();
    const wanted = comparable(typed);
    if (wanted === "") return [];
    const matches = this.#files.flatMap(({ path, key }) => {
      const rank = rankOf(key, wanted);
      return rank === undefined ? [] : { path, rank };
    });
    matches.sort((a, b) => a.rank - b.rank || a.path.length - b.path.length);
    return matches.slice(0, MAX_MATCHES).map(({ path }) => path);
  }

  async #load(): Promise<void> {
    this.#staleAt = Infinity;
    const files = [];
    try {
      for await (const path of this.#list())
        if (files.push({ path: path.normalize(), key: comparable(path) }) >= MAX_FILES) break;
    } catch {
      // Without a list, paths are still completed folder by folder.
    }
    [this.#files, this.#staleAt] = [files, performance.now() + FRESH_MS];
    this.#onLoaded();
  }
}

/** A match in the file's own name is best, then one anywhere in the path, and then the same letters with gaps. */
function rankOf(path: string, wanted: string): number | undefined {
  const name = path.lastIndexOf("/") + 1;
  if (path.startsWith(wanted, name)) return 0;
  if (path.includes(wanted)) return path.includes(wanted, name) ? 1 : 2;
  let next = 0;
  for (const letter of wanted) {
    next = path.indexOf(letter, next) + 1;
    if (next === 0) return undefined;
  }
  return 3;
}
