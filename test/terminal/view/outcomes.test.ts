import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { failure, success } from "../../../src/contract/call.ts";
import { lineWidth } from "../../../src/terminal/text/line.ts";
import { batchRecord, liveBatch } from "../../../src/terminal/view/batch-lines.ts";
import { BatchView } from "../../../src/terminal/view/batch-view.ts";
import { unifiedHunks } from "../../../src/workspace/diff.ts";
import { plainText } from "../../support/lines.ts";

/** Every call starts at once, and ends after its `ms`. */
function batchOf(calls) {
  const batch = new BatchView();
  for (const [index, { name = "shell", summary = "npm test", call, row }] of calls.entries()) {
    const info = { id: `${index}`, name, summary, input: {}, footprint: {}, ...call };
    Object.assign(batch.add(info, index + 1, 0), row);
    batch.update(`${index}`, { status: "running" }, 0);
  }
  for (const [index, { result, ms = 1 }] of calls.entries())
    if (result) batch.update(`${index}`, { status: result.isError ? "failed" : "done", result, ms }, ms);
  return batch;
}
const shown = (lines, width) => {
  expect(Math.max(...lines.map(lineWidth))).toBeLessThanOrEqual(width);
  return lines.map((line) => plainText(line).trimEnd()).join("\n");
};
const record = (calls, width = 79) => shown(batchRecord(batchOf(calls), width, 0), width);
const live = (calls, width = 79) => shown(liveBatch(batchOf(calls), { width, height: 12 }, 500), width);
const failed = (output) => ({ result: failure(`${output}\n[This ran in the sandbox: no network.]\nExit code 1.`) });
const edit = (before, after, row = {}) => ({
  ...{ name: "edit_file", summary: "a.ts", call: { undoable: true }, result: success("Edited.") },
  row: { diffs: [{ path: "a.ts", notes: [], hunks: unifiedHunks(before, after) }], ...row },
});

// The files hold what each runner printed for the same two failing tests, or for a file that crashed.
test.each([
  ["vitest", "expected 5 to be 15", /multiplies by the quantity.*v\.test\.mjs:5:39.*2 failed \| 1 passed/s],
  ["jest", "expect(received).toBe(expected)", /quantity.*Expected: 15\n.*Received: 5.*2 failed, 1 passed/s],
  ["mocha", "AssertionError", /multiplies by the quantity.*5 !== 15.*2 failing/s],
  ["pytest", "assert 5 == 15", /test_quantity.*assert total\(items\) == 15.*test_cart\.py:10.*2 failed/s],
  ["go", "total = 5, want 15", /TestQuantity\/three.*TestName.*index out of range/s],
  ["go-v", "total = 5, want 15", /TestQuantity\/three.*\n.*want 15\n.*TestName/],
  ["cargo", "Option::unwrap()", /'quantity'.*left: 5\n.*right: 15.*1 passed; 2 failed/s],
  ["node", "Expected values", /multiplies by the quantity.*5 !== 15.*fail 2/s],
  ["node-crash", "5 == 10", /cart\.test\.mjs:3:8.*actual: 5/s],
  ["node-spec-crash", "5 == 10", /cart\.test\.mjs:3:8.*actual: 5/s],
  ["node-spec", "AssertionError", /multiplies by the quantity.*5 !== 15.*fail 2/s],
])("a failing run of %s shows its assertion, however much is printed around it", (runner, verdict, report) => {
  const output = readFileSync(new URL(`failing-runs/${runner}.txt`, import.meta.url), "utf8");
  const coloured = output.replace(/^.+$/gm, "\x1b[31m$&\x1b[0m\r");
  for (const text of [output, coloured, `${"building\n".repeat(300)}${output}${"npm error path /shop\n".repeat(30)}`]) {
    const rows = record([failed(text)]);
    expect(rows).toContain(verdict);
    expect(rows).toMatch(report);
    expect(rows).toMatch(/└ Exit code 1 · \/show 1$/);
    expect(rows).not.toMatch(/sandbox|x1b|\\r/);
    expect(rows.split("\n").length).toBeLessThanOrEqual(14);
    expect(live([failed(text)], 119)).toContain(verdict);
  }
});

test("other failures show their first error and their end, and a success its last lines", () => {
  const output = `${"compiling\n".repeat(50)}a.ts(3,1): error TS2322: no\n${"more\n".repeat(50)}Found 1 error.`;
  expect(record([failed(output)])).toMatch(/npm test\n +│ a\.ts\(3,1\): error TS2322.*│ Found 1 error\.\n/s);
  expect(
    record([{ result: success("1\n2\n10%\r100%\n\n3\n4\n[The sandbox dropped a file.]\n[Changed: a.ts.]") }]),
  ).toBe("✓ #1 shell npm test\n     │ 100%\n     │ 3\n     │ 4");
});

test.each([
  ["read_file", "1\ta\n2\t[b]\n3\tc\n[The file goes on: use offset 4.]", "3 lines"],
  ["search_files", "a.ts:1:x\na.ts-2-y:3:z\n--\nb-1-c.ts:9:x\na.ts:7:x\n", "3 matches in 2 files"],
  ["search_files", "a.ts\nb.ts\n[There is more. Narrow the pattern, glob or path.]", "2+ files"],
  ["search_files", "No matches.", "no matches"],
  ["orders", "[1, 2, 3]", "3 items"],
  ["get_time", "12:00", "12:00"],
])("%s with the result %j says: %s", (name, text, outcome) => {
  expect(record([{ name, summary: "x", result: success(text) }])).toBe(`✓ #1 ${name} x  ${outcome}`);
});

test("an edit shows its counts and a short diff, but no diff that the gate has shown", () => {
  const [before, after] = ["a\nb\nc\nd\ne\n", "a\nb\nC\nd\ne\n"];
  expect(record([edit(before, after)])).toBe(
    "✓ #1 edit_file a.ts  +1 -1\n      2 │  b\n      3 │ -c\n      3 │ +C\n      4 │  d",
  );
  expect(record([edit(before, after, { wasPreviewed: true })])).toBe("✓ #1 edit_file a.ts  +1 -1");
});

test("the changed word of a long line stays in view, and the counts beside a bar in a narrow window", () => {
  const paragraph = (word) => `${"아주 긴 문장 ".repeat(60)}${word} 끝\n`;
  const rows = record(Array(2).fill({ ...edit(paragraph("전"), paragraph("후")), ms: 2000 }), 44);
  expect(rows).toMatch(/a\.ts {2}\+1 -1 +━.*\n.*-….* 전 끝\n.*\+….* 후 끝/);
});

test("what stands under the rows is bounded, whatever the calls did", () => {
  const long = record([edit("", "line\n".repeat(50_000)), edit("", `${"가".repeat(1e6)}\n`)], 59);
  expect(long).toMatch(/\+50,000 -0.*… 49,988 more changed lines · \/show 1\n/s);
  expect(long.split("\n")).toHaveLength(17);
  expect(record(Array(100).fill(edit("a\n", "b\n"))).split("\n")).toHaveLength(101);
  const diffs = Array.from({ length: 500 }, (_, index) => ({ path: `f${index}`, notes: ["deleted"] }));
  expect(record([{ result: success(""), row: { diffs } }])).toMatch(/f6 +deleted\n +… 493 more files · \/show 1$/);
});

test("a finished batch keeps its bars only if it took a second and its calls overlapped", () => {
  const ran = (...times) => record(times.map((ms) => ({ result: success(""), ms }))).includes("━");
  expect([ran(1000, 1000), ran(900, 900), ran(5, 3000), ran(3000)]).toEqual([true, false, false, false]);
});

test("a command's text gets the width before its bar does", () => {
  const summary = "npx vitest run test/cart.test.ts test/tax.test.ts";
  expect(live([{ summary }])).toMatch(new RegExp(`${summary} +━{8,}`));
});

test("once it has finished, a long command takes its bar's room and further lines", () => {
  const summary = `sed -i s/가/나/ ${"src/file.ts ".repeat(7)}end`;
  const rows = record([summary, "npm test"].map((summary) => ({ summary, result: success(""), ms: 2000 }))).split("\n");
  expect(
    rows
      .slice(1, 3)
      .map((row) => row.slice(11))
      .join(" "),
  ).toBe(`${summary}  2.0s`);
  expect(rows[3]).toMatch(/npm test +━{40} +2\.0s$/);
});

test("a program has one row, and under it the calls that run, or at the end those that acted or failed", () => {
  const program = { name: "run_program", summary: "const a = 1", call: { footprint: { role: "program" } } };
  const child = (name, result, call = {}) => ({ name, summary: "id", result, call: { parent: "0", ...call } });
  const reads = Array(150).fill(child("get", success("{}"), { footprint: { reads: [] } }));
  const calls = [...reads, child("get", success(""), { rehearsal: true }), child("refund", failure("No such order."))];
  expect(live([program, ...calls, child("refund")])).toMatch(
    /^1 call.*\n. #1 run_program 1 running · 150 done · 1 failed +━.*\n +. #154 └ refund id.*$/,
  );
  const refunds = Array(20).fill(child("refund", success("ok")));
  expect(record([{ ...program, result: success("Done.") }, ...calls, ...refunds])).toMatch(
    /^✓ #1 run_program 170 done · 1 failed\n +150 × get · 21 × refund\n.*#153.*\n.*No such order.\n(.*refund.*\n){5} +… 15 more/,
  );
  const failed = failure("A log.\n\nCalls: 150 done.\nThe program failed. Line 2: TypeError");
  expect(record([{ ...program, result: failed }, ...reads])).toMatch(/└ The program failed\. Line 2: TypeError$/);
});
