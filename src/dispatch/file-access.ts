import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import {
  digestIn,
  type FileAccess,
  type PathChange,
  type PathState,
  type ReadableChange,
  type Step,
  type UpdateOptions,
} from "../contract/changes.ts";
import { messageOf } from "../contract/errors.ts";
import { kindOf, pathsIn } from "../contract/footprint.ts";
import { digestOf } from "../workspace/digest.ts";
import { checkEditableSize, readWhole } from "../workspace/files.ts";
import { temporaryFolder } from "../workspace/folders.ts";
import { identify, isWithin } from "../workspace/identity.ts";
import { withLockedFile } from "../workspace/locked-file.ts";
import { DamagedFileError } from "../workspace/replace-file.ts";
import { MAX_SHOWN_BYTES, readable, removeTree, UndoFolder } from "../workspace/undo-folder.ts";
import type { DryRun } from "./dry-run.ts";
import type { KnownFiles } from "./known-files.ts";
import type { ScheduledCall } from "./scheduled-call.ts";

/** One file's contents before and after an edit. They are undefined where there is no such file. */
interface Edit {
  readonly real: string;
  readonly before: Buffer | undefined;
  readonly after: Buffer | undefined;
}

/**
 * Gives one call its access to files. Call it just before the call runs, because it also starts to track the files in
 * the call's footprint. `shown` has the digest of each file as the user saw it at the gate.
 */
export function fileAccess(scheduled: ScheduledCall, shown: DryRun["shown"]): FileAccess {
  const { root, journal, policy, others, known, emit, program } = scheduled.dispatcher;
  // The model does not see what a program reads, so it cannot overwrite a file on the strength of that.
  const reader = program?.known ?? known;
  /** A file is overwritten only if neither the model nor its program has missed a change to it. */
  const writers = program ? [known, program.known] : [known];
  const { id } = scheduled.call;
  const resolve = (path: string): string => (scheduled.identities.get(path) ?? identify(root, path)).real;
  trackFootprint(scheduled, reader, writers, resolve);

  /** Every change goes through here. Its record is on the disk before `make` touches anything. */
  async function record(changes: readonly PathChange[], make: () => Promise<void>, command?: true): Promise<void> {
    // A check may end or begin while the files change, so the changes are announced on both sides.
    const announce = (): void => {
      for (const { path } of changes) others.announceEdit(path);
    };
    journal.append({ type: "changes", id, command, changes });
    try {
      await journal.commit();
      announce();
      await make();
    } catch (error) {
      if (!(error instanceof DamagedFileError)) journal.append({ type: "changes_end", id, applied: false });
      throw error;
    }
    announce();
    journal.append({ type: "changes_end", id, applied: true });
  }

  async function recordEdit({ real, before, after }: Edit, make: () => Promise<void>): Promise<void> {
    const change = { path: real, before: fileState(before), after: fileState(after) };
    const { undo } = journal;
    const keep = async (state: PathState, bytes: Buffer | undefined): Promise<void> => {
      if (bytes && state?.kind === "file") await undo?.keep(real, state.digest, bytes);
    };
    const isShown = (after?.length ?? 0) <= MAX_SHOWN_BYTES;
    // The new contents are only for showing, but a disk that cannot take them would not take the record either.
    await Promise.all([keep(change.before, before), isShown && keep(change.after, after)]);
    const folders = before ? [] : identify(root, real).missing.slice(1);
    await record(
      [...folders.map((path) => ({ path, before: null, after: { kind: "folder" } }) as const), change],
      make,
    );
    known.noteChanged(real);
    emit({ type: "call_changes", id, changes: [undo ? readable(change, undo.folder) : held(change, before, after)] });
  }

  function updateFile(
    path: string,
    change: (before: Buffer | undefined) => Buffer,
    { overwrites, signal }: UpdateOptions = {},
  ): Promise<void> {
    const real = resolve(path);
    return withLockedFile(real, { name: path, signal }, async ({ bytes, replace }) => {
      const before = bytes ? digestOf(bytes) : null;
      if (shown && shown.get(real) !== before)
        throw new Error(
          `${path} has changed since the user saw this edit, so nothing was written. Read it again first.`,
        );
      const wasEditedByOthers = others.haveEdited(real);
      const next = change(bytes);
      checkEditableSize(next.length, path);
      const after = digestOf(next);
      if (after !== before) {
        if (overwrites) for (const writer of writers) writer.checkUnchanged(real, path, before);
        await recordEdit({ real, before: bytes, after: next }, () => replace(next)).catch(adviseOnDamage);
      }
      for (const writer of writers) {
        if (overwrites) writer.noteWrite(real, after);
        else writer.noteEdit(real, before, after, wasEditedByOthers);
      }
    });
  }

  async function applyChanges(steps: readonly Step[]): Promise<void> {
    const { applyTogether } = await import("../workspace/apply.ts");
    const { undo } = journal;
    // Even a conversation that is not saved needs the copies for a moment, to take back a change that fails halfway.
    const folder = undo?.folder ?? mkdtempSync(join(temporaryFolder(), "parallel-agent-"));
    try {
      await applyTogether(steps, {
        root,
        copies: new UndoFolder(folder),
        record: (changes, make) => record(changes, make, true),
        cannotKeep: (error) => undo?.cannotKeep(error) ?? new Error(messageOf(error)),
      }).catch(adviseOnDamage);
    } finally {
      if (!undo) await removeTree(folder);
    }
    for (const writer of writers) for (const step of steps) writer.noteCommandChange(step);
    const changes = steps.map(({ path, before, after }) => readable({ path, before, after }, undo?.folder));
    emit({ type: "call_changes", id, changes });
  }

  async function recordOutsideChange<T>(reals: readonly string[], run: () => Promise<T>) {
    // A file that cannot be read whole is null here, and its change is not recorded.
    const contents = (): Promise<(Buffer | undefined | null)[]> =>
      Promise.all(reals.map((real) => readWhole(real, real).catch(() => null)));
    const earlier = await contents();
    const value = await run();
    const changed: string[] = [];
    const later = await contents();
    for (const [index, real] of reals.entries()) {
      const [before, after] = [earlier[index], later[index]];
      if (before === null || after === null || (before && after ? before.equals(after) : before === after)) continue;
      // The change has happened, and the journal itself tells the user if it cannot be saved.
      await recordEdit({ real, before, after }, async () => {}).catch(() => {});
      for (const writer of writers) writer.noteEdit(real, digestIn(fileState(before)), digestIn(fileState(after)));
      changed.push(real);
    }
    return { value, changed };
  }

  return {
    resolve,
    beginRead: (path) => reader.beginRead(resolve(path)),
    hasWritten: (real) => known.hasWritten(real),
    updateFile,
    applyChanges,
    whyCommandMayNotChange: (real, facts) => policy.whyCommandMayNotChange(real, facts),
    recordOutsideChange,
  };
}

const fileState = (bytes: Buffer | undefined): PathState =>
  bytes ? { kind: "file", digest: digestOf(bytes), size: bytes.length } : null;

/** A conversation that is not saved has no copies, so a small file's contents stay in memory for whoever shows them. */
function held(change: PathChange, before: Buffer | undefined, after: Buffer | undefined): ReadableChange {
  const isSmall = Math.max(before?.length ?? 0, after?.length ?? 0) <= MAX_SHOWN_BYTES;
  const contents = isSmall ? { before, after } : undefined;
  return { ...change, read: async (side) => contents?.[side] };
}

function adviseOnDamage(error: unknown): never {
  if (!(error instanceof DamagedFileError)) throw error;
  throw new DamagedFileError(`${error.message} Tell the user: in a saved conversation, undo has the originals.`);
}

/** Commands and the user's tools reach files directly, so their footprint has to say what they read and change. */
function trackFootprint(
  { runnable, footprint, ended }: ScheduledCall,
  reader: KnownFiles,
  writers: readonly KnownFiles[],
  resolve: FileAccess["resolve"],
): void {
  if (runnable?.supportsDryRun || runnable?.onlySupervises || footprint.sandboxed) return;
  const { reads = [], writes = [] } = footprint;
  for (const resource of reads) {
    if (resource.kind === "path" && !resource.own) reader.notePossibleRead(resolve(resource.path));
  }
  if (kindOf(footprint) === "observation") return;
  const writesAnywhere =
    kindOf(footprint) === "unknown" || writes.some(({ kind }) => kind === "every-path" || kind === "everything");
  const written = pathsIn(writes).map(resolve);
  const mayChange = (real: string): boolean => writesAnywhere || written.some((path) => isWithin(path, real));
  for (const writer of writers) void ended.promise.then(writer.beginAction(mayChange));
}
