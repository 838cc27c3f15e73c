import { once } from "node:events";
import { createInterface } from "node:readline";
import { codeOf } from "../../../src/contract/errors.ts";
import { keepStart } from "../../../src/contract/text.ts";
import { nearestRepository } from "../../../src/workspace/project.ts";
import { startRipgrep } from "../../process/find-program.ts";

interface SearchOptions {
  readonly folder: string;
  /** `.`, or a file in the folder. */
  readonly target: string;
  readonly pattern?: string;
  /** The glob only saves ripgrep some work. The caller still has to filter the results. */
  readonly glob?: string;
  readonly encoding?: string;
  /** How many lines to show before and after each match. */
  readonly context?: number;
  /** A longer line is cut down to this many characters around its first match. */
  readonly maxLineLength?: number;
}

/** Something that kept a search from being complete. */
type SearchGap =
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
    const chunks = child.stdout.setEncoding("latin1");
    yield* search.pattern ? parseMatches(chunks, search.maxLineLength ?? EXCERPT_LENGTH) : parseFiles(chunks);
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
  if (!nearestRepository(folder)) args.push("--no-require-git");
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

/** Adds the pattern's decomposed form, as macOS stores Hangul, unless a class or a repeat would then split a letter. */
function formsOf(pattern: string, encoding: string | undefined): string[] {
  const isSafe = !encoding && !/\[[^\]]*\P{ASCII}|\P{ASCII}[*+?{]/u.test(pattern);
  const decomposed = pattern.normalize("NFD");
  return isSafe && decomposed !== pattern ? [pattern, `(?:${decomposed})(?:$|[^\\x{1160}-\\x{11ff}])`] : [pattern];
}

/** One thing that ripgrep found. The path is relative to the folder that it ran in. */
export type SearchHit =
  | { readonly kind: "file"; readonly path: string }
  /** The file matches, but holds a NUL byte, so ripgrep prints no more of its lines. */
  | { readonly kind: "binary"; readonly path: string }
  /** A `context` line does not match, but lies near a line that does. */
  | { readonly kind: "line" | "context"; readonly path: string; readonly number: number; readonly text: string };

const EXCERPT_LENGTH = 400;
const LENGTH_BEFORE_MATCH = 100;

const LINE_HEAD = /^\.\/([^\0]*)\0(\d+)(?::(\d+):|-)/;
const BINARY_NOTICE = /^\.\/([^\0]*?): binary file matches \(found "\\0" byte around offset \d+\)\n(?=\.\/|$)/;

/** Parses the output of `--files --null`. */
async function* parseFiles(chunks: AsyncIterable<string>): AsyncGenerator<SearchHit> {
  let rest = "";
  for await (const chunk of chunks) {
    const paths = (rest + chunk).split("\0");
    rest = paths.pop() ?? "";
    for (const path of paths) yield { kind: "file", path: decode(path.slice("./".length)) };
  }
}

/**
 * Parses the output of `--null --line-number --column`. The chunks are Latin-1, one character for each byte, because
 * columns count bytes. However long a line is, only the part around its match is held in memory.
 */
async function* parseMatches(chunks: AsyncIterable<string>, maxLength: number): AsyncGenerator<SearchHit> {
  // This many bytes on each side of a match always hold more characters than an excerpt needs.
  const windowBytes = 4 * (maxLength + 2);
  let rest = "";
  /** The line whose end has not arrived yet: what ripgrep printed ahead of it, and the bytes around its match. */
  let head: RegExpExecArray | null = null;
  let [window, bytesSeen] = ["", 0];
  for await (const chunk of chunks) {
    rest += chunk;
    while (rest !== "") {
      if (!head) {
        const notice = BINARY_NOTICE.exec(rest);
        const start = notice ?? LINE_HEAD.exec(rest);
        if (!start) break;
        rest = rest.slice(start[0].length);
        if (notice) yield { kind: "binary", path: decode(notice[1] ?? "") };
        else [head, window, bytesSeen] = [start, "", 0];
        continue;
      }
      const [, path = "", number, column] = head;
      const matchAt = Number(column ?? 1) - 1;
      const end = rest.indexOf("\n");
      const piece = end < 0 ? rest : rest.slice(0, end);
      const matchInPiece = matchAt - bytesSeen;
      window += piece.slice(Math.max(0, matchInPiece - windowBytes), Math.max(0, matchInPiece + windowBytes));
      bytesSeen += piece.length;
      rest = rest.slice(piece.length + 1);
      if (end < 0) break;
      const text = excerptOf(window.replace(/\r$/, ""), Math.min(matchAt, windowBytes), maxLength);
      yield { kind: column ? "line" : "context", path: decode(path), number: Number(number), text };
      head = null;
    }
  }
}

function excerptOf(window: string, matchAt: number, maxLength: number): string {
  const whole = decode(window);
  if (whole.length <= maxLength) return whole;
  const characters = [...whole];
  const matchIndex = [...decode(window.slice(0, matchAt))].length;
  const start = Math.max(0, Math.min(matchIndex - LENGTH_BEFORE_MATCH, characters.length - maxLength));
  const end = start + maxLength;
  return `${start > 0 ? "[…] " : ""}${characters.slice(start, end).join("")}${end < characters.length ? " […]" : ""}`;
}

const decode = (bytes: string): string => Buffer.from(bytes, "latin1").toString();
