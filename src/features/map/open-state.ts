import { existsSync, mkdirSync, readdirSync, realpathSync, rmSync, symlinkSync, truncateSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Settings } from "../../agent/settings.ts";
import { attempt, messageOf, UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import type { MessageBatches } from "../../model/batches.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { digestOf, shortDigest } from "../../workspace/digest.ts";
import { PRIVATE_FOLDER, stateFolder } from "../../workspace/folders.ts";
import { identify } from "../../workspace/identity.ts";
import { lock } from "../../workspace/lock.ts";
import { jsonlFormat, OutputFile, sheetFormat } from "./output.ts";
import { isInShard, type MapPlan, rowsOf } from "./plan.ts";
import { type Fingerprint, MapState } from "./state.ts";

/** Locks the output, and resumes its job or starts a new one. If it throws a usage error, no file has changed. */
export async function openState(
  plan: MapPlan,
  settings: Settings,
  service: MessageBatches,
  warn: Warn,
): Promise<{ state: MapState; output: OutputFile }> {
  const { out, restart } = plan.options;
  const format = /sv$/i.test(out) ? await sheetFormat(plan, settings.options.schema?.schema, warn) : jsonlFormat(plan);
  const path = lockOutput(out);
  let state = new MapState(`${path}.state`);
  new OutputFile(path, format, plan, state).checkOwn();

  const fingerprint = fingerprintOf(plan, settings);
  const isDeleted = !existsSync(path);
  if (restart) {
    for (const { id } of state.batches.values())
      if (id) await service.cancel(id).catch((error) => warn(`${id} could not be canceled: ${messageOf(error)}`));
    state.close();
    // The output is emptied and not deleted, so that it keeps its permissions and links. That comes first, so that a
    // crash cannot leave results without their state.
    if (!isDeleted) truncateSync(path);
    rmSync(state.path, { force: true });
    state = new MapState(state.path);
  }
  const present = new Set(plan.rows.map(({ key }) => key));
  const gone = [...state.rows.keys()].filter((key) => !present.has(key));
  const conflict = findConflict(plan, state, fingerprint, gone);
  if (conflict) throw new UsageError(`${isDeleted ? `${out}.state` : out} is from an earlier run, and ${conflict}`);
  if (state.ends > 0) {
    if (isDeleted) warn(`Writing ${out} anew from the results in ${out}.state. To ask again, pass --restart.`);
    if (state.fingerprint?.input !== fingerprint.input)
      warn("The input has changed. Rows with the same prompt keep their results.");
  }
  await state.commit({ type: "run", recipe: fingerprint, gone });
  return { state, output: new OutputFile(path, format, plan, state) };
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

function fingerprintOf({ template, rows, shard }: MapPlan, settings: Settings): Fingerprint {
  const { schema, system, only = [], web } = settings.options;
  return {
    template: shortDigest([template.text.normalize("NFC")]),
    schema: schema ? shortDigest([JSON.stringify(schema.schema)]) : "",
    shard: `${shard.index}/${shard.count}`,
    system: system ? shortDigest([system]) : "",
    tools: [...only, ...(web ? ["--web"] : [])].sort().join(),
    input: shortDigest(rows.map(({ record }) => JSON.stringify(record.cells))),
    model: settings.choices.model,
  };
}

const OR_START_ANEW = "--restart to discard its results, or another --out.";

/** Says how going on would mix unlike results or drop some, and what to do. `gone` are the keys that the input lacks. */
function findConflict(plan: MapPlan, state: MapState, now: Fingerprint, gone: readonly string[]): string | undefined {
  const isWorthKeeping = (key: string): boolean => {
    const row = state.rows.get(key);
    return Boolean(row && (row.status === "done" || row.acted || row.waiting || row.result));
  };
  const old = state.fingerprint;
  if (!old || ![...state.rows.keys()].some(isWorthKeeping)) return undefined;
  if (old.template !== now.template) return `the template has changed. Pass ${OR_START_ANEW}`;
  if (old.schema !== now.schema) return `the schema has changed. Pass ${OR_START_ANEW}`;
  if (old.shard !== now.shard) return `it holds shard ${old.shard}, and this is ${now.shard}. Pass ${OR_START_ANEW}`;

  const { table, template, shard, options } = plan;
  const missing = gone.filter(isWorthKeeping);
  const others = missing.length > 0 ? rowsOf(table, template, (number) => !isInShard(number, shard)) : [];
  const otherKeys = new Set(others.map(({ key }) => key));
  const hasMoved = (key: string): boolean => otherKeys.has(key.replace(/\.\d+$/, ""));
  const moved = missing.filter(hasMoved);
  const edited = missing.filter((key) => !hasMoved(key) && !state.gone.has(key));
  const shifted = `${listed(state, moved)} moved to another shard, since rows were inserted, removed or sorted`;
  // The rows that moved into this shard may have acted in their old one, and this state file cannot show that.
  if (moved.length > 0 && (!["", "--web"].includes(old.tools) || moved.some((key) => state.rows.get(key)?.acted)))
    return `${shifted}. Their actions would run again there. Put the rows back in their places, and add new ones at the end. --restart would repeat every action.`;

  // After these changes the finished rows are still answers to their prompts, so the user may choose to keep them.
  const changes = [
    old.model !== now.model && `the model has changed from ${old.model}`,
    old.system !== now.system && "--system has changed",
    old.tools !== now.tools && `the tools have changed from ${old.tools || "none"}`,
    edited.length > 0 && `the input has changed: ${listed(state, edited)} edited or removed`,
    moved.length > 0 && `${shifted}, and would be paid for again there`,
  ].filter(Boolean);
  if (changes.length === 0 || options.keepFinished) return undefined;
  return `${changes.join("; ")}. Pass --keep-finished to keep the rows that still match and run the rest, ${OR_START_ANEW}`;
}

function listed(state: MapState, keys: readonly string[]): string {
  const numbers = keys.flatMap((key) => state.endOf(key)?.row ?? []).sort((a, b) => a - b);
  const which = numbers.length > 0 ? ` (row ${numbers.slice(0, 5).join(", ")}${keys.length > 5 ? ", …" : ""})` : "";
  return `${formatCount(keys.length, "row")} already run${which}`;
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
    symlinkSync(state.path, join(folder, STATE_LINK));
  });
  for (const name of attempt(() => readdirSync(allJobs())) ?? [])
    if (!existsSync(join(allJobs(), name, STATE_LINK))) remove(join(allJobs(), name));
}

export function closeOutputFolder(folder: string, state: MapState): void {
  if (![...state.rows.values()].some(({ steps }) => steps)) remove(folder);
}

const remove = (folder: string): void => attempt(() => rmSync(folder, { recursive: true, force: true }));
