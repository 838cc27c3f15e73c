import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Step, startServer } from "../fixtures/server/index.ts";
import { BIN } from "./contestants.ts";
import { highWaterMb } from "./process.ts";
import type { Cost } from "./scale.ts";

const WORDS = "배송은 빨랐지만 포장이 아쉬웠어요. Fast delivery, poor packaging. ".repeat(3);

/** Replaces the answer to the request with this index, or kills the run. */
type Trouble = (index: number, run: ChildProcess) => Step | undefined;

export const runMapWithTrouble = (count: number): Promise<Cost> =>
  runMap(count, ["--jobs", "32"], (index, run) => {
    const [firstKill, secondKill] = [Math.floor(count * 0.3), Math.floor(count * 0.65)];
    if (index === firstKill || index === secondKill) run.kill("SIGKILL");
    if (index % 499 === 100) return { error: { status: 429, headers: { "retry-after-ms": "20" } } };
    if (index % 701 === 200) return { text: "half", fault: "reset" };
    if (index % 997 === 300) return { error: { status: 529 } };
    // A row that is refused is tried again only by the next run, so none is refused in the last one.
    return index % 1009 === 400 && index < secondKill - 100 ? { error: { status: 400 } } : undefined;
  });

/** Runs the command again for as long as it is killed. It throws if a row is lost or doubled. */
export async function runMap(count: number, args: readonly string[], trouble?: Trouble): Promise<Cost> {
  const folder = mkdtempSync(join(tmpdir(), "parallel-agent-bench-"));
  const ids = Array.from({ length: count }, (_, index) => String(index + 1));
  writeFileSync(join(folder, "in.csv"), `id,review\n${ids.map((id) => `${id},"${WORDS}"\n`).join("")}`);
  let run: ChildProcess | undefined;
  let peakMb = 0;
  const server = await startServer(({ userText }, index) => (run && trouble?.(index, run)) ?? userText, {
    check: false,
    keepRequests: false,
  });
  const sampler = setInterval(() => {
    peakMb = Math.max(peakMb, highWaterMb(run?.pid));
  }, 10);
  try {
    const start = performance.now();
    const env = { HOME: folder, ANTHROPIC_API_KEY: "dummy", ANTHROPIC_BASE_URL: server.url };
    const command = [BIN, "map", "{id} {review}", "--input", "in.csv", "--out", "out.jsonl", "--quiet"];
    do {
      run = spawn(process.execPath, [...command, ...args], {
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
    if (right.size < count || doubled > 0)
      throw new Error(`${count - right.size} rows were lost and ${doubled} doubled.`);
    return { ms, peakMb };
  } finally {
    clearInterval(sampler);
    await server.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
