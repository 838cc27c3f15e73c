import { readFileSync } from "node:fs";
import { join } from "node:path";
import { call } from "../fixtures/server/index.ts";
import { OURS } from "./contestants.ts";
import { runHeat } from "./heat.ts";
import { times } from "./model.ts";
import { repositoryOf } from "./repository.ts";
import { median, milliseconds, type Report, table } from "./table.ts";

const ROUNDS = 6;
const LINES = "export const name = 'some text that makes the file a usual size';\n".repeat(40);

/** What it costs to apply a `workspace-write` command's changes. */
export async function measureApplying(): Promise<Report> {
  const thousand = await repositoryOf(1000, { text: LINES });
  const [plain, applied] = [await sedTime(thousand, "*/*/*.ts", "write"), await sedTime(thousand, "*/*/*.ts")];
  const small = await sedTime(await repositoryOf(100), "d0/e0/f0.ts");
  const large = await sedTime(await repositoryOf(200_000), "d0/e0/f0.ts");
  const rows = [
    ["`sed` over 1,000 files, as `write`", milliseconds(plain)],
    ["The same as `workspace-write`", milliseconds(applied)],
    ["`sed` on one file among 100, as `workspace-write`", milliseconds(small)],
    ["The same among 200,000", milliseconds(large)],
  ];
  return {
    tables: [table(["Command", "Time"], rows)],
    targets: [
      { label: "Seconds that `workspace-write` adds to 1,000 files", ratio: (applied - plain) / 1000, most: 0.5 },
      { label: "Changing one file among 200,000 over 100", ratio: large / small, most: 2 },
    ],
  };
}

/** The median time of a `sed` that changes these files. The first round opens the sandbox, and is not counted. */
async function sedTime(root: string, files: string, access = "workspace-write"): Promise<number> {
  const sample = (): string => readFileSync(join(root, "d0/e0/f0.ts"), "utf8");
  const before = sample();
  const script = () => times(ROUNDS, () => [call("shell", { command: `sed -i '1s/$/x/' ${files}`, access })]);
  const { batches } = await runHeat(OURS, { script }, root);
  if (sample().length !== before.length + ROUNDS)
    throw new Error(`Not every sed landed: ${batches[0]?.results[0]?.text}`);
  return median(batches.slice(1).map(({ ms }) => ms));
}
