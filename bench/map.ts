import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Step, startServer } from "../fixtures/server/index.ts";
import { BIN } from "./contestants.ts";
import { highWaterMb } from "./process.ts";
import type { Figure } from "./table.ts";

const JOBS = 32;
const WORDS = "배송은 빨랐지만 포장이 아쉬웠어요. Fast delivery, poor packaging. ".repeat(3);

/** Replaces the answer to the request with this index, or kills the run. */
type Trouble = (index: number, run: ChildProcess) => Step | undefined;

export async function measureMap(): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const [count, ...args] of [[2000], [20_000], [20_000, "--batch-api"]] as const) {
    const { ms, peakMb, wrong } = await runMap(count, args);
    if (wrong > 0) throw new Error(`${wrong} rows were lost or doubled.`);
    const label = [`\`map\` over ${count} rows`, ...args.map((arg) => `with \`${arg}\``)].join(" ");
    figures.push({ label: `${label}: time`, value: ms, unit: "ms" });
    figures.push({ label: `${label}: peak memory`, value: peakMb, unit: "MB" });
  }

  const { wrong, repeats, peakMb } = await runMap(20_000, [], (index, run) => {
    if (index === 6000 || index === 13_000) run.kill("SIGKILL");
    if (index % 499 === 100) return { error: { status: 429, headers: { "retry-after-ms": "20" } } };
    if (index % 701 === 200) return { text: "half", fault: "reset" };
    if (index % 997 === 300) return { error: { status: 529 } };
    return index % 1009 === 400 && index < 13_000 ? { error: { status: 400 } } : undefined;
  });
  const label = `\`map\` over 20000 rows with 429s, errors and two \`kill -9\``;
  return [
    ...figures,
    { label: `${label}: lost or doubled`, value: wrong, unit: "rows" },
    { label: `${label}: answered twice, with ${JOBS} in flight`, value: repeats, unit: "rows" },
    { label: `${label}: peak memory`, value: peakMb, unit: "MB" },
  ];
}

/** Runs the command again for as long as it is killed. */
async function runMap(count: number, args: readonly string[], trouble?: Trouble) {
  const folder = mkdtempSync(join(tmpdir(), "parallel-agent-bench-"));
  const ids = Array.from({ length: count }, (_, index) => String(index + 1));
  writeFileSync(join(folder, "in.csv"), `id,review\n${ids.map((id) => `${id},"${WORDS}"\n`).join("")}`);
  let run: ChildProcess | undefined;
  let [answers, peakMb] = [0, 0];
  const server = await startServer(
    ({ userText }, index) => {
      const step = run && trouble?.(index, run);
      if (!step) answers++;
      return step ?? userText;
    },
    { check: false, keepRequests: false },
  );
  const sampler = setInterval(() => {
    peakMb = Math.max(peakMb, highWaterMb(run?.pid));
  }, 10);
  try {
    const start = performance.now();
    const env = { HOME: folder, ANTHROPIC_API_KEY: "dummy", ANTHROPIC_BASE_URL: server.url };
    const command = [BIN, "map", "{id} {review}", "--input", "in.csv", "--out", "out.jsonl", "--quiet"];
    do {
      const jobs = args.length > 0 ? args : ["--jobs", String(JOBS)];
      run = spawn(process.execPath, [...command, ...jobs], {
        cwd: folder,
        env,
        stdio: ["ignore", "ignore", "inherit"],
      });
      await once(run, "exit");
    } while (run.killed);
    const ms = performance.now() - start;

    const lines = readFileSync(join(folder, "out.jsonl"), "utf8").trimEnd().split("\n");
    const rows: { input: { id: string }; result?: string }[] = lines.map((line) => JSON.parse(line));
    const right = new Set(rows.flatMap(({ input: { id }, result }) => (result === `${id} ${WORDS}` ? id : [])));
    const doubled = rows.length - new Set(rows.map(({ input }) => input.id)).size;
    return { ms, peakMb, wrong: count - right.size + doubled, repeats: answers - count };
  } finally {
    clearInterval(sampler);
    await server.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
