import { messageOf, UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { withoutFence } from "../../contract/pasted-text.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { inputName, readText } from "../../workspace/input.ts";
import { readDelimited } from "./input-delimited.ts";
import { readJsonLines } from "./input-jsonl.ts";
import { folded, type Table } from "./table.ts";

/** The input is held in memory, so that it cannot change under a running job. */
const READ_OPTIONS = {
  maxBytes: 256 * 2 ** 20,
  tooLarge: "it is larger than 256 MB. Split it, and give each part its own --out",
  advice: `Name its encoding: --encoding cp949 for Korean Excel's CSV, windows-1252 for Western Excel's, utf-16le for "Unicode Text".`,
};

/** Reads and checks the whole input. `names` are the template's; `-` is stdin. */
export async function readTable(
  path: string,
  names: readonly string[],
  { encoding, notify }: { encoding?: string; notify: Warn },
): Promise<Table> {
  const file = inputName(path);
  if (/\.(xls[xmb]?|ods|numbers)$/i.test(path))
    throw new UsageError(`${file} is a workbook. Save the sheet as "CSV UTF-8" and pass that file.`);
  const text = withoutFence((await readText(path, { ...READ_OPTIONS, encoding })).replace(/\r\n?/g, "\n"));
  const isLine = names.every((name) => folded(name) === "line");

  let table: Table;
  if (/\.(csv|tsv|tab)$/i.test(path)) table = readDelimited(file, text, names, notify);
  else if (/\.(jsonl?|ndjson)$/i.test(path) || (!isLine && /^\s*\{/.test(text)))
    table = readJsonLines(file, text, names);
  else if (isLine) table = readLines(text, names);
  else {
    try {
      table = readDelimited(file, text, names, notify);
    } catch (error) {
      throw new UsageError(`${messageOf(error)} If the file is plain lines, write {line}.`);
    }
  }
  if (table.records.length === 0) throw new UsageError(`${file} has no rows.`);
  for (const [index, column] of table.used.entries()) {
    const lines = table.records.flatMap(({ line, cells }) => (cells[column]?.trim() ? [] : line));
    const some = `line ${lines.slice(0, 5).join(", ")}${lines.length > 5 ? ", …" : ""}`;
    if (lines.length > 0)
      notify(`{${names[index]}} is empty in ${formatCount(lines.length, "row")} of ${file} (${some}).`);
  }
  return table;
}

function readLines(text: string, names: readonly string[]): Table {
  const records = text
    .split(/\n\ufeff?/)
    .flatMap((line, index) => (line.trim() ? { line: index + 1, cells: [line.trimEnd()] } : []));
  return { columns: ["line"], used: names.map(() => 0), records };
}
