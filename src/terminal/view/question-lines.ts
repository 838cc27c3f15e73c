import { type CallInfo, isProgram, toolLabel } from "../../contract/call.ts";
import { groupBy, maxOf } from "../../contract/collections.ts";
import type { Resource } from "../../contract/footprint.ts";
import type { Question } from "../../contract/gate.ts";
import { isRecord } from "../../contract/json.ts";
import { type Cell, gridLines } from "../text/columns.ts";
import { formatCount } from "../text/format.ts";
import { BAR, clip, DASHED_BAR, hang, indent, paragraphs, wrapCells, wrapWords } from "../text/layout.ts";
import { dim, type Line, lengthOf, linesOf, type Span, spaces, span } from "../text/line.ts";
import { textStart } from "../text/visible.ts";
import { titleOf } from "./batch-view.ts";
import { countSpans, diffLines } from "./diff-lines.ts";
import { lazily, type Part, wrapBehind } from "./scroll.ts";

const MAX_TITLE_WIDTH = 32;

/** A question, with the number that its call has on the screen. A task's question has the task's number. */
export interface NumberedQuestion extends Question {
  readonly number?: string;
}

/** Draws a whole question. Untrusted text stands behind a margin, so that it cannot pass for part of the gate. */
export function questionLines(question: NumberedQuestion, root: string, width: number): Part[] {
  const { call, preview, concern } = question;
  const title = [...callName(question), ...subject(question, root)];
  const touched = !call.toolset && preview.kind === "text" ? footprintText(call, root) : "";
  return [
    ...wrapWords([...title, dim(touched && `  ${touched}`)], width),
    ...concernLines(concern, width),
    ...(preview.kind === "text" ? exactLines(linesOf(preview.text, "code"), width) : diffLines(preview, width)),
  ];
}

export const concernLines = (concern: string | undefined, width: number): Line[] =>
  concern ? hang(span("! ", "warn", "bold"), [[span(concern, "warn")]], width) : [];

/** The question in one line, which may be too wide. */
export function headline(question: NumberedQuestion, root: string): Line {
  const { call, preview, concern } = question;
  return [
    ...callName(question),
    span(concern ? " !" : "", "warn", "bold"),
    ...(preview.kind === "diff" ? subject(question, root) : [span(` ${textStart(call.summary)}`, "code")]),
  ];
}

export function footprintText(call: CallInfo, root: string): string {
  const { name, footprint } = call;
  if (!footprint || isProgram(call)) return "";
  const { reads, writes, role, access, sandboxed } = footprint;
  if (access === "workspace-write") return "runs alone in the sandbox; its changes are applied if it succeeds";
  if (sandboxed) return "runs in the sandbox, beside other checks";
  if (role === "check") return "the model says it changes nothing; runs without a sandbox, beside other checks";
  if (role === "remote-read")
    return "the model says it only reads from the network or a daemon; runs beside other such calls";
  // Everyone knows that of a command. Of any other tool, it explains why its calls do not overlap.
  if (!reads && !writes) return name === "shell" ? "" : "may touch anything; runs alone";
  const list = (resources: readonly Resource[]): string =>
    resources.map((resource) => resourceText(resource, root)).join(", ") || "nothing";
  return [...(writes ? [`writes ${list(writes)}`] : []), ...(reads ? [`reads ${list(reads)}`] : [])].join("; ");
}

/** Wraps text without losing a character. The margin shows whether a row is a new line or continues one. */
export function exactLines(lines: readonly Line[], width: number): Part[] {
  return lazily(lines, { lengthOf, width: width - 2 }, (some) =>
    some.flatMap((line) => wrapBehind(line, width - 2, [BAR], [DASHED_BAR])),
  );
}

function callName({ call, number, task }: NumberedQuestion): Line {
  // The title is quoted and cut short, so that the model cannot make it pass for the call or push the call away.
  const title = task && clip([span(titleOf(task).replaceAll('"', "'"), "accent")], MAX_TITLE_WIDTH);
  const asker = title ? [dim('task "'), ...title, dim('": ')] : [];
  return [dim(number === undefined ? "" : `#${number} `), ...asker, span(toolLabel(call), "bold")];
}

function subject({ call, preview }: Question, root: string): Span[] {
  if (preview.kind === "text")
    return preview.text.includes(call.summary.replace(/^\d+ × /, "")) ? [] : [span(` ${call.summary}`)];
  const name = span(` ${relative(preview.path, root)}`);
  return [name, dim(preview.isNew ? " (new file)" : ""), spaces(2), ...countSpans([preview])];
}

function resourceText(resource: Resource, root: string): string {
  if (resource.kind === "path") return relative(resource.path, root);
  if (resource.kind === "key") return resource.key;
  return resource.kind === "every-path" ? "every path" : "everything";
}

const relative = (path: string, root: string): string =>
  path.startsWith(`${root}/`) ? path.slice(root.length + 1) : path;

/** One input of a tool, with its value in each call. The value is undefined where a call leaves it out. */
interface Column {
  readonly name: string;
  readonly values: readonly unknown[];
}

const MIN_ROWS = 4;
/** Calls with more inputs than this have little in common, so they are shown one by one. */
const MAX_COLUMNS = 24;
const AMOUNT =
  /(?:^|[ ._-])(?:amount|amt|total|subtotal|sum|price|cost|fee|tax|refund|credit|quantity|qty|points|cents)s?(?:$|[ ._-])|금액|가격|합계|수량|비용|요금/;
const NOT_AN_AMOUNT = /(?:^|[ ._-])(?:id|no|number|code|rate|percent|pct|type|date|year)$/;
const DECIMAL = /^(-?\d+)(?:\.(\d+))?$/;

/** Draws each question, or a table in place of many calls to one tool. No value is cut. */
export function questionBlocks(questions: readonly NumberedQuestion[], root: string, width: number): Part[][] {
  // A diff, or a step of the browser, shows more than the call's input does.
  const fitTables = questions.filter(({ preview, call }) => preview.kind === "text" && !call.toolset);
  const tables = new Map<NumberedQuestion, Part[]>();
  for (const group of groupBy(fitTables, ({ call, task }) => `${task?.id} ${call.name}`).values()) {
    const table = group.length >= MIN_ROWS && tableLines(group, width);
    // A table stands in the place of its first call.
    if (table) for (const [index, question] of group.entries()) tables.set(question, index === 0 ? table : []);
  }
  return questions.map((question) => tables.get(question) ?? questionLines(question, root, width));
}

function tableLines(questions: readonly NumberedQuestion[], width: number): Part[] | undefined {
  const [first] = questions;
  const inputs = columnsOf(questions.map(({ call }) => new Map(leavesOf(call.input, ""))));
  if (!first || inputs.length === 0 || inputs.length > MAX_COLUMNS) return undefined;
  const concerns = { name: "! warning", values: questions.map(({ concern }) => concern) };
  const [varying, constant] = [inputs.filter(varies), inputs.filter((column) => !varies(column))];
  // The calls of one task, or of one program, have no numbers of their own.
  const areNumbered = new Set(questions.map(({ number }) => number)).size === questions.length;
  const numbers = { name: "#", values: questions.map(({ number }, index) => String(areNumbered ? number : index + 1)) };
  const currencies = varying.find(({ name }) => /currency|통화/i.test(name))?.values;
  const totals = new Map(inputs.map((column) => [column, totalsOf(column, currencies)]));

  /** Columns that do not fit side by side go into several tables, each with the calls' numbers. */
  const draw = (columns: readonly Column[]): Part[] => {
    const sums = columns.map((column): Cell => (totals.get(column) ?? []).map((total) => [span(total, "bold")]));
    const cells = columns.map((column) => cellsOf(column, column === concerns));
    const grid = gridLines(
      {
        head: [numbers, ...columns].map(({ name }) => [[span(name, "bold")]]),
        body: numbers.values.map((number, row) => [[[dim(number)]], ...cells.map((it) => it[row] ?? [])]),
        foot: sums.some((sum) => sum.length > 0) ? [[[span("total", "bold")]], ...sums] : undefined,
        align: [numbers, ...columns].map((column) => (column.values.every(isNumeric) ? "right" : "left")),
        wrap: wrapCells,
      },
      width,
    );
    if (grid) return grid;
    const half = Math.ceil(columns.length / 2);
    if (columns.length > 1) return paragraphs([draw(columns.slice(0, half)), draw(columns.slice(half))]);
    return numbers.values.flatMap((number, row) =>
      exactLines([[span(`#${number}`)], ...(cells[0]?.[row] ?? [])], width),
    );
  };

  // The totals are repeated in the heading, because the foot of a long table is out of sight.
  const sums = inputs.flatMap((column) => (totals.get(column) ?? []).map((total) => `${column.name} ${total}`));
  const heading = [
    ...callName({ ...first, number: first.task && first.number }),
    span(`  ${formatCount(questions.length, "call")}`),
    span(sums.length > 0 ? `, in total ${sums.join(", ")}` : "", "bold"),
  ];
  const constants = constant.flatMap((column) => {
    const [line = [], ...rest] = cellsOf(column, false)[0] ?? [];
    return [[dim(`${column.name}: `), ...line], ...rest];
  });
  const columns = varies(concerns) ? [...varying, concerns] : varying;
  return [
    ...wrapWords(heading, width),
    ...concernLines(varies(concerns) ? undefined : first.concern, width),
    ...exactLines([...constants, ...exampleOf(first, numbers.values[0])], width),
    ...(columns.length > 0 ? draw(columns) : []),
  ];
}

/** A script's inputs do not say which program gets them, so the first call's command line is shown too. */
function exampleOf({ call, preview }: NumberedQuestion, number: string | undefined): Line[] {
  if (preview.kind !== "text" || call.name === "shell" || preview.text.startsWith("{")) return [];
  return indent(linesOf(preview.text, "code"), [dim(`#${number} runs: `)], []);
}

/** The values in an input, by names such as `customer.id`. An odd name is quoted, so that no two are the same. */
function leavesOf(value: unknown, path: string): [name: string, value: unknown][] {
  const fields = isRecord(value) ? Object.entries(value) : [];
  if (fields.length === 0) return path === "" ? [] : [[path, value]];
  return fields.flatMap(([key, field]) =>
    leavesOf(field, `${path && `${path}.`}${/^[^."]+$/.test(key) ? key : JSON.stringify(key)}`),
  );
}

function columnsOf(rows: readonly ReadonlyMap<string, unknown>[]): Column[] {
  const names = [...new Set(rows.flatMap((row) => [...row.keys()]))].slice(0, MAX_COLUMNS + 1);
  return names.map((name) => ({ name, values: rows.map((row) => row.get(name)) }));
}

const varies = ({ values }: Column): boolean => new Set(values.map((value) => JSON.stringify(value))).size > 1;

const isNumeric = (value: unknown): boolean =>
  value === undefined || ((typeof value === "number" || typeof value === "string") && DECIMAL.test(String(value)));

/** A string stands without quotes, unless it could then be taken for something else. */
function cellsOf({ values }: Column, isWarning: boolean): Cell[] {
  const areAllText = values.every((value) => value === undefined || typeof value === "string");
  return values.map((value) => {
    if (value === undefined) return [];
    const isPlain = areAllText && typeof value === "string" && /^[^\s"](?:[^\t]*\S)?$/.test(value);
    return linesOf(isPlain ? value : JSON.stringify(value), isWarning ? "warn" : "code");
  });
}

/** Adds up a column of amounts, with one total for each currency. Any other column has no total. */
function totalsOf({ name, values }: Column, currencies: readonly unknown[] | undefined): string[] {
  const words = name.replace(/(?<=[a-z])(?=[A-Z])/g, " ").toLowerCase();
  if (!AMOUNT.test(words) || NOT_AN_AMOUNT.test(words) || !values.every(isNumeric)) return [];
  const isMoney = !/quantity|qty|points|수량/.test(words);
  const rows = groupBy(values.keys(), (row) => (isMoney ? String(currencies?.[row] ?? "") : ""));
  return [...rows].map(([currency, indexes]) =>
    `${exactSum(indexes.map((row) => String(values[row] ?? 0)))} ${currency}`.trimEnd(),
  );
}

/** Adds decimals as integers, so that 0.1 and 0.2 make 0.3. */
function exactSum(decimals: readonly string[]): string {
  const parts = decimals.map((decimal) => decimal.split("."));
  const places = maxOf(parts, ([, fraction = ""]) => fraction.length);
  const sum = parts.reduce((total, [whole, fraction = ""]) => total + BigInt(whole + fraction.padEnd(places, "0")), 0n);
  const digits = String(sum < 0n ? -sum : sum).padStart(places + 1, "0");
  const whole = BigInt(digits.slice(0, digits.length - places)).toLocaleString("en-US");
  return `${sum < 0n ? "-" : ""}${whole}${places > 0 ? `.${digits.slice(-places)}` : ""}`;
}
