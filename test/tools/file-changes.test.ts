import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, linkSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { EVERYTHING, file } from "../../src/contract/footprint.ts";
import { NO_JOURNAL } from "../../src/contract/journal.ts";
import { dryRunner } from "../../src/dispatch/dry-run.ts";
import { KnownFiles } from "../../src/dispatch/known-files.ts";
import { withLockedFile } from "../../src/workspace/locked-file.ts";
import { writeFile } from "../../tools/built-in/files/write-and-edit.ts";
import { edit, probe, read, shell, times, workbench, write } from "../support/batch.ts";

function bench(files, options = {}) {
  const it = workbench({ files, tools: [probe()], ...options });
  const at = (name) => join(it.root, name);
  return {
    ...it,
    at,
    save: (name, text) => writeFileSync(at(name), text),
    text: (name) => readFileSync(at(name), "utf8"),
  };
}

const action = (writes, run) => ({ name: "probe", input: { footprint: { writes }, run } });
const REFUSED = [expect.stringMatching(/^! Someone else has changed f .*read_file/)];

describe("write_file, after someone else has changed the file", () => {
  test.each([
    ["read it", read("f")],
    ["read a part of it", read("f", { limit: 1 })],
    ["printed it with a command", shell("cat f")],
    ["wrote it", write("f", "a\nc\n")],
    ["edited it", edit("f", "b", "c")],
  ])("is refused if the conversation had %s, until it reads the file again", async (_, call) => {
    const { run, save, text } = bench({ f: "a\nb\n" });
    await run(call);
    save("f", "a\nz\n");
    expect([await run(write("f", "new")), await run(write("f", "new")), text("f")]).toEqual([
      REFUSED,
      REFUSED,
      "a\nz\n",
    ]);
    await run(read("f"));
    expect(await run(write("f", "new"))).toEqual(["Replaced f."]);
  });

  test.each([
    ["an edit", () => edit("f", "a", "A")],
    ["a read of other lines", () => read("f", { limit: 1 })],
    ["a command that prints a part", () => shell("head -1 f")],
    ["a command that may change anything", () => shell("touch other")],
  ])("is still refused after %s, which did not show the change", async (_, call) => {
    const { run, save } = bench({ f: "a\nb\n" });
    await run(read("f"));
    save("f", "a\nz\n");
    expect(await run(call())).toEqual([expect.not.stringMatching(/^!/)]);
    expect(await run(write("f", "new"))).toEqual(REFUSED);
  });

  test("goes through once every page of a long file has been read again", async () => {
    const { run, save } = bench({ f: "old" });
    await run(read("f"));
    save("f", times(9000, (n) => `line ${n}\n`).join(""));
    for (let offset = 1; offset; ) {
      expect(await run(write("f", "new"))).toEqual(REFUSED);
      offset = Number(/use offset (\d+)/.exec((await run(read("f", { offset })))[0])?.[1]);
    }
    expect(await run(write("f", "new"))).toEqual(["Replaced f."]);
  });

  test("is refused if the file was created or deleted meanwhile", async () => {
    const { run, save, at } = bench({ gone: "text" });
    await run(read("gone"), read("made"));
    rmSync(at("gone"));
    save("made", "mine");
    expect(await run(write("gone", "x"), write("made", "x"))).toEqual([
      expect.stringContaining("has deleted or moved gone"),
      expect.stringContaining("has created made"),
    ]);
    await run(read("gone"));
    expect(await run(write("gone", "x"))).toEqual(["Created gone."]);
  });

  test("is refused under the file's other name too, while its own writes hold for both names", async () => {
    const { run, save, at } = bench({ f: "one" });
    linkSync(at("f"), at("g"));
    await run(read("g"));
    save("g", "two");
    expect(await run(write("f", "x"))).toEqual(REFUSED);
    expect(await run(read("f"), write("g", "3"), write("f", "4"))).toEqual(["two", "Replaced g.", "Replaced f."]);
  });

  test("fails in a dry run that is told what the conversation knows", async () => {
    const { root, at, save } = bench({ f: "one" });
    const known = new KnownFiles(NO_JOURNAL);
    known.beginRead(at("f"))();
    save("f", "two");
    const call = { id: "1", ...write("f", "x") };
    const { failure } = await dryRunner(root)(await writeFile.prepare(call.input), call, known);
    expect(failure.content[0].text).toMatch(/^Someone else has changed f/);
  });
});

describe("after one of the conversation's own actions", () => {
  test("a file that changed meanwhile has to be read again, because the user may have saved it", async () => {
    const { run, save, text } = bench({ f: "one" });
    await run(read("f"));
    await run(action([EVERYTHING], () => save("f", "the user's line")));
    expect([await run(write("f", "x")), text("f")]).toEqual([REFUSED, "the user's line"]);
  });

  test("a file that is gone, empty or saved with the same bytes can be written at once", async () => {
    const { run } = bench({ gone: "one", same: "one" });
    await run(read("gone"), read("same"), read("new"));
    const writes = ["gone", "same", "new"].map((path) => write(path, "x"));
    expect((await run(shell("rm gone; printf one > same; touch new"), ...writes)).slice(1)).toEqual([
      "Created gone.",
      "Replaced same.",
      "Replaced new.",
    ]);
  });

  test("only the files that the action declared count as deleted by it", async () => {
    const { run, at } = bench({ f: "one", g: "one" });
    await run(read("f"), read("g"));
    await run(action([file("g")], () => ["f", "g"].map((name) => rmSync(at(name)))));
    expect(await run(write("f", "x"), write("g", "x"))).toEqual([expect.stringContaining("has deleted"), "Created g."]);
  });
});

test.each([
  ["a file", false],
  ["a hard-linked file", true],
])("%s that is saved in the middle of an edit keeps what was saved", async (_, isLinked) => {
  const journal = { ...NO_JOURNAL, append: ({ type }) => type === "changes" && save("f", "own") };
  const { run, save, text, at, root } = bench({ f: "one" }, { journal });
  if (isLinked) linkSync(at("f"), at("g"));
  expect(await run(edit("f", "one", "two"))).toEqual([expect.stringContaining("! Another program changed f")]);
  expect([text("f"), readdirSync(root)]).toEqual(["own", isLinked ? ["f", "g"] : ["f"]]);
});

test("a file that is created in the middle of a write is kept", async () => {
  const journal = { ...NO_JOURNAL, append: ({ type }) => type === "changes" && save("f", "own") };
  const { run, save, text } = bench({}, { journal });
  expect([await run(write("f", "x")), text("f")]).toEqual([[expect.stringContaining("! Another program")], "own"]);
});

test("an edit waits for the agent that holds the file, and an interrupt ends the wait", async () => {
  const { run, at, text, statusOf, interrupt } = bench({ f: "one" });
  await withLockedFile(at("f"), { name: "f" }, async () => {
    const results = run(edit("f", "one", "two"));
    await expect.poll(() => statusOf("c0")).toBe("running");
    interrupt();
    expect([await results, text("f")]).toEqual([[expect.stringMatching(/^! Interrupted/)], "one"]);
  });
});

test("a hard-linked file can grow and shrink", async () => {
  const { run, at, text } = bench({ f: "middle" });
  linkSync(at("f"), at("g"));
  for (const content of ["much longer text", "s", ""]) {
    await run(write("f", content));
    expect(text("g")).toBe(content);
  }
});

test("contents past the size that can be undone are refused", async () => {
  const { run, at } = bench({ f: `a${"x".repeat(2 ** 25 - 1)}` });
  expect(await run(edit("f", "a", "ab"))).toEqual([expect.stringContaining("larger than 32 MB")]);
  expect(statSync(at("f")).size).toBe(2 ** 25);
});

describe.skipIf(["setfacl", "setfattr"].some((name) => spawnSync(name, ["--version"]).error))("an edit", () => {
  const attributesOf = (path) => execFileSync("getfattr", ["--absolute-names", "-d", "-m", "-", path]).toString();

  test("keeps the ACL, extended attributes and special mode bits, and still replaces the file in one step", async () => {
    const { run, at, text } = bench({ f: "one" });
    chmodSync(at("f"), 0o2750);
    execFileSync("setfacl", ["-m", `u:${process.getuid()}:rw`, at("f")]);
    execFileSync("setfattr", ["-n", "user.origin", "-v", "mail", at("f")]);
    const [attributes, { ino, mode }] = [attributesOf(at("f")), statSync(at("f"))];
    await run(edit("f", "one", "two"));
    expect(attributes).toMatch(/posix_acl_access.*user\.origin/s);
    expect([text("f"), attributesOf(at("f")), statSync(at("f")).mode]).toEqual(["two", attributes, mode]);
    expect(statSync(at("f")).ino).not.toBe(ino);
  });

  test("does not give a file the default ACL of its folder", async () => {
    const { run, at, root } = bench({ f: "one" });
    execFileSync("setfacl", ["-d", "-m", `u:${process.getuid()}:rw`, root]);
    expect([await run(edit("f", "one", "two")), attributesOf(at("f"))]).toEqual([["Edited f at line 1."], ""]);
  });
});
