import { randomBytes } from "node:crypto";
import { lstatSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { isSameState } from "../../src/contract/changes.ts";
import { changeReport } from "../../src/session/change-report.ts";
import { digestOf } from "../../src/workspace/digest.ts";
import { fileDiffs, netChanges } from "../../src/workspace/file-diffs.ts";
import { gitPatch } from "../../src/workspace/git-patch.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { sandbox, scratch } from "../support/sandbox.ts";

const file = (text, mode?) => ({ kind: "file", digest: digestOf(text), size: text.length, mode, text });
const step = (path, before, after) => ({
  ...{ path: `/w/${path}`, before, after },
  read: async (side) => Buffer.from({ before, after }[side].text),
});
const diffsOf = async (...steps) =>
  fileDiffs(await netChanges(steps), { root: "/w", limit: { files: 100, bytes: 1e9 } });
const changedLines = ({ hunks }) => hunks.match(/^[-+].*/gm);

function statesIn(folder) {
  const stateOf = (path) => {
    const stats = lstatSync(path);
    if (stats.isSymbolicLink()) return { kind: "link", target: readlinkSync(path) };
    return stats.isFile() ? file(readFileSync(path), stats.mode & 0o777) : { kind: "folder" };
  };
  return new Map(readdirSync(folder, { recursive: true }).map((name) => [name, stateOf(join(folder, name))]));
}

test("git applies and reverses the patch of every kind of change", async () => {
  const odd = ["a b.txt", 'say "hi"', "back\\slash", "tab\there", "line\nbreak", "한글 파일.md", "-dash", "end "];
  const files = {
    ...Object.fromEntries(
      odd.flatMap((name) => ["edit", "move", "drop"].map((it) => [`${it}/${name}`, `${it}${name}\n`])),
    ),
    ...{ "no-end": "a\nb", "gains-end": "a", "loses-end": "a\n", crlf: "a\r\nb\r\n", emptied: "a\n", filled: "" },
    ...{ binary: randomBytes(3000), "binary-gone": Buffer.from([0, 1]), cp949: Buffer.from([0xb0, 0xa1, 10]) },
    ...{
      mode: "a\n",
      "mode-and-text": "a\n",
      "empty-gone": "",
      "to-link": "a\n",
      "to-folder": "a\n",
      "to-file/a": "b\n",
    },
    ...{ tricky: "-- a\n++ b\n\\ c\n@@ d\n", script: "#!/bin/sh\n" },
  };
  const links = "ln -s mode link; ln -s mode link-gone; ln -s mode from-link";
  const [before, after] = [scratch(files), scratch(files)];
  for (const folder of [before, after]) sh(folder, links);
  writeFileSync(join(after, "binary"), Buffer.concat([Buffer.alloc(1), randomBytes(5001)]));
  sh(
    after,
    String.raw`for f in edit/*; do echo more >> "$f"; done; mv move moved; rm -r drop binary-gone empty-gone link-gone
    printf 'a\nc' > no-end; echo >> gains-end; printf a > loses-end; printf 'a\r\nc\r\n' > crlf; : > emptied; echo a > filled
    printf '\xb0\xa2\n' > cp949; chmod +x mode mode-and-text; echo b > mode-and-text; echo : >> script; echo x > tricky
    ln -sf crlf link; ln -sf crlf to-link; rm from-link; echo c > from-link; ln -s nowhere new-link
    rm -r to-folder to-file; mkdir to-folder; echo d > to-folder/a; echo e > to-file
    : > new-empty; printf '\0\1\2' > new-binary; echo f > new-program; chmod +x new-program`,
  );
  const [old, next] = [statesIn(before), statesIn(after)];
  const steps = [...new Set([...old.keys(), ...next.keys()])]
    .map((name) => step(name, old.get(name) ?? null, next.get(name) ?? null))
    .filter((it) => !isSameState(it.before, it.after));
  const patches = await Promise.all((await netChanges(steps)).map((change) => gitPatch(change, "/w")));
  const patch = join(scratch({ patch: Buffer.concat(patches) }), "patch");
  expect(readFileSync(patch, "utf8")).toContain("rename from move/한글 파일.md\nrename to moved/한글 파일.md\n");

  sh(before, `umask 022; git apply ${patch}`);
  expect(statesIn(before)).toEqual(next);
  sh(before, `umask 022; git apply -R ${patch}`);
  expect(statesIn(before)).toEqual(old);
});

test("steps add up, and what was changed back or made and deleted is no change", async () => {
  const [a, b, c] = ["a\n", "b\n", "c\n"].map((text) => file(text));
  const diffs = await diffsOf(
    ...[step("twice", a, b), step("twice", b, c), step("back", a, b), step("back", b, a)],
    ...[step("brief", null, file("x")), step("brief", file("x"), null)],
  );
  expect(diffs).toEqual([{ path: "twice", notes: [], hunks: "@@ -1,1 +1,1 @@\n-a\n+c" }]);
});

test("what the user changed between two steps is left out, or else the diff says so", async () => {
  const texts = ["1\n2\n3\n", "one\n2\n3\n", "one\n2\nmine\n3\n", "one\n2\nmine\nthree\n"].map((text) => file(text));
  const [apart] = await diffsOf(step("a", texts[0], texts[1]), step("a", texts[2], texts[3]));
  expect([changedLines(apart), apart.notes]).toEqual([["-1", "+one", "-3", "+three"], []]);

  const [mixed] = await diffsOf(step("a", texts[0], texts[1]), step("a", file("ONE\n2\n3\n"), file("ONE!\n2\n3\n")));
  expect(mixed.notes).toEqual(["includes changes by someone else"]);
});

// Each letter is a line. The versions are the file before and after each step, and the user's lines are digits.
test.each([
  ["a line that the agent wrote", ["abc", "Abc", "1bc", "1bC"], "-a +A -c +C"],
  ["the agent's line and one of the file's own", ["abcde", "Abcde", "1b2de", "1b2dE"], "-a +A -e +E"],
  ["a file that the agent made", [null, "abc", "1ab2c3", "1Ab2c3"], "+A +b +c"],
  ["that file, twice", [null, "abc", "a1bc", "a1bC", "a1bC2", "A1bC2"], "+A +b +C"],
  ["a file that the agent then deletes", ["abc", "Abc", "1bc", null], "-a -b -c"],
])("the user's change to %s is left out", async (_, versions, expected) => {
  const states = versions.map((letters) => letters && file(letters.replace(/./g, "$&\n")));
  const steps = states.flatMap((state, index) => (index % 2 ? step("a", states[index - 1], state) : []));
  const [diff] = await diffsOf(...steps);
  expect(changedLines(diff).join(" ")).toBe(expected);
  expect(diff.notes).not.toContain("includes changes by someone else");
});

test("a move with an edit, a mode, a link and a binary file are each described", async () => {
  const diffs = await diffsOf(
    ...[step("old", file("a\n"), null), step("new", null, file("a\n")), step("new", file("a\n"), file("b\n"))],
    ...[step("run", file("x", 0o644), file("x", 0o755)), step("run", file("x"), file("y"))],
    ...[step("link", null, { kind: "link", target: "run" }), step("image", file("\0a"), file("\0b"))],
  );
  expect(diffs.map(({ path, notes, hunks }) => [path, notes.join(", "), hunks !== undefined])).toEqual([
    ["image", "binary", false],
    ["link", "new, link to run", false],
    ["new", "moved from old", true],
    ["run", "mode 644 → 755", true],
  ]);
});

test("/diff reads a file in the encoding that its edit named, even after the workspace has moved", async () => {
  const [before, after] = [Buffer.from([0xb0, 0xa1, 10]), Buffer.from([0xb3, 0xaa, 10])];
  const [old, next] = [before, after].map((bytes) => ({ kind: "file", digest: digestOf(bytes) }));
  const records = [
    { type: "turn" },
    { type: "call", call: { id: "a", name: "edit_file", summary: "a.txt", input: { encoding: "cp949" } } },
    { type: "changes", id: "a", changes: [{ path: "/earlier/a.txt", before: old, after: next }] },
  ].map((record, index) => ({ n: index + 1, at: 0, ...record }));
  const lines = [{ format: "parallel-agent-journal", version: 3, root: "/earlier" }, ...records];
  const journal = lines.map((line) => `${JSON.stringify(line)}\n`).join("");
  const folder = scratch({ journal, [old.digest]: before, [next.digest]: after });
  const { files } = await changeReport({ journal: join(folder, "journal"), undoFolder: folder }, "/now");
  expect(files.map(changedLines)).toEqual([["-가", "+나"]]);
});

test("`diff` prints only the conversation's work, and git takes it in a folder below the repository's top", async () => {
  const edit = (old_text, new_text) => ({ calls: [call("edit_file", { path: "a.txt", old_text, new_text })] });
  const script = [
    edit("1", "one"),
    "Done.",
    edit("3", "three"),
    { calls: [call("shell", { command: "touch x", access: "write" })] },
    "Done.",
  ];
  const { root, run, write, read } = await sandbox(script, { files: { "app/a.txt": "1\n2\n3\n" } });
  sh(root, COMMIT_ALL);
  write({ "app/a.txt": "1\n2\n3\nuncommitted\n" });
  await run(["run", "--cwd", "app", "--yes", "first"]);
  write({ "app/a.txt": "one\n2\n3\nuncommitted\nbetween\n" });
  await run(["run", "--cwd", "app", "--yes", "--continue", "second"]);

  const diff = (...args) => run(["diff", "--cwd", "app", ...args]);
  const [all, first, missing] = await Promise.all([diff(), diff("--turn", "1"), diff("--turn", "3")]);
  expect(first.stdout.match(/^[-+]\w+$/gm)).toEqual(["-1", "+one"]);
  expect(missing).toMatchObject({ code: 2, stderr: expect.stringContaining("has had 2 so far") });
  expect(all).toMatchObject({ code: 0, stderr: expect.stringContaining("shell touch x") });
  write({ patch: all.stdout });
  sh(join(root, "app"), "git apply -R ../patch");
  expect(read("app/a.txt")).toBe("1\n2\n3\nuncommitted\nbetween\n");
});
