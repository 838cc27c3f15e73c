import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { OURS } from "./contestants.ts";
import { type Heat, type Outcome, runHeat } from "./heat.ts";
import { times } from "./model.ts";
import { progress, repeat } from "./rounds.ts";
import { median, milliseconds, type Report, seconds, table, whole } from "./table.ts";

const PROJECT = fileURLToPath(new URL("..", import.meta.url));
const CHECKS = ["npm test -- test/schema test/schedule", "npm run lint", "npm run typecheck"];

function timesOf({ batches }: Outcome): number[] {
  const failure = batches.flatMap(({ results }) => results).find(({ isError }) => isError);
  if (failure) throw new Error(`A check failed: ${failure.text}`);
  return batches.map(({ ms }) => ms);
}

/** Some of this project's tests, its linter and its type checker, overlapping, in a copy of the checkout. */
export async function measureSandbox(): Promise<Report> {
  const { root } = await runHeat(OURS, { script: () => [] });
  const copy = 'git ls-files -z | xargs -0 cp --parents -t "$0" && cp -a node_modules "$0"';
  execFileSync("sh", ["-c", copy, root], { cwd: PROJECT });
  const script: Heat["script"] = ({ shell }) => [CHECKS.map((command) => shell(command, "read"))];
  const measure = async (mode: string): Promise<number> => {
    progress(`  --sandbox ${mode}`);
    return timesOf(await runHeat(OURS, { args: ["--sandbox", mode], script }, root))[0] ?? Number.NaN;
  };
  // The first run of each kind fills its caches, and is not counted.
  for (const mode of ["trust", "auto"]) await measure(mode);
  const rounds = await repeat(3, async () => ({ outside: await measure("trust"), inside: await measure("auto") }));
  const [outside, inside] = [median(rounds.map((it) => it.outside)), median(rounds.map((it) => it.inside))];
  const row = ["Some of this project's tests, its linter and its type checker", seconds(outside), seconds(inside)];
  return {
    tables: [table(["Checks", "Outside the sandbox", "Inside it"], [row])],
    targets: [{ label: "Checks inside the sandbox over outside it", ratio: inside / outside, most: 1.15 }],
  };
}

export async function measureLargeRepository(): Promise<Report> {
  const [small, large] = [await checksAmong(100), await checksAmong(200_000)];
  const rows = [small, large].map(({ count, first, later }) => [
    whole(count),
    milliseconds(first),
    milliseconds(later),
  ]);
  return {
    tables: [table(["Files in the repository", "The first check", "Later checks"], rows)],
    targets: [{ label: "Later checks among 200,000 files over 100", ratio: large.later / small.later, most: 5 }],
  };
}

/** Runs a check that does nothing, eleven times, each after an edit. Every file is committed, and so is a secret. */
async function checksAmong(count: number): Promise<{ count: number; first: number; later: number }> {
  progress(`  a repository of ${whole(count)} files`);
  const { root, git } = await runHeat(OURS, { files: { ".env": "KEY=1\n" }, script: () => [] });
  for (let n = 0; n < count; n++) {
    const folder = join(root, `d${Math.floor(n / 1000)}`, `e${Math.floor(n / 10) % 100}`);
    if (n % 10 === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `f${n}.ts`), `export const value = ${n % 100};\n`);
  }
  git("add", "-A");
  git("commit", "-qm", "files");
  const script: Heat["script"] = ({ shell, write }) =>
    times(11, (n) => [[write(`d0/new${n}.ts`, "")], [shell("/bin/true", "read")]]).flat();
  const checks = timesOf(await runHeat(OURS, { script }, root)).filter((_, index) => index % 2 === 1);
  return { count, first: checks[0] ?? Number.NaN, later: median(checks.slice(1)) };
}
