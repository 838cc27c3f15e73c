// Reads what a command left in the upper layers of its overlays. Checks and `workspace-write` commands both start here.

import { closeSync, opendirSync, openSync, readlinkSync, readSync, type Stats } from "node:fs";
import { attempt } from "../../../src/contract/errors.ts";
import { nameFrom, namesIn, onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { pauseIfBusy } from "../../../src/workspace/path-state.ts";

/** A path that a command wrote or deleted, or a folder above one. It may be just as it was. */
export interface Written {
  readonly path: string;
  /** Where the layer holds the path. */
  readonly upper: string;
  /** What the real disk has at the path now. */
  readonly before: Stats | undefined;
  /** What the command left there. It is undefined if the command deleted the path. */
  readonly after: Stats | undefined;
  /** What was written in a folder. It is undefined for anything else, and for a folder that cannot be listed. */
  children?: Written[];
}

export interface Layers {
  /** For each folder of the view, the folder that received its changes. */
  readonly layers: ReadonlyMap<string, string>;
  /** The file system's time just before the command started. */
  readonly startedAt: number;
  /** Says which of these paths the command could not see when it ended. */
  missingAmong(paths: readonly string[]): Promise<string[]>;
}

/** An overlay marks a deletion with a character device. */
export const isWhiteout = (stats: Stats | undefined): boolean => !!stats?.isCharacterDevice();

/** Returns a tree for each layer. The contents of the folders that `isSkipped` accepts are left out. */
export async function readLayers(
  { layers, startedAt, missingAmong }: Layers,
  isSkipped: (folder: string) => boolean = () => false,
): Promise<Written[]> {
  // Only an extended attribute marks a folder that was removed and made again, and Node cannot read it. So for each
  // folder we pick a real entry that its layer lacks, and later check whether the command could still see that.
  const samples = new Map<string, Written>();
  const read = async (path: string, upper: string, before: Stats | undefined): Promise<Written> => {
    const stats = statsOf(upper);
    const after = isWhiteout(stats) ? undefined : stats;
    const isOpen = after?.isDirectory() && (after.mode & 0o500) === 0o500 && !isSkipped(path);
    const names = isOpen ? namesIn(upper) : undefined;
    if (!names) return { path, upper, before, after };
    const children: Written[] = [];
    for (const name of names) {
      // Where the real path is no folder, looking below it could follow a symlink.
      const real = before?.isDirectory() ? statsOf(`${path}/${name}`) : undefined;
      const child = await read(`${path}/${name}`, `${upper}/${name}`, real);
      if (child.before || child.after) children.push(child);
      await pauseIfBusy();
    }
    const written = { path, upper, before, after, children };
    // A folder that someone else has made meanwhile cannot have been removed by the command.
    const mayBeRemade = before?.isDirectory() && before.birthtimeMs <= startedAt && !layers.has(path);
    const sample = mayBeRemade ? firstEntryBeside(path, new Set(names)) : undefined;
    if (sample !== undefined) samples.set(`${path}/${sample}`, written);
    return written;
  };

  const trees: Written[] = [];
  for (const [folder, upper] of layers) trees.push(await read(folder, upper, statsOf(folder)));
  for (const sample of samples.size > 0 ? await missingAmong([...samples.keys()]) : []) {
    // Someone else has just deleted the sample, so its absence says nothing.
    if (!statsOf(sample)) return readLayers({ layers, startedAt, missingAmong }, isSkipped);
    const { path = "", upper, children = [] } = samples.get(sample) ?? {};
    const inLayer = new Set(children.map((child) => child.path));
    for (const name of namesIn(path) ?? []) {
      const lost = `${path}/${name}`;
      if (!inLayer.has(lost))
        children.push({ path: lost, upper: `${upper}/${name}`, before: statsOf(lost), after: undefined });
    }
  }
  return trees;
}

/** A folder may have very many entries, so this reads no more of them than it must. */
function firstEntryBeside(path: string, names: ReadonlySet<string>): string | undefined {
  const folder = attempt(() => opendirSync(onDisk(path), { encoding: "latin1" }));
  try {
    for (let entry = folder?.readSync(); entry; entry = folder?.readSync()) {
      const name = nameFrom(Buffer.from(entry.name, "latin1"));
      if (!names.has(name)) return name;
    }
    return undefined;
  } finally {
    folder?.closeSync();
  }
}

/** Whether two files, or two symlinks, have the same mode and contents. */
export function isSame(upper: string, original: string): boolean {
  const [a, b] = [statsOf(upper), statsOf(original)];
  if (!a || !b || a.mode !== b.mode || a.size !== b.size || !(a.isFile() || a.isSymbolicLink())) return false;
  const targetOf = (path: string): string => readlinkSync(onDisk(path), "latin1");
  return attempt(() => (a.isFile() ? haveSameBytes(upper, original) : targetOf(upper) === targetOf(original))) ?? false;
}

const pieces = [Buffer.allocUnsafe(2 ** 18), Buffer.allocUnsafe(2 ** 18)];

function haveSameBytes(...paths: [string, string]): boolean {
  const descriptors: number[] = [];
  try {
    for (const path of paths) descriptors.push(openSync(onDisk(path), "r"));
    while (true) {
      const [a, b] = pieces.map((piece, index) => piece.subarray(0, readSync(descriptors[index] ?? -1, piece)));
      if (!a || !b || !a.equals(b)) return false;
      if (a.length === 0) return true;
    }
  } finally {
    for (const descriptor of descriptors) closeSync(descriptor);
  }
}
