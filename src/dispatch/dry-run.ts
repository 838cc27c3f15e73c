import { type Call, failure, type Result } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import type { Preview } from "../contract/gate.ts";
import type { RunnableCall, ToolContext } from "../contract/tool.ts";
import { hunksBetween } from "../workspace/diff.ts";
import { digestOf } from "../workspace/digest.ts";
import { checkEditableSize, readWhole } from "../workspace/files.ts";
import { displayPath, identify } from "../workspace/identity.ts";
import type { KnownFiles } from "./known-files.ts";

/** What the gate shows of a call. For a call without `supportsDryRun`, that is only a text. */
export interface DryRun {
  readonly preview: Preview;
  /** The digest of each file as the preview found it, or null if there was no such file. */
  readonly shown?: ReadonlyMap<string, string | null>;
  readonly failure?: Result;
  /** How many actions other conversations had ended when the dry run began. Without it, the dry run is out of date. */
  readonly othersActions?: number;
}

/**
 * With `known`, overwriting someone else's change fails here, before the user is asked. Pass it only for a call that
 * waits for no other, since an earlier read in the batch may yet bring the conversation up to date.
 */
type DryRunner = (runnable: RunnableCall, call: Call, known?: KnownFiles) => Promise<DryRun>;

/** Runs file edits on copies in memory, so that each diff starts from what the edits before it would leave. */
export function dryRunner(root: string, othersActions?: number): DryRunner {
  const copies = new Map<string, Buffer>();
  return async (runnable, call, known) => {
    let preview: Preview = { kind: "text", text: runnable.detail ?? JSON.stringify(call.input, null, 2) };
    if (!runnable.supportsDryRun) return { preview, othersActions };
    const { signal } = new AbortController();
    const shown = new Map<string, string | null>();
    const unavailable = (): never => {
      throw new Error("In a dry run, a call may only update files.");
    };
    const context: ToolContext = {
      root,
      callId: call.id,
      turn: { interrupted: signal, interruptedTwice: signal, failures: new Map() },
      signal,
      resolve: (path) => identify(root, path).real,
      updateFile: async (path, change, { encoding, overwrites } = {}) => {
        const { real, inode = real } = identify(root, path);
        const before = copies.get(inode) ?? (await readWhole(real, path));
        const after = change(before);
        checkEditableSize(after.length, path);
        const digest = before ? digestOf(before) : null;
        if (overwrites && !before?.equals(after)) known?.checkUnchanged(real, path, digest);
        copies.set(inode, after);
        shown.set(real, digest);
        const hunks = await hunksBetween(before, after, encoding);
        preview = { kind: "diff", path: displayPath(root, real), isNew: !before, hunks };
      },
      applyChanges: unavailable,
      whyCommandMayNotChange: unavailable,
      recordOutsideChange: unavailable,
      hasWritten: unavailable,
      beginRead: unavailable,
      maySearch: unavailable,
      outputPath: unavailable,
      runProgram: unavailable,
      progress: unavailable,
      confirm: unavailable,
      approvals: new Set(),
    };
    try {
      await runnable.run(context);
      return { preview, shown, othersActions };
    } catch (error) {
      return { preview, shown, othersActions, failure: failure(messageOf(error)) };
    }
  };
}

/** Whether two diffs remove and add the same lines of the same file, wherever those lines now are. */
export function isSameChange(a: Preview, b: Preview): boolean {
  if (a.kind !== "diff" || b.kind !== "diff") return false;
  const changedLines = (hunks: string): string | undefined => hunks.match(/^[-+][^\n]*/gm)?.join("\n");
  return a.path === b.path && a.isNew === b.isNew && changedLines(a.hunks) === changedLines(b.hunks);
}
