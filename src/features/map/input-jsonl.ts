import { UsageError } from "../../contract/errors.ts";
import { checkFileDepth } from "../../contract/json-limits.ts";
import { syntaxFault } from "../../contract/parse-json.ts";
import { membersOf } from "../../schema/json-text.ts";
import { findColumns, type InputRecord, type Table, uniqueNames } from "./table.ts";

const MAX_COLUMNS = 16_384;

/** The columns are all the keys, in the order that they first appear. */
export function readJsonLines(file: string, text: string, names: readonly string[]): Table {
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
