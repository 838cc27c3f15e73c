import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { parseLine } from "../../../tools/built-in/shell/parse.ts";
import { watchStages } from "../../../tools/built-in/shell/stages.ts";
import { shell, workbench } from "../../support/batch.ts";

const files = {
  f: "one\n",
  g: "two\n",
  bad: "#!/bin/sh\necho FAILED; exit 3\n",
  "flood.js": 'for (let n = 0; n < 1e5; n++) require("fs").writeSync(1, "line\\n");',
};
const NOTE = "The pipeline stage `./bad` failed with exit code 3.";

const LINES = [
  ["./bad | tail", "fails"],
  ["./bad |& tail", "fails"],
  ["./bad | cat | tail", "fails"],
  ["./bad | cat && echo next", "fails"],
  ["true && ./bad | cat", "fails"],
  ["false || ./bad | cat", "fails"],
  ["(./bad | cat)", "fails"],
  ["{ true; ./bad | cat; } 2>&1", "fails"],
  ["if true; then ./bad | cat; fi", "fails"],
  ["x=$(./bad | cat)", "fails"],
  ["./bad | cat || exit 1; echo on", "fails"],
  ["./bad | cat; exit $?", "fails"],
  ["set -e; ./bad | cat; echo on", "fails"],
  ["./bad | grep nomatch", "fails"],
  ["./bad | cat; echo on", "is noted"],
  ["./bad | cat || true", "is noted"],
  ["! ./bad | grep -c nomatch", "is noted"],
  ["if ./bad | cat; then echo yes; fi", "is noted"],
  ["echo $(./bad | cat)", "is noted"],
  ["set -e; ./bad | cat && true; echo on", "is noted"],
  ["set -e; set +e; ./bad | cat; echo on", "is noted"],
  ["(set -e); ./bad | cat; echo on", "is noted"],
  [`./bad | cat; echo \${PIPESTATUS[*]} $?`, "is noted"],
  ["yes | head -1", "passes"],
  ["set -o pipefail; yes | head -1", "passes"],
  ["grep nomatch f | wc -l", "passes"],
  ["echo f | xargs grep nomatch | wc -l", "passes"],
  ["cat f | grep nomatch", "passes"],
  ["cd . && grep nomatch f", "passes"],
  ["diff f g", "passes"],
  ["(cd . && grep nomatch f) | wc -l", "passes"],
  ["find . -name f -exec grep nomatch {} + | wc -l", "passes"],
  ["cmp f g", "passes"],
  ["diff f g | head", "passes"],
  ["git diff --no-index f g", "passes"],
  ["cat <<'E' | wc -l\na\nb\nE", "passes"],
  ["false; echo $? | cat", "passes"],
  ["for n in 1 2; do echo $n | cat; done # | comment", "passes"],
  ["case a in a) echo a | cat;; esac", "passes"],
];

test.each(LINES)("%j: the call %s, and bash does what it always does", async (command, verdict) => {
  const { run, root } = workbench({ files });
  const [result] = await run(shell(command));
  const plain = spawnSync("bash", ["-c", `exec 2>&1; ${command}`], { cwd: root, encoding: "utf8" });
  const notes = [verdict !== "passes" && NOTE, plain.status !== 0 && `Exit code ${plain.status}.`].filter(Boolean);
  expect(result).toBe((verdict === "fails" ? "! " : "") + plain.stdout + notes.join("\n"));
});

test.each([
  "grep x missing",
  "grep x missing | wc -l",
  "cd missing && grep x f",
  "./bad >/dev/null || false && grep x f",
  "grep nomatch f || exit 1",
  "(false && grep x f) | cat",
])("%s is a failure, and no answer", async (command) =>
  expect((await workbench({ files }).run(shell(command)))[0]).toMatch(/^! /),
);

test.each(["f() { a | b; }", "echo `a | b`", "a | b; fi", "a | b &", "git diff --check"])(
  "%s reaches bash as it was written",
  (command) => expect(watchStages(parseLine(command, "/")).edits).toEqual([]),
);

test("Node's error on a pipe that head has closed is no failure", async () => {
  expect((await workbench({ files }).run(shell("node flood.js | head -1")))[0]).toMatch(/^line\n.*EPIPE/s);
});

test("a stage that head has cut off is said not to have finished, and a mention of EPIPE excuses no failure", async () => {
  const { run } = workbench();
  expect((await run(shell("sh -c 'yes FAIL' | head -1")))[0]).toMatch(/^FAIL\n.*was cut off/);
  expect((await run(shell("sh -c 'echo FAIL handles EPIPE; exit 1' | head")))[0]).toMatch(/^! /);
});

test("`|&` still follows a stage's own redirect", async () => {
  const [result] = await workbench({ files }).run(shell("ls missing 2>/dev/null |& wc -l"));
  expect(result).toMatch(/^! +1\n.*failed/);
});

test("in a loop, only the last round decides", async () => {
  const loop = (codes) => shell(`for n in ${codes}; do sh -c "exit $n" | cat; done`);
  const { run } = workbench();
  expect([await run(loop("1 0")), await run(loop("0 1"))].flat().map((text) => text.slice(0, 5))).toEqual([
    "The p",
    "! The",
  ]);
});

test("failing tests behind tail hold back the commit", async () => {
  const results = await workbench({ files }).run(shell("./bad 2>&1 | tail -20"), shell("touch committed"));
  expect(results[1]).toBe("! Not executed: the preceding shell call failed (call 1: ./bad 2>&1 | tail -20).");
});
