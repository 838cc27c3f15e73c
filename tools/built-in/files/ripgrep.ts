import { once } from "node:events";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { codeOf } from "../../../src/contract/errors.ts";
import { keepStart } from "../../../src/contract/shorten.ts";
import { startRipgrep } from "../../process/start-ripgrep.ts";
import { parseFiles, parseMatches, type SearchHit } from "./ripgrep-output.ts";

export interface SearchOptions {
  readonly folder: string;
  /** `.`, or a file in the folder. */
  readonly target: string;
  readonly pattern?: string;
  /** The glob only saves ripgrep some work. The caller still has to filter the results. */
  readonly glob?: string;
  readonly encoding?: string;
  /** How many lines to show before and after each match. */
  readonly context?: number;
}

/** Something that kept a search from being complete. */
export type SearchGap =
  | { readonly kind: "unreadable"; readonly path: string; readonly why: string }
  | { readonly kind: "died"; readonly why: string };

/** ripgrep reports each path that it cannot read on a line like this. Its other complaints are about the search itself. */
const PATH_ERROR = /^rg: (\.(?:\/.*?)?): (?:.*: )?([^:]*)$/;
const MAX_COMPLAINT_LENGTH = 1000;

/**
 * Yields each match, or each file if there is no pattern, in path order, and then the gaps in the search. Leaving the
 * loop ends the search.
 */
export async function* ripgrep(search: SearchOptions, signal: AbortSignal): AsyncGenerator<SearchHit | SearchGap> {
  const child = await startRipgrep(argumentsFor(search), { cwd: search.folder, signal });
  const closed = once(child, "close");
  closed.catch(() => {});
  await once(child, "spawn").catch((error) => {
    throw new Error(`Nothing was searched, because ripgrep could not start there (${codeOf(error)}).`);
  });
  const unreadable: SearchGap[] = [];
  let complaint = "";
  createInterface({ input: child.stderr }).on("line", (line) => {
    const [, path, why = ""] = PATH_ERROR.exec(line) ?? [];
    if (path) unreadable.push({ kind: "unreadable", path, why: why.replace(/ \(os error \d+\)$/, "") });
    else complaint = keepStart(`${complaint}${line.replace(/^rg: /, "")}\n`, MAX_COMPLAINT_LENGTH);
  });
  try {
    yield* (search.pattern ? parseMatches : parseFiles)(child.stdout.setEncoding("latin1"));
    await closed;
    const { exitCode, signalCode } = child;
    if (exitCode === 2 && unreadable.length === 0 && complaint)
      throw new Error(`${complaint.trim()}\nCorrect the input and search again.`);
    yield* unreadable;
    const hasFinished = exitCode === 0 || exitCode === 1 || (exitCode === 2 && unreadable.length > 0);
    if (!hasFinished) yield { kind: "died", why: signalCode ?? `exit code ${exitCode}` };
  } finally {
    child.kill();
  }
}

function argumentsFor({ folder, target, pattern, glob, encoding, context }: SearchOptions): string[] {
  const args = ["--no-config", "--no-ignore-messages", "--hidden", "--glob=!.git", "--sort=path", "--null"];
  // Within a repository this flag would bring in the .gitignore files above it too.
  if (!isInRepository(folder)) args.push("--no-require-git");
  // Only a file name that means the same to ripgrep as to us is passed on, such as `*.ts` or `*.{ts,tsx}`.
  const name = /^(?:[^!{}]*\/)?([\w*.-]+(?:\{\w+(?:,\w+)+\})?)$/.exec(glob ?? "")?.[1];
  if (name && !name.includes("**")) args.push(`--type-add=wanted:${name}`, "--type=wanted");
  if (encoding) args.push(`--encoding=${/^(cp|ms)-?949$/i.test(encoding) ? "euc-kr" : encoding}`);
  // Without --binary, ripgrep would pass over a file with a NUL byte in silence.
  const matching = ["--with-filename", "--line-number", "--column", "--crlf", "--binary"];
  if (context) matching.push(`--context=${context}`, "--no-context-separator");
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

/** Adds the pattern's decomposed form, as macOS stores Hangul, unless a class or a repeat would then split a letter. */
function formsOf(pattern: string, encoding: string | undefined): string[] {
  const isSafe = !encoding && !/\[[^\]]*\P{ASCII}|\P{ASCII}[*+?{]/u.test(pattern);
  const decomposed = pattern.normalize("NFD");
  return isSafe && decomposed !== pattern ? [pattern, `(?:${decomposed})(?:$|[^\\x{1160}-\\x{11ff}])`] : [pattern];
}
