import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { parseTemplate, rowsOf } from "../../../src/features/map/plan.ts";
import { MapState } from "../../../src/features/map/state.ts";

test("a state file of version 1 keeps its settings and its finished rows", () => {
  const table = { columns: ["line"], used: [0], records: ["가", "나", "다"].map((it) => ({ line: 1, cells: [it] })) };
  const rows = rowsOf(table, parseTemplate("{line}"), () => true);
  const state = new MapState(fileURLToPath(new URL("./version-1.state", import.meta.url)));

  expect(state.fingerprint).toMatchObject({ model: "claude-opus-5", shard: "1/1" });
  expect(state.endOf(rows[0].key).verdict).toEqual({ json: '"re 가"' });
  expect(state.pending(rows).map(({ number }) => number)).toEqual([3]);
  expect(state.batches.size).toBe(0);
  state.close();
});
