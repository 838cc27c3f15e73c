// Finds the lines that matter in what a command printed.

import { lastOf } from "../text/layout.ts";
import { textStart } from "../text/visible.ts";

/** The lines with which a test runner opens its report of one failure, and then those of compilers and crashes. */
const FAILURE_HEADINGS = [
  /^ ?FAIL {2}\S/, // Vitest
  /^ {2}● (?!Console$)/, // Jest
  /^ {2}\d+\) \S/, // Mocha
  /^_+ (?!_ )\S.* _+$/, // pytest
  /^(FAIL|ERROR): \w+ \(/, // Python's unittest
  /^\s*--- FAIL: /, // Go
  /^thread .* panicked at /, // Cargo
  /^\s*not ok \d/, // TAP, as from node --test
  /^\s*✖ .* \([\d.]+ms\)$/, // node --test
];
const ERROR_LINE =
  /(^|[\s[])(\w*Error|\w*Exception|error|ERROR|panic|fatal)( ?\[\w+\]| TS\d+)?[:\]]|^\S+:\d+:\d+: (?!warning)/;
/** In the report of a failure, the line that says what was wrong and not just where. The surest pattern is first. */
const VERDICTS = [/^E {2}/, /^\s*\w*Error( \[\w+\])?:|^assertion |^\s*expect\(/, /\b(expected|want|got|panic)\b/i];

/** Lines that count the tests, at the end of a run. */
const TALLY =
  /^\s*Tests:? +\d|^\s*\d+ (passing|failing)|^(=+ )?\d+ (failed|passed|error).* in \d|^test result: |^[#ℹ] (pass|fail) [1-9]/;
/** Lines that say nothing about the result: rules, timings, underlines, and the bookkeeping of runners. */
const NOISE = [
  /^[\s⎯─━=_~^|.-]*(\[\d+\/\d+\]⎯*)?$/,
  /^\s*(Start at|Duration|Snapshots:|Time:) |^Ran all test suites|^=== (RUN|PAUSE|CONT|NAME) |^> \S+@\S+ \w/,
  /^\s*(duration_ms|failureType|type): |^\s*error: \|-$|^[#ℹ] (duration_ms|suites|\w+ 0$)|^1\.\.\d+$|^note: .*RUST_BACKTRACE/,
  /^#?\s*(generatedMessage: \w+|code: 'ERR_ASSERTION'|operator: '\w+'|name: 'AssertionError'),?$/,
  /^test result: ok\. 0 passed|^running 0 tests|^\s*Doc-tests /,
];
/** Within the report of a failure: the code around the line that failed, and the frames of libraries. */
const SURROUNDINGS = /^\s+\d+ ?\|( |$)|^\s+(at|❯) .*(node_modules|node:|<anonymous>\)$)/;
/** The report of a failure is over when one of these comes. */
const REPORT_END =
  /^(stack backtrace:|goroutine \d|failures:$|FAIL\b|ok {2}|---- |Test Suites:)|^\s*(Test Files |stack: \||--- PASS)|^[-=]{3,} \w|^(ℹ|\s*[✔▶#]) /;

/**
 * Splits a command's result. `lines` are those that hold something, as a terminal would have left them, without the
 * remarks in square brackets that are meant for the model. `ending` says how a failed command ended.
 */
export function commandOutput(text: string, hasFailed: boolean): { lines: string[]; ending: string } {
  const lines = withoutColours(text)
    .split("\n")
    // A progress bar writes each of its states over the one before.
    .map((line) => line.trimEnd().replace(/^.*\r/s, ""))
    .filter((line) => line !== "" && line !== "(no output)");
  const ending = (hasFailed && lines.pop()) || "";
  while (/^\[[A-Z][a-z']*[:,]? .*\.\]$/.test(lines.at(-1) ?? "")) lines.pop();
  // The patterns above stay quick on short lines.
  return { lines: lines.map((line) => textStart(line)), ending };
}

/** Drops the sequences that set colours or redraw a line. Any other is left to be spelled out. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: these sequences begin with a control character.
export const withoutColours = (text: string): string => text.replace(/\x1b\[[\d;]*[mKG]/g, "");

/** The last lines that say something. */
export function lastLines(lines: readonly string[], count: number): string[] {
  const telling = lines.filter((line) => !isNoise(line));
  return dedent(lastOf(telling.length > 0 ? telling : lines, count));
}

/** The first failures with their assertions, and the count of the tests. For other output, the first error and the end. */
export function failureLines(lines: readonly string[], count: number): string[] {
  const [report, ...others] = failureReports(lines);
  if (report) {
    const tally = lines.filter((line) => TALLY.test(line)).slice(-2);
    const room = count - tally.length;
    // A long report is shown from just before its verdict, since code or logs may follow its heading.
    const from = Math.max(1, Math.min(verdictIndex(report) - 1, report.length - room + 1));
    const shown = dedent([...report.slice(0, 1), ...report.slice(from, from + room - 1)]);
    for (const other of others) if (shown.length + other.length <= room) shown.push(...dedent(other));
    return [...shown, ...tally.map((line) => line.replace(/^[\s=]+|[\s=]+$/g, ""))];
  }
  const telling = lines.filter((line) => !isNoise(line) && !/^#?\s+at .*(node_modules|node:)/.test(line));
  const first = telling.findIndex((line) => ERROR_LINE.test(line));
  if (first < 0 || first >= telling.length - count) return lastLines(telling.length > 0 ? telling : lines, count);
  const endCount = Math.min(2, Math.floor(count / 4));
  const end = endCount > 0 ? ["…", ...lastOf(telling, endCount)] : [];
  return dedent([...telling.slice(first, first + count - end.length), ...end]);
}

/** The one line that best says why a command failed. */
export function verdictLine(lines: readonly string[]): string | undefined {
  const [report] = failureReports(lines);
  const verdict = report?.[verdictIndex(report)];
  return (verdict ?? lines.find((line) => ERROR_LINE.test(line)) ?? lastLines(lines, 1)[0])?.trim();
}

/** The runner's reports of the tests that failed, each from its heading on. */
function failureReports(lines: readonly string[]): string[][] {
  const reports: string[][] = [];
  let open: string[] | undefined;
  for (const [index, line] of lines.entries()) {
    if (FAILURE_HEADINGS.some((pattern) => pattern.test(line))) {
      open = [line.replace(/^_{4,}|_{4,}$/g, "___"), ...logsBefore(lines, index)];
      reports.push(open);
    } else if (TALLY.test(line) || REPORT_END.test(line)) open = undefined;
    else if (!isNoise(line) && !SURROUNDINGS.test(line)) open?.push(line);
  }
  // A heading alone belongs to a suite, or to a list of the tests that comes before the reports.
  // Where a whole file crashed, node --test reports only that, and the cause is the first error that was printed.
  return reports.filter((report) => report.length > 1 && !report.some((line) => line.endsWith(" 'test failed'")));
}

function verdictIndex(report: readonly string[]): number {
  const indexes = VERDICTS.map((pattern) => report.findIndex((line, index) => index > 0 && pattern.test(line)));
  return indexes.find((index) => index > 0) ?? 1;
}

/** `go test -v` prints what a test logged before it says that the test failed. */
function logsBefore(lines: readonly string[], heading: number): string[] {
  const name = /--- FAIL: (\S+)/.exec(lines[heading] ?? "")?.[1];
  if (name === undefined) return [];
  const start = lines.findLastIndex(
    (line, index) => index < heading && /^=== /.test(line) && line.endsWith(` ${name}`),
  );
  const after = start < 0 ? [] : lines.slice(start + 1, heading + 1);
  const end = after.findIndex((line) => /^=== |^\s*--- /.test(line));
  return after.slice(0, end).map((line) => `    ${line}`);
}

const isNoise = (line: string): boolean => NOISE.some((pattern) => pattern.test(line));

function dedent(lines: readonly string[]): string[] {
  const depth = Math.min(...lines.map((line) => line.search(/[^ ]/)));
  return lines.map((line) => line.slice(depth));
}
