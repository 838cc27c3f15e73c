import { codecFor, decodeWhole } from "./text.ts";

/** Finding the smallest diff takes time in the square of its size. Past this, the file is shown as replaced. */
const MAX_CHANGED_LINES = 2000;
const CONTEXT_LINES = 3;

/** Returns the hunks of a unified diff, without the lines that name the file. */
export async function hunksBetween(before: Buffer | undefined, after: Buffer, encoding?: string): Promise<string> {
  const [{ structuredPatch }, codec] = await Promise.all([import("diff"), codecFor("the file", encoding)]);
  const [wholeOld = "", wholeNext = ""] = [before, after].map((bytes) => {
    try {
      return bytes && decodeWhole(codec, bytes);
    } catch {
      return `(${bytes?.length} bytes that are not ${encoding ?? "UTF-8"} text)\n`;
    }
  });
  const { old, next, linesBefore } = changedPart(wholeOld, wholeNext);
  const patch = structuredPatch("", "", old, next, "", "", {
    context: CONTEXT_LINES,
    maxEditLength: MAX_CHANGED_LINES,
  });
  const linesIn = (text: string): string[] => (text === "" ? [] : text.replace(/\n$/, "").split("\n"));
  const signed = (sign: string, text: string): string[] => linesIn(text).map((line) => sign + line);
  const hunks = patch?.hunks ?? [{ oldStart: 1, newStart: 1, lines: [...signed("-", old), ...signed("+", next)] }];
  return hunks
    .map(({ oldStart, newStart, lines }) => {
      const count = (sign: string): number => lines.filter((line) => line[0] === sign || line[0] === " ").length;
      return `@@ -${linesBefore + oldStart},${count("-")} +${linesBefore + newStart},${count("+")} @@\n${lines.join("\n")}`;
    })
    .join("\n");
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
