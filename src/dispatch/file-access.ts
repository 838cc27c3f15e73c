import type { FileAccess } from "../contract/file-access.ts";
import { digestOf } from "../workspace/digest.ts";
import { readWhole, writeWhole } from "../workspace/files.ts";
import { identify } from "../workspace/identity.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { Job } from "./job.ts";

/** The file access of one running call. `shown` has the digest of each file as the user saw it at the gate. */
export function fileAccess(
  job: Job,
  shown: ReadonlyMap<string, string | null> | undefined,
  { root, journal }: Dispatcher,
): FileAccess {
  const { id } = job.call;
  const resolve = (path: string): string => (job.identities.get(path) ?? identify(root, path)).real;
  return {
    resolve,
    async updateFile(path, change) {
      const real = resolve(path);
      const before = await readWhole(real, path);
      const digest = before ? digestOf(before) : null;
      if (shown && shown.get(real) !== digest) {
        throw new Error(
          `${path} has changed since the user saw this edit, so nothing was written. Read it again first.`,
        );
      }
      const after = change(before);
      if (before?.equals(after)) return;
      if (before && digest) await journal.keep(real, digest, before);
      journal.append({ type: "change", id, path: real, before: digest, after: digestOf(after) });
      await journal.commit();
      await writeWhole(real, after);
    },
  };
}
