import {
  EVERYTHING,
  type Footprint,
  type Identities,
  kindOf,
  type Resource,
  type Strategy,
} from "../contract/footprint.ts";

/**
 * A footprint turned into marks on a tree of resources, so that a conflict is a look-up and not a comparison
 * with every other call: two calls conflict exactly when one `holds` a mark that the other `waitsFor`.
 */
export interface Claims {
  readonly holds: readonly string[];
  readonly waitsFor: readonly string[];
  /** The marks that it spoils by not succeeding, and those that, once spoilt, make it skip. */
  readonly spoils: readonly string[];
  readonly skippedBy: readonly string[];
  /** It may change anything, even what other calls' paths name. */
  readonly barrier: boolean;
}

/** A strategy is nothing more than a rule for making claims. Calls in one `lane` keep their order under all of them. */
export function claimsOf(footprint: Footprint, identities: Identities, strategy: Strategy, lane?: string): Claims {
  const inLane = lane === undefined ? [] : [`lane ${lane}`];
  const kind = strategy === "sequential" ? "unknown" : kindOf(footprint);
  const marks: Marks = { holds: new Set(inLane), waitsFor: new Set(inLane) };
  if (strategy !== "parallel") {
    if (kind === "unknown") write(marks, ROOT);
    else {
      for (const resource of footprint.reads ?? []) claim(marks, resource, identities, read);
      for (const resource of footprint.writes ?? []) claim(marks, resource, identities, write);
      // Even an action that declares nothing must not pass a barrier.
      if (kind === "action") read(marks, ["action"]);
    }
  }
  const holds = [...marks.holds];
  const waitsFor = [...marks.waitsFor];
  const folders = strategy === "auto" ? folderMarks(footprint, identities) : { made: [], needed: [] };
  const observes = kind === "observation";
  const barrier = strategy !== "parallel" && (kind === "unknown" || !!footprint.writes?.includes(EVERYTHING));
  return {
    holds: [...holds, ...folders.made],
    waitsFor: [...waitsFor, ...folders.needed],
    spoils: observes ? inLane : holds,
    skippedBy: observes ? inLane : waitsFor,
    barrier,
  };
}

/** Whether a mark stands for writing, as opposed to reading. */
export const isWriteMark = (mark: string): boolean => mark.startsWith("w");

interface Marks {
  readonly holds: Set<string>;
  readonly waitsFor: Set<string>;
}
type Node = readonly string[];
type Access = (marks: Marks, node: Node) => void;

const ROOT: Node = [];
const FILES: Node = ["file"];
// A file with hard links may also lie below any folder. These two branches make the two kinds meet.
const LINKED_FILES: Node = ["file", "\0linked"];
const WRITTEN_FOLDERS: Node = ["file", "\0folders"];

function claim(marks: Marks, resource: Resource, identities: Identities, access: Access): void {
  if (resource.kind === "key") access(marks, ["key", fold(resource.key)]);
  else if (resource.kind === "everything") access(marks, ROOT);
  else {
    const identity = resource.kind === "path" ? identities.get(resource.path) : undefined;
    access(marks, identity ? nodeOf(identity.real) : FILES);
    if (!identity) return;
    for (const link of identity.links) read(marks, nodeOf(link));
    if (identity.inode) {
      access(marks, [...LINKED_FILES, identity.inode]);
      read(marks, WRITTEN_FOLDERS);
    } else if (identity.isFolder) {
      read(marks, LINKED_FILES);
      if (access === write) write(marks, [...WRITTEN_FOLDERS, ...nodeOf(identity.real)]);
    }
  }
}

/** A write into a folder that is not there yet waits for the earlier calls that make it. That orders, and skips nothing. */
function folderMarks({ writes = [] }: Footprint, identities: Identities): { made: string[]; needed: string[] } {
  const marks = { made: new Set<string>(), needed: new Set<string>() };
  for (const resource of writes) {
    if (resource.kind !== "path") continue;
    for (const folder of identities.get(resource.path)?.missing.slice(1) ?? [])
      marks[resource.makesFolders ? "made" : "needed"].add(`made ${fold(folder)}`);
  }
  return { made: [...marks.made], needed: [...marks.needed] };
}

// `r` and `w` mark a node that is read or written; `r<` and `w<` mark its ancestors.
function read({ holds, waitsFor }: Marks, node: Node): void {
  let name = "";
  for (const segment of node) {
    holds.add(`r< ${name}`);
    waitsFor.add(`w ${name}`);
    name += `/${segment}`;
  }
  holds.add(`r ${name}`);
  waitsFor.add(`w ${name}`).add(`w< ${name}`);
}

function write({ holds, waitsFor }: Marks, node: Node): void {
  let name = "";
  for (const segment of node) {
    holds.add(`w< ${name}`);
    waitsFor.add(`w ${name}`).add(`r ${name}`);
    name += `/${segment}`;
  }
  holds.add(`w ${name}`);
  waitsFor.add(`w ${name}`).add(`r ${name}`).add(`w< ${name}`).add(`r< ${name}`);
}

const nodeOf = (path: string): Node => [...FILES, ...fold(path).split("/").filter(Boolean)];

// Many file systems ignore case and normal form. Where they do not, a needless wait does no harm.
const fold = (name: string): string => name.normalize("NFC").toLowerCase();
