import { chmodSync, mkdirSync, mkdtempSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import type { Masks, SandboxView } from "./types.ts";
import { isInView } from "./view.ts";

/** What a command reads in place of a secret. Most formats of config take it for a comment. */
export const PLACEHOLDER = "# This file is hidden in the sandbox.\n";

/**
 * The one entry that a `workspace-write` command finds in a hidden folder, by which a copy of that folder is known. It
 * is an empty folder, which neither git nor a formatter takes any notice of.
 */
export const FOLDER_MARK = "hidden-in-the-sandbox";

/** Each hidden folder of the project needs a mount. Any further ones, and those elsewhere, become placeholder files. */
const MAX_FOLDERS = 200;

interface LayerContents {
  readonly files: ReadonlySet<string>;
  readonly folders: ReadonlySet<string>;
  /** Files that are shown with other contents. */
  readonly replaced: ReadonlyMap<string, string | Buffer>;
}

/** A layer must not change while a command has it mounted, so each set of masks gets a new one below `parent`. */
export function writeLayer(
  { files, folders, replaced }: LayerContents,
  view: SandboxView,
  parent: string,
): Omit<Masks, "sockets"> {
  const layer = mkdtempSync(join(parent, "masks-"));
  const hidden = new Set([...folders].filter((folder) => isInView(view, folder) && statsOf(folder)));
  const isInside = (path: string): boolean => path !== "/" && (hidden.has(dirname(path)) || isInside(dirname(path)));
  const outermost = [...hidden].filter((folder) => !isInside(folder));
  // Git has to see a folder where one was, or a rule such as `data/` would no longer ignore it.
  const mounted = outermost
    .filter((folder) => isWithin(view.root, folder) && folder.isWellFormed())
    .slice(0, MAX_FOLDERS);
  const placeholders = [...files, ...outermost.filter((it) => !mounted.includes(it))].map(
    (path) => [path, PLACEHOLDER] as const,
  );
  const contents = [...placeholders, ...replaced].filter(([path]) => !isInside(path));
  for (const [path, content] of contents) {
    mirrorFolder(dirname(path), layer);
    writeFileSync(onDisk(layer + path), content);
    // Git trusts an index only for the files that are older than it.
    if (basename(path) === "index" && replaced.has(path))
      utimesSync(layer + path, new Date(), Math.floor(statSync(path).mtimeMs / 1000));
  }
  return { layer, files: contents.map(([path]) => path), folders: mounted };
}

/** An overlay shows a folder with the mode of its top layer, so the layer's folder copies the real folder's mode. */
function mirrorFolder(folder: string, layer: string): void {
  if (statsOf(layer + folder)) return;
  mirrorFolder(dirname(folder), layer);
  mkdirSync(onDisk(layer + folder));
  chmodSync(onDisk(layer + folder), (statsOf(folder)?.mode ?? 0o755) | 0o700);
}
