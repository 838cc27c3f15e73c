import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";

export interface Search {
  readonly folder: string;
  /** `.`, or a file in the folder. */
  readonly target: string;
  readonly pattern?: string;
  /** Only a hint, to spare work: the caller filters. */
  readonly glob?: string;
  readonly encoding?: string;
}

const LONGEST_LINE = "400";

/** Yields each match as `number:text`, or each file if there is no pattern, in path order. Leaving the loop ends the search. */
export async function* ripgrep(search: Search, signal: AbortSignal): AsyncGenerator<{ path: string; line?: string }> {
  const { rgPath } = await import("@vscode/ripgrep");
  const child = spawn(rgPath, argumentsFor(search), { cwd: search.folder, stdio: ["ignore", "pipe", "pipe"], signal });
  const closed = once(child, "close");
  closed.catch(() => {});
  let complaint = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    complaint = (complaint + text).slice(0, 1000);
  });
  try {
    let rest = "";
    for await (const text of child.stdout.setEncoding("utf8")) {
      const records = (rest + text).split(search.pattern ? "\n" : "\0");
      rest = records.pop() ?? "";
      for (const record of records) {
        const [path = "", ...line] = record.replace(/^\.\//, "").replace(/\r$/, "").split("\0");
        if (!search.pattern) yield { path };
        else if (line.length > 0) yield { path, line: line.join("") };
        else if (search.target !== ".") yield { path: search.target, line: " is binary, and matches" };
      }
    }
    await closed;
    // Files that cannot be opened are passed over in silence, so this is about the search itself.
    if (child.exitCode === 2 && complaint)
      throw new Error(`${complaint.replace(/^rg: /, "").trim()}\nCorrect the input and search again.`);
  } finally {
    child.kill();
  }
}

function argumentsFor({ folder, target, pattern, glob, encoding }: Search): string[] {
  const args = ["--no-config", "--no-messages", "--hidden", "--glob=!.git", "--sort=path", "--null"];
  // Within a repository this flag would bring in the .gitignore files above it too.
  if (!isInRepository(folder)) args.push("--no-require-git");
  const name = /^(?:[^!{}]*\/)?([\w*.{},-]+)$/.exec(glob ?? "")?.[1];
  if (name && !name.includes("**")) args.push(`--type-add=wanted:${name}`, "--type=wanted");
  if (encoding) args.push(`--encoding=${/^(cp|ms)-?949$/i.test(encoding) ? "euc-kr" : encoding}`);
  const matching = [
    "--with-filename",
    "--line-number",
    "--crlf",
    `--max-columns=${LONGEST_LINE}`,
    "--max-columns-preview",
  ];
  return [
    ...args,
    ...(pattern ? [...matching, ...formsOf(pattern, encoding).map((form) => `--regexp=${form}`)] : ["--files"]),
    "--",
    `./${target}`.replace(/^\.\/\.$/, "."),
  ];
}

function isInRepository(folder: string): boolean {
  return existsSync(join(folder, ".git")) || (folder !== dirname(folder) && isInRepository(dirname(folder)));
}

/** Also decomposed, as macOS stores Hangul, unless a class or a repeat would then apply to parts of a letter. */
function formsOf(pattern: string, encoding: string | undefined): string[] {
  const isSafe = !encoding && !/\[[^\]]*\P{ASCII}|\P{ASCII}[*+?{]/u.test(pattern);
  const decomposed = pattern.normalize("NFD");
  return isSafe && decomposed !== pattern ? [pattern, `(?:${decomposed})(?:$|[^\\x{1160}-\\x{11ff}])`] : [pattern];
}
