import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MapJournal } from "../../src/session/map-journal.ts";
import { storedAs } from "../../src/session/store.ts";
import { TaskTimeline } from "../../src/session/timeline.ts";
import { undo } from "../../src/session/undo.ts";
import { undoText } from "../../src/terminal/print/reports.ts";
import { digestOf } from "../../src/workspace/digest.ts";
import { edit, shell, write } from "../support/batch.ts";
import { conversation } from "../support/changes.ts";

const OFF = { sandbox: { mode: "off" } };

test("undo names the write command that changed or moved a file", async () => {
  const it = conversation({ a: "one" }, OFF);
  await it.turn(
    edit("a", "one", "two"),
    write("n.js", ""),
    shell("touch x"),
    shell("sed -i s/t/T/ a"),
    shell("mv n.js m.js"),
  );
  const text = undoText(await it.undo());
  expect(text).toMatch(/^left +a: shell sed -i s\/t\/T\/ a may have changed it.*earlier contents are in /m);
  expect(text).toMatch(/^skipped +n\.js: it is gone already\. If shell mv n\.js m\.js moved it/m);
});

test("undo asks once before it passes over a turn of write commands, also one of another conversation", async () => {
  const it = conversation({}, OFF);
  for (const name of ["older", "feature"]) await it.turn(write(name, ""));
  await it.turn(shell("touch own"));
  const other = conversation({}, { ...OFF, top: it.top, state: process.env.XDG_STATE_HOME });
  await other.turn(shell("touch others"));
  expect((await it.undo()).passes_over).toMatchObject([{ turn: 3, actions: [{ summary: "touch own" }] }]);
  it.session.close();
  const refused = await undo(it.root);
  expect([refused.outcome, refused.passes_over.length, it.text("feature")]).toEqual(["refused", 2, ""]);
  expect(undoText(refused)).toMatch(/^A later turn cannot be reverted/);
  expect(await undo(it.root, { confirm: async () => true })).toMatchObject({ outcome: "done", turn: 2 });
  expect(await undo(it.root)).toMatchObject({ outcome: "done", turn: 1 });
});

test("an open conversation undoes its own turn, although another one has changed files since", async () => {
  const it = conversation({ mine: "one" }, OFF);
  await it.turn(edit("mine", "one", "two"));
  await conversation({}, { ...OFF, top: it.top, state: process.env.XDG_STATE_HOME }).turn(write("feature", "F"));
  await it.undo();
  expect([it.text("mine"), it.text("feature"), await it.undo()]).toEqual(["one", "F", undefined]);
});

test("a damaged journal stops an undo only if it has changes, and a folder with the user's file is named", async () => {
  const it = conversation({}, OFF);
  await it.turn(write("new/a", ""));
  it.session.close();
  writeFileSync(join(it.root, "new/mine"), "");
  const other = storedAs("damaged");
  mkdirSync(other.folder);
  const header = JSON.stringify({ format: "parallel-agent-journal", version: 3, root: it.root });
  writeFileSync(other.journal, `${header}\n{"type":"changes"\n`);
  await expect(undo(it.root)).rejects.toThrow("damaged");
  writeFileSync(other.journal, `${header}\n{\n`);
  expect(undoText(await undo(it.root))).toMatch(/skipped +new\/: it holds other files\nremoved +new\/a$/);
});

test("several turns can be reverted at once", async () => {
  const it = conversation({ a: "0" }, OFF);
  for (const n of [0, 1, 2]) await it.turn(edit("a", `${n}`, `${n + 1}`), write(`new/${n}`, ""));
  await it.undo({ fromTurn: 2 });
  expect([Object.keys(it.tree()), it.text("a"), (await it.undo()).turn]).toEqual([
    [".", "./a", "./new", "./new/0"],
    "1",
    1,
  ]);
});

test.each([1, 2])("a journal of version %i is undone, without the edit that failed", async (version) => {
  const it = conversation({ a: "two", failed: "same", "made/new": "N" }, OFF);
  const stored = storedAs("old");
  mkdirSync(stored.undoFolder, { recursive: true });
  writeFileSync(join(stored.undoFolder, digestOf("one")), "one");
  const changed = (id, before, after, status, folders?) => [
    {
      type: "change",
      id,
      path: join(it.root, id),
      before: before && digestOf(before),
      after: digestOf(after),
      folders,
    },
    { type: "result", id, status, result: { content: [], isError: status === "failed" } },
  ];
  const records = [
    { type: "turn" },
    ...changed("a", "one", "two", "done"),
    ...changed("made/new", null, "N", "done", [join(it.root, "made")]),
    ...changed("failed", "other", "same", "failed"),
    { type: "turn" },
    ...changed("undone/x", null, "X", "done", [join(it.root, "undone")]),
    { type: "undo", turn: 2, paths: ["undone/x"] },
  ].map((record, index) => ({ n: index + 1, at: Date.now(), ...record }));
  const header = { format: "parallel-agent-journal", version, root: it.root };
  writeFileSync(stored.journal, [header, ...records].map((line) => `${JSON.stringify(line)}\n`).join(""));
  expect(await undo(it.root)).toMatchObject({ turn: 1, files: [{ path: "a" }, { path: "made/new" }] });
  expect([Object.keys(it.tree()), it.text("a"), await undo(it.root)]).toEqual([
    [".", "./a", "./failed"],
    "one",
    undefined,
  ]);
});

test("a task's change is only possible until it is confirmed, and counts even if its call then fails", () => {
  const announce = (id) => ({
    type: "changes",
    id,
    changes: [{ path: `/w/${id}`, before: null, after: { kind: "file" } }],
  });
  const records = [
    ...["landed", "refused", "killed"].map(announce),
    { type: "changes_end", id: "landed", applied: true },
    { type: "result", id: "landed", status: "failed" },
    { type: "changes_end", id: "refused", applied: false },
  ];
  const effects = new TaskTimeline().takeAll(records).effects("/w");
  expect(effects).toMatchObject({ changed: ["landed"], possiblyChanged: ["killed"] });
});

test("the rows of a map run are undone as one turn, although they use the same call ids", async () => {
  const it = conversation({ a: "new", b: "new" }, OFF);
  const journal = new MapJournal(it.root, "out.csv", () => {});
  const command = { id: "c", name: "shell", summary: "touch x", footprint: { writes: [{ kind: "everything" }] } };
  journal.take("a", { type: "intent", id: "c" }, command);
  journal.take("a", { type: "result", id: "c", status: "done", result: { content: [], isError: false } }, command);
  for (const row of ["a", "b"]) {
    const change = { path: join(it.root, row), before: null, after: { kind: "file", digest: digestOf("new") } };
    journal.take(row, { type: "turn" });
    journal.take(row, { type: "changes", id: "w", changes: [change] });
  }
  journal.take("a", { type: "changes_end", id: "w", applied: true });
  journal.take("b", { type: "changes_end", id: "w", applied: false });
  journal.close();
  expect(await undo(it.root)).toMatchObject({
    map: "out.csv",
    turn: 1,
    files: [{ path: "a", status: "removed" }],
    not_reverted: [{ summary: "touch x" }],
  });
});
