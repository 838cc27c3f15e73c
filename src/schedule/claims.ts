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
  /** Calls of one group neither wait for each other nor hold each other back. */
  readonly group?: string;
}

/** Where a call stands in its batch. */
export interface Position {
  /** Tells this batch from those of other conversations, which share the order. */
  readonly batch: number;
  /** How many steps the batch has had, this call included. */
  readonly stage: number;
  /** A step waits for the calls of the stage before it, and is held back if one of them failed. */
  readonly isStep: boolean;
  /** No step waits for a file read. */
  readonly isFileRead: boolean;
  readonly group?: string;
  /** Calls in one lane keep their order under every strategy. */
  readonly lane?: string;
}

/** A strategy is nothing more than a rule for making claims. */
export function claimsOf(footprint: Footprint, identities: Identities, strategy: Strategy, position: Position): Claims {
  const lane = position.lane === undefined ? [] : [`lane ${position.lane}`];
  if (strategy === "parallel") return { ...inOrder(lane, lane), barrier: false };
  if (strategy === "sequential") return { ...inOrder(["all"], ["all"]), barrier: true };

  const marks = conflictMarks(footprint, identities);
  const conflicts = inOrder([...marks.holds], [...marks.waitsFor]);
  const kind = kindOf(footprint);
  const observes = kind === "observation" && footprint.role !== "check";
  const folders = folderMarks(footprint, identities);
  const { batch, stage, isStep, isFileRead, group } = position;
  const steps = inOrder(isFileRead ? [] : [`stage ${batch} ${stage}`], isStep ? [`stage ${batch} ${stage - 1}`] : []);
  const [anyCall, pause] = [`call ${batch}`, `pause ${batch}`];
  const parts = [
    inOrder(lane, lane),
    observes ? onlyInOrder(conflicts.holds, conflicts.waitsFor) : conflicts,
    onlyInOrder(folders.made, folders.needed),
    steps,
    footprint.role === "pause" ? onlyInOrder([anyCall, pause], [anyCall]) : onlyInOrder([anyCall], [pause]),
  ];
  return {
    holds: parts.flatMap(({ holds }) => holds),
    waitsFor: parts.flatMap(({ waitsFor }) => waitsFor),
    spoils: parts.flatMap(({ spoils }) => spoils),
    skippedBy: parts.flatMap(({ skippedBy }) => skippedBy),
    barrier: kind === "unknown" || footprint.role === "remote-read" || !!footprint.writes?.includes(EVERYTHING),
    group,
  };
}

type Ordering = Pick<Claims, "holds" | "waitsFor" | "spoils" | "skippedBy">;

/** The call waits for these marks, and is skipped if a call that held one of them did not succeed. */
function inOrder(holds: readonly string[], waitsFor: readonly string[]): Ordering {
  return { holds, waitsFor, spoils: holds, skippedBy: waitsFor };
}

/** The call waits for these marks, and runs however their holders ended. */
function onlyInOrder(holds: readonly string[], waitsFor: readonly string[]): Ordering {
  return { holds, waitsFor, spoils: [], skippedBy: [] };
}

/** The marks by which a call conflicts with others, of its own conversation or of another. */
export function conflictMarks(footprint: Footprint, identities: Identities): Marks {
  const marks: Marks = { holds: new Set(), waitsFor: new Set() };
  const { holds, waitsFor } = marks;
  const kind = kindOf(footprint);
  if (footprint.role === "remote-read") return { holds: holds.add("remote"), waitsFor: waitsFor.add("local") };
  if (footprint.role === "check") {
    holds.add("check");
    waitsFor.add("action");
  } else {
    if (kind === "unknown") write(marks, ROOT);
    for (const resource of footprint.reads ?? []) claim(marks, resource, identities, read);
    for (const resource of footprint.writes ?? []) claim(marks, resource, identities, write);
    if (kind !== "observation") {
      holds.add("action");
      waitsFor.add("check");
      // Even an action that declares nothing must not pass a barrier.
      read(marks, ["action"]);
    }
  }
  // A call that touches nothing at all, such as get_time, waits for no command.
  return holds.size === 0 ? marks : { holds: holds.add("local"), waitsFor: waitsFor.add("remote") };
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
