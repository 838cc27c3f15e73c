import {
  closeSync,
  fdatasync,
  ftruncateSync,
  mkdirSync,
  openSync,
  readFileSync,
  rmSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { attempt } from "../contract/attempt.ts";
import { changesIn, digestIn } from "../contract/changes.ts";
import { messageOf } from "../contract/errors.ts";
import { now } from "../contract/event.ts";
import type { KnownFile } from "../contract/file-access.ts";
import type { Journal, JournalRecord, UndoCopies } from "../contract/journal.ts";
import { writeWhole } from "../workspace/files.ts";
import { PRIVATE_FILE, PRIVATE_FOLDER } from "../workspace/folders.ts";
import { reasonOf } from "../workspace/locked-file.ts";
import { sharedSync } from "../workspace/shared-sync.ts";
import { UndoFolder } from "../workspace/undo-folder.ts";
import { FORMAT, type Header, type JournalEntry, parseJournal, VERSION } from "./format.ts";
import { applyingFolder, followMove, lockStored, type StoredSession } from "./store.ts";

/** A conversation's journal on the disk. A new one leaves no trace until its first record. */
export class FileJournal implements Journal {
  readonly stored: StoredSession;
  readonly #onFailure: (message: string) => void;
  /** What has been appended and not written. */
  #held: Buffer[] = [];
  #count = 0;
  #descriptor: number | undefined;
  #release: (() => void) | undefined;
  #failure: string | undefined;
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

  constructor(stored: StoredSession, about: Pick<Header, "root" | "map">, onFailure: (message: string) => void) {
    this.stored = stored;
    this.#onFailure = onFailure;
    this.#header = { format: FORMAT, version: VERSION, ...about };
    this.#held.push(Buffer.from(`${JSON.stringify(this.#header)}\n`));
  }

  /** Takes over a journal that exists, and gives its records. If it throws, the file is as it was. */
  resume(): JournalEntry[] {
    this.#release = lockStored(this.stored);
    try {
      const bytes = readFileSync(this.stored.journal);
      const { header, entries, wholeBytes } = parseJournal(bytes, this.stored.journal);
      if (header && header.version < VERSION) raiseVersion(this.stored.journal, bytes);
      this.#descriptor = openSync(this.stored.journal, "a");
      if (wholeBytes < bytes.length) ftruncateSync(this.#descriptor, wholeBytes);
      if (header) this.#held = bytes[wholeBytes - 1] === 0x0a ? [] : [Buffer.from("\n")];
      this.#count = entries.length;
      this.#knownAtResume = knownFilesIn(entries).map(([path, known]) => [
        followMove(path, header, this.#header.root),
        known,
      ]);
      return entries;
    } catch (error) {
      this.#release();
      throw error;
    }
  }

  append(record: JournalRecord): void {
    if (this.#isClosed) return;
    if (record.type === "turn") this.#changedInTurn.clear();
    this.#followChanges(record.type === "task_record" ? record.record : record);
    const entry: JournalEntry = {
      n: this.#count + 1,
      at: Math.round(now() * 10) / 10,
      ...record,
      known: this.#unsavedKnown,
    };
    this.#held.push(Buffer.from(`${JSON.stringify(entry)}\n`));
    this.#count++;
    this.#unsavedKnown = undefined;
    this.#write();
  }

  noteFile(path: string, known: KnownFile): void {
    this.#unsavedKnown ??= {};
    this.#unsavedKnown[path] = known;
  }

  knownFiles(): Iterable<readonly [string, KnownFile]> {
    return this.#knownAtResume;
  }

  /** Calls that commit at about the same time share one sync. */
  readonly commit = sharedSync(async () => {
    const refuse = (reason: string): never => {
      this.refusal = reason;
      throw new Error(reason);
    };
    this.#write();
    if (this.#failure || this.#descriptor === undefined) return refuse(this.#failure ?? "The journal is closed.");
    await promisify(fdatasync)(this.#descriptor).catch((error) => refuse(this.#fail(error)));
  });

  get undo(): UndoCopies {
    return {
      folder: this.stored.undoFolder,
      keep: (real, digest, bytes) => this.#keep(real, digest, bytes),
      cannotKeep: (error) => this.#cannotKeep(error),
    };
  }

  close(): void {
    if (this.#failure) this.#write();
    this.#isClosed = true;
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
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
    const reason = `a copy for undo cannot be saved (${reasonOf(error)}), and no file is changed without one.`;
    if (this.refusal !== reason)
      this.#onFailure(`A${reason.slice(1)} Fix that, or set XDG_STATE_HOME to another folder.`);
    this.refusal = reason;
    return new Error(`A${reason.slice(1)}`);
  }

  #write(): void {
    if (this.#isClosed) return;
    try {
      if (this.#descriptor === undefined) {
        mkdirSync(this.stored.folder, { recursive: true, mode: PRIVATE_FOLDER });
        this.#release ??= lockStored(this.stored);
        this.#descriptor = openSync(this.stored.journal, "a", PRIVATE_FILE);
      }
      // A full disk may take part of a line. The rest follows when there is room, or is dropped as torn on resume.
      for (let next = this.#held[0]; next; next = this.#held[0]) {
        const written = writeSync(this.#descriptor, next);
        if (written < next.length) this.#held[0] = next.subarray(written);
        else this.#held.shift();
      }
      this.#failure = undefined;
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): string {
    const isNew = this.#failure === undefined;
    const what = this.#header.map === undefined ? "the conversation" : "the record for undo";
    this.#failure = `${what} cannot be saved (${messageOf(error)}), and no tool may change anything until it can be.`;
    if (isNew) this.#onFailure(`T${this.#failure.slice(1)} Fix that, or set XDG_STATE_HOME to another folder.`);
    return this.#failure;
  }
}

/**
 * Lists how the conversation last saw each file, where a later item replaces an earlier one. Version 0.1.0 saved no
 * `known` field, so its `change` records stand in for that.
 */
function knownFilesIn(entries: readonly JournalEntry[]): (readonly [string, KnownFile])[] {
  const byTasks = entries.flatMap((it) => (it.type === "task_record" ? changesIn(it.record) : []));
  return [
    // The parent has not seen its tasks' changes, so it knows such a file as it was before the first of them.
    ...byTasks.toReversed().map(({ path, before }) => [path, { digest: digestIn(before), written: true }] as const),
    ...entries.flatMap((entry) => (entry.type === "change" ? [[entry.path, { digest: entry.after }] as const] : [])),
    ...entries.flatMap(({ known = {} }) => Object.entries(known)),
  ];
}

/**
 * Marks an older journal as today's version before records are added that an older release could not read. Only the
 * version's one digit is overwritten, so a crash cannot tear the file.
 */
function raiseVersion(path: string, bytes: Buffer): void {
  const found = /"version"\s*:\s*/.exec(bytes.toString("latin1", 0, 65_536));
  if (!found) return;
  const descriptor = openSync(path, "r+");
  try {
    writeSync(descriptor, String(VERSION), found.index + found[0].length);
  } finally {
    closeSync(descriptor);
  }
}
