// Large inputs, for parallel-agent alone. Each is run once, and throws if its result is wrong.
import { randomBytes } from "node:crypto";
import { OURS } from "./contestants.ts";
import { runHeat } from "./heat.ts";
import { runMap, runMapWithTrouble } from "./map.ts";
import { times } from "./model.ts";
import { progress, reportFailure } from "./rounds.ts";
import { megabytes, type Report, seconds, table } from "./table.ts";

export interface Cost {
  readonly ms: number;
  readonly peakMb: number;
}

const LOADS: Record<string, () => Promise<Cost>> = {
  "A batch of 5,000 calls": largeBatch,
  "A command that prints 1 GB": flood,
  "Resuming a conversation of 10,000 calls": resume,
  "Resuming after 48 photos of 3 MB were summarised": resumeAfterPhotos,
  "`map` over 20,000 rows": () => runMap(20_000, ["--jobs", "32"]),
  "The same with `--batch-api`": () => runMap(20_000, ["--batch-api"]),
  "The same with 429s, errors and two `kill -9`": () => runMapWithTrouble(20_000),
};

export async function measureScale(): Promise<Report> {
  const rows: string[][] = [];
  for (const [label, measure] of Object.entries(LOADS)) {
    progress(`  ${label}`);
    try {
      const { ms, peakMb } = await measure();
      rows.push([label, seconds(ms), megabytes(peakMb)]);
    } catch (error) {
      reportFailure(label, error);
      rows.push([label, "broke", ""]);
    }
  }
  return { tables: [table(["Load", "Time", "Peak memory"], rows)] };
}

/** Nine calls in ten read a file of their own. The tenth edits one shared file, so those form a chain. */
async function largeBatch(): Promise<Cost> {
  const count = 5000;
  const { batches, peakMb, file } = await runHeat(OURS, {
    sampleMemory: true,
    args: ["--model", "claude-opus-5"],
    files: { log: "$", ...Object.fromEntries(times(count, (n) => [`d${n % 50}/r${n}`, `text ${n}\n`])) },
    script: ({ read, edit }) => [times(count, (n) => (n % 10 ? read(`d${n % 50}/r${n}`) : edit("log", "$", "x$")))],
  });
  if (file("log")?.length !== count / 10 + 1) throw new Error("An edit was lost.");
  return { ms: batches[0]?.ms ?? Number.NaN, peakMb };
}

async function flood(): Promise<Cost> {
  const { batches, peakMb } = await runHeat(OURS, {
    sampleMemory: true,
    script: ({ shell }) => [[shell("yes | head -c 1G; echo the end")]],
  });
  if (!batches[0]?.results[0]?.text.includes("the end")) throw new Error("The command did not run to its end.");
  return { ms: batches[0].ms, peakMb };
}

async function resume(): Promise<Cost> {
  const count = 10_000;
  // A small usage keeps the conversation from being summarised, so that all of it is resumed.
  const usage = { input_tokens: 10, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 };
  const { root } = await runHeat(OURS, {
    usage,
    files: Object.fromEntries(times(count / 500, (n) => [`note${n}`, "A line of text in a small file.\n".repeat(3)])),
    script: ({ read }) => times(count / 500, (n) => times(500, () => read(`note${n}`))),
  });
  const resumed = await runHeat(OURS, { usage, sampleMemory: true, args: ["--continue"], script: () => [] }, root);
  if (resumed.firstRequestBytes < count * 100) throw new Error("The conversation was not resumed whole.");
  return { ms: resumed.toFirstRequestMs, peakMb: resumed.peakMb };
}

async function resumeAfterPhotos(): Promise<Cost> {
  // The agent reads only the header of an image, so noise stands in for the pixels.
  const header = Buffer.from("iVBORw0KGgoAAAANSUhEUgAAA+gAAAPoCAIAAADCwUOz", "base64");
  const end = Buffer.from("AAAAAElFTkSuQmCC", "base64");
  const photos = times(48, (n) => [`${n}.png`, Buffer.concat([header, randomBytes(3_000_000), end])] as const);
  const first = await runHeat(OURS, {
    files: Object.fromEntries(photos),
    script: ({ read }) => photos.map(([name]) => [read(name)]),
  });
  if (first.batches[0]?.results[0]?.isError !== false) throw new Error("The photos were not read.");
  const resumed = await runHeat(OURS, { sampleMemory: true, args: ["--continue"], script: () => [] }, first.root);
  return { ms: resumed.toFirstRequestMs, peakMb: resumed.peakMb };
}
