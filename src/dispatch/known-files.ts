import { statSync } from "node:fs";
import { digestIn, type KnownFile, type LineRange, type PathChange } from "../contract/changes.ts";
import { attempt } from "../contract/errors.ts";
import { type Journal, NO_JOURNAL } from "../contract/journal.ts";
import { FileDigests } from "../workspace/locked-file.ts";

type Digest = KnownFile["digest"];

/** No real file has this digest, so a file that is known by it counts as changed until it has been read. */
const NOT_READ = "0".repeat(64);
const EMPTY = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

const holdsNothing = (digest: Digest): boolean => digest === null || digest === EMPTY;

/** Remembers how one conversation last saw each file, so that it does not overwrite someone else's change unseen. */
export class KnownFiles {
  readonly #journal: Journal;
  readonly #files = new Map<string, KnownFile>();
  readonly #digests = new FileDigests();
  readonly #written = new Set<string>();
  readonly #isEditedByOthers: (real: string) => boolean;

  constructor(journal = NO_JOURNAL, isEditedByOthers = (_real: string): boolean => false) {
    this.#journal = journal;
    this.#isEditedByOthers = isEditedByOthers;
    this.reload();
    for (const [real, { written }] of journal.knownFiles()) if (written) this.#written.add(real);
  }

  /** After a rewind, the model knows the files only as it did at that earlier point. */
  reload(): void {
    this.#files.clear();
    for (const [real, known] of this.#journal.knownFiles()) this.#files.set(real, known);
  }

  /** The real paths of the files that this conversation has changed in a recorded way. */
  get written(): string[] {
    return [...this.#written];
  }

  /** Throws if the file, whose digest is `current`, has changed since the conversation last read or wrote it. */
  checkUnchanged(real: string, name: string, current: Digest): void {
    const known = this.#get(real);
    if (!known && current !== null && this.#isEditedByOthers(real)) {
      throw new Error(
        `Another conversation has written ${name}, and you have not read it, so nothing was written. Read it with read_file, and keep their changes in what you then write. Or use edit_file.`,
      );
    }
    if (!known || known.digest === current) return;
    const how = current === null ? "deleted or moved" : known.digest === null ? "created" : "changed";
    const advice =
      current === null
        ? "If it should exist again, call read_file on it to confirm that it is gone, and then write it."
        : "Read all of it again with read_file, and keep the changes in what you then write. Or use edit_file.";
    throw new Error(
      `Someone else has ${how} ${name} (or a command has) since you last saw it, so nothing was written. ${advice}`,
    );
  }

  /** The digest is taken before the read, so that a change during the read counts as unseen. */
  beginRead(real: string): (lines?: LineRange) => void {
    const digest = this.#digests.of(real);
    return (range = [1, null]) => {
      if (digest === undefined) return;
      const known = this.#get(real);
      const lines = [...(known?.reread?.digest === digest ? known.reread.lines : []), range];
      // Reading one page of a changed file does not show what changed on the others.
      const isCaughtUp = !known || known.digest === digest || coversWholeFile(lines);
      this.#set(real, isCaughtUp ? { digest } : { digest: known.digest, reread: { digest, lines } });
    };
  }

  /** Notes a read by a tool such as `cat` or `grep`, which may or may not have shown the whole file. */
  notePossibleRead(real: string): void {
    const digest = this.#get(real) ? undefined : this.#digests.of(real);
    if (digest) this.#set(real, { digest });
  }

  /** An edit of a file that someone else has changed does not show their change, so the file stays out of date. */
  noteEdit(real: string, before: Digest, after: Digest, wasEditedByOthers = false): void {
    const known = this.#get(real);
    if (known ? known.digest === before : !wasEditedByOthers) this.noteWrite(real, after);
    else if (!known) this.noteWrite(real, NOT_READ);
  }

  noteWrite(real: string, digest: Digest): void {
    this.#set(real, { digest });
  }

  /** Notes that the conversation has changed this file. The next note of its contents saves that. */
  noteChanged(real: string): void {
    this.#written.add(real);
  }

  /** The model has not seen what a command put in a file, so that file is out of date until it has been read. */
  noteCommandChange({ path, before, after }: PathChange): void {
    if (digestIn(before) === digestIn(after)) return;
    this.noteChanged(path);
    const digest = digestIn(after);
    this.#set(path, { digest: holdsNothing(digest) ? digest : NOT_READ });
  }

  /** Whether this conversation, or one that works beside it, has changed the file in a recorded way. */
  hasWritten(real: string): boolean {
    return this.#written.has(real) || this.#isEditedByOthers(real);
  }

  /**
   * Call the returned function when an action that reaches files directly has ended. What it changed has to be read
   * again, since the change may have been the user's. But a file that it deleted or left empty has nothing to lose.
   */
  beginAction(mayChange: (real: string) => boolean): () => void {
    const upToDate = [...this.#files].filter(
      ([real, { digest }]) => digest !== NOT_READ && mayChange(real) && digest === this.#digests.of(real),
    );
    return () => {
      for (const [real] of upToDate) {
        const digest = this.#digests.of(real);
        if (digest !== undefined && holdsNothing(digest)) this.noteWrite(real, digest);
      }
    };
  }

  #get(real: string): KnownFile | undefined {
    return this.#files.get(real) ?? this.#files.get(this.#hardLinksOf(real)[0] ?? real);
  }

  #set(real: string, seen: KnownFile): void {
    const known: KnownFile = this.#written.has(real) ? { ...seen, written: true } : seen;
    if (JSON.stringify(known) === JSON.stringify(this.#files.get(real))) return;
    for (const path of new Set([real, ...this.#hardLinksOf(real)])) {
      this.#files.set(path, known);
      this.#journal.noteFile(path, known);
    }
  }

  /** The known paths that name the same file as `real`, if it has several names. */
  #hardLinksOf(real: string): string[] {
    const inode = sharedInodeOf(real);
    return inode ? [...this.#files.keys()].filter((path) => sharedInodeOf(path) === inode) : [];
  }
}

function coversWholeFile(ranges: readonly LineRange[]): boolean {
  let covered = 0;
  for (const [first, last] of ranges.toSorted((a, b) => a[0] - b[0])) {
    if (first <= covered + 1) covered = Math.max(covered, last ?? Infinity);
  }
  return covered === Infinity;
}

function sharedInodeOf(real: string): string | undefined {
  const stats = attempt(() => statSync(real, { throwIfNoEntry: false }));
  return stats?.isFile() && stats.nlink > 1 ? `${stats.dev}:${stats.ino}` : undefined;
}
