import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { edit, read, shell, times, workbench, write } from "../support/batch.ts";
import { scratch } from "../support/sandbox.ts";

const summaries = (gates) => gates.map((questions) => questions.map(({ call }) => call.summary));

test("a batch's actions are shown together, each diff starting from the edit before it", async () => {
  const { run, gates } = workbench({ files: { f: "one\n" }, answer: () => "approve" });
  const results = await run(read("f"), edit("f", "one", "two"), edit("f", "two", "three"), shell("tee g < f"));
  expect(gates.map((questions) => questions.map(({ preview }) => preview))).toEqual([
    [
      { kind: "diff", path: "f", isNew: false, hunks: "@@ -1,1 +1,1 @@\n-one\n+two" },
      { kind: "diff", path: "f", isNew: false, hunks: "@@ -1,1 +1,1 @@\n-two\n+three" },
      { kind: "text", text: "tee g < f" },
    ],
  ]);
  expect(results[3]).toBe("three\n");
});

test("observations run while the user reads, and nothing is written", async () => {
  const bench = workbench({
    files: { other: "x" },
    async answer() {
      await expect.poll(() => bench.statusOf("c1")).toBe("done");
      return existsSync(join(bench.root, "f")) ? "deny" : "approve";
    },
  });
  expect(await bench.run(write("f", "x"), read("other"))).toEqual(["Created f.", "x"]);
});

test("an edit behind a command is previewed and asked about after that command", async () => {
  const { run, gates } = workbench({ answer: () => "approve" });
  await run(shell("echo made > f"), edit("f", "made", "edited"), edit("f", "edited", "twice"));
  expect(summaries(gates)).toEqual([["echo made > f"], ["f", "f"]]);
  expect(gates[1][0].preview.hunks).toContain("-made\n+edited");
});

test("an approved edit does not go ahead if the file has changed since it was shown", async () => {
  const { run, root } = workbench({
    files: { f: "one" },
    answer() {
      writeFileSync(join(root, "f"), "one, and the user's own change");
      return "approve";
    },
  });
  expect((await run(edit("f", "one", "two")))[0]).toMatch(/^! f has changed since the user saw this edit/);
  expect(readFileSync(join(root, "f"), "utf8")).toBe("one, and the user's own change");
});

test("nobody is asked about an edit that cannot apply, or about what it holds back", async () => {
  const { run, gates } = workbench({ files: { f: "one" }, answer: () => "approve" });
  const results = await run(edit("f", "nope", ""), write("g", ""), shell("./deploy"));
  expect(summaries(gates)).toEqual([["g"]]);
  expect(results[2]).toBe("! Not executed: the preceding edit_file call failed (call 1: f).");
});

test("a denial reaches the model with its reason, and holds back what depends on it", async () => {
  const { run } = workbench({ answer: () => [{ choice: "deny", reason: "탭을 쓰세요" }, "approve", "approve"] });
  expect(await run(write("a", ""), write("b", ""), shell("make"))).toEqual([
    "! Not executed: the user denied this call. Their reason: 탭을 쓰세요",
    "Created b.",
    "! Not executed: the preceding write_file call was denied (call 1: a).",
  ]);
});

test("always on the first of five like calls spares the other four, and later batches", async () => {
  const { run, gates } = workbench({ answer: () => ["always"] });
  const results = [...(await run(...times(5, (n) => write(`f${n}`, "")))), ...(await run(write("later", "")))];
  expect(results.every((text) => text.startsWith("Created"))).toBe(true);
  expect(gates.map((questions) => questions[0].rules)).toEqual([["write_file"]]);
});

test("a read is judged again once a command has planted a symlink in its way", async () => {
  const outside = scratch({ key: "private" });
  const { run, gates } = workbench({ answer: (_, gate) => (gate === 0 ? "approve" : "deny") });
  const results = await run(shell(`ln -s ${outside}/key notes`), read("notes"));
  expect(gates[1][0].concern).toBe(`reads outside the workspace: ${outside}/key`);
  expect(results[1]).toMatch(/^! Not executed: the user denied/);
});

test("an edit that misses in a secret still asks, so that it cannot be used to guess the secret", async () => {
  const { run } = workbench({ files: { ".env": "KEY=1" }, answer: () => "deny" });
  expect((await run(edit(".env", "KEY=2", "")))[0]).toMatch(/^! Not executed: the user denied/);
});

test("a question that is left unanswered is asked again, and an approver that answers nothing denies", async () => {
  const { run, gates } = workbench({ answer: (_, gate) => (gate === 0 ? ["approve"] : []) });
  const results = await run(write("a", ""), write("b", ""));
  expect(summaries(gates)).toEqual([["a", "b"], ["b"]]);
  expect(results).toEqual(["Created a.", expect.stringContaining("nobody can be asked")]);
});
