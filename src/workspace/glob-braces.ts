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
