import { codecFor, decodeWhole } from "./text.ts";

/** Finding the smallest diff takes time in the square of its size. Past this, the file is shown as replaced. */
const MOST_CHANGED_LINES = 2000;

/** Unified hunks, without the lines that name the file. */
export async function hunksBetween(before: Buffer | undefined, after: Buffer, encoding?: string): Promise<string> {
  const [{ structuredPatch }, codec] = await Promise.all([import("diff"), codecFor("the file", encoding)]);
  const [old = "", next = ""] = [before, after].map((bytes) => {
    try {
      return bytes && decodeWhole(codec, bytes);
    } catch {
      return `(${bytes?.length} bytes that are not ${encoding ?? "UTF-8"} text)\n`;
    }
  });
  const patch = structuredPatch("", "", old, next, "", "", { context: 3, maxEditLength: MOST_CHANGED_LINES });
  const signed = (sign: string, text: string): string[] =>
    text === ""
      ? []
      : text
          .replace(/\n$/, "")
          .split("\n")
          .map((line) => sign + line);
  const hunks = patch?.hunks ?? [{ oldStart: 1, newStart: 1, lines: [...signed("-", old), ...signed("+", next)] }];
  return hunks
    .map(({ oldStart, newStart, lines }) => {
      const count = (sign: string): number => lines.filter((line) => line[0] === sign || line[0] === " ").length;
      return `@@ -${oldStart},${count("-")} +${newStart},${count("+")} @@\n${lines.join("\n")}`;
    })
    .join("\n");
}
