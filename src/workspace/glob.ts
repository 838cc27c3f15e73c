import picomatch from "picomatch";

const MAX_GLOB_LENGTH = 10_000;

/** Given the offsets at which the steps so far can end, in rising order, a step gives those at which it can end. */
type MatchStep<Subject> = (subject: Subject, offsets: readonly number[]) => number[];

/**
 * Compiles globs into a test of whether a path matches any of them. It knows `*`, `?`, `**`, `[a-z]`, `{a,b}`, `{1..3}`
 * and backslash escapes. Wildcards match hidden files, and parentheses are literal, as in `app/(auth)/*.tsx`.
 *
 * A regular expression would backtrack, and take hours over `*a*a*a*a*a*b`. This follows every way of matching at
 * once, so its time is at most the length of the glob times that of the path. It throws if a glob is past a limit.
 */
export function globMatcher(globs: readonly string[], { ignoreCase = false } = {}): (path: string) => boolean {
  const fold = (text: string): string => (ignoreCase ? text.toLowerCase() : text);
  const patterns = globs.flatMap((glob) => alternativesOf(fold(glob))).map(compilePath);
  return (path) => {
    const segments = fold(path).split("/");
    return path !== "." && patterns.some((steps) => matches(steps, segments));
  };
}

/** The patterns without braces that a glob stands for. It throws if the glob is past a limit. */
export function alternativesOf(glob: string): string[] {
  if (glob.length > MAX_GLOB_LENGTH) throw new Error("A glob may have at most 10,000 characters. Use a shorter one.");
  return expandBraces(glob);
}

/** Splits a glob into the plain path that it starts with, and the rest from the first segment with a wildcard. */
export function splitGlob(glob: string): { base: string; rest: string } {
  const segments = glob.split("/");
  const found = segments.findIndex((segment) => /[*?]|\[.*\]|\{/.test(segment.replace(/\\./gs, "_")));
  const plain = found < 0 ? segments : segments.slice(0, found);
  const base = plain.join("/").replace(/\\(.)/gs, "$1") || (glob.startsWith("/") ? "/" : "");
  return { base, rest: segments.slice(plain.length).join("/") };
}

function matches<Subject extends { length: number }>(steps: readonly MatchStep<Subject>[], subject: Subject): boolean {
  let offsets = [0];
  for (const step of steps) {
    offsets = step(subject, offsets);
    if (offsets.length === 0) return false;
  }
  return offsets.at(-1) === subject.length;
}

/** This is `*` among the characters of a name, and `**` among the segments of a path. */
const anyRun: MatchStep<{ length: number }> = ({ length }, [first = length]) => {
  const offsets: number[] = [];
  for (let offset = first; offset <= length; offset++) offsets.push(offset);
  return offsets;
};

function compilePath(pattern: string): MatchStep<readonly string[]>[] {
  const segments = pattern
    // `**.md` is a common way to write `**/*.md`.
    .replace(/(?<=^|\/)\*\*(?=\.)/g, "**/*")
    .split("/")
    .filter((segment, index) => segment !== "." && (segment !== "" || index === 0))
    .filter((segment, index, all) => segment !== "**" || all[index - 1] !== "**");
  // `docs/**` matches `docs` itself, but `*/**` does not match the files at the top.
  if (segments.at(-1) === "**" && segments.at(-2)?.endsWith("*")) segments.push("*");
  return segments.map((segment) => {
    if (segment === "**") return anyRun;
    const steps = compileName(segment);
    return (names, offsets) =>
      offsets.filter((at) => at < names.length && matches(steps, names[at] ?? "")).map((at) => at + 1);
  });
}

/** A run of stars, a class, an escaped character, a run of plain text, or any other single character. */
const NAME_PART = /\*+|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]\\[]|\[(?!:\w+:\])){0,200}\]|\\.|[^*?[\\]+|./gsu;

function compileName(pattern: string): MatchStep<string>[] {
  return (pattern.match(NAME_PART) ?? []).map((part) => {
    if (part.startsWith("*")) return anyRun;
    if (part === "?") return oneCharacter(() => true);
    if (part.startsWith("[") && part.length > 2) return characterClass(part);
    return literal(part.replace(/^\\(?=.)/s, ""));
  });
}

const literal =
  (text: string): MatchStep<string> =>
  (name, offsets) =>
    offsets.filter((at) => name.startsWith(text, at)).map((at) => at + text.length);

const oneCharacter =
  (accepts: (character: string) => boolean): MatchStep<string> =>
  (name, offsets) =>
    offsets.flatMap((at) => {
      const [character] = name.slice(at, at + 2);
      return character && accepts(character) ? at + character.length : [];
    });

/** `[id]` also matches itself, because web frameworks give files such names. */
function characterClass(text: string): MatchStep<string> {
  let inClass: RegExp | undefined;
  const accepts = (character: string): boolean => {
    // The prefix keeps picomatch from giving a leading dot its special meaning.
    inClass ??= picomatch.makeRe(`_${text}`, { posix: true, literalBrackets: false });
    return inClass.test(`_${character}`);
  };
  const ways = [oneCharacter(accepts), literal(text)];
  return (name, offsets) => [...new Set(ways.flatMap((step) => step(name, offsets)))].sort((a, b) => a - b);
}

/** Whether a text is these pieces in order, with any text between each and the next. */
export function matchesPieces([first = "", ...rest]: readonly string[], text: string): boolean {
  const last = rest.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const piece of rest) {
    const found = text.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return text.length - last.length >= at && text.endsWith(last);
}

const MAX_ALTERNATIVES = 1000;
const MAX_EXPANDED_LENGTH = 100_000;

/** Turns `*.{ts,js}` into `*.ts` and `*.js`, and `{1..3}` into three globs. Any other brace is plain text. */
export function expandBraces(glob: string): string[] {
  const done: string[] = [];
  const pending = [glob];
  let length = glob.length;
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const group = firstGroupIn(next);
    if (!group) {
      done.push(next);
      continue;
    }
    length -= next.length;
    for (const choice of group.choices) {
      const expanded = next.slice(0, group.start) + choice + next.slice(group.end);
      length += expanded.length;
      if (pending.push(expanded) + done.length > MAX_ALTERNATIVES || length > MAX_EXPANDED_LENGTH) {
        throw new Error(
          "The braces of a glob may stand for at most 1,000 patterns, of 100,000 characters in all. Use fewer, or a *.",
        );
      }
    }
  }
  return done;
}

/** Finds the first outermost group. Expanding an inner group first would repeat its siblings. */
function firstGroupIn(glob: string): { start: number; end: number; choices: string[] } | undefined {
  // For each brace that is open: its offset, and then those of its commas.
  const open: number[][] = [];
  let group: ReturnType<typeof firstGroupIn>;
  for (const { 0: character, index } of glob.matchAll(/\\.|[{},]/gs)) {
    if (character === "{") open.push([index]);
    if (character === ",") open.at(-1)?.push(index);
    const marks = character === "}" ? open.pop() : undefined;
    if (!marks) continue;
    const parts = marks.map((mark, nth) => glob.slice(mark + 1, marks[nth + 1] ?? index));
    const choices = parts.length > 1 ? parts : rangeOf(parts[0] ?? "");
    if (choices) group = { start: marks[0] ?? 0, end: index + 1, choices };
    if (group && open.length === 0) break;
  }
  return group;
}

/** `1..12`, `01..12` or `a..f`. A range that is too long is cut just past the limit, for the caller to refuse. */
function rangeOf(text: string): string[] | undefined {
  const [, from = "", to = ""] = /^(\d+)\.\.(\d+)$/.exec(text) ?? /^([a-z])\.\.([a-z])$/i.exec(text) ?? [];
  if (!from) return undefined;
  const isNumeric = /\d/.test(from);
  const ends = [from, to].map((end) => (isNumeric ? Number(end) : end.charCodeAt(0)));
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  return Array.from({ length: Math.min(high - low, MAX_ALTERNATIVES) + 1 }, (_, index) =>
    isNumeric
      ? String(low + index).padStart(from.startsWith("0") ? from.length : 0, "0")
      : String.fromCharCode(low + index),
  );
}
