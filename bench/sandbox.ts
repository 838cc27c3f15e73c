import { execFileSync, spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { findProgram } from "../tools/process/find-program.ts";
import { OURS } from "./contestants.ts";
import { type Heat, type Outcome, runHeat } from "./heat.ts";
import { times } from "./model.ts";
import { repositoryOf } from "./repository.ts";
import { progress, repeat } from "./rounds.ts";
import { median, milliseconds, type Report, seconds, type Target, table, whole } from "./table.ts";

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

const functions = (make: (n: number) => string): string => times(400, make).join("\n");

/** Small projects without dependencies. `edit` gives the source file that changes between the build and the check. */
const PROJECTS = [
  {
    program: "go",
    command: "go test ./...",
    files: {
      "go.mod": "module a\n\ngo 1.19\n",
      "a_test.go": 'package a\n\nimport "testing"\n\nfunc TestA(t *testing.T) { Serve() }\n',
    },
    edit: (n: number) => ({
      "a.go": `package a\n\nimport "net/http"\n\nfunc Serve() any { return http.NewServeMux() }\n\nconst N = ${n}\n`,
    }),
  },
  {
    program: "cargo",
    command: "cargo test",
    files: {
      "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\nb = { path = "b" }\n',
      "b/Cargo.toml": '[package]\nname = "b"\nversion = "0.1.0"\nedition = "2021"\n',
      "b/src/lib.rs": functions((n) => `pub fn f${n}() -> String { (0..${n}).map(|i| format!("{i}")).collect() }`),
    },
    edit: (n: number) => ({ "src/lib.rs": `#[test]\nfn a() { assert!(b::f9().len() + ${n} > 0); }\n` }),
  },
  {
    program: "npm",
    command: "npm test",
    files: { "package.json": JSON.stringify({ scripts: { test: "node --test" } }) },
    edit: (n: number) => ({ "a.test.js": functions((i) => `require("node:test")("${i} ${n}", () => {});`) }),
  },
];

/** The first check of a project that the user has built: each run is a new agent with an empty private cache. */
export async function measureBuiltProjects(): Promise<Report> {
  const [rows, targets]: [string[][], Target[]] = [[], []];
  for (const { program, command, files, edit } of PROJECTS) {
    const label = `The first \`${command}\` over the same outside, without the sandbox's start`;
    if (!findProgram(program)) {
      targets.push({ label, ratio: Number.NaN, most: 1.2 });
      continue;
    }
    progress(`  ${command}`);
    const env = { PATH: process.env.PATH ?? "", RUSTUP_HOME: process.env.RUSTUP_HOME ?? join(homedir(), ".rustup") };
    const committed = { ...files, ".gitignore": "target\nCargo.lock\n" };
    const { root, home } = await runHeat(OURS, { committed, script: () => [] });
    let edits = 0;
    const measure = async (line: string, access: "read" | "write"): Promise<number> => {
      rmSync(join(home, ".cache/parallel-agent/sandbox"), { recursive: true, force: true });
      const heat: Heat = { env, files: edit(edits++), script: ({ shell }) => [[shell(line, access)]] };
      return timesOf(await runHeat(OURS, heat, root))[0] ?? Number.NaN;
    };
    await measure(command, "write");
    const rounds = await repeat(5, async () => {
      // The user's build is hours old, so Go renews the times of the entries that it uses.
      const backdate = ["-name", "*-[ad]", "-exec", "touch", "-d", "3 hours ago", "{}", "+"];
      spawnSync("find", [join(home, ".cache/go-build"), ...backdate]);
      const inside = await measure(command, "read");
      return { inside, outside: await measure(command, "write"), start: await measure("/bin/true", "read") };
    });
    const [outside = 0, inside = 0, start = 0] = (["outside", "inside", "start"] as const).map((key) =>
      median(rounds.map((round) => round[key])),
    );
    rows.push([`\`${command}\``, ...[outside, inside, start].map(milliseconds)]);
    targets.push({ label, ratio: (inside - start) / outside, most: 1.2 });
  }
  return {
    tables: [table(["After one edit", "Outside the sandbox", "The first check", "The sandbox's start"], rows)],
    targets,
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
    targets: [
      { label: "The first check among 200,000 files over 2 s", ratio: large.first / 2000, most: 1 },
      { label: "Later checks among 200,000 files over 100", ratio: large.later / small.later, most: 5 },
    ],
  };
}

/** Runs a check that does nothing, eleven times, each after an edit. Every file is committed, and so is a secret. */
async function checksAmong(count: number): Promise<{ count: number; first: number; later: number }> {
  const root = await repositoryOf(count, { files: { ".env": "KEY=1\n" } });
  const script: Heat["script"] = ({ shell, write }) =>
    times(11, (n) => [[write(`d0/new${n}.ts`, "")], [shell("/bin/true", "read")]]).flat();
  const checks = timesOf(await runHeat(OURS, { script }, root)).filter((_, index) => index % 2 === 1);
  return { count, first: checks[0] ?? Number.NaN, later: median(checks.slice(1)) };
}
