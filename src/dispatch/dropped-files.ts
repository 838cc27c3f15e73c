import { basename, dirname, join, resolve } from "node:path";
import { textOf } from "../contract/call.ts";
import { type DroppedFile, pathsIn } from "../contract/footprint.ts";
import type { ToolOutput } from "../contract/tool.ts";
import { statsOf } from "../workspace/disk.ts";
import { expandHome, isWithin } from "../workspace/identity.ts";
import type { ScheduledCall } from "./scheduled-call.ts";

/** Whether an action might use one of the files that an earlier check of its batch wrote, and the sandbox dropped. */
export function mayUseDropped(action: ScheduledCall, dropped: readonly DroppedFile[]): boolean {
  const { runnable, footprint } = action;
  const named = namedBy(action, [...pathsIn(footprint.reads), ...pathsIn(footprint.writes)]);
  if (dropped.some(({ path }) => named(path))) return true;
  // Programs make their caches and temporary files again when they need them.
  const outputs = dropped.filter(({ kind }) => kind === "ignored" || kind === "untracked");
  if (outputs.length === 0 || runnable?.supportsDryRun) return false;
  return runnable?.mayUse?.(outputs) ?? true;
}

/** Remembers the files whose newer versions the sandbox dropped, so that a later read of an old one can say so. */
export class DroppedFiles {
  /** For each path, when it was dropped and how the real one was left. A later change makes the entry obsolete. */
  readonly #entries = new Map<string, { at: number; changedAt: number | undefined }>();

  add(dropped: readonly DroppedFile[] = []): void {
    for (const { path, kind } of dropped)
      if (kind !== "git") this.#entries.set(path, { at: Date.now(), changedAt: statsOf(path)?.ctimeMs });
  }

  /** Lists the dropped files that a call has read in their old state, or has looked for in vain. */
  readBy(call: ScheduledCall, output: ToolOutput): string[] {
    if (this.#entries.size === 0 || call.runnable?.supportsDryRun || call.runnable?.onlySupervises) return [];
    const reads = pathsIn(call.footprint.reads);
    const named = namedBy(call, reads);
    // A search of a folder names the files that it matched.
    const lineStarts = reads.length > 0 ? textOf(output).match(/^[^\s:]+/gm) : undefined;
    const found = new Set(lineStarts?.map((path) => join(call.dispatcher.root, path)));
    const rewritten = new Set(output.dropped?.map(({ path }) => path));
    return [...this.#entries].flatMap(([path, { at, changedAt }]) => {
      const read = found.has(path) ? path : named(path);
      if (read === undefined || rewritten.has(path) || statsOf(path)?.ctimeMs !== changedAt) return [];
      // A file in a dropped folder can be rewritten without a change to the folder.
      return read === path || (statsOf(read)?.ctimeMs ?? 0) <= at ? path : [];
    });
  }
}

/**
 * Gives a function that finds out whether a call names a path, among its declared `paths` or in a word of its command.
 * That function returns the path or, for a folder, the file in it that the call names.
 */
function namedBy(call: ScheduledCall, paths: readonly string[]): (path: string) => string | undefined {
  const { root } = call.dispatcher;
  const words = call.runnable?.words ?? [];
  const reals = new Set([
    ...paths.flatMap((path) => call.identities.get(path)?.real ?? []),
    ...words.map((word) => resolve(root, expandHome(word))),
  ]);
  // After a `cd`, a word is only the end of a path.
  const endings = words.includes("cd") ? words.map((word) => join("/", word)) : [];
  const globbed = words.filter((word) => /[*?]/.test(basename(word))).map((word) => resolve(root, dirname(word)));
  return (path) => {
    if (path.endsWith("/")) return [...reals].find((real) => isWithin(path, real));
    const isGlobbed = dirname(path) !== root && globbed.includes(dirname(path));
    return reals.has(path) || isGlobbed || endings.some((ending) => path.endsWith(ending)) ? path : undefined;
  };
}
