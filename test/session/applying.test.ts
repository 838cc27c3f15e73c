import { lstatSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { applyTogether } from "../../src/workspace/apply.ts";
import { currentState } from "../../src/workspace/path-state.ts";
import { CHANGED_SINCE, stepBack, takeStepsBack } from "../../src/workspace/transition.ts";
import { UndoFolder } from "../../src/workspace/undo-folder.ts";
import { scratch } from "../support/sandbox.ts";

async function oneFile() {
  const root = scratch({ a: "A" });
  const path = join(root, "a");
  return { root, path, before: await currentState(path), found: lstatSync(path), copies: new UndoFolder(scratch()) };
}

test("a file that the user saves just before a command's changes land is kept", async () => {
  const { root, path, before, found, copies } = await oneFile();
  const record = (_, make) => {
    writeFileSync(path, "mine");
    return make();
  };
  const applying = applyTogether([{ path, before, after: null, found }], { root, copies, record });
  await expect(applying).rejects.toThrow("Someone else changed a");
  expect(readFileSync(path, "utf8")).toBe("mine");
});

test("a file that the user saves while undo waits for an answer is kept", async () => {
  const { root, path, copies } = await oneFile();
  const step = await stepBack(path, null, copies);
  writeFileSync(path, "mine");
  expect([...(await takeStepsBack(root, [step])).values(), readFileSync(path, "utf8")]).toEqual([
    CHANGED_SINCE,
    "mine",
  ]);
});

test("a copy that a crash has left linked to a file of the workspace is not relied on", async () => {
  const { path, before, found, copies } = await oneFile();
  copies.keepFile(path, before, found);
  const twin = join(scratch({ b: "A" }), "b");
  const later = new UndoFolder(copies.path);
  later.keepFile(twin, before, lstatSync(twin));
  writeFileSync(path, "mine");
  expect(await later.isIntact(before)).toBe(true);
});
