import { readdirSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { edit } from "../support/batch.ts";
import { change, randomCommand, randomSetUp, script, treeOf } from "../support/changes.ts";
import { sh } from "../support/git.ts";
import { BIN, sandbox, scratch } from "../support/sandbox.ts";
import { withSandbox } from "../support/walls.ts";

const FILES = { a: "A", "d/b": "B", "d/c": "C", gone: "G" };
const LINE = "sed -i s/./X/ a d/b; rm -r gone; mkdir gone; mv d/c gone/c; chmod 700 d";
const GO = ["run", "--yes", "go"];
const once =
  (...calls) =>
  ({ body }) =>
    body.messages.length === 1 && JSON.stringify(body.messages).includes('"go"') ? { calls } : "done";

/** Stops the agent at its Nth operation on a path of the workspace, by killing it or with an error. */
const STOPPER = `const fs = require("fs");
let [how, left] = process.env.STOP.split(" ");
for (const name of ["linkSync", "renameSync", "unlinkSync", "mkdirSync", "rmdirSync", "chmodSync"]) {
  const real = fs[name];
  fs[name] = (...args) => {
    const isOurs = args.some((it) => String(it).startsWith(process.cwd() + "/") && !String(it).includes("/.parallel-agent-"));
    if (isOurs && left-- == 0) {
      if (how === "kill") process.kill(process.pid, "SIGKILL");
      throw Object.assign(new Error("ENOSPC: no space left on device, " + name), { code: "ENOSPC" });
    }
    return real(...args);
  };
}`;

withSandbox("applying a command's changes", () => {
  const stopAt = (how, count) => ({
    STOP: `${how} ${count}`,
    NODE_OPTIONS: `-r ${scratch({ "stop.cjs": STOPPER })}/stop.cjs`,
  });

  test.each([
    [2, ["run", "hello"]],
    [8, ["run", "--continue", "hello"]],
  ])("that is killed at step %i is taken back by: %s", async (count, next) => {
    const box = await sandbox(once(change(LINE)), { files: FILES });
    const original = treeOf(box.root);
    expect((await box.run(GO, { env: stopAt("kill", count) })).code).toBe("SIGKILL");
    const { code, stderr } = await box.run(next);
    expect([code, treeOf(box.root), sh(box.root, "find . -type f -links +1")]).toEqual([0, original, ""]);
    if (next[0] === "run") expect(stderr).toContain("has now been taken back");
    if (next[1] === "--continue") expect(box.results().join()).toContain("Nothing was changed");
  });

  const randomCases = fc.tuple(randomSetUp, fc.array(randomCommand, { minLength: 3 }), fc.nat(), fc.nat(2));
  const sampling = { seed: Number(process.env.SEED ?? 22), numRuns: Number(process.env.RUNS ?? 3) };
  test.each(fc.sample(randomCases, sampling))(
    "that is stopped at a random point leaves the tree as it was, or as bash would (%#)",
    async (setUp, commands, point, way) => {
      const line = `set +e; ${commands.join("; ")}; echo new > new; true`;
      const [box, plain] = [await sandbox(once(script(line))), scratch()];
      for (const folder of [box.root, plain]) sh(folder, `chmod 755 .; exec 2>&-; ${setUp}`);
      const original = treeOf(box.root);
      sh(plain, `exec 2>&-; ${line}`);
      const expected = treeOf(plain);
      // Each path that differs takes at least one operation.
      const changed = Object.keys({ ...original, ...expected }).filter((path) => original[path] !== expected[path]);
      const { code } = await box.run(GO, { env: stopAt(way === 0 ? "fail" : "kill", point % changed.length) });
      expect(code, line).toBe(way === 0 ? 0 : "SIGKILL");
      if (way === 1) await box.run(["run", "hello"]);
      if (way < 2) expect([original, expected], line).toContainEqual(treeOf(box.root));
      await box.run(["undo"]);
      expect([treeOf(box.root), sh(box.root, "find . -type f -links +1")], line).toEqual([original, ""]);
    },
  );

  test("that meets an error halfway is taken back at once", async () => {
    const box = await sandbox(once(change(LINE)), { files: FILES });
    const original = treeOf(box.root);
    await box.run(GO, { env: stopAt("fail", 7) });
    expect([box.results(), treeOf(box.root), (await box.run(["undo"])).stdout]).toEqual([
      [expect.stringMatching(/Nothing was changed.*ENOSPC/)],
      original,
      expect.stringMatching(/^Nothing to undo/),
    ]);
  });

  /** Runs a line with a disk of 1 MB on the folder `small`. `fill N` leaves only N kB of it free. */
  const onSmallDisk = (box, small, line) => {
    const functions = `agent() { "${process.execPath}" "${BIN}" "$@"; }
      fill() { head -c $(($1 * 1024)) /dev/zero > ${small}/.spare; cat /dev/zero > ${small}/.fill 2>&-; rm ${small}/.spare; }`;
    const script = `${functions}; mkdir -p ${small}; mount -t tmpfs -o size=1m small ${small}; ${line}`;
    return box.run([script], { command: ["unshare", "-Urm", "bash", "-c"] });
  };

  test("changes nothing if the workspace's disk is full", async () => {
    const box = await sandbox(once(change("echo X > a; rm b; head -c 200000 /dev/zero > new")));
    const line = "cd w; echo A > a; echo B > b; fill 64; agent run --yes go >&2; ls -A; cat a";
    expect((await onSmallDisk(box, `${box.root}/w`, line)).stdout).toBe(".fill\na\nb\nA\n");
    expect(box.results()).toEqual([expect.stringMatching(/Nothing was changed.*new could not be written \(ENOSPC/)]);
  });

  test.each([
    ["a command", change("sed -i s/A/Z/ big")],
    ["an edit", edit("big", "A", "Z")],
  ])("tells the user if the state folder has no room for the copy that %s needs", async (_, call) => {
    const box = await sandbox(once(call), { files: { big: `A${"\n".repeat(2 ** 20)}` } });
    const { code, stderr } = await onSmallDisk(box, join(box.home, ".local/state"), "agent run --yes go");
    expect([code, box.read("big")[0], readdirSync(box.root)]).toEqual([1, "A", ["big"]]);
    expect(stderr).toMatch(/A copy for undo cannot be saved \(ENOSPC/);
  });

  test("tells the user if an undo cannot be recorded", async () => {
    const box = await sandbox(once(change("sed -i s/A/Z/ a")), { files: FILES });
    const pad = `j=$(echo ~/.local/state/*/conversations/*/journal.jsonl); yes '' | head -c $((4096 - $(stat -c %s $j) % 4096)) >> $j`;
    const line = `agent run --yes go; ${pad}; fill 0; agent undo`;
    const { code, stdout } = await onSmallDisk(box, join(box.home, ".local/state"), line);
    expect([code, stdout, box.read("a")]).toEqual([1, expect.stringMatching(/not recorded.*ENOSPC/), "A"]);
  });
});
