import { diffArrays } from "diff";
import { codecFor, decodeWhole } from "./text.ts";

/** Finding the smallest diff takes time in the square of the lines that moved. Past this, they all count as replaced. */
const MAX_MOVED_LINES = 1500;
const CONTEXT_LINES = 3;

/** The old lines from `start` up to `end` give way to `lines`. */
interface Edit {
  readonly start: number;
  readonly end: number;
  readonly lines: readonly string[];
}

/** The hunks between two versions of a file in this encoding. Bytes that are not text stand as one line that says so. */
export async function hunksBetween(before: Buffer | undefined, after: Buffer, encoding?: string): Promise<string> {
  const codec = await codecFor("the file", encoding);
  const [old = "", next = ""] = [before, after].map((bytes) => {
    try {
      return bytes && decodeWhole(codec, bytes);
    } catch {
      return `(${bytes?.length} bytes that are not ${encoding ?? "UTF-8"} text)\n`;
    }
  });
  return unifiedHunks(old, next);
}

/** Returns the hunks of a unified diff, without the lines that name the file. */
export function unifiedHunks(before: string, after: string): string {
  const part = changedPart(before, after);
  const old = splitLines(part.old);
  const groups: Edit[][] = [];
  for (const edit of editsBetween(old, splitLines(part.next))) {
    const group = groups.at(-1);
    if (group && edit.start - (group.at(-1)?.end ?? 0) <= 2 * CONTEXT_LINES) group.push(edit);
    else groups.push([edit]);
  }

  const signed = (sign: string, lines: readonly string[]): string =>
    lines.map((line) => `${sign}${line}${line.endsWith("\n") ? "" : "\n\\ No newline at end of file\n"}`).join("");
  // An empty range is named by the line before it.
  const range = (start: number, count: number): string => `${part.linesBefore + start + Math.min(count, 1)},${count}`;
  let growth = 0;
  const hunks = groups.map((edits) => {
    const start = Math.max(0, (edits[0]?.start ?? 0) - CONTEXT_LINES);
    let [body, at, grown] = ["", start, 0];
    for (const edit of edits) {
      body += signed(" ", old.slice(at, edit.start)) + signed("-", old.slice(edit.start, edit.end));
      body += signed("+", edit.lines);
      at = edit.end;
      grown += edit.lines.length - (edit.end - edit.start);
    }
    const end = Math.min(old.length, at + CONTEXT_LINES);
    const header = `@@ -${range(start, end - start)} +${range(start + growth, end - start + grown)} @@\n`;
    growth += grown;
    return header + body + signed(" ", old.slice(at, end));
  });
  return hunks.join("").slice(0, -1);
}

/** How many lines some hunks add and remove. */
export function countLines(hunks: string): { added: number; removed: number } {
  return { added: hunks.match(/\n\+/g)?.length ?? 0, removed: hunks.match(/\n-/g)?.length ?? 0 };
}

/**
 * Takes what changed from `base` to `edited`, and makes the same changes to `other`, which also comes from `base`.
 * Where both changed the same lines, those of `other` stay, and the result is not `isClean`.
 * `partly` is `base` with only the changes that could be carried over.
 */
export function carryOver(
  base: string,
  edited: string,
  other: string,
): { text: string; partly: string; isClean: boolean } {
  const lines = splitLines(base);
  const kept = editsBetween(lines, splitLines(other));
  const wanted = editsBetween(lines, splitLines(edited));
  let next = 0;
  const keys = new Set(kept.map((edit) => JSON.stringify(edit)));
  const missing = wanted.filter((edit) => !keys.has(JSON.stringify(edit)));
  const carried = missing.filter(({ start, end }) => {
    while ((kept[next]?.end ?? Infinity) <= start) next++;
    return (kept[next]?.start ?? Infinity) >= end;
  });
  const shared = wanted.filter((edit) => keys.has(JSON.stringify(edit)));
  return {
    text: withEdits(lines, [...kept, ...carried]),
    partly: withEdits(lines, [...shared, ...carried]),
    isClean: carried.length === missing.length,
  };
}

function withEdits(lines: readonly string[], edits: readonly Edit[]): string {
  let [text, at] = ["", 0];
  for (const edit of edits.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    text += lines.slice(at, edit.start).join("") + edit.lines.join("");
    at = edit.end;
  }
  return text + lines.slice(at).join("");
}

/** Each line keeps its line end. */
const splitLines = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

function editsBetween(old: readonly string[], next: readonly string[]): Edit[] {
  // A line that only one side has cannot be matched. Without such lines, even a change to every other line is quick.
  const sharedWith = (lines: readonly string[], others: readonly string[]): { places: number[]; lines: string[] } => {
    const known = new Set(others);
    const places = [...lines.keys()].filter((place) => known.has(lines[place] ?? ""));
    return { places, lines: places.map((place) => lines[place] ?? "") };
  };
  const [left, right] = [sharedWith(old, next), sharedWith(next, old)];
  const runs = diffArrays(left.lines, right.lines, { maxEditLength: MAX_MOVED_LINES }) ?? [];

  const edits: Edit[] = [];
  let [oldAt, nextAt] = [0, 0];
  const match = (oldPlace: number, nextPlace: number): void => {
    if (oldPlace > oldAt || nextPlace > nextAt)
      edits.push({ start: oldAt, end: oldPlace, lines: next.slice(nextAt, nextPlace) });
    [oldAt, nextAt] = [oldPlace + 1, nextPlace + 1];
  };
  let [leftAt, rightAt] = [0, 0];
  for (const { added, removed, count } of runs) {
    for (let step = 0; step < count && !added && !removed; step++)
      match(left.places[leftAt + step] ?? 0, right.places[rightAt + step] ?? 0);
    if (!added) leftAt += count;
    if (!removed) rightAt += count;
  }
  match(old.length, next.length);
  return edits;
}

/** Removes the lines that both texts start and end with, except for some context, so that the diff has less to do. */
function changedPart(old: string, next: string): { old: string; next: string; linesBefore: number } {
  const shorter = Math.min(old.length, next.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old.charCodeAt(head) === next.charCodeAt(head)) head++;
  while (tail < shorter - head && old.charCodeAt(old.length - 1 - tail) === next.charCodeAt(next.length - 1 - tail))
    tail++;
  let [start, end] = [head + 1, old.length - tail];
  for (let line = 0; line <= CONTEXT_LINES; line++) {
    start = start < 2 ? 0 : old.lastIndexOf("\n", start - 2) + 1;
    end = old.indexOf("\n", end) + 1 || old.length;
  }
  let linesBefore = 0;
  for (let at = old.indexOf("\n"); at >= 0 && at < start; at = old.indexOf("\n", at + 1)) linesBefore++;
  return { old: old.slice(start, end), next: next.slice(start, next.length - (old.length - end)), linesBefore };
}
