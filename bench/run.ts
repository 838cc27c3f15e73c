// npm run bench [-- CASE...]. docs/performance.md has the method.
import { spawnSync } from "node:child_process";
import { cpus } from "node:os";
import { contestants } from "./contestants.ts";
import { runHeat } from "./heat.ts";
import { measureMap } from "./map.ts";
import { RACES } from "./races.ts";
import { measureRepl } from "./repl.ts";
import { measureChecks, measureLargeRepository } from "./sandbox.ts";
import { measureBareNode, measureDeadCollector, measureFlood, measureLargeBatches, measureResume } from "./scale.ts";
import { cellsOf, type Figure, formatNumber, printHeader, printRow } from "./table.ts";

const MEASUREMENTS: Record<string, () => Promise<Figure[]>> = {
  node: measureBareNode,
  sandbox: measureChecks,
  tree: measureLargeRepository,
  repl: measureRepl,
  large: measureLargeBatches,
  flood: measureFlood,
  resume: measureResume,
  map: measureMap,
  collector: measureDeadCollector,
};

const { PEERS, ONLY, ROUNDS, BENCH_ISOLATED } = process.env;
const known = [...Object.keys(RACES), ...Object.keys(MEASUREMENTS)];
const wanted = process.argv.length > 2 ? process.argv.slice(2) : known;
if (!wanted.every((name) => known.includes(name))) {
  console.error(`The cases are: ${known.join(" ")}`);
  process.exit(2);
}

// Other people's agents run where there is no network but loopback.
if (PEERS && !BENCH_ISOLATED) {
  const args = [
    process.getuid?.() === 0 ? "--net" : "-rn",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
    "npx",
    "jiti",
    ...process.argv.slice(1),
  ];
  const { status, error } = spawnSync("unshare", args, {
    stdio: "inherit",
    env: { ...process.env, BENCH_ISOLATED: "1" },
  });
  if (error) console.error("Racing the peers needs Linux, with `unshare` and `ip`.");
  process.exit(status ?? 1);
}

const field = contestants(PEERS).filter(({ name }) => ONLY?.split(",").some((start) => name.startsWith(start)) ?? true);
console.log(
  `Node ${process.version}, ${process.platform} ${process.arch}, ${cpus().length} cores of ${cpus()[0]?.model}`,
);
// A first start fills caches, and is not counted.
for (const contestant of field)
  for (const userTools of [false, true]) await runHeat(contestant, { userTools, replies: () => [] });

const races = wanted.flatMap((name) => RACES[name] ?? []);
if (races.length > 0) printHeader("Case", ...field.map(({ name }) => name));
for (const race of races) {
  const rows = new Map<string, (number | boolean)[][]>();
  for (let round = 0; round < Number(ROUNDS ?? race.rounds); round++) {
    const heat = race.heat(round);
    // Each round starts with another contestant, so that drift in the machine's speed favours none.
    for (const turn of field.keys()) {
      const column = (turn + round) % field.length;
      const contestant = field[column];
      if (!contestant) continue;
      for (const [label, mark] of Object.entries(heat.judge(await runHeat(contestant, heat)))) {
        if (!rows.has(label))
          rows.set(
            label,
            field.map(() => []),
          );
        rows.get(label)?.[column]?.push(mark);
      }
    }
  }
  for (const [label, columns] of rows) printRow(label, ...cellsOf(columns));
}

const measurements = wanted.flatMap((name) => MEASUREMENTS[name] ?? []);
if (measurements.length > 0) printHeader("parallel-agent alone", "Measured");
for (const measure of measurements) {
  for (const { label, value, unit } of await measure()) printRow(label, `${formatNumber(value)} ${unit}`);
}
