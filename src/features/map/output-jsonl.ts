import { attempt } from "../../contract/attempt.ts";
import { compactJson } from "../../schema/json-text.ts";
import { digest } from "./digest.ts";
import { linesOf } from "./file-pieces.ts";
import type { End } from "./ledger.ts";
import type { OutputFormat } from "./output-format.ts";
import type { Row } from "./rows.ts";
import type { Table } from "./table.ts";

export function jsonlFormat({ columns }: Table): OutputFormat {
  const line = ({ number, record: { cells, json } }: Row, end: End): string => {
    const members = (): string[] =>
      columns.map((column, index) => `${JSON.stringify(column)}:${JSON.stringify(cells[index] ?? "")}`);
    return `{"row":${number},"input":${json ? compactJson(json) : `{${members().join()}}`},${outcomeOf(end)}}\n`;
  };
  const marked = (row: Row, end: End): { text: string; mark: string } => {
    const text = line(row, end);
    return { text, mark: markOf(text) ?? "" };
  };
  return {
    line: marked,
    write(results, put) {
      return Array.from(results, ([row, end]) => {
        const { text, mark } = marked(row, end);
        put(text);
        return mark;
      });
    },
    isOwn(path, { written, recipe }) {
      for (const bytes of linesOf(path)) {
        const text = bytes.toString().trim();
        const mark = markOf(text);
        const isTorn = mark === undefined && bytes.at(-1) !== 0x0a && '{"row":'.startsWith(text.slice(0, 7));
        if (text && !(mark ? written.has(mark) : isTorn && recipe)) return false;
      }
      return true;
    },
  };
}

function outcomeOf({ verdict, usage }: End): string {
  const rest = JSON.stringify({ sources: "json" in verdict ? verdict.sources : undefined, usage }).slice(1, -1);
  return `${"json" in verdict ? `"result":${verdict.json}` : `"error":${JSON.stringify(verdict.error)}`},${rest}`;
}

/** Returns a digest of the line's JSON value that ignores spacing, or undefined if the line is not JSON. */
function markOf(line: string): string | undefined {
  return attempt(() => digest([JSON.stringify(JSON.parse(line))]));
}
