/** One thing that ripgrep found. The path is relative to the folder that it ran in. */
export type SearchHit =
  | { readonly kind: "file"; readonly path: string }
  /** The file matches, but holds a NUL byte, so ripgrep prints no more of its lines. */
  | { readonly kind: "binary"; readonly path: string }
  /** A `context` line does not match, but lies near a line that does. */
  | { readonly kind: "line" | "context"; readonly path: string; readonly number: number; readonly text: string };

/** A longer line is cut down to this many characters around its first match. */
const EXCERPT_LENGTH = 400;
const LENGTH_BEFORE_MATCH = 100;
/** This many bytes on each side of a match always hold more characters than an excerpt needs. */
const WINDOW_BYTES = 4 * (EXCERPT_LENGTH + 2);

const LINE_HEAD = /^\.\/([^\0]*)\0(\d+)(?::(\d+):|-)/;
const BINARY_NOTICE = /^\.\/([^\0]*?): binary file matches \(found "\\0" byte around offset \d+\)\n(?=\.\/|$)/;

/** A line whose end has not arrived yet. */
interface PartialLine {
  readonly kind: "line" | "context";
  readonly path: string;
  readonly number: number;
  /** The offset of the match, and the number of the line's bytes that have arrived. */
  readonly matchAt: number;
  seen: number;
  /** The bytes around the match. */
  window: string;
}

/** Parses the output of `--files --null`. */
export async function* parseFiles(chunks: AsyncIterable<string>): AsyncGenerator<SearchHit> {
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
export async function* parseMatches(chunks: AsyncIterable<string>): AsyncGenerator<SearchHit> {
  let rest = "";
  let line: PartialLine | undefined;
  for await (const chunk of chunks) {
    rest += chunk;
    while (rest !== "") {
      if (!line) {
        const notice = BINARY_NOTICE.exec(rest);
        const [head, path = "", number, column] = notice ?? LINE_HEAD.exec(rest) ?? [];
        if (!head) break;
        rest = rest.slice(head.length);
        if (notice) yield { kind: "binary", path: decode(path) };
        else
          line = {
            kind: column ? "line" : "context",
            path: decode(path),
            number: Number(number),
            matchAt: Number(column ?? 1) - 1,
            seen: 0,
            window: "",
          };
        continue;
      }
      const end = rest.indexOf("\n");
      const piece = end < 0 ? rest : rest.slice(0, end);
      const matchInPiece = line.matchAt - line.seen;
      line.window += piece.slice(Math.max(0, matchInPiece - WINDOW_BYTES), Math.max(0, matchInPiece + WINDOW_BYTES));
      line.seen += piece.length;
      rest = rest.slice(piece.length + 1);
      if (end < 0) break;
      const text = excerptOf(line.window.replace(/\r$/, ""), Math.min(line.matchAt, WINDOW_BYTES));
      yield { kind: line.kind, path: line.path, number: line.number, text };
      line = undefined;
    }
  }
}

function excerptOf(window: string, matchAt: number): string {
  const whole = decode(window);
  if (whole.length <= EXCERPT_LENGTH) return whole;
  const characters = [...whole];
  const matchIndex = [...decode(window.slice(0, matchAt))].length;
  const start = Math.max(0, Math.min(matchIndex - LENGTH_BEFORE_MATCH, characters.length - EXCERPT_LENGTH));
  const end = start + EXCERPT_LENGTH;
  return `${start > 0 ? "[…] " : ""}${characters.slice(start, end).join("")}${end < characters.length ? " […]" : ""}`;
}

const decode = (bytes: string): string => Buffer.from(bytes, "latin1").toString();
