import { findStored, latestStored, readStored } from "../../session/store.ts";
import { transcriptOf } from "../../session/transcript.ts";
import { markdownOf } from "../../terminal/print/export.ts";
import { rootOf } from "../../workspace/root.ts";
import type { Flags } from "../support/flags.ts";
import { printWarning } from "../support/notices.ts";

export function exportSession(id: string | undefined, { cwd }: Pick<Flags, "cwd">): void {
  const stored = id === undefined ? latestStored(rootOf(cwd), printWarning) : findStored(id);
  process.stdout.write(markdownOf(stored.id, transcriptOf(readStored(stored).entries)));
}
