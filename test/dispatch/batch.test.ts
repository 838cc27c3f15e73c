import { existsSync, linkSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { textOf } from "../../src/contract/call.ts";
import { file, key } from "../../src/contract/footprint.ts";
import { NO_JOURNAL } from "../../src/contract/journal.ts";
import { edit, latch, meeting, probe, read, search, shell, times, workbench, write } from "../support/batch.ts";

const doing = (footprint, run?, name = "probe") => ({ name, input: { footprint, run } });
const fail = () => {
  throw new Error("boom");
};

describe("order", () => {
  test("three edits to one file are all in it", async () => {
    const { run } = workbench({ files: { f: "one two three" } });
    const results = await run(edit("f", "one", "1"), edit("f", "two", "2"), edit("f", "three", "3"), read("f"));
    expect(results[3]).toBe("1 2 3");
  });

  test("a read waits for an earlier write to the same file, and a write for an earlier read", async () => {
    const { run } = workbench({ files: { "a.txt": "old" } });
    const results = await run(read("a.txt"), write("a.txt", "new"), read("./sub/../a.txt"));
    expect([results[0], results[2]]).toEqual(["old", "new"]);
  });

  test("a read sees what an earlier command makes after a pause", async () => {
    expect((await workbench().run(shell("sleep 0.1; echo made > g"), read("g")))[1]).toBe("made\n");
  });

  test("a write into a new folder waits for the call that makes it", async () => {
    const { run, root } = workbench({ tools: [probe()] });
    const user = doing({ writes: [file("out/a/g")] }, () => existsSync(join(root, "out/a")));
    expect((await run(write("out/a/f", ""), user))[1]).toBe("true");
  });

  test("a search of a folder waits for an edit of the .gitignore above it", async () => {
    const { run } = workbench({ files: { ".git/HEAD": "", "src/a": "", "src/gen": "" } });
    expect((await run(write(".gitignore", "src/gen\n"), search({ path: "src" })))[1]).toBe("src/a\n");
  });

  test.each([
    ["a dangling symlink", "link", "target"],
    ["another letter case", "Target", "tARGET"],
    ["another normal form", "한글".normalize("NFD"), "한글"],
    ["a folder above it", "deep/er/file", "deep"],
    ["a folder that holds a hard link to it", "linked", "d"],
  ])("a path conflicts with %s", async (_, written, other) => {
    const { root, run } = workbench({ files: { "d/f": "" }, tools: [probe()] });
    symlinkSync("target", join(root, "link"));
    linkSync(join(root, "d/f"), join(root, "linked"));
    const results = await run(doing({ writes: [file(written)] }, fail), doing({ reads: [file(other)], writes: [] }));
    expect(results[1]).toBe("! Not executed: the preceding probe call failed (call 1).");
  });

  test("a symlink that a command plants reorders the calls behind it", async () => {
    const gate = latch();
    const { run, statusOf } = workbench({ files: { a: "old" }, tools: [probe()] });
    const results = run(
      shell("ln -s a b"),
      doing({ writes: [file("b"), key("slow")] }, () => gate.opened),
      write("b", "new"),
      read("a"),
    );
    await expect.poll(() => statusOf("c1")).toBe("running");
    gate.open();
    expect((await results)[3]).toBe("new");
  });

  test("a waiting call names the call that it waits for", async () => {
    const { run, events } = workbench();
    await run(write("a", "1"), write("b", "2"), read("a"));
    expect(events).toContainEqual({ type: "call_state", id: "c2", state: { status: "waiting", on: ["c0"] } });
  });
});

describe("overlap", () => {
  test("32 calls that do not conflict all run at once, and src does not cover src2", async () => {
    const meet = meeting(32);
    const { run } = workbench({ tools: [probe()] });
    expect(await run(...times(32, (n) => doing({ writes: [file(`src${n || ""}`)] }, meet)))).toEqual(
      times(32, () => "ok"),
    );
  });

  test("hosts overlap, and each host's two calls keep their order", async () => {
    const meet = meeting(40);
    const done = new Set();
    const { run } = workbench({ tools: [probe()], concurrency: 64 });
    const on = (n, act) => doing({ writes: [key(`host:${n}`)] }, act);
    const calls = times(40, (n) => [on(n, () => meet().then(() => done.add(n))), on(n, () => done.has(n))]);
    expect((await run(...calls.flat())).filter((_, index) => index % 2)).toEqual(times(40, () => "true"));
  });

  test("the time does not wait behind a barrier", async () => {
    const gate = latch();
    const { run, statusOf } = workbench({ tools: [probe()] });
    const results = run(
      doing({}, () => gate.opened),
      { name: "get_time", input: { timezone: "UTC" } },
      read("x"),
    );
    await expect.poll(() => statusOf("c1")).toBe("done");
    expect(statusOf("c2")).toBe("waiting");
    gate.open();
    await results;
  });

  test("the parallel strategy ignores footprints, and skips nothing", async () => {
    const meet = meeting(2);
    const { run } = workbench({ tools: [probe()], strategy: "parallel" });
    expect(
      await run(
        doing({}, () => meet().then(fail)),
        doing({}, meet),
      ),
    ).toEqual(["! boom", "ok"]);
  });

  test("a call that waits holds no slot, and with one slot calls run in the model's order", async () => {
    const started = [];
    const { run } = workbench({ tools: [probe()], concurrency: 1 });
    await run(...["a", "a", "b", "a", "c"].map((path, n) => doing({ writes: [file(path)] }, () => started.push(n))));
    expect(started).toEqual([0, 1, 2, 3, 4]);
  });
});

describe("failure", () => {
  test("a grep with no match and a missing file hold nothing back", async () => {
    const { run } = workbench({ files: { a: "A" } });
    const results = await run(shell("grep -r zzz ."), shell("grep zzz a"), read("a"), read("none"), write("none", "B"));
    expect(results.map((text) => text.startsWith("!"))).toEqual([false, false, false, true, false]);
  });

  test("a failed edit holds back the deploy and not a write to another file", async () => {
    const { run } = workbench({ files: { a: "A", "deploy.sh": "#!/bin/sh\n" } });
    const results = await run(edit("a", "nope", ""), write("b", "B"), shell("./deploy.sh"), write("c", "C"));
    const skipped = "! Not executed: the preceding edit_file call failed (call 1: a).";
    expect(results.slice(1)).toEqual(["Created b.", skipped, skipped]);
  });

  test("an invalid call holds back later actions, unless its tool only observes", async () => {
    const { run } = workbench();
    const results = await run(
      { name: "read_file", input: {} },
      write("a", ""),
      { name: "write_file", input: { path: "x" } },
      write("b", ""),
    );
    expect(results[0]).toMatch(/^! Not executed: invalid input for read_file\. path: /);
    expect([results[1], results[3]]).toEqual([
      "Created a.",
      '! Not executed: the preceding write_file call failed (call 3: {"path":"x"}).',
    ]);
  });

  test("an unknown tool is told which tools there are", async () => {
    expect((await workbench().run({ name: "rm", input: {} }))[0]).toMatch(
      /^! Not executed: there is no tool named rm\. Available: read_file, /,
    );
  });

  test("max_failures lets running calls finish, skips the rest, and lasts for the turn", async () => {
    const meet = meeting(2);
    const { run } = workbench({ tools: [probe("probe", { limits: { concurrency: 2, maxFailures: 2 } })] });
    const on = (n) => doing({ writes: [key(`host:${n}`)] }, () => meet().then(fail));
    const results = [...(await run(on(0), on(1), on(2))), ...(await run(on(3)))];
    expect(results.map((text) => text.slice(0, 33))).toEqual([
      "! boom",
      "! boom",
      ...times(2, () => "! Not executed: probe has reached"),
    ]);
  });

  test("an interrupt stops what runs, and lets the user's own actions finish until a second one", async () => {
    const untilStopped = ({ signal }) => new Promise((_, reject) => signal.addEventListener("abort", reject));
    const { run, interrupt, statusOf } = workbench({ tools: [probe(), probe("own", { outlastsInterrupt: true })] });
    const results = run(
      doing({ writes: [key("a")] }, untilStopped),
      doing({ writes: [key("b")] }, untilStopped, "own"),
      doing({}),
    );
    await expect.poll(() => statusOf("c1")).toBe("running");
    interrupt();
    await expect.poll(() => statusOf("c0")).toBe("failed");
    expect([statusOf("c1"), statusOf("c2")]).toEqual(["running", "skipped"]);
    interrupt();
    expect((await results).map((text) => text.slice(0, 15))).toEqual([
      "! Interrupted w",
      "! Interrupted w",
      "! Not executed:",
    ]);
  });

  test("an action that is interrupted while its intent is being saved does not start", async () => {
    const journal = { ...NO_JOURNAL, commit: async () => interrupt() };
    const { run, interrupt } = workbench({ journal, tools: [probe()] });
    expect(await run(doing({}))).toEqual(["! Not executed: the user interrupted the turn."]);
  });

  test("no action starts while the journal cannot be written", async () => {
    const journal = { ...NO_JOURNAL, commit: () => Promise.reject(new Error("the disk is full.")) };
    const { run, root } = workbench({ journal, files: { a: "A" } });
    expect(await run(shell("touch b"), read("a"))).toEqual(["! Not executed: the disk is full.", "A"]);
    expect(existsSync(join(root, "b"))).toBe(false);
  });
});

test("while the reply streams, only observations start, and only ahead of any conflict", async () => {
  const { newBatch, statusOf } = workbench({ files: { a: "A", b: "B" } });
  const calls = [write("a", "new"), read("a"), read("b")].map((call, n) => ({ ...call, id: `c${n}` }));
  const batch = newBatch();
  for (const call of calls) batch.add(call);
  await expect.poll(() => statusOf("c2")).toBe("done");
  await tick();
  expect([statusOf("c0"), statusOf("c1")]).toEqual([undefined, "waiting"]);
  expect((await batch.finish(calls)).map(textOf)).toEqual(["Replaced a.", "new", "B"]);
});

describe("budget", () => {
  test("800 reads come back in order within the batch's budget, and a short result stays whole", async () => {
    const files = Object.fromEntries(times(800, (n) => [`f${n}`, `file ${n}\n`.repeat(n === 5 ? 1 : 500)]));
    const results = await workbench({ files }).run(...times(800, (n) => read(`f${n}`)));
    expect(results.every((text, n) => text.startsWith(`file ${n}\n`))).toBe(true);
    expect(results.join("").length).toBeLessThanOrEqual(200_000);
    expect(results[5]).toBe("file 5\n");
    const lines = results[700].split("\n");
    expect(lines.at(-1)).toBe(`[The file goes on: use offset ${lines.length}.]`);
  });

  test("a result that the batch's budget cuts can be read whole without asking", async () => {
    const { run, gates } = workbench({ tools: [probe()], answer: () => "deny" });
    const results = await run(...times(10, () => doing({ reads: [] }, () => `${"😀".repeat(14_000)}end`)));
    expect(results[0].isWellFormed()).toBe(true);
    expect(results[0]).toMatch(/end$/);
    const [whole] = await run(read(/ at (\S+) /.exec(results[0])[1]));
    expect([whole.length, gates.length]).toEqual([28_003, 0]);
  });

  test("5,000 writes followed by 5,000 calls that wait for them all still end", async () => {
    const { run } = workbench({ tools: [probe()] });
    const calls = [
      ...times(5000, (n) => doing({ writes: [file(`d/${n}`)] })),
      ...times(5000, () => doing({ reads: [file("d")] })),
      search({}),
    ];
    expect(new Set(await run(...calls))).toEqual(new Set(["ok", "No files."]));
  });
});
