import { mkdtempSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { isAtOrBelow, makeFolders } from "./paths.ts";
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

/**
 * Writes what commands get in place of these files and folders. A layer must not change while a command has it mounted,
 * so each set of masks gets a new one below `parent`.
 */
export function writeLayer(
  standIns: ReadonlyMap<string, string | Buffer>,
  folders: ReadonlySet<string>,
  view: SandboxView,
  parent: string,
): Pick<Masks, "layer" | "files" | "folders"> {
  const layer = mkdtempSync(join(parent, "masks-"));
  const hidden = new Set([...folders].filter((folder) => isInView(view, folder) && statsOf(folder)));
  const isInside = (path: string): boolean => isAtOrBelow(hidden, dirname(path));
  const outermost = [...hidden].filter((folder) => !isInside(folder));
  // Git has to see a folder where one was, or a rule such as `data/` would no longer ignore it.
  const mounted = outermost.filter((it) => isWithin(view.root, it) && it.isWellFormed()).slice(0, MAX_FOLDERS);
  const contents = new Map([...standIns].filter(([path]) => !isInside(path)));
  for (const folder of outermost) if (!mounted.includes(folder)) contents.set(folder, PLACEHOLDER);
  for (const [path, content] of contents) {
    makeFolders(layer, dirname(layer + path), "");
    writeFileSync(onDisk(layer + path), content);
    // Git trusts an index only for the files that are older than it.
    if (basename(path) === "index" && content !== PLACEHOLDER)
      utimesSync(layer + path, new Date(), Math.floor(statSync(path).mtimeMs / 1000));
  }
  return { layer, files: [...contents.keys()], folders: mounted };
}
