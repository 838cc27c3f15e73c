import { existsSync, mkdirSync, realpathSync, rmSync, truncateSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { messageOf, UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { identify } from "../../workspace/identity.ts";
import { lock } from "../../workspace/lock.ts";
import { changeSince, goneFrom } from "./changes.ts";
import { Ledger } from "./ledger.ts";
import { checkOwn, type Target } from "./output.ts";
import type { OutputFormat } from "./output-format.ts";
import type { Row } from "./rows.ts";
import type { Recipe } from "./state-records.ts";

export interface Opening {
  readonly out: string;
  readonly format: OutputFormat;
  readonly recipe: Recipe;
  readonly rows: readonly Row[];
  readonly isInOtherShard: (key: string) => boolean;
  readonly restart?: boolean;
  readonly keepFinished?: boolean;
  readonly cancelBatch: (id: string) => Promise<void>;
  readonly tell: Warn;
}

/** Locks the output, and resumes its job or starts a new one. If it throws a usage error, no file has changed. */
export async function openState(opening: Opening): Promise<{ ledger: Ledger; target: Target }> {
  const { out, format, recipe, rows, restart, keepFinished, tell } = opening;
  const target = { name: out, path: claim(out), format };
  const statePath = `${target.path}.state`;
  let ledger = new Ledger(statePath);
  checkOwn(target, ledger);

  const change = changeSince(ledger, recipe, rows, opening.isInOtherShard);
  const isRefused = change && !(keepFinished && change.mayKeep);
  const isDeleted = !existsSync(target.path);
  if (restart) {
    for (const { id } of ledger.batches.values())
      if (id) await opening.cancelBatch(id).catch((error) => tell(`${id} could not be canceled: ${messageOf(error)}`));
    ledger.log.close();
    // The output is emptied and not deleted, so that it keeps its permissions and links. That comes first, so that a
    // crash cannot leave results without their state.
    if (!isDeleted) truncateSync(target.path);
    rmSync(statePath, { force: true });
    ledger = new Ledger(statePath);
  } else if (isRefused) {
    const keep = change.mayKeep ? "--keep-finished to keep the rows that still match and run the rest, " : "";
    throw new UsageError(
      `${isDeleted ? `${out}.state` : out} is from an earlier run, and ${change.what}. ${change.remedy ?? `Pass ${keep}--restart to discard its results, or another --out.`}`,
    );
  } else if (ledger.ends > 0) {
    if (isDeleted) tell(`Writing ${out} anew from the results in ${out}.state. To ask again, pass --restart.`);
    if (ledger.recipe?.input !== recipe.input)
      tell("The input has changed. Rows with the same prompt keep their results.");
  }
  ledger.record({ type: "run", recipe, gone: goneFrom(ledger, rows) });
  await ledger.log.commit();
  return { ledger, target };
}

/** Locks the output until the process ends, and returns its real path. */
function claim(out: string): string {
  try {
    const path = existsSync(out) ? realpathSync(out) : identify("/", resolve(out)).real;
    mkdirSync(dirname(path), { recursive: true });
    lock(path, out);
    return path;
  } catch (error) {
    throw error instanceof UsageError ? error : new UsageError(`Cannot write ${out}: ${messageOf(error)}`);
  }
}
