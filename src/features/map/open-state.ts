import { existsSync, mkdirSync, realpathSync, rmSync, truncateSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { messageOf, UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { identify } from "../../workspace/identity.ts";
import { lock } from "../../workspace/lock.ts";
import { findConflict, goneFrom } from "./conflicts.ts";
import { MapState } from "./map-state.ts";
import type { MapOptions } from "./options.ts";
import { checkOwn, type OutputTarget } from "./output.ts";
import type { MapPlan } from "./plan.ts";
import type { Fingerprint } from "./state-records.ts";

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
