import { existsSync } from "node:fs";
import { recordedChanges } from "../../session/change-report.ts";
import { findStored, latestStored, readStored } from "../../session/store.ts";
import { visible } from "../../terminal/text/visible.ts";
import { gitPatch } from "../../workspace/git-patch.ts";
import { displayPath, isWithin } from "../../workspace/identity.ts";
import { projectRoot } from "../../workspace/project.ts";
import { rootOf } from "../../workspace/root.ts";
import { complain, EXIT } from "../support/exit.ts";
import type { DiffFlags } from "../support/flags.ts";
import { printWarning } from "../support/notices.ts";

/** Prints a conversation's net change as a patch. Whatever is not part of the patch goes to stderr. */
export async function diff(id: string | undefined, flags: DiffFlags): Promise<void> {
  const here = rootOf(flags.cwd);
  const stored = id === undefined ? latestStored(here) : findStored(id);
  const own = id === undefined ? here : readStored(stored).header?.root;
  // A workspace that is gone is taken to have moved here.
  const root = own && existsSync(own) ? own : here;
  const { changes, remarks } = await recordedChanges(stored, root, flags.turn);
  // In a folder below the top of a repository, git takes a patch's paths from the top, and skips others in silence.
  const top = projectRoot(root);
  for (const change of changes) {
    const path = displayPath(root, change.path);
    const isInside = [change.path, change.from ?? change.path].every((it) => isWithin(top, it));
    const patch = isInside ? await gitPatch(change, top) : undefined;
    const why = isInside ? "no copy of one of its versions is kept" : "it is outside the project";
    if (!patch) complain(`The patch leaves out ${path}, because ${why}.`, EXIT.failure);
    else if (process.stdout.isTTY) process.stdout.write(visible(patch.toString()));
    else await new Promise((resolve) => process.stdout.write(patch, resolve));
    if (change.isMixed) printWarning(`The patch of ${path} includes changes by someone else.`);
  }
  for (const remark of remarks) printWarning(remark);
}
