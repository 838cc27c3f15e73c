import { isUtf8 } from "node:buffer";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { Call } from "../contract/call.ts";
import {
  digestIn,
  type FileDiff,
  isFolder,
  isSameState,
  type PathState,
  type ReadableChange,
  worthNaming,
} from "../contract/changes.ts";
import { addToGroup, groupBy } from "../contract/collections.ts";
import { isRecord } from "../contract/json.ts";
import { carryOver, hunksBetween, unifiedHunks } from "./diff.ts";
import { digestOf } from "./digest.ts";
import { displayPath } from "./identity.ts";

/** All that happened to one path, as one change. */
export interface NetChange extends ReadableChange {
  /** Where the file was before, if it has been moved. */
  readonly from?: string;
  /** Someone else changed the file between two steps, in a way that cannot be told apart from them. */
  readonly isMixed?: boolean;
}

/** A larger file is not compared line by line. */
const MAX_COMPARED_BYTES = 8 * 2 ** 20;

/** Adds up steps that are in the order in which they were made. What others changed between them is left out. */
export async function netChanges(steps: readonly ReadableChange[]): Promise<NetChange[]> {
  const byPath = groupBy(steps, ({ path }) => path);
  const changes: NetChange[] = [];
  for (const [first, ...later] of byPath.values()) {
    let net: NetChange | undefined = first;
    for (const step of later) net &&= await followedBy(net, step);
    if (net && !isSameState(net.before, net.after)) changes.push(net);
  }

  // A new file has been moved if it began with the bytes with which another one ended.
  const deleted = new Map<string | null, NetChange[]>();
  for (const change of changes)
    if (!change.after && digestIn(change.before))
      addToGroup(deleted, digestIn(byPath.get(change.path)?.at(-1)?.before ?? null), change);
  const moved = new Set<NetChange>();
  const paired = worthNaming(changes).map((change): NetChange => {
    const began = byPath.get(change.path)?.[0]?.after;
    const canBeMove = !change.before && change.after?.kind === "file" && began?.kind === "file" && began.size !== 0;
    const source = canBeMove ? deleted.get(began.digest)?.shift() : undefined;
    if (!source) return change;
    moved.add(source);
    return { ...change, from: source.path, before: source.before, read: reading(source, change) };
  });
  return paired.filter((change) => !moved.has(change)).sort((a, b) => (a.path < b.path ? -1 : 1));
}

async function followedBy(net: NetChange, step: ReadableChange): Promise<NetChange> {
  if (isSameState(net.before, net.after) && digestIn(net.after) !== digestIn(step.before)) return step;
  const joined = { ...net, ...statesAfter(net, step), read: reading(net, step) };
  const [left, found] = [digestIn(net.after), digestIn(step.before)];
  if (left === found || found === digestIn(net.before)) return joined;

  const [old, ours, theirs, next] = await Promise.all([
    textIn(net, "before"),
    textIn(net, "after"),
    textIn(step, "before"),
    textIn(step, "after"),
  ]);
  if (ours === undefined || theirs === undefined || (net.before && old === undefined))
    return { ...joined, isMixed: true };
  // Their changes to the file's own lines are made to the old version too, so that they cancel out.
  const earlier = old === undefined ? undefined : carryOver(ours, theirs, old);
  // Their changes to what the agent wrote have no place in the old version, so they are taken out of the new one.
  const isSettled = earlier?.isClean || !step.after;
  const later = isSettled || next === undefined ? undefined : carryOver(theirs, earlier?.partly ?? ours, next);
  const isMixed = net.isMixed || !(isSettled || later?.isClean);
  return withText(withText({ ...joined, isMixed }, "before", earlier?.text), "after", later?.text);
}

/** A version of a text file, with one character for each byte. */
async function textIn(change: ReadableChange, side: Side): Promise<string | undefined> {
  const bytes = digestIn(change[side]) ? await change.read(side) : undefined;
  return isText(bytes) ? bytes.toString("latin1") : undefined;
}

function withText(change: NetChange, side: Side, text: string | undefined): NetChange {
  const state = change[side];
  if (text === undefined || state?.kind !== "file") return change;
  const bytes = Buffer.from(text, "latin1");
  return {
    ...change,
    [side]: { ...state, digest: digestOf(bytes), size: bytes.length },
    read: async (wanted) => (wanted === side ? bytes : change.read(wanted)),
  };
}

/** An edit records no mode, so a file's modes come from the other steps. */
function statesAfter({ before, after }: NetChange, step: ReadableChange): { before: PathState; after: PathState } {
  const withMode = (state: PathState, mode: number | undefined): PathState =>
    state?.kind === "file" ? { ...state, mode } : state;
  const isModeUntouched = after?.kind === "file" && modeIn(before) === modeIn(after);
  return {
    before: isModeUntouched ? withMode(before, modeIn(step.before) ?? modeIn(before)) : before,
    after: withMode(step.after, modeIn(step.after) ?? (step.before ? modeIn(after) : 0o644)),
  };
}

type Side = "before" | "after";
type Readable = Pick<ReadableChange, "read">;

const reading =
  (first: Readable, last: Readable): Readable["read"] =>
  (side) =>
    (side === "before" ? first : last).read(side);

export const modeIn = (state: PathState): number | undefined => (state && "mode" in state ? state.mode : undefined);

export const isText = (bytes: Buffer | undefined): bytes is Buffer =>
  bytes !== undefined && bytes.length <= MAX_COMPARED_BYTES && !bytes.includes(0);

export interface DiffOptions {
  readonly root: string;
  /** The files that come after this many, or after this many bytes, are named but not compared. */
  readonly limit: { readonly files: number; readonly bytes: number };
  /** The encodings of files that are not UTF-8, by their paths, as far as they are known. */
  readonly encodings?: ReadonlyMap<string, string>;
}

/** The encoding that an edit names for its file. */
export function encodingIn(call: Call | undefined): string | undefined {
  const encoding = isRecord(call?.input) ? call.input.encoding : undefined;
  return typeof encoding === "string" ? encoding : undefined;
}

/** Compares one file at a time, and lets the screen draw in between. */
export async function fileDiffs(changes: readonly NetChange[], options: DiffOptions): Promise<FileDiff[]> {
  const { root, limit, encodings } = options;
  const diffs: FileDiff[] = [];
  let bytes = 0;
  for (const change of changes) {
    const size = Math.max(...[change.before, change.after].map((it) => (it?.kind === "file" && it.size) || 0));
    const path = displayPath(root, change.path) + (isFolder(change.after ?? change.before) ? "/" : "");
    const notes = notesOn(change, root);
    if (digestIn(change.before) === digestIn(change.after)) diffs.push({ path, notes });
    else if (size > MAX_COMPARED_BYTES) diffs.push({ path, notes: [...notes, "too large to compare"] });
    else if (diffs.length >= limit.files || bytes > limit.bytes) diffs.push({ path, notes, isSkipped: true });
    else {
      if (bytes > 0) await yieldToEventLoop();
      const { hunks, note } = await compare(change, encodings?.get(change.path));
      diffs.push({ path, hunks, notes: note ? [...notes, note] : notes });
      bytes += size + 1;
    }
  }
  return diffs;
}

async function compare(change: NetChange, encoding: string | undefined): Promise<{ hunks?: string; note?: string }> {
  const read = async (side: Side) => (digestIn(change[side]) ? change.read(side) : Buffer.alloc(0));
  const [before, after] = await Promise.all([read("before"), read("after")]).catch(() => []);
  if (!before || !after) return { note: "no copy to compare" };
  const isEncoded = encoding !== undefined && ![before, after].every((bytes) => isText(bytes) && isUtf8(bytes));
  const decoded = isEncoded && (await hunksBetween(before, after, encoding).catch(() => undefined));
  if (decoded) return { hunks: decoded };
  if (!isText(before) || !isText(after)) return { note: "binary" };
  // The bytes are compared and not the text, so that a change shows even where they are not UTF-8.
  const hunks = Buffer.from(unifiedHunks(before.toString("latin1"), after.toString("latin1")), "latin1");
  return { hunks: hunks.toString(), note: isUtf8(hunks) ? undefined : "not UTF-8" };
}

function notesOn({ before, after, from, isMixed }: NetChange, root: string): string[] {
  const [oldMode, newMode] = [before, after].map((state) => modeIn(state)?.toString(8).slice(-3));
  return [
    !before && "new",
    !after && "deleted",
    from !== undefined && `moved from ${displayPath(root, from)}`,
    before?.kind === "link" && `was a link to ${before.target}`,
    after?.kind === "link" && `link to ${after.target}`,
    oldMode !== undefined && newMode !== undefined && oldMode !== newMode && `mode ${oldMode} → ${newMode}`,
    isMixed === true && "includes changes by someone else",
  ].filter((note) => note !== false);
}
