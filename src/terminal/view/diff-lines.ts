import { diffArrays } from "diff";
import { maxOf, sumOf } from "../../contract/collections.ts";
import { countLines } from "../../workspace/diff.ts";
import { formatNumber } from "../text/format.ts";
import { clip } from "../text/layout.ts";
import { dim, type Line, type Span, type Style, spaces, span, spelledOut, widthOf } from "../text/line.ts";
import { languageOf, syntaxPieces } from "../text/syntax.ts";
import { textEnd, textStart } from "../text/visible.ts";
import { allLines, lazily, type Part, wrapBehind } from "./scroll.ts";

interface Diff {
  /** The file's name, which tells its language. */
  readonly path: string;
  /** Unified hunks, each opening with `@@`. */
  readonly hunks: string;
}

/** One line of a diff. A `note` is not a line of the file, but the gap between two hunks or a remark. */
interface Row {
  readonly sign: "+" | "-" | " " | "note";
  readonly number?: number;
  text: string;
  /** The text in its syntax colours. */
  pieces?: readonly Span[];
  /** The stretches of the text that the line's other version does not have. */
  changed?: readonly (readonly [start: number, end: number])[];
}

const SIGNS = { "+": span("+", "good", "added"), "-": span("-", "bad", "removed"), " ": spaces(1), note: spaces(1) };

const GAP: Row = { sign: "note", text: "…" };
/** Words are compared only in lines up to this length, and only until this many of them differ. */
const MAX_COMPARED_LENGTH = 1000;
const MAX_CHANGED_WORDS = 40;
/** A removed line is compared with this many of the added lines that follow. */
const MAX_CANDIDATES = 4;

/** Draws a whole diff. No character is left out, and the margin shows whether a row continues a line. */
export function diffLines({ path, hunks }: Diff, width: number): Part[] {
  const rows = rowsOf(hunks);
  if (rows.length === 0) return [[dim("│ no lines change")]];
  const digits = digitsOf(rows);
  return lazily(rows, { lengthOf: ({ text }) => text.length, width: width - digits - 4 }, (stretch) => {
    decorate(stretch, path);
    return wrappedRows(stretch, digits, width);
  });
}

/** The signs have a column of their own, so that the rest of a wrapped line cannot pass for a change. */
function wrappedRows(rows: readonly Row[], digits: number, width: number): Part[] {
  const continued = [spaces(digits), dim(" ┆  ")];
  return rows.flatMap((row) => wrapBehind(textOf(row), width - digits - 4, marginOf(row, digits), continued));
}

/** Draws the start of a diff in at most `height` lines, with one line of context. `hidden` counts the changed lines left out. */
export function shortDiff({ path, hunks }: Diff, width: number, height: number): { lines: Line[]; hidden: number } {
  const isChange = (row: Row | undefined): boolean => row?.sign === "+" || row?.sign === "-";
  // There are at most seven other rows for each changed one, so these are enough to fill the height.
  const start = rowsOf(hunks, 8 * (height + 1));
  for (const row of start) row.text = textStart(row.text, MAX_COMPARED_LENGTH);
  decorate(start, path);
  const isNearChange = (_: Row, index: number): boolean =>
    start.slice(Math.max(0, index - 1), index + 2).some(isChange);
  const near = start.filter(isNearChange).filter((row) => isChange(row) || row.text.trim() !== "");
  const rows = (near.length > height ? start.filter(isChange) : near).slice(0, height);
  const { added, removed } = countLines(hunks);
  const hidden = added + removed - rows.filter(isChange).length;
  const digits = digitsOf(rows);
  const wrapped = allLines(wrappedRows(rows, digits, width));
  if (wrapped.length <= height) return { lines: wrapped, hidden };
  const cut = (row: Row): Line => [...marginOf(row, digits), ...textOf(fromFirstChange(row, width - digits - 4))];
  return { lines: rows.map((row) => clip(cut(row), width)), hidden };
}

/** If a row's first changed word would be out of sight, this drops the start of the row. */
function fromFirstChange(row: Row, width: number): Row {
  const [[start = 0] = []] = row.changed ?? [];
  if (widthOf(span(row.text.slice(0, start)).text) < width * 0.8) return row;
  const lead = `…${textEnd(row.text.slice(0, start), Math.floor(width / 6))}`;
  const changed = row.changed?.map(([from, to]) => [from - start + lead.length, to - start + lead.length] as const);
  return { ...row, text: lead + row.text.slice(start), pieces: undefined, changed };
}

/** The changed lines of these diffs, as in `+12 -3`. */
export function countSpans(diffs: readonly { hunks?: string }[]): Line {
  const counts = diffs.map(({ hunks = "" }) => countLines(hunks));
  const [added, removed] = [sumOf(counts, (count) => count.added), sumOf(counts, (count) => count.removed)];
  return [span(`+${formatNumber(added)}`, "good"), span(` -${formatNumber(removed)}`, "bad")];
}

function rowsOf(hunks: string, limit?: number): Row[] {
  const rows: Row[] = [];
  let [before, after] = [0, 0];
  // In a file with Windows line ends, a mark on every line would hide the change. It is shown where the ends differ.
  const isAllCrlf = !/\n[-+ ](?:[^\n]*[^\r\n])?(?:\n(?!\\)|$)/.test(hunks);
  for (const line of hunks.split("\n", limit)) {
    const text = line.slice(1, isAllCrlf && line.endsWith("\r") ? -1 : undefined);
    const header = line[0] === "@" && /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (header) {
      [before, after] = [Number(header[1]), Number(header[2])];
      if (rows.length > 0) rows.push(GAP);
    } else if (line[0] === "+") rows.push({ sign: "+", number: after++, text });
    else if (line[0] === "-") rows.push({ sign: "-", number: before++, text });
    else if (line[0] === " ") {
      rows.push({ sign: " ", number: after++, text });
      before++;
    } else if (line) rows.push({ sign: "note", text: line });
  }
  return rows;
}

/** Adds syntax colours and marks changed words. */
function decorate(rows: readonly Row[], path: string): void {
  const hunks: Row[][] = [[]];
  for (const row of rows) {
    if (row.text === GAP.text && row.sign === "note") hunks.push([]);
    else if (row.sign !== "note") hunks.at(-1)?.push(row);
  }
  for (const hunk of hunks) {
    // Each version is coloured by itself, since the two together are not code.
    for (const sign of ["-", "+"]) {
      if (!hunk.some((row) => row.sign === sign)) continue;
      const version = hunk.filter((row) => row.sign === sign || row.sign === " ");
      const lines = version.map(({ text }) => text);
      const coloured = syntaxPieces(lines, languageOf(path));
      for (const [index, row] of version.entries()) row.pieces = coloured?.[index];
    }
    markWords(hunk);
  }
}

/** Pairs each removed line with the next added line that is mostly the same. */
function markWords(hunk: readonly Row[]): void {
  const signs = hunk.map(({ sign }) => sign).join("");
  for (const { index, 0: run } of signs.matchAll(/-+\+*/g)) {
    const rows = hunk.slice(index, index + run.length);
    const added = rows.filter(({ sign }) => sign === "+");
    const removed = rows.slice(0, rows.length - added.length);
    let next = 0;
    for (const [place, row] of removed.entries()) {
      // If as many lines were added as removed, each most likely replaces the one in its place.
      const [from, count] = removed.length === added.length ? [place, 1] : [next, MAX_CANDIDATES];
      next = from + 1 + added.slice(from, from + count).findIndex((candidate) => markIfAlike(row, candidate));
    }
  }
}

function markIfAlike(old: Row, next: Row): boolean {
  if (Math.max(old.text.length, next.text.length) > MAX_COMPARED_LENGTH) return false;
  const runs = diffArrays(wordsOf(old.text), wordsOf(next.text), { maxEditLength: MAX_CHANGED_WORDS }) ?? [];
  const shared = runs.flatMap(({ added, removed, value }) => (added || removed ? [] : value)).join("");
  const letters = (text: string): number => text.replace(/\s/g, "").length;
  if (runs.length === 0 || 2 * letters(shared) < Math.min(letters(old.text), letters(next.text))) return false;
  const stretches = (row: Row, other: "added" | "removed"): [number, number][] => {
    const found: [number, number][] = [];
    let at = 0;
    for (const run of runs.filter((it) => !it[other])) {
      const [start, last] = [at, found.at(-1)];
      at += run.value.join("").length;
      if (!run.added && !run.removed) continue;
      // Changed words with only a space between them read better as one stretch.
      if (last && row.text.slice(last[1], start).trim() === "") last[1] = at;
      else found.push([start, at]);
    }
    return found;
  };
  [old.changed, next.changed] = [stretches(old, "added"), stretches(next, "removed")];
  return true;
}

/** Signs outside ASCII stay together, so that no emoji is split. */
const wordsOf = (text: string): string[] => text.match(/[\p{L}\p{N}\p{M}_]+|\s+|[^\p{ASCII}\p{L}\p{N}\s]+|./gsu) ?? [];

const digitsOf = (rows: readonly Row[]): number => String(maxOf(rows, ({ number = 0 }) => number, 10)).length;

const marginOf = ({ number, sign }: Row, digits: number): Line => [
  dim(`${String(number ?? "").padStart(digits)} │ `),
  SIGNS[sign],
];

function textOf({ sign, text, pieces = [{ text, styles: [] }], changed = [] }: Row): Line {
  if (sign === "note") return [dim(text)];
  if (sign === " ") return spelledOut(pieces);
  const look = sign === "+" ? "added" : "removed";
  const blanksFrom = text.trimEnd().length;
  const line: Span[] = [];
  const cuts = [...changed.flat(), blanksFrom].sort((a, b) => a - b);
  let at = 0;
  for (const piece of pieces) {
    const pieceEnd = at + piece.text.length;
    for (const end of [...cuts.filter((cut) => cut < pieceEnd), pieceEnd]) {
      if (end <= at) continue;
      // Without tabs and trailing spaces shown, an edit that breaks a Makefile would look like no change.
      const part = at < blanksFrom ? text.slice(at, end) : text.slice(at, end).replaceAll(" ", "·");
      const isChanged = changed.some(([from, to]) => from <= at && at < to);
      const styles: Style[] = isChanged ? [`${look}Word`] : [...piece.styles, look];
      line.push(span(part.replaceAll("\t", "→   "), ...styles));
      at = end;
    }
  }
  return line;
}
