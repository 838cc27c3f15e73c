const MOST_LINES_NAMED = 10;

/** Replaces text whatever its line ends. The new text takes the line ends of what it replaces. */
export function replaceText(
  text: string,
  oldText: string,
  newText: string,
  { all, name }: { all: boolean; name: string },
): { text: string; places: string } {
  const plain = withLineFeeds(text);
  const typed = withLineFeeds(oldText);
  const matches = matchesOf(plain, typed, all);
  if (matches.length === 0) throw new Error(`old_text is not in ${name}. ${hint(plain, typed)}`);
  const starts = matches.map(([start]) => start);
  const places = linesOf(plain, starts);
  if (starts.length > 1 && !all) {
    throw new Error(
      `old_text matches ${starts.length} places in ${name} (${places}). Add surrounding text, or set replace_all.`,
    );
  }

  const lines = withLineFeeds(newText).split("\n");
  const offsetOf = offsetsIn(text);
  const endAfter = lineEndsIn(text);
  let result = "";
  let copied = 0;
  for (const [start, end] of matches) {
    const [from, to] = [offsetOf(start), offsetOf(end)];
    const ends = text.slice(from, to).match(/\r?\n/g) ?? [endAfter(to)];
    result +=
      text.slice(copied, from) +
      lines.reduce((joined, line, index) => joined + (ends[index - 1] ?? ends.at(-1)) + line);
    copied = to;
  }
  return { text: result + text.slice(copied), places };
}

/** A final consonant or an accent that belongs to the letter before it. */
const CONTINUES_LETTER = /[\u1160-\u11ff]|[\u0300-\u036f]|\u3099|\u309a/;

/** Hangul that came from macOS may be stored decomposed and look the same, so every form counts, as whole letters. */
function matchesOf(text: string, typed: string, apart: boolean): [start: number, end: number][] {
  const found: [number, number][] = [];
  for (const form of new Set([typed, typed.normalize("NFC"), typed.normalize("NFD")])) {
    for (let at = text.indexOf(form); at >= 0; at = text.indexOf(form, at + (apart ? form.length : 1))) {
      if (!CONTINUES_LETTER.test(text[at + form.length] ?? "")) found.push([at, at + form.length]);
    }
  }
  let covered = 0;
  return found
    .sort((a, b) => a[0] - b[0])
    .filter(([start, end]) => {
      if (apart && start < covered) return false;
      covered = end;
      return true;
    });
}

const withLineFeeds = (text: string): string => text.replaceAll("\r\n", "\n");

/** Maps offsets in the text with line feeds alone to offsets in the real text. They must be asked for in order. */
function offsetsIn(text: string): (offset: number) => number {
  let returns = 0;
  let next = text.indexOf("\r\n");
  return (offset) => {
    for (; next >= 0 && next < offset + returns; next = text.indexOf("\r\n", next + 2)) returns++;
    return offset + returns;
  };
}

/** The end of the line that an offset is in; a last line without one goes by the line before. Also in order. */
function lineEndsIn(text: string): (offset: number) => string {
  const last = text.lastIndexOf("\n");
  let next = -1;
  return (offset) => {
    if (next < offset) next = offset > last ? last : text.indexOf("\n", offset);
    return text[next - 1] === "\r" ? "\r\n" : "\n";
  };
}

function linesOf(text: string, offsets: readonly number[]): string {
  let line = 1;
  let next = text.indexOf("\n");
  const lines = offsets.slice(0, MOST_LINES_NAMED).map((offset) => {
    for (; next >= 0 && next < offset; next = text.indexOf("\n", next + 1)) line++;
    return line;
  });
  const more = offsets.length > lines.length ? ` and ${offsets.length - lines.length} more` : "";
  return `${lines.length === 1 ? "line" : "lines"} ${lines.join(", ")}${more}`;
}

function hint(text: string, needle: string): string {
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
