import { messageOf, UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { checkFileDepth } from "../../contract/json.ts";
import { syntaxFault, unwrapped } from "../../contract/parse-json.ts";
import { membersOf } from "../../schema/json-text.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { inputName, readText } from "../../workspace/input.ts";
import { readDelimited } from "./delimited.ts";
import { findColumns, folded, type InputRecord, type Table, uniqueNames } from "./table.ts";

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
  const text = unwrapped(await readText(path, { ...READ_OPTIONS, encoding }));
  const table = parseTable(file, text, names, notify);
  if (table.records.length === 0) throw new UsageError(`${file} has no rows.`);
  for (const [index, column] of table.used.entries()) {
    const lines = table.records.flatMap(({ line, cells }) => (cells[column]?.trim() ? [] : line));
    const some = `line ${lines.slice(0, 5).join(", ")}${lines.length > 5 ? ", …" : ""}`;
    if (lines.length > 0)
      notify(`{${names[index]}} is empty in ${formatCount(lines.length, "row")} of ${file} (${some}).`);
  }
  return table;
}

/** The file's extension chooses the format. Failing that, the template and the first character do. */
function parseTable(file: string, text: string, names: readonly string[], notify: Warn): Table {
  if (/\.(csv|tsv|tab)$/i.test(file)) return readDelimited(file, text, names, notify);
  if (/\.(jsonl?|ndjson)$/i.test(file)) return readJsonLines(file, text, names);
  if (names.every((name) => folded(name) === "line")) return readLines(text, names);
  if (/^\s*\{/.test(text)) return readJsonLines(file, text, names);
  try {
    return readDelimited(file, text, names, notify);
  } catch (error) {
    throw new UsageError(`${messageOf(error)} If the file is plain lines, write {line}.`);
  }
}

function readLines(text: string, names: readonly string[]): Table {
  const records = text
    .split(/\n\ufeff?/)
    .flatMap((line, index) => (line.trim() ? { line: index + 1, cells: [line.trimEnd()] } : []));
  return { columns: ["line"], used: names.map(() => 0), records };
}

const MAX_COLUMNS = 16_384;

/** The columns are all the keys, in the order that they first appear. */
function readJsonLines(file: string, text: string, names: readonly string[]): Table {
  const columns = new Map<string, number>();
  const records: InputRecord[] = [];
  for (const [index, line] of text.split("\n").entries()) {
    const json = line.trim();
    if (!json || /^(#|\/\/)/.test(json)) continue;
    const at = `${file}, line ${index + 1}:`;
    checkObject(json, file, index + 1);
    const cells: string[] = [];
    for (const [name, cell] of membersOf(json)) {
      const column = columns.get(name) ?? columns.size;
      columns.set(name, column);
      cells[column] = cell;
    }
    if (columns.size > MAX_COLUMNS) throw new UsageError(`${at} more than ${MAX_COLUMNS} different keys so far.`);
    records.push({ line: index + 1, cells, json });
  }
  if (records.length === 0) return { columns: [], used: [], records };
  const used = findColumns(file, [...columns.keys()], names);
  for (const { line, cells } of records) {
    const missing = used.findIndex((column) => cells[column] === undefined);
    if (missing < 0) continue;
    throw new UsageError(
      `${file}, line ${line}: no "${names[missing]}", which the template needs. Add it; null stands for an empty value.`,
    );
  }
  return { columns: uniqueNames([...columns.keys()]), used, records };
}

function checkObject(json: string, file: string, line: number): void {
  const at = `${file}, line ${line}:`;
  if (json[0] !== "{") {
    const advice = json[0] === "[" ? " `jq -c '.[]'` turns a JSON array into such lines." : "";
    throw new UsageError(`${at} expected one JSON object on each line.${advice}`);
  }
  checkFileDepth(json, file, line);
  try {
    JSON.parse(json);
  } catch (error) {
    throw new UsageError(`${at} not a whole JSON object on one line: ${syntaxFault(json, error).cause}.`);
  }
}
