import { existsSync, mkdirSync, readdirSync, realpathSync, rmSync, symlinkSync, truncateSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { attempt, messageOf, UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { digestOf } from "../../workspace/digest.ts";
import { PRIVATE_FOLDER, stateFolder } from "../../workspace/folders.ts";
import { identify } from "../../workspace/identity.ts";
import { lock } from "../../workspace/lock.ts";
import { MapState, type RowState } from "./map-state.ts";
import { checkOwn, type OutputTarget } from "./output.ts";
import type { MapOptions, MapPlan } from "./plan.ts";
import type { Row } from "./rows.ts";
import type { Fingerprint } from "./state-log.ts";

export interface OpenOptions extends MapOptions, Omit<MapPlan, "fingerprint"> {
  readonly fingerprint: Fingerprint;
  readonly cancelBatch: (id: string) => Promise<void>;
  readonly notify: Warn;
}

/** Locks the output, and resumes its job or starts a new one. If it throws a usage error, no file has changed. */
export async function openState(options: OpenOptions): Promise<{ state: MapState; target: OutputTarget }> {
  const { out, format, fingerprint, rows, restart, keepFinished, notify } = options;
  const target = { name: out, path: lockOutput(out), format };
  const statePath = `${target.path}.state`;
  let state = new MapState(statePath);
  checkOwn(target, state);

  const conflict = findConflict(state, fingerprint, rows, options.isInOtherShard);
  const isRefused = conflict && !(keepFinished && conflict.mayKeep);
  const isDeleted = !existsSync(target.path);
  if (restart) {
    for (const { id } of state.batches.values())
      if (id)
        await options.cancelBatch(id).catch((error) => notify(`${id} could not be canceled: ${messageOf(error)}`));
    state.log.close();
    // The output is emptied and not deleted, so that it keeps its permissions and links. That comes first, so that a
    // crash cannot leave results without their state.
    if (!isDeleted) truncateSync(target.path);
    rmSync(statePath, { force: true });
    state = new MapState(statePath);
  } else if (isRefused) {
    const keep = conflict.mayKeep ? "--keep-finished to keep the rows that still match and run the rest, " : "";
    throw new UsageError(
      `${isDeleted ? `${out}.state` : out} is from an earlier run, and ${conflict.what}. ${conflict.remedy ?? `Pass ${keep}--restart to discard its results, or another --out.`}`,
    );
  } else if (state.ends > 0) {
    if (isDeleted) notify(`Writing ${out} anew from the results in ${out}.state. To ask again, pass --restart.`);
    if (state.fingerprint?.input !== fingerprint.input)
      notify("The input has changed. Rows with the same prompt keep their results.");
  }
  state.record({ type: "run", recipe: fingerprint, gone: goneFrom(state, rows) });
  await state.log.commit();
  return { state, target };
}

/** Locks the output until the process ends, and returns its real path. */
function lockOutput(out: string): string {
  try {
    const path = existsSync(out) ? realpathSync(out) : identify("/", resolve(out)).real;
    mkdirSync(dirname(path), { recursive: true });
    lock(path, out);
    return path;
  } catch (error) {
    throw error instanceof UsageError ? error : new UsageError(`Cannot write ${out}: ${messageOf(error)}`);
  }
}

/** A difference between this run and the earlier ones that would mix unlike results, or drop some. */
export interface Conflict {
  readonly what: string;
  /** The finished rows would still be answers to their prompts, so the user may choose to keep them. */
  readonly mayKeep: boolean;
  /** Advice that replaces the usual options, where those would repeat actions. */
  readonly remedy?: string;
}

function findConflict(
  state: MapState,
  fingerprint: Fingerprint,
  rows: readonly Row[],
  isInOtherShard: (key: string) => boolean,
): Conflict | undefined {
  const old = state.fingerprint;
  if (!old || ![...state.rows.values()].some(isWorthKeeping)) return undefined;
  if (old.template !== fingerprint.template) return { what: "the template has changed", mayKeep: false };
  if (old.schema !== fingerprint.schema) return { what: "the schema has changed", mayKeep: false };
  if (old.shard !== fingerprint.shard)
    return { what: `it holds shard ${old.shard}, and this is ${fingerprint.shard}`, mayKeep: false };

  const missing = goneFrom(state, rows).filter((key) => isWorthKeeping(state.rows.get(key)));
  const moved = missing.filter(isInOtherShard);
  const gone = missing.filter((key) => !isInOtherShard(key) && !state.rows.get(key)?.isGone);
  const shifted = `${listed(state, moved)} moved to another shard, since rows were inserted, removed or sorted`;
  // The rows that moved into this shard may have acted in their old one, and this state file cannot show that.
  if (moved.length > 0 && (!["", "--web"].includes(old.tools) || moved.some((key) => state.rows.get(key)?.acted))) {
    const remedy =
      "Their actions would run again there. Put the rows back in their places, and add new ones at the end. --restart would repeat every action.";
    return { what: shifted, mayKeep: false, remedy };
  }
  const changes = [
    old.model !== fingerprint.model && `the model has changed from ${old.model}`,
    old.system !== fingerprint.system && "--system has changed",
    old.tools !== fingerprint.tools && `the tools have changed from ${old.tools || "none"}`,
    gone.length > 0 && `the input has changed: ${listed(state, gone)} edited or removed`,
    moved.length > 0 && `${shifted}, and would be paid for again there`,
  ].filter(Boolean);
  return changes.length > 0 ? { what: changes.join("; "), mayKeep: true } : undefined;
}

/** The keys that the job's state knows and the input no longer has. */
function goneFrom(state: MapState, rows: readonly Row[]): string[] {
  const present = new Set(rows.map(({ key }) => key));
  return [...state.rows.keys()].filter((key) => !present.has(key));
}

function listed(state: MapState, keys: readonly string[]): string {
  const numbers = keys.flatMap((key) => state.endOf(key)?.row ?? []).sort((a, b) => a - b);
  const which = numbers.length > 0 ? ` (row ${numbers.slice(0, 5).join(", ")}${keys.length > 5 ? ", …" : ""})` : "";
  return `${formatCount(keys.length, "row")} already run${which}`;
}

function isWorthKeeping(row: RowState | undefined): boolean {
  return Boolean(row && (row.status === "done" || row.acted || row.waiting || row.result));
}

/**
 * A row that continues in a later run still names the long outputs and the replaced history that were saved for it. So
 * they are kept here for as long as a row of their job may continue.
 */
const allJobs = (): string => join(stateFolder(), "map-output");
/** Each job's folder has a link of this name to the job's state file. */
const STATE_LINK = "state";

/** The folder of the job that writes `out`. It is undefined if the state folder cannot be made. */
export function outputFolderOf(out: string): string | undefined {
  return attempt(() => {
    mkdirSync(allJobs(), { recursive: true, mode: PRIVATE_FOLDER });
    return join(allJobs(), digestOf(identify("/", resolve(out)).real));
  });
}

/** Ties the folder to the job's state, and removes the folders of the jobs whose state the user has deleted. */
export function openOutputFolder(folder: string, state: MapState): void {
  attempt(() => {
    mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER });
    symlinkSync(state.log.path, join(folder, STATE_LINK));
  });
  for (const name of attempt(() => readdirSync(allJobs())) ?? [])
    if (!existsSync(join(allJobs(), name, STATE_LINK))) remove(join(allJobs(), name));
}

export function closeOutputFolder(folder: string, state: MapState): void {
  if (![...state.rows.values()].some(({ steps }) => steps)) remove(folder);
}

const remove = (folder: string): void => attempt(() => rmSync(folder, { recursive: true, force: true }));
