import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { read, shell, write } from "../support/batch.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { scratch } from "../support/sandbox.ts";
import { sandboxed, withSandbox } from "../support/walls.ts";

const CELLS = ["a", "b", "dist/c"];
// It reads before its pause and writes after it, so any overlap with a conflicting step shows.
const STEP = `#!/bin/sh
seen=$(cat "$2" 2>/dev/null); sleep "$4"; echo "saw $seen"
case $1 in copy) echo "$seen+$5" > "$3";; remove) rm -f "$3";; fail) exit 1;; esac
`;
const FILES = { "step.sh": STEP, ".gitignore": "dist/\n", a: "A\n", b: "B\n", "dist/c": "C\n" };
/** How a result says that the batch may not have gone as a for loop would. */
const REPORT = /were dropped: |dropped its changes to ignored|The results may differ/;

const cell = fc.constantFrom(...CELLS);
const step = fc.record({
  kind: fc.constantFrom("look", "look", "copy", "copy", "remove", "fail", "read_file", "write_file"),
  access: fc.constantFrom("read", "read", "remote-read", "write"),
  isPiped: fc.boolean(),
  from: cell,
  to: cell,
  pause: fc.constantFrom(0, 0.02),
});
const lineOf = ({ kind, from, to, pause }, index) => `./step.sh ${kind} ${from} ${to} ${pause} ${index}`;

function callOf(one, index) {
  if (one.kind === "read_file") return read(one.from);
  if (one.kind === "write_file") return write(one.to, `w${index}\n`);
  return shell(lineOf(one, index) + (one.isPiped ? " | cat" : ""), { access: one.access });
}

const cellsIn = (root) =>
  CELLS.map((name) =>
    readdirSync(root, { recursive: true }).includes(name) ? readFileSync(join(root, name), "utf8") : null,
  );

/** Runs the calls one at a time with the user's rights, leaving out those that the batch said it did not execute. */
function forLoop(steps, results) {
  const root = scratch(FILES);
  const outputs = steps.map((one, index) => {
    if (results[index].startsWith("! Not executed")) return undefined;
    const line =
      { read_file: `cat ${one.from}`, write_file: `echo w${index} > ${one.to}` }[one.kind] ?? lineOf(one, index);
    const { stdout, status } = spawnSync("sh", ["-c", line], { cwd: root, encoding: "utf8" });
    return { stdout, failed: status !== 0 };
  });
  return { outputs, cells: cellsIn(root) };
}

withSandbox("commands that are labelled at random and hide their effects in a script", () => {
  test.each(["auto", "trust", "off"])(
    "under --sandbox %s, a batch ends as a for loop would, or says that it did not",
    async (mode) => {
      const counts = { same: 0, reported: 0 };
      const property = fc.asyncProperty(fc.array(step, { minLength: 2, maxLength: 6 }), async (steps) => {
        const { run, root } = sandboxed({ files: FILES, sandbox: { mode }, permissions: { yes: true } });
        sh(root, COMMIT_ALL);
        const results = await run(...steps.map(callOf));
        const reportAt = results.findIndex((text) => REPORT.test(text));
        const changes = ({ kind, access }) => /copy|remove/.test(kind) && access !== "write";
        counts[reportAt < 0 ? "same" : "reported"]++;
        if (reportAt >= 0) return void expect(steps.some(changes), "only a wrong label is reported").toBe(true);

        const { outputs, cells } = forLoop(steps, results);
        expect(cellsIn(root)).toEqual(cells);
        for (const [index, output] of outputs.entries()) {
          const hasFailedBefore = outputs
            .slice(0, index)
            .some((it, at) => it?.failed && steps[at].kind !== "read_file");
          if (!output) expect(hasFailedBefore).toBe(true);
          else
            expect([results[index].startsWith("! "), results[index].includes(output.stdout)]).toEqual([
              output.failed,
              true,
            ]);
          if (steps[index].access === "write" && steps[index].kind !== "read_file")
            expect(!output).toBe(hasFailedBefore);
        }
      });
      await fc.assert(property, { seed: 11, numRuns: mode === "auto" ? 50 : 25 });
      expect(counts.same).toBeGreaterThan(5);
      if (mode !== "off") expect(counts.reported).toBeGreaterThan(2);
    },
  );
});
