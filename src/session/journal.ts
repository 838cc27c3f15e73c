import { closeSync, mkdirSync, openSync, rmSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { changesIn, digestIn, type KnownFile } from "../contract/changes.ts";
import { attempt, messageOf, reasonOf } from "../contract/errors.ts";
import { now, type Warn } from "../contract/event.ts";
import type { Journal, JournalRecord, UndoCopies } from "../contract/journal.ts";
import { AppendOnlyFile } from "../workspace/append-only-file.ts";
import { chunksOf } from "../workspace/file-chunks.ts";
import { writeWhole } from "../workspace/files.ts";
import { PRIVATE_FILE, PRIVATE_FOLDER } from "../workspace/folders.ts";
import { UndoFolder } from "../workspace/undo-folder.ts";
import { FORMAT, type Header, type JournalEntry, JournalReader, VERSION } from "./format.ts";
import { applyingFolder, followMove, lockStored, type StoredSession } from "./store.ts";

const ADVICE = "Fix that, or set XDG_STATE_HOME to another folder.";

/** A conversation's journal on the disk. A new one leaves no trace until its first record. */
export class FileJournal implements Journal {
  readonly stored: StoredSession;
  readonly #warn: Warn;
  #file: AppendOnlyFile;
  /** What has to be written ahead of the next record: the header, or a missing line feed. */
  #opening: string;
  #count = 0;
  #release: (() => void) | undefined;
  #isClosed = false;
  readonly #header: Header;
  /** The digest that each file was last given in this turn. */
  readonly #changedInTurn = new Map<string, string | null>();
  /** The calls that are applying a command's changes. */
  readonly #applying = new Set<string>();
  #knownAtResume: (readonly [string, KnownFile])[] = [];
  #unsavedKnown: Record<string, KnownFile> | undefined;
  /** Why an action was held back, if one was. */
  refusal: string | undefined;

  constructor(stored: StoredSession, about: Pick<Header, "root" | "map">, warn: Warn) {
    this.stored = stored;
    this.#warn = warn;
    this.#header = { format: FORMAT, version: VERSION, ...about };
    this.#file = this.#openFile(0);
    this.#opening = `${JSON.stringify(this.#header)}\n`;
  }

  /** Takes over a journal that exists, and passes each of its records to `take`. If it throws, the file is as it was. */
  resume(take?: (entry: JournalEntry) => void): this {
    this.#release = lockStored(this.stored);
    try {
      const [reader, known] = [new JournalReader(this.stored.journal), new KnownFilesLog()];
      for (const entry of reader) {
        this.#count = entry.n;
        known.take(entry);
        take?.(entry);
      }
      const { header, wholeBytes, endsInLineFeed } = reader;
      if (header && header.version < VERSION) raiseVersion(this.stored.journal);
      this.#file = this.#openFile(wholeBytes);
      if (header) this.#opening = endsInLineFeed ? "" : "\n";
      this.#knownAtResume = known.list((path) => followMove(path, header, this.#header.root));
      return this;
    } catch (error) {
      this.#release();
      throw error;
    }
  }

  append(record: JournalRecord): void {
    if (this.#isClosed) return;
    if (record.type === "turn") this.#changedInTurn.clear();
    this.#followChanges(record.type === "task_record" ? record.record : record);
    const at = Math.round(now() * 10) / 10;
    const entry: JournalEntry = { n: this.#count + 1, at, ...record, known: this.#unsavedKnown };
    this.#file.append(Buffer.from(`${this.#opening}${JSON.stringify(entry)}\n`));
    this.#opening = "";
    this.#count++;
    this.#unsavedKnown = undefined;
  }

  noteFile(path: string, known: KnownFile): void {
    this.#unsavedKnown ??= {};
    this.#unsavedKnown[path] = known;
  }

  knownFiles(): Iterable<readonly [string, KnownFile]> {
    return this.#knownAtResume;
  }

  /** Replaces all that the conversation knows of files. The `rewind` record that has to follow saves it. */
  resetKnownFiles(known: readonly (readonly [string, KnownFile])[]): void {
    this.#knownAtResume = [...known];
    this.#unsavedKnown = Object.fromEntries(known);
  }

  async commit(): Promise<void> {
    try {
      if (this.#isClosed) throw new Error("the journal is closed");
      await this.#file.commit();
    } catch (error) {
      this.refusal = `the ${this.#describeFailure(error)}`;
      throw new Error(this.refusal);
    }
  }

  get undo(): UndoCopies {
    return {
      folder: this.stored.undoFolder,
      keep: (real, digest, bytes) => this.#keep(real, digest, bytes),
      cannotKeep: (error) => this.#cannotKeep(error),
    };
  }

  close(): void {
    if (!this.#isClosed) this.#file.close();
    this.#isClosed = true;
    this.#release?.();
  }

  /** While a command's changes are applied, a mark tells the next agent to look at this conversation after a crash. */
  #followChanges(record: JournalRecord): void {
    if (record.type === "changes" && record.command) {
      this.#applying.add(record.id);
      attempt(() => {
        mkdirSync(applyingFolder(), { recursive: true, mode: PRIVATE_FOLDER });
        writeFileSync(this.stored.applyingMark, "");
      });
    } else if (record.type === "changes_end" && this.#applying.delete(record.id) && this.#applying.size === 0)
      attempt(() => rmSync(this.stored.applyingMark));
    else for (const { path, after } of changesIn(record)) this.#changedInTurn.set(path, digestIn(after));
  }

  async #keep(real: string, digest: string, bytes: Buffer): Promise<void> {
    const copies = new UndoFolder(this.stored.undoFolder);
    // Undo goes back a whole turn, so it never needs what a file held between its edits.
    if (this.#changedInTurn.get(real) === digest || copies.has({ kind: "file", digest })) return;
    try {
      copies.create();
      rmSync(join(copies.path, digest), { force: true });
      await writeWhole(join(copies.path, digest), bytes, PRIVATE_FILE);
    } catch (error) {
      throw this.#cannotKeep(error);
    }
  }

  #cannotKeep(error: unknown): Error {
    const reason = `copy for undo cannot be saved (${reasonOf(error)}), and no file is changed without one.`;
    if (this.refusal !== `a ${reason}`) this.#warn(`A ${reason} ${ADVICE}`);
    this.refusal = `a ${reason}`;
    return new Error(`A ${reason}`);
  }

  #openFile(wholeBytes: number): AppendOnlyFile {
    return new AppendOnlyFile(this.stored.journal, wholeBytes, {
      beforeOpen: () => {
        mkdirSync(this.stored.folder, { recursive: true, mode: PRIVATE_FOLDER });
        this.#release ??= lockStored(this.stored);
      },
      onFailure: (error) => this.#warn(`The ${this.#describeFailure(error)} ${ADVICE}`),
    });
  }

  #describeFailure(error: unknown): string {
    const what = this.#header.map === undefined ? "conversation" : "record for undo";
    return `${what} cannot be saved (${messageOf(error)}), and no tool may change anything until it can be.`;
  }
}

/** Follows a journal's entries, and knows how the conversation last saw each file. */
export class KnownFilesLog {
  readonly #noted = new Map<string, KnownFile>();
  /** What is inferred from changes. It counts only for a file that has no note. */
  readonly #inferred = new Map<string, KnownFile>();

  take(entry: JournalEntry): void {
    if (entry.type === "rewind") for (const map of [this.#noted, this.#inferred]) map.clear();
    // Version 0.1.0 saved no `known` field, so its `change` records stand in for that.
    if (entry.type === "change") this.#inferred.set(entry.path, { digest: entry.after });
    // The parent has not seen its tasks' changes, so it knows such a file as it was before the first of them.
    for (const { path, before } of entry.type === "task_record" ? changesIn(entry.record) : [])
      if (!this.#inferred.has(path)) this.#inferred.set(path, { digest: digestIn(before), written: true });
    for (const [path, known] of Object.entries(entry.known ?? {})) this.#noted.set(path, known);
  }

  /** `locate` says where a recorded path is today. A later item replaces an earlier one. */
  list(locate: (path: string) => string): [string, KnownFile][] {
    return [...this.#inferred, ...this.#noted].map(([path, known]) => [locate(path), known]);
  }
}

/**
 * Marks an older journal as today's version before records are added that an older release could not read. Only the
 * version's one digit is overwritten, so a crash cannot tear the file.
 */
function raiseVersion(path: string): void {
  const [start] = chunksOf(path);
  const found = /"version"\s*:\s*/.exec(start?.toString("latin1") ?? "");
  if (!found) return;
  const descriptor = openSync(path, "r+");
  try {
    writeSync(descriptor, String(VERSION), found.index + found[0].length);
  } finally {
    closeSync(descriptor);
  }
}
