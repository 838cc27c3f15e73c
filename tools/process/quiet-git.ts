import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { shellQuoted } from "../../src/contract/text.ts";
import { pathOutsideProject } from "../../src/workspace/project.ts";
import { childEnvironment } from "./environment.ts";

/** A repository's config can name programs for git to run. These settings switch off all of them but the filters. */
const NO_PROGRAMS = [
  "core.fsmonitor=false",
  "core.hooksPath=/dev/null",
  "log.showSignature=false",
  ...["gpg", "gpg.openpgp", "gpg.x509", "gpg.ssh"].map((section) => `${section}.program=false`),
  "safe.bareRepository=explicit",
  "core.quotePath=false",
];
const LIMITS = { timeout: 10_000, maxBuffer: 2 ** 28 };

/** The variables under which git takes no lock, fetches nothing, and runs no hook and none of these filters. */
export function quietGitEnvironment(filters: readonly string[] = []): Record<string, string> {
  const filtersOff = filters.flatMap((name) =>
    ["clean", "smudge", "process", "required"].map((key) => `filter.${name}.${key}`),
  );
  return {
    GIT_OPTIONAL_LOCKS: "0",
    GIT_ALLOW_PROTOCOL: "none",
    GIT_CONFIG_PARAMETERS: [
      ...NO_PROGRAMS.map(shellQuoted),
      // Only `'key'=''` allows an "=" in the key, but git before 2.31 understands only `'key='`.
      ...filtersOff.map((key) => (key.includes("=") ? `${shellQuoted(key)}=''` : shellQuoted(`${key}=`))),
    ].join(" "),
  };
}

interface GitOptions {
  readonly input?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly filters?: readonly string[];
  readonly signal?: AbortSignal;
}

/**
 * Runs git for the agent itself. Returns its output, or undefined if it failed. Exit code 1 means "none found".
 * The first request waits for git, so this does without execa, which takes longer to load than git takes to run.
 */
export function quietGit(
  cwd: string,
  args: readonly string[],
  { input, env: added, filters, signal }: GitOptions = {},
): Promise<string | undefined> {
  const env = { ...childEnvironment(), PATH: pathOutsideProject(cwd), ...quietGitEnvironment(filters), ...added };
  return new Promise<string | undefined>((resolve) => {
    const { stdin } = execFile("git", args, { cwd, env, signal, ...LIMITS }, (error, stdout) =>
      resolve(!error || error.code === 1 ? stdout.replace(/\n$/, "") : undefined),
    );
    // Git may end without reading its input.
    stdin?.on("error", () => {}).end(input);
  }).catch(() => undefined);
}

/** Splits output whose records end in NUL characters. */
export const recordsOf = (output = ""): string[] => output.split("\0").filter(Boolean);

/** The names of the filters that git may run for a repository's own files. */
export async function filtersOf(folder: string): Promise<string[]> {
  const keys = await quietGit(folder, ["config", "-z", "--name-only", "--get-regexp", "^filter\\."]);
  if (keys === undefined && existsSync(join(folder, ".git")))
    throw new Error(`git cannot read the config of ${folder}.`);
  return [...new Set(recordsOf(keys).map((key) => key.slice("filter.".length, key.lastIndexOf("."))))];
}

/** The names of the filters of a repository and of its submodules, each of which has its own config. */
export async function filtersWithSubmodules(folder: string, depth = 0): Promise<string[]> {
  const [own, index] = await Promise.all([filtersOf(folder), quietGit(folder, ["ls-files", "-z", "--stage", ":/"])]);
  const submodules = [...(index ?? "").matchAll(/(?<=^|\0)160000 \w+ \d\t([^\0]*)/g)]
    .map(([, path = ""]) => join(folder, path))
    .filter((path) => existsSync(join(path, ".git")));
  if (submodules.length > 0 && depth >= 8) throw new Error(`The submodules of ${folder} are nested too deeply.`);
  for (const path of submodules) own.push(...(await filtersWithSubmodules(path, depth + 1)));
  return [...new Set(own)];
}
