import { attempt } from "../../contract/attempt.ts";
import { compactJson } from "../../schema/json-text.ts";
import { shortDigest } from "../../workspace/digest.ts";
import { linesOf } from "../../workspace/file-chunks.ts";
import type { EndRecord } from "./map-state.ts";
import type { OutputFormat } from "./output.ts";
import type { Row } from "./rows.ts";
import type { Table } from "./table.ts";

export function jsonlFormat({ columns }: Table): OutputFormat {
  const line = ({ number, record: { cells, json } }: Row, end: EndRecord): { text: string; digest: string } => {
    const members = (): string[] =>
      columns.map((column, index) => `${JSON.stringify(column)}:${JSON.stringify(cells[index] ?? "")}`);
    const text = `{"row":${number},"input":${json ? compactJson(json) : `{${members().join()}}`},${outcomeOf(end)}}\n`;
    return { text, digest: lineDigest(text) ?? "" };
  };
  return {
    line,
    write(results, put) {
      return Array.from(results, ([row, end]) => {
        const { text, digest } = line(row, end);
        put(text);
        return digest;
      });
    },
    isOwn(path, { written, fingerprint }) {
      for (const bytes of linesOf(path)) {
        const text = bytes.toString().trim();
        const digest = lineDigest(text);
        const isTorn = digest === undefined && bytes.at(-1) !== 0x0a && '{"row":'.startsWith(text.slice(0, 7));
        if (text && !(digest ? written.has(digest) : isTorn && fingerprint)) return false;
      }
      return true;
    },
  };
}

function outcomeOf({ verdict, usage }: EndRecord): string {
  const rest = JSON.stringify({ sources: "json" in verdict ? verdict.sources : undefined, usage }).slice(1, -1);
  return `${"json" in verdict ? `"result":${verdict.json}` : `"error":${JSON.stringify(verdict.error)}`},${rest}`;
}

/** Returns a digest of the line's JSON value that ignores spacing, or undefined if the line is not JSON. */
function lineDigest(line: string): string | undefined {
  return attempt(() => shortDigest([JSON.stringify(JSON.parse(line))]));
}
