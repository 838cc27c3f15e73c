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
  /** The shortest paths come first. */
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
    const matches = new Set<string>();
    for (const isMatch of testsFor(wanted))
      for (const { path, key } of this.#files)
        if (isMatch(key) && matches.add(path).size === MAX_MATCHES) return [...matches];
    return [...matches];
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
    this.#files = files.sort((a, b) => a.path.length - b.path.length);
    this.#staleAt = performance.now() + FRESH_MS;
    this.#onLoaded();
  }
}

/** A match in the file's own name is best, then one anywhere in the path, and then the same letters with gaps. */
function testsFor(wanted: string): ((path: string) => boolean)[] {
  const letters = [...wanted];
  const nameAt = (path: string): number => path.lastIndexOf("/") + 1;
  return [
    (path) => path.startsWith(wanted, nameAt(path)),
    (path) => path.includes(wanted, nameAt(path)),
    (path) => path.includes(wanted),
    (path) => {
      let next = 0;
      return letters.every((letter) => {
        next = path.indexOf(letter, next) + 1;
        return next > 0;
      });
    },
  ];
}
