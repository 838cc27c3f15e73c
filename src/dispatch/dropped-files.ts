import { lstatSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../contract/attempt.ts";
import { textOf } from "../contract/call.ts";
import type { DroppedFile, DroppedOutput, DroppedUse } from "../contract/dropped.ts";
import { pathsIn } from "../contract/footprint.ts";
import type { ToolOutput } from "../contract/tool.ts";
import { expandHome, isWithin } from "../workspace/identity.ts";
import type { ScheduledCall } from "./scheduled-call.ts";

/** Whether an action might use one of the files that an earlier check of its batch wrote, and the sandbox dropped. */
export function mayUseDropped(action: ScheduledCall, dropped: readonly DroppedFile[], root: string): boolean {
  const { runnable, footprint } = action;
  const named = namedBy(action, root, [...pathsIn(footprint.reads), ...pathsIn(footprint.writes)]);
  if (dropped.some(({ path }) => named(path))) return true;
  // Programs make their caches and temporary files again when they need them.
  const outputs = dropped.filter(({ kind }) => kind === "ignored" || kind === "untracked");
  if (outputs.length === 0 || runnable?.supportsDryRun) return false;
  return useOf(action).mayUse?.(outputs) ?? true;
}

/** Remembers the files whose newer versions the sandbox dropped, so that a later read of an old one can say so. */
export class DroppedFiles {
  /** For each path, the state in which the real file was left. A later change of that file makes the entry obsolete. */
  readonly #stamps = new Map<string, string>();

  add(dropped: readonly DroppedFile[] = []): void {
    for (const { path, kind } of dropped) if (kind !== "git") this.#stamps.set(path, stampOf(path));
  }

  /** Lists the dropped files that a call has read in their old state, or has looked for in vain. */
  readBy(call: ScheduledCall, output: ToolOutput & DroppedOutput, root: string): string[] {
    if (this.#stamps.size === 0 || call.runnable?.supportsDryRun || call.runnable?.onlySupervises) return [];
    const reads = pathsIn(call.footprint.reads);
    const named = namedBy(call, root, reads);
    // A search of a folder names the files that it matched.
    const found = new Set(
      reads.length > 0
        ? textOf(output)
            .match(/^[^\s:]+/gm)
            ?.map((it) => join(root, it))
        : [],
    );
    const rewritten = new Set(output.dropped?.map(({ path }) => path));
    return [...this.#stamps].flatMap(([path, stamp]) =>
      (named(path) || found.has(path)) && !rewritten.has(path) && stampOf(path) === stamp ? path : [],
    );
  }
}

/** Tests whether a call names a path, or a file in it: among its declared `paths`, or in a word of its command. */
function namedBy(call: ScheduledCall, root: string, paths: readonly string[]): (path: string) => boolean {
  const words = useOf(call).words ?? [];
  const reals = new Set([
    ...paths.flatMap((path) => call.identities.get(path)?.real ?? []),
    ...words.map((word) => expandHome(word)).map((word) => (word.startsWith("/") ? word : join(root, word))),
  ]);
  // After a `cd`, a word is only the end of a path.
  const endings = words.includes("cd") ? words.map((word) => join("/", word)) : [];
  const folders = words.filter((word) => /[*?]/.test(basename(word))).map((word) => join(root, dirname(word)));
  return (path) =>
    path.endsWith("/")
      ? [...reals].some((real) => isWithin(path, real))
      : reals.has(path) ||
        endings.some((ending) => path.endsWith(ending)) ||
        folders.some((folder) => folder !== root && folder === dirname(path));
}

function stampOf(path: string): string {
  const stats = attempt(() => lstatSync(path));
  return `${stats?.ino} ${stats?.size} ${stats?.ctimeMs}`;
}

const useOf = ({ runnable }: ScheduledCall): DroppedUse => ({ words: undefined, ...runnable });
