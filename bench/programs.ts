// Programs and many tools, for parallel-agent alone, against the shop's MCP server. Each throws if its result is wrong.
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { call } from "../fixtures/server/index.ts";
import { Terminal } from "../test/support/terminal.ts";
import { BIN, type Contestant, OURS } from "./contestants.ts";
import type { Driver } from "./drivers.ts";
import { runHeat } from "./heat.ts";
import { textOf } from "./model.ts";
import { progress } from "./rounds.ts";
import { megabytes, type Report, seconds, table, whole } from "./table.ts";

const SERVER = fileURLToPath(new URL("../fixtures/shop/server.mjs", import.meta.url));
const CALLS = 10_000;
const READ = 'tools.shop__get_customer({ customer_id: "C-" + (1 + (n % 40)) })';
const WRITE = 'tools.shop__refund_order({ order_id: "O-" + (1001 + n), amount_cents: 100 })';
const together = (one: string): string => `await Promise.all(Array.from({ length: ${CALLS} }, (_, n) => ${one}));`;
const inLoop = (one: string): string => `for (let n = 0; n < ${CALLS}; n++) await ${one};`;

const PROGRAMS = {
  "reads in `Promise.all`": together(READ),
  "reads in a loop": inLoop(READ),
  "writes in `Promise.all`": together(WRITE),
  "writes in a loop": inLoop(WRITE),
};

/** Leaves the REPL once its first turn has ended. */
const forOneTurn: Driver = (argv, { cwd, env }) => {
  const terminal = new Terminal([...argv], { cwd, env: { ...env, TERM: "xterm-256color" }, columns: 120, rows: 40 });
  async function end(): ReturnType<Driver>["ended"] {
    while (!/\bdone\n[\s\S]*> Ask anything/.test(terminal.screen))
      if ((await Promise.race([terminal.exited, sleep(100)])) !== undefined) break;
    await terminal.close();
    return { questions: 0, waitedMs: 0, output: terminal.screen };
  }
  return { pid: terminal.pty.pid, ended: end() };
};

const node = (...args: string[]) => ({ launch: () => ({ argv: [process.execPath, ...args] }) });
const WAYS: Contestant[] = [
  { ...OURS, name: "`run`" },
  { ...OURS, name: "the REPL", drive: forOneTurn, ...node(BIN, "chat", "--yes", "Do the task.") },
  { ...OURS, name: "the library", ...node(fileURLToPath(new URL("library-host.mjs", import.meta.url))) },
];

async function measureProgram(way: Contestant, kind: string, code: string): Promise<{ ms: number; peakMb: number }> {
  progress(`  ${kind}, in ${way.name}`);
  const { batches, peakMb } = await runHeat(way, {
    sampleMemory: true,
    shop: () => [SERVER, "--orders", String(CALLS)],
    script: () => [[call("run_program", { code })]],
  });
  const { ms = Number.NaN, results = [] } = batches[0] ?? {};
  if (!textOf(results).includes(`Calls: ${CALLS} done`)) throw new Error(`${kind}: ${textOf(results).slice(-300)}`);
  return { ms, peakMb };
}

export async function measurePrograms(): Promise<Report> {
  const rows: string[][] = [];
  let [longestMs, mostMb] = [0, 0];
  for (const [kind, code] of Object.entries(PROGRAMS)) {
    const row = [kind];
    for (const way of WAYS) {
      const { ms, peakMb } = await measureProgram(way, kind, code);
      row.push(`${seconds(ms)}, ${megabytes(peakMb)}`);
      [longestMs, mostMb] = [Math.max(longestMs, ms), Math.max(mostMb, peakMb)];
    }
    rows.push(row);
  }
  const calls = `${whole(CALLS)} calls`;
  return {
    tables: [table([calls, ...WAYS.map(({ name }) => name)], rows)],
    targets: [
      { label: `${calls} at their slowest, over 10 s`, ratio: longestMs / 10_000, most: 1 },
      { label: `${calls} at their largest, over 200 MB`, ratio: mostMb / 200, most: 1 },
    ],
  };
}

export async function measureManyTools(): Promise<Report> {
  const shop = (): string[] => [SERVER, "--tools", "150"];
  const without = await runHeat(OURS, { shop, config: { programs: false }, script: () => [] });
  const { firstRequestBytes, batches } = await runHeat(OURS, {
    shop,
    script: () => [
      [call("find_tools", { query: "archive coupon" })],
      [call("run_program", { code: 'return tools.shop__archive_coupon({ id: "spring" })' })],
    ],
  });
  const [found = "", called = ""] = batches.map(({ results }) => textOf(results));
  if (!found.startsWith('{"name":"shop__archive_coupon"') || !called.includes("spring"))
    throw new Error("A tool that was left out could not be found and called.");
  const kilobytes = (bytes: number): string => `${(bytes / 1000).toFixed(1)} KB`;
  const rows = [
    ["With `programs: false`", kilobytes(without.firstRequestBytes)],
    ["By default", kilobytes(firstRequestBytes)],
  ];
  return {
    tables: [table(["150 MCP tools", "First request"], rows)],
    targets: [{ label: "The first request with 150 MCP tools, to 25 KB", ratio: firstRequestBytes / 25_000, most: 1 }],
  };
}
