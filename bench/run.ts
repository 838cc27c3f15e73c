// npm run bench [-- CASE...]. It prints the tables of docs/performance.md, which explains the method.
import { spawnSync } from "node:child_process";
import { cpus } from "node:os";
import { measureApplying } from "./applying.ts";
import { type Contestant, type Field, fieldOf } from "./contestants.ts";
import { raceDelegation } from "./delegate.ts";
import { runHeat } from "./heat.ts";
import { measureManyTools, measurePrograms } from "./programs.ts";
import { raceChecks, raceEach, raceOrder, raceStartup, raceWrites } from "./races.ts";
import { measureRepl } from "./repl.ts";
import { progress, reportFailure } from "./rounds.ts";
import { measureBuiltProjects, measureLargeRepository, measureSandbox } from "./sandbox.ts";
import { measureScale } from "./scale.ts";
import { measureSkills } from "./skills.ts";
import { type Report, type Target, targetTable } from "./table.ts";
import { FEATURE } from "./tasks/feature.ts";
import { REFUND } from "./tasks/refund.ts";
import { RESTART } from "./tasks/restart.ts";
import { REVIEW } from "./tasks/review.ts";
import { raceTask } from "./whole-tasks.ts";

const CASES: Record<string, (field: Field) => Promise<Report>> = {
  feature: (field) => raceTask(FEATURE, field),
  refund: (field) => raceTask(REFUND, field),
  review: (field) => raceTask(REVIEW, field),
  restart: (field) => raceTask(RESTART, field),
  delegate: raceDelegation,
  order: raceOrder,
  checks: raceChecks,
  writes: raceWrites,
  each: raceEach,
  startup: raceStartup,
  skills: measureSkills,
  repl: measureRepl,
  scale: measureScale,
  programs: measurePrograms,
  tools: measureManyTools,
  built: measureBuiltProjects,
  // These come last, because the disk is still busy with their many files after they have ended.
  sandbox: measureSandbox,
  tree: measureLargeRepository,
  applying: measureApplying,
};

const { PEERS, ONLY, BENCH_ISOLATED } = process.env;
const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(CASES);
if (!wanted.every((name) => Object.hasOwn(CASES, name))) {
  console.error(`The cases are: ${Object.keys(CASES).join(" ")}`);
  process.exit(2);
}

// Other people's agents run where there is no network but loopback.
if (PEERS && !BENCH_ISOLATED) {
  const namespace = process.getuid?.() === 0 ? "--net" : "-rn";
  const again = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", "npx", "jiti", ...process.argv.slice(1)];
  const { status, error } = spawnSync("unshare", [namespace, ...again], {
    stdio: "inherit",
    env: { ...process.env, BENCH_ISOLATED: "1" },
  });
  if (error) console.error("Racing the peers needs Linux, with `unshare` and `ip`.");
  process.exit(status ?? 1);
}

const { approved, asking, versions } = fieldOf(PEERS);
const isChosen = ({ family, name }: Contestant): boolean =>
  family === "ours" || (ONLY?.split(",").some((start) => name.startsWith(start)) ?? true);
const field = { approved: approved.filter(isChosen), asking: asking.filter(isChosen) };

const machine = `Node ${process.version} on ${process.platform} ${process.arch}, with ${cpus().length} cores of ${cpus()[0]?.model}`;
console.log(`Measured with ${[machine, ...versions].join("; ")}.`);

progress("Starting each agent once, to fill its caches");
for (const contestant of field.approved)
  await runHeat(contestant, { script: () => [] }).catch((error) => reportFailure(contestant.name, error));

const targets: Target[] = [];
for (const [name, measure] of Object.entries(CASES)) {
  if (!wanted.includes(name)) continue;
  progress(name);
  try {
    const report = await measure(field);
    console.log(`\n<!-- ${name} -->\n${report.tables.join("\n\n")}`);
    targets.push(...(report.targets ?? []));
  } catch (error) {
    reportFailure(name, error);
  }
}
if (targets.length > 0) console.log(`\n<!-- targets -->\n${targetTable(targets)}`);
progress("Finished");
