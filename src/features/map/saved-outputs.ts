// A row that continues in a later run still names the long outputs and the replaced history that were saved for it. So
// they are kept in the state folder for as long as a row of their job may continue.
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { attempt } from "../../contract/attempt.ts";
import { digestOf } from "../../workspace/digest.ts";
import { PRIVATE_FOLDER, stateFolder } from "../../workspace/folders.ts";
import { identify } from "../../workspace/identity.ts";
import type { MapState } from "./map-state.ts";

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
