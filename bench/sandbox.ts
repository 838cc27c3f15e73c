import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { OURS } from "./contestants.ts";
import { type Outcome, runHeat } from "./heat.ts";
import { times } from "./races.ts";
import { medianOf } from "./scale.ts";
import { type Figure, median } from "./table.ts";

const PROJECT = fileURLToPath(new URL("..", import.meta.url));
const CHECKS = ["npm test -- test/view test/schema test/schedule", "npm run lint", "npm run typecheck"];

function timesOf({ batches }: Outcome): number[] {
  const failure = batches.flatMap(({ results }) => results).find(({ isError }) => isError);
  if (failure) throw new Error(`A check failed: ${failure.text}`);
  return batches.map(({ ms }) => ms);
}

/** Some of this project's tests, its linter and its type checker, overlapping, in a copy of the checkout. */
export async function measureChecks(): Promise<Figure[]> {
  const { root } = await runHeat(OURS, { replies: () => [] });
  execFileSync("sh", ["-c", 'git ls-files -z | xargs -0 cp --parents -t "$0" && cp -a node_modules "$0"', root], {
    cwd: PROJECT,
  });
  const measure = async (mode: string): Promise<number> => {
    const outcome = await runHeat(
      OURS,
      { args: ["--sandbox", mode], replies: ({ shell }) => [{ calls: CHECKS.map((it) => shell(it, "read")) }] },
      root,
    );
    return timesOf(outcome)[0] ?? Number.NaN;
  };
  for (const mode of ["trust", "auto"]) await measure(mode);
  return medianOf(5, async () => {
    const [outside, inside] = [await measure("trust"), await measure("auto")];
    return [
      { label: "Tests, lint and type check outside the sandbox", value: outside, unit: "ms" },
      { label: "The same inside it", value: inside, unit: "ms" },
    ];
  });
}

/** A check that does nothing, eleven times, each after an edit. Every file is committed, and so is a secret. */
export async function measureLargeRepository(): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const count of [100, 200_000]) {
    const { root, git } = await runHeat(OURS, { files: { ".env": "KEY=1\n" }, replies: () => [] });
    for (let n = 0; n < count; n++) {
      const folder = join(root, `d${Math.floor(n / 1000)}`, `e${Math.floor(n / 10) % 100}`);
      if (n % 10 === 0) mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, `f${n}.ts`), `export const value = ${n % 100};\n`);
    }
    git("add", "-A");
    git("-c", "gc.auto=0", "commit", "-qm", "files");
    const replies: Parameters<typeof runHeat>[1]["replies"] = ({ shell, write }) =>
      times(11, (n) => [{ calls: [write(`d0/new${n}.ts`, "")] }, { calls: [shell("/bin/true", "read")] }]).flat();
    const [first = Number.NaN, ...later] = timesOf(await runHeat(OURS, { replies }, root)).filter(
      (_, index) => index % 2,
    );
    figures.push(
      { label: `The first check among ${count} files`, value: first, unit: "ms" },
      { label: `Later checks among ${count} files`, value: median(later), unit: "ms" },
    );
  }
  return figures;
}
