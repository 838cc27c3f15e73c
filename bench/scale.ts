import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { OURS } from "./contestants.ts";
import { runHeat } from "./heat.ts";
import { times } from "./races.ts";
import { type Figure, median } from "./table.ts";

export async function medianOf(rounds: number, measure: () => Promise<Figure[]>): Promise<Figure[]> {
  const all: Figure[][] = [];
  for (let round = 0; round < rounds; round++) all.push(await measure());
  return (all[0] ?? []).map((figure, index) => ({
    ...figure,
    value: median(all.map((figures) => figures[index]?.value ?? Number.NaN)),
  }));
}

export function measureBareNode(): Promise<Figure[]> {
  return medianOf(15, async () => {
    const start = performance.now();
    spawnSync(process.execPath, ["-e", "0"], { env: {} });
    return [{ label: "`node -e 0`", value: performance.now() - start, unit: "ms" }];
  });
}

/** Nine in ten calls read a file of their own. The tenth appends to one shared file, so those form a chain. */
export async function measureLargeBatches(): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const count of [500, 5000]) {
    const measure = async (): Promise<Figure[]> => {
      const { batches, peakMb, file } = await runHeat(OURS, {
        sampleMemory: true,
        args: ["--model", "claude-opus-5"],
        files: { log: "$", ...Object.fromEntries(times(count, (n) => [`d${n % 50}/r${n}`, `text ${n}\n`])) },
        replies: ({ read, edit }) => [
          { calls: times(count, (n) => (n % 10 ? read(`d${n % 50}/r${n}`) : edit("log", "$", "x$"))) },
        ],
      });
      if (file("log")?.length !== count / 10 + 1) throw new Error("An edit was lost.");
      return [
        { label: `A batch of ${count} calls: time`, value: batches[0]?.ms ?? Number.NaN, unit: "ms" },
        { label: `A batch of ${count} calls: peak memory`, value: peakMb, unit: "MB" },
      ];
    };
    figures.push(...(await medianOf(3, measure)));
  }
  return figures;
}

export function measureFlood(): Promise<Figure[]> {
  return medianOf(3, async () => {
    const { batches, peakMb } = await runHeat(OURS, {
      sampleMemory: true,
      replies: ({ shell }) => [{ calls: [shell("yes | head -c 1G")] }],
    });
    return [
      { label: "A command that prints 1 GB: time", value: batches[0]?.ms ?? Number.NaN, unit: "ms" },
      { label: "A command that prints 1 GB: peak memory", value: peakMb, unit: "MB" },
    ];
  });
}

export async function measureResume(): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const count of [1000, 10_000]) {
    const replies: Parameters<typeof runHeat>[1]["replies"] = ({ read }) =>
      times(count / 100, () => ({ calls: times(100, () => read("note")) }));
    // A small usage keeps the conversation from being summarised, so that all of it is resumed.
    const usage = { input_tokens: 10, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 };
    const { root, home } = await runHeat(OURS, {
      files: { note: "A line of text in a small file.\n".repeat(3) },
      replies: (calls) =>
        [...replies(calls), { text: "done" }].map((step) => (typeof step === "string" ? step : { ...step, usage })),
    });
    const folder = join(home, ".local/state/parallel-agent/conversations");
    const [latest] = readdirSync(folder)
      .map((id) => statSync(join(folder, id, "journal.jsonl")))
      .sort((a, b) => b.mtimeMs - a.mtimeMs);
    figures.push({ label: `A conversation of ${count} calls: journal`, value: (latest?.size ?? 0) / 1000, unit: "kB" });
    const resume = async (): Promise<Figure[]> => {
      const { toFirstRequestMs, firstRequestBytes } = await runHeat(
        OURS,
        { args: ["--continue"], replies: () => [{ text: "done", usage }] },
        root,
      );
      if (firstRequestBytes < count * 100) throw new Error("The conversation was not resumed whole.");
      return [
        { label: `A conversation of ${count} calls: resume, spawn to request`, value: toFirstRequestMs, unit: "ms" },
      ];
    };
    figures.push(...(await medianOf(3, resume)));
  }
  return figures;
}

export async function measureDeadCollector(): Promise<Figure[]> {
  const silent = createServer((socket) => socket.on("error", () => {}).resume()).listen(0, "127.0.0.1");
  await once(silent, "listening");
  const address = silent.address();
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${typeof address === "object" && address?.port}` };
  const figures = await medianOf(3, async () => {
    const { afterLastReplyMs } = await runHeat(OURS, { env, replies: () => [] });
    return [{ label: "Last reply to exit, with a collector that never answers", value: afterLastReplyMs, unit: "ms" }];
  });
  silent.close();
  return figures;
}
