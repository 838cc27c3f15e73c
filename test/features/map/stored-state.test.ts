import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { MapState } from "../../../src/features/map/map-state.ts";
import { pendingOf } from "../../../src/features/map/row-pool.ts";
import { parseTemplate, rowsOf } from "../../../src/features/map/rows.ts";

test("a state file of version 1 keeps its settings and its finished rows", () => {
  const table = { columns: ["line"], used: [0], records: ["가", "나", "다"].map((it) => ({ line: 1, cells: [it] })) };
  const rows = rowsOf(table, parseTemplate("{line}"), { index: 1, count: 1 });
  const state = new MapState(fileURLToPath(new URL("./version-1.state", import.meta.url)));

  expect(state.fingerprint).toMatchObject({ model: "claude-opus-5", shard: "1/1" });
  expect(state.endOf(rows[0].key).verdict).toEqual({ json: '"re 가"' });
  expect(pendingOf(rows, state).map(({ number }) => number)).toEqual([3]);
  expect(state.batches.size).toBe(0);
  state.log.close();
});
