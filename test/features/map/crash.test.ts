import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { jsonlFormat, OutputFile } from "../../../src/features/map/output.ts";
import { parseTemplate, rowsOf } from "../../../src/features/map/plan.ts";
import { MapState } from "../../../src/features/map/state.ts";
import { IN_MEMORY, scratch } from "../../support/sandbox.ts";

// Thousands of real syncs would only make this slow: the crash is simulated.
vi.mock("node:fs", async (original) => ({ ...(await original()), fdatasync: (_, done) => done(), fdatasyncSync() {} }));

const table = { columns: ["line"], used: [0], records: ["가", "가"].map((it) => ({ line: 1, cells: [it] })) };
const rows = rowsOf(table, parseTemplate("{line}"), () => true);
const plan = { options: { out: "out" }, table, rows };

/** Runs the job to its end, and gives the numbers of the rows that it had to ask for. */
async function finish(path) {
  const state = new MapState(`${path}.state`);
  const output = new OutputFile(path, jsonlFormat(plan), plan, state);
  output.checkOwn();
  state.record({ type: "run", recipe: {}, gone: [] });
  const todo = state.pending(rows);
  await output.open(todo);
  for (const row of todo) await output.add(row, { json: `"답 ${row.number}"` });
  await output.close();
  state.close();
  return todo.map(({ number }) => number);
}

test("cut at any byte of the state or of the output, the job ends with the same file", async () => {
  const path = join(scratch({}, IN_MEMORY), "out.jsonl");
  await finish(path);
  const [state, out] = [readFileSync(`${path}.state`), readFileSync(path)];

  for (let cut = 0; cut <= state.length; cut++) {
    const kept = state.subarray(0, cut);
    const count = (type) => kept.toString().match(new RegExp(`"type":"${type}".*\n`, "g"))?.length ?? 0;
    writeFileSync(`${path}.state`, kept);
    writeFileSync(path, out.toString().match(/.*\n/g).slice(0, count("wrote")).join(""));
    expect(await finish(path)).toEqual([1, 2].slice(count("end")));
    expect(readFileSync(path).equals(out)).toBe(true);
    expect(new MapState(`${path}.state`).pending(rows)).toEqual([]);
  }
  for (let cut = 0; cut <= out.length; cut++) {
    writeFileSync(path, out.subarray(0, cut));
    writeFileSync(`${path}.state`, state);
    expect(await finish(path)).toEqual([]);
    expect(readFileSync(path).equals(out)).toBe(true);
  }
});

test("a result that the state could not keep never reaches the output", async () => {
  const path = join(scratch({}, IN_MEMORY), "out.jsonl");
  const state = new MapState(`${path}.state`);
  const output = new OutputFile(path, jsonlFormat(plan), plan, state);
  await output.open(rows);
  state.failure = new Error("The disk is full.");
  await expect(output.add(rows[0], { json: '"답"' })).rejects.toBe(state.failure);
  expect(readFileSync(path, "utf8")).toBe("");
  state.close();
});
