import { checkEditableSize } from "../../../src/workspace/files.ts";
import { lineNumbersHint } from "./line-numbers.ts";

const MAX_LINES_NAMED = 10;
/** An ambiguous edit is refused without finding every match, of which a large file may have millions. */
const MAX_MATCHES_COUNTED = 1000;
const PIECES_PER_JOIN = 4096;

/** Replaces text whatever its line ends. The new text takes the line ends of what it replaces. */
export function replaceText(
  text: string,
  oldText: string,
  newText: string,
  { all, through, insert, name }: { all: boolean; through?: string; insert?: "before" | "after"; name: string },
): { text: string; places: string } {
  if (through && all) throw new Error("through cannot be combined with replace_all.");
  const plain = withLineFeeds(text);
  const typed = withLineFeeds(oldText);
  const starts: number[] = [];
  for (const [start] of matchesOf(plain, typed, all)) if (starts.push(start) > MAX_MATCHES_COUNTED) break;
  if (starts.length === 0) throw new Error(`old_text is not in ${name}. ${hint(plain, typed)}`);
  if (starts.length > 1 && !all) {
    const count = starts.length > MAX_MATCHES_COUNTED ? "more than 1,000" : starts.length;
    const places = linesOf(plain, starts, starts.length > MAX_MATCHES_COUNTED ? Infinity : starts.length);
    throw new Error(
      `old_text matches ${count} places in ${name} (${places}). Add surrounding text, or set replace_all.`,
    );
  }

  const lines = withLineFeeds(newText).split("\n");
  const offsetOf = offsetsIn(text);
  const endAfter = lineEndsIn(text);
  // Millions of small strings take far more memory than their text, so they are joined as they come.
  const joined: string[] = [];
  const pieces: string[] = [];
  let span = "";
  let [copied, length, count] = [0, 0, 0];
  for (const [start, anchorEnd] of matchesOf(plain, typed, all)) {
    const end = through ? endOfNext(plain, withLineFeeds(through), anchorEnd, name) : anchorEnd;
    if (through) span = ` through ${linesOf(plain, [end - 1])}`;
    const [from, to] = [offsetOf(insert === "after" ? end : start), offsetOf(insert === "before" ? start : end)];
    const ends = lines.length === 1 ? [] : (text.slice(from, to).match(/\r?\n/g) ?? [endAfter(to)]);
    const piece =
      text.slice(copied, from) + lines.reduce((sum, line, index) => sum + (ends[index - 1] ?? ends.at(-1)) + line);
    length += piece.length;
    checkEditableSize(length, name);
    if (pieces.push(piece) === PIECES_PER_JOIN) joined.push(pieces.splice(0).join(""));
    copied = to;
    count++;
  }
  return { text: [...joined, ...pieces, text.slice(copied)].join(""), places: linesOf(plain, starts, count) + span };
}

function endOfNext(text: string, wanted: string, from: number, name: string): number {
  for (const [, end] of matchesOf(text.slice(from), wanted, true)) return from + end;
  throw new Error(`through is not in ${name} after old_text. Read the file, and copy the text exactly.`);
}

/** A final consonant or an accent that belongs to the letter before it. */
const CONTINUES_LETTER = /[\u1160-\u11ff]|[\u0300-\u036f]|\u3099|\u309a/;

/**
 * Yields the matches in order. With `apart`, matches do not overlap. Hangul from macOS may be stored decomposed and
 * still look the same, so every Unicode form is searched, and a match must end on a whole letter.
 */
function* matchesOf(text: string, typed: string, apart: boolean): Generator<[start: number, end: number]> {
  const find = (form: string, from: number): number => {
    let at = text.indexOf(form, from);
    while (at >= 0 && CONTINUES_LETTER.test(text[at + form.length] ?? "")) at = text.indexOf(form, at + 1);
    return at < 0 ? Infinity : at;
  };
  const forms = new Set([typed, typed.normalize("NFC"), typed.normalize("NFD")]);
  const cursors = [...forms].map((form) => ({ form, at: find(form, 0) }));
  while (true) {
    const { form, at } = cursors.reduce((first, cursor) => (cursor.at < first.at ? cursor : first));
    if (at === Infinity) return;
    yield [at, at + form.length];
    const next = at + (apart ? form.length : 1);
    for (const cursor of cursors) if (cursor.at < next) cursor.at = find(cursor.form, next);
  }
}

/** Converts CRLF to LF a slice at a time, because replacing millions of line ends at once takes gigabytes. */
function withLineFeeds(text: string): string {
  if (!text.includes("\r\n")) return text;
  const slices: string[] = [];
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = text.indexOf("\n", start + 2 ** 16) + 1 || text.length;
    slices.push(text.slice(start, end).split("\r\n").join("\n"));
  }
  return slices.join("");
}

/** Maps offsets in the LF-only text to offsets in the real text. The offsets must be passed in ascending order. */
function offsetsIn(text: string): (offset: number) => number {
  let returns = 0;
  let next = text.indexOf("\r\n");
  return (offset) => {
    for (; next >= 0 && next < offset + returns; next = text.indexOf("\r\n", next + 2)) returns++;
    return offset + returns;
  };
}

/** Gives the line end (LF or CRLF) that follows an offset, or else the file's last one. Offsets must ascend. */
function lineEndsIn(text: string): (offset: number) => string {
  const last = text.lastIndexOf("\n");
  let next = -1;
  return (offset) => {
    if (next < offset) next = offset > last ? last : text.indexOf("\n", offset);
    return text[next - 1] === "\r" ? "\r\n" : "\n";
  };
}

/** Names the lines of the first few offsets. `total` is the number of matches, or Infinity if it is unknown. */
function linesOf(text: string, offsets: readonly number[], total = offsets.length): string {
  let line = 1;
  let next = text.indexOf("\n");
  const lines = offsets.slice(0, MAX_LINES_NAMED).map((offset) => {
    for (; next >= 0 && next < offset; next = text.indexOf("\n", next + 1)) line++;
    return line;
  });
  const others = total === Infinity ? "many" : total - lines.length;
  const more = others ? ` and ${others} more` : "";
  return `${lines.length === 1 ? "line" : "lines"} ${lines.join(", ")}${more}`;
}

function hint(text: string, needle: string): string {
  const aboutNumbers = lineNumbersHint(text, needle);
  if (aboutNumbers) return aboutNumbers;
  if (needle.includes("\n") && !text.includes("\n") && text.includes("\r"))
    return "Its lines end in \\r alone, so write them that way.";
  const firstLine = needle
    .split("\n")
    .find((line) => line.trim())
    ?.trim();
  const at = firstLine ? text.indexOf(firstLine) : -1;
  if (at < 0) return "Read the file, and copy the text exactly.";
  return `Its first line is at ${linesOf(text, [at])}, but the whitespace or what follows differs. Read that part, and copy it exactly.`;
}
