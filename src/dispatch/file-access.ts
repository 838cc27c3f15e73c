import type { FileAccess } from "../contract/file-access.ts";
import { kindOf, pathsIn } from "../contract/footprint.ts";
import { digestOf } from "../workspace/digest.ts";
import { checkEditableSize } from "../workspace/files.ts";
import { identify, isWithin } from "../workspace/identity.ts";
import { withLockedFile } from "../workspace/locked-file.ts";
import { DamagedFileError } from "../workspace/replace-file.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { type KnownFiles, knownFilesOf } from "./known-files.ts";
import { othersOf } from "./other-conversations.ts";
import type { ScheduledCall } from "./scheduled-call.ts";

/**
 * Gives one call its access to files. Call it just before the call runs, because it also starts to track the files in
 * the call's footprint. `shown` has the digest of each file as the user saw it at the gate.
 */
export function fileAccess(
  scheduled: ScheduledCall,
  shown: ReadonlyMap<string, string | null> | undefined,
  dispatcher: Dispatcher,
): FileAccess {
  const { root, journal } = dispatcher;
  const { id } = scheduled.call;
  const known = knownFilesOf(dispatcher);
  const others = othersOf(dispatcher);
  const resolve = (path: string): string => (scheduled.identities.get(path) ?? identify(root, path)).real;
  trackFootprint(scheduled, known, resolve);
  return {
    resolve,
    beginRead: (path) => known.beginRead(resolve(path)),
    updateFile(path, change, { overwrites, signal } = {}) {
      const real = resolve(path);
      return withLockedFile(real, { name: path, signal }, async ({ bytes, replace }) => {
        const before = bytes ? digestOf(bytes) : null;
        if (shown && shown.get(real) !== before) {
          throw new Error(
            `${path} has changed since the user saw this edit, so nothing was written. Read it again first.`,
          );
        }
        const wasEditedByOthers = others.haveEdited(real);
        const next = change(bytes);
        checkEditableSize(next.length, path);
        const after = digestOf(next);
        if (after !== before) {
          if (overwrites) known.checkUnchanged(real, path, before);
          if (bytes && before) await journal.keep(real, before, bytes);
          const folders = bytes ? [] : identify(root, real).missing.slice(1);
          journal.append({ type: "change", id, path: real, before, after, ...(folders.length > 0 && { folders }) });
          await journal.commit();
          // A check may end or begin while the file is being replaced, so the edit is announced on both sides.
          others.announceEdit(real);
          await replace(next).catch((error) => {
            if (!(error instanceof DamagedFileError)) throw error;
            throw new Error(
              `${error.message} Tell the user: a saved conversation keeps the original in its undo folder.`,
            );
          });
          others.announceEdit(real);
        }
        if (overwrites) known.noteWrite(real, after);
        else known.noteEdit(real, before, after, wasEditedByOthers);
      });
    },
  };
}

/** Commands and the user's tools reach files directly, so their footprint has to say what they read and change. */
function trackFootprint(
  { runnable, footprint, output }: ScheduledCall,
  known: KnownFiles,
  resolve: FileAccess["resolve"],
): void {
  if (runnable?.supportsDryRun || runnable?.onlySupervises) return;
  const { reads = [], writes = [] } = footprint;
  for (const resource of reads) {
    if (resource.kind === "path" && !resource.own) known.noteGlimpse(resolve(resource.path));
  }
  if (kindOf(footprint) === "observation") return;
  const writesAnywhere =
    kindOf(footprint) === "unknown" || writes.some(({ kind }) => kind === "every-path" || kind === "everything");
  const written = pathsIn(writes).map(resolve);
  void output.then(known.beginAction((real) => writesAnywhere || written.some((path) => isWithin(path, real))));
}
