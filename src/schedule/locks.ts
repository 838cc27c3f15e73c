import {
  EVERYTHING,
  type Footprint,
  type Identities,
  kindOf,
  type Resource,
  type Strategy,
  UNKNOWN,
} from "../contract/footprint.ts";
import { foldCase } from "../contract/text.ts";

/**
 * A footprint as keys on a tree of resources. Two calls conflict exactly when one `holds` a key that the other
 * `waitsFor`, so finding a conflict takes a look-up and not a comparison with every other call.
 */
export interface LockKeys {
  readonly holds: readonly string[];
  readonly waitsFor: readonly string[];
  /** Calls of one group neither wait for each other nor cause each other to be skipped. */
  readonly group?: string;
  /** The call may change anything, even which files the paths of later calls lead to. */
  readonly isBarrier?: boolean;
}

/** How a call is ordered within its batch, and what its failure does to later calls. */
export interface Locks extends LockKeys {
  /** If this call does not succeed, later calls that have one of these keys in `skippedBy` are skipped. */
  readonly blocksOnFailure: readonly string[];
  readonly skippedBy: readonly string[];
}

/** What a call's place in its batch adds to its footprint. docs/scheduling.md defines a step. */
export interface Position {
  /** Tells this batch from all others. */
  readonly batch: string;
  /** How many steps the batch has had, this call included. */
  readonly stage: number;
  /** A step waits for the calls of the stage before it, and is skipped if one of them failed. */
  readonly isStep: boolean;
  /** No step waits for a file read. */
  readonly isFileRead: boolean;
  readonly group?: string;
  /** Calls in one lane keep their order under every strategy. */
  readonly lane?: string;
}

/** All that the locks of a call depend on. */
export interface LockRequest {
  readonly footprint: Footprint;
  readonly identities: Identities;
  readonly position: Position;
}

/** The strategies differ only in the locks that they give a call. */
export function locksOf({ footprint, identities, position }: LockRequest, strategy: Strategy): Locks {
  const lane = laneKeys(position);
  if (strategy === "parallel") return dependent(lane, lane);
  if (strategy === "sequential") return { ...dependent(["all"], ["all"]), isBarrier: true };

  if (footprint.role === "program") return locksOf({ footprint: UNKNOWN, identities, position }, strategy);
  const { role, writes } = footprint;
  const { stage, isStep, isFileRead, group } = position;
  const kind = kindOf(footprint);
  const { holds, waitsFor } = conflictKeys(footprint, identities);
  const parts = [
    dependent(lane, lane),
    kind === "observation" && role !== "check" ? ordered(holds, waitsFor) : dependent(holds, waitsFor),
    folderLocks(footprint, identities),
    dependent(isFileRead ? [] : [`stage ${stage}`], isStep ? [`stage ${stage - 1}`] : []),
    role === "pause" ? ordered(["call", "pause"], ["call"]) : ordered(["call"], ["pause"]),
  ];
  return {
    holds: parts.flatMap((part) => part.holds),
    waitsFor: parts.flatMap((part) => part.waitsFor),
    blocksOnFailure: parts.flatMap((part) => part.blocksOnFailure),
    skippedBy: parts.flatMap((part) => part.skippedBy),
    isBarrier: kind === "unknown" || role === "remote-read" || writes?.includes(EVERYTHING),
    group,
  };
}

const laneKeys = ({ lane }: Position): string[] => (lane === undefined ? [] : [`lane ${lane}`]);

/** The call waits for the holders of `waitsFor`, and is skipped if one of them did not succeed. */
function dependent(holds: readonly string[], waitsFor: readonly string[]): Locks {
  return { holds, waitsFor, blocksOnFailure: holds, skippedBy: waitsFor };
}

/** The call waits for the holders of `waitsFor`, and runs however they ended. */
function ordered(holds: readonly string[], waitsFor: readonly string[]): Locks {
  return { holds, waitsFor, blocksOnFailure: [], skippedBy: [] };
}

/** Checks and pauses can take minutes, so the edits of other conversations go on while they run. */
export const letsEditsPass = ({ role }: Footprint): boolean => role === "check" || role === "pause";

/**
 * The locks that keep a call apart from those of other conversations. It takes them one phase after the other: a command
 * first waits for the running checks, and only then takes the locks that edits and reads wait for. Otherwise a check
 * would hold those up by way of the command. With `isEdit`, the call only replaces whole files, each in one step.
 */
export function exclusionPhases(request: LockRequest, strategy: Strategy, isEdit: boolean): LockKeys[] {
  const { footprint, identities, position } = request;
  const lane = laneKeys(position);
  if (strategy === "parallel" && !isEdit) return [{ holds: lane, waitsFor: lane }];
  if (letsEditsPass(footprint)) {
    const alone = strategy === "sequential" ? ["running check"] : [];
    return [
      { holds: ["running check"], waitsFor: ["command", ...alone] },
      { holds: [], waitsFor: ["action"] },
    ];
  }
  const { holds, waitsFor } = conflictKeys(footprint, identities);
  const shared = strategy === "sequential" ? ["all"] : lane;
  const conflicts = { holds: [...holds, ...shared], waitsFor: [...waitsFor, ...shared] };
  const isCommand = !isEdit && (kindOf(footprint) !== "observation" || footprint.role === "remote-read");
  return isCommand ? [{ holds: ["command"], waitsFor: ["running check"] }, conflicts] : [conflicts];
}

/** The keys by which a call conflicts with others, of its own conversation or of another. */
export function conflictKeys(footprint: Footprint, identities: Identities): LockKeys {
  if (footprint.role === "program") return conflictKeys(UNKNOWN, identities);
  if (footprint.role === "remote-read") return { holds: ["remote"], waitsFor: ["local"] };
  if (footprint.role === "check") return { holds: ["check", "local"], waitsFor: ["action", "remote"] };
  const keys: KeySets = { holds: new Set(), waitsFor: new Set() };
  const kind = kindOf(footprint);
  if (kind === "unknown") lockNode(keys, ROOT, WRITE);
  for (const resource of footprint.reads ?? []) lockResource(keys, resource, identities, READ);
  for (const resource of footprint.writes ?? []) lockResource(keys, resource, identities, WRITE);
  if (kind !== "observation") {
    keys.holds.add("action");
    keys.waitsFor.add("check");
    // An action with an empty list of writes still has to wait for a call that writes everything.
    lockNode(keys, ["action"], READ);
  }
  // A call that touches nothing at all, such as get_time, waits for no command.
  if (keys.holds.size === 0) return { holds: [], waitsFor: [] };
  return { holds: [...keys.holds, "local"], waitsFor: [...keys.waitsFor, "remote"] };
}

export const isWriteKey = (key: string): boolean => key.startsWith("w");

type KeySets = Record<"holds" | "waitsFor", Set<string>>;
/** A resource, as the names that lead to it from the root of the tree. */
type Node = readonly string[];
/** The start of the key which says that a node is read or written, and of the key which says so of a node below it. */
type Access = Record<"here" | "below", string>;

const READ: Access = { here: "r ", below: "r< " };
const WRITE: Access = { here: "w ", below: "w< " };

const ROOT: Node = [];
const FILES: Node = ["file"];
// A file with hard links may have another name below any folder. So calls on such files and calls on folders also
// lock these two made-up branches, where they conflict with each other.
const LINKED_FILES: Node = ["file", "\0linked"];
const WRITTEN_FOLDERS: Node = ["file", "\0folders"];

function lockResource(keys: KeySets, resource: Resource, identities: Identities, access: Access): void {
  const identity = resource.kind === "path" ? identities.get(resource.path) : undefined;
  if (resource.kind === "key") lockNode(keys, ["key", foldCase(resource.key)], access);
  else if (resource.kind === "everything") lockNode(keys, ROOT, access);
  else lockNode(keys, identity ? nodeOf(identity.real) : FILES, access);
  for (const link of identity?.links ?? []) lockNode(keys, nodeOf(link), READ);
  if (identity?.inode) {
    lockNode(keys, [...LINKED_FILES, identity.inode], access);
    lockNode(keys, WRITTEN_FOLDERS, READ);
  } else if (identity?.isFolder) {
    lockNode(keys, LINKED_FILES, READ);
    if (access === WRITE) lockNode(keys, [...WRITTEN_FOLDERS, ...nodeOf(identity.real)], WRITE);
  }
}

/** A write into a folder that does not exist yet waits for the earlier calls that make the folder. */
function folderLocks({ writes = [] }: Footprint, identities: Identities): Locks {
  const made: string[] = [];
  const needed: string[] = [];
  for (const resource of writes) {
    if (resource.kind !== "path") continue;
    const folders = identities.get(resource.path)?.missing.slice(1) ?? [];
    (resource.makesFolders ? made : needed).push(...folders.map((folder) => `made ${foldCase(folder)}`));
  }
  return ordered(made, needed);
}

function lockNode({ holds, waitsFor }: KeySets, node: Node, access: Access): void {
  const conflicting = access === WRITE ? [WRITE, READ] : [WRITE];
  let name = "";
  for (const segment of node) {
    holds.add(access.below + name);
    for (const other of conflicting) waitsFor.add(other.here + name);
    name += `/${segment}`;
  }
  holds.add(access.here + name);
  for (const other of conflicting) waitsFor.add(other.here + name).add(other.below + name);
}

// Many file systems ignore case and normal form. Where they do not, a needless wait does no harm.
const nodeOf = (path: string): Node => [...FILES, ...foldCase(path).split("/").filter(Boolean)];
