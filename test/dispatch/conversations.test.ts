import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { success } from "../../src/contract/call.ts";
import { EVERY_PATH, file, key } from "../../src/contract/footprint.ts";
import { NO_JOURNAL } from "../../src/contract/journal.ts";
import { check, edit, latch, meeting, probe, read, shell, times, workbench, write } from "../support/batch.ts";

const CHECK = { reads: [EVERY_PATH], role: "check" };
const call = (footprint, run?) => ({ name: "probe", input: { footprint, run } });
const asking = (footprint, run?) => ({ name: "asking", input: { footprint, run } });
const delegate = (footprint, run) => ({ name: "delegate", input: { footprint, run } });
const tools = [
  probe("probe", { approval: "never" }),
  probe("asking", { approval: "ask" }),
  probe("delegate", {
    approval: "never",
    prepare: ({ footprint, run }) => ({
      kind: "runnable",
      summary: "",
      footprint,
      onlySupervises: true,
      run: async () => success(String(await run())),
    }),
  }),
];

function bench(options = {}) {
  const main = workbench({ tools, ...options });
  const [a, b, c] = ["a", "b", "c"].map((title) => main.conversation({ title }));
  return { ...main, a, b, c, text: (path) => readFileSync(join(main.root, path), "utf8") };
}

/** Starts a call that runs until `end` is called. */
async function hold(conversation, footprint) {
  const [started, ended] = [latch(), latch()];
  const result = conversation.run(call(footprint, () => started.open() ?? ended.opened));
  await started.opened;
  return { end: () => ended.open() ?? result };
}

const settle = async () => {
  for (let n = 0; n < 20; n++) await tick();
};

describe("a call that runs conversations", () => {
  test.each(["auto", "sequential", "parallel"])(
    "holds up none of their calls under %s, with one slot",
    async (strategy) => {
      const { run, a, b } = bench({ strategy, concurrency: 1 });
      const tasks = () => Promise.all([a.run(write("f", "x"), call({})), b.run(call(CHECK), call({}))]);
      expect(await run(delegate({}, tasks), call({}))).toEqual(["Created f.,ok,ok,ok", "ok"]);
    },
  );

  test("waits for its reply to be whole, even as a check", async () => {
    const { newBatch, statusOf } = bench();
    const batch = newBatch();
    const calls = [{ id: "d", ...delegate(CHECK, () => "") }];
    batch.add(calls[0]);
    await settle();
    expect(statusOf("d")).toBeUndefined();
    await batch.finish(calls);
    expect(statusOf("d")).toBe("done");
  });

  test("does not make their changes the parent's own", async () => {
    const { run, a } = bench({ files: { f: "one" } });
    await run(read("f"));
    await run(delegate({}, () => a.run(shell("echo two > f"))));
    expect((await run(write("f", "mine")))[0]).toMatch(/^! Someone else has changed f/);
  });
});

describe("between conversations", () => {
  test("a read waits for a running command, and names no call of the other conversation", async () => {
    const { a, conversation } = bench({ files: { f: "x" } });
    const records = [];
    const b = conversation({ journal: { ...NO_JOURNAL, append: (record) => records.push(record) } });
    const command = await hold(a, {});
    const reading = b.run(read("f"));
    await settle();
    expect(b.events.map(({ type }) => type)).toEqual(["call"]);
    await command.end();
    expect(await reading).toEqual(["x"]);
    expect(records.at(-1)).toMatchObject({ type: "result", after: undefined });
  });

  test("an action holds nothing while its reply streams or its question is open", async () => {
    const [asked, answered] = [latch(), latch()];
    const { a, b, c } = bench({ answer: () => asked.open() ?? answered.opened });
    a.newBatch().add({ id: "streaming", ...call({}) });
    const waiting = b.run(asking({}));
    await asked.opened;
    expect(await c.run(call({}))).toEqual(["ok"]);
    answered.open("approve");
    expect(await waiting).toEqual(["ok"]);
  });

  test("later reads do not pass a waiting command, unless it is interrupted", async () => {
    const { a, b, c } = bench();
    const reading = await hold(a, { reads: [file("f")] });
    const command = b.run(call({}));
    await settle();
    const later = c.run(call({ reads: [file("f")] }));
    await settle();
    expect(c.statusOf("c0")).toBeUndefined();
    b.interrupt();
    expect([...(await command), ...(await later)]).toEqual(["! Not executed: the user interrupted the turn.", "ok"]);
    await reading.end();
  });

  test("a check holds up a command and no edit, and its result names the edited files", async () => {
    const { a, b, c } = bench({ files: { f: "one" } });
    const running = await hold(a, CHECK);
    const command = b.run(call({}));
    await settle();
    expect((await c.run(edit("f", "one", "two")))[0]).toMatch(/^Edited/);
    expect(b.statusOf("c0")).toBeUndefined();
    expect((await running.end())[0]).toMatch(/^ok\n\[While this ran, other conversations edited f\./);
    expect(await command).toEqual(["ok"]);
  });

  test("a file that another task has written is not overwritten unread, even after an edit of it", async () => {
    const { a, b } = bench();
    await a.run(write("f", "from a"));
    expect((await b.run(write("f", "from b")))[0]).toMatch(/^! Another conversation has written f/);
    await b.run(edit("f", "from", "by"));
    expect((await b.run(write("f", "from b")))[0]).toMatch(/^! Someone else has changed f/);
    expect(await b.run(read("f"), write("f", "both"))).toEqual(["by a", "Replaced f."]);
  });

  test("an edit made during a command under the parallel strategy is not taken for the command's", async () => {
    const { a, b } = bench({ strategy: "parallel", files: { f: "one" } });
    await a.run(read("f"));
    const command = await hold(a, {});
    await b.run(edit("f", "one", "two"));
    await command.end();
    expect((await a.run(write("f", "mine")))[0]).toMatch(/^! Someone else has changed f/);
  });

  test("a check without a sandbox is not blamed for another conversation's edit", async () => {
    const files = { ".git/HEAD": "", "wait.sh": "#!/bin/sh\ntouch .git/index; until [ -e f ]; do sleep 0.01; done\n" };
    const { a, b, root } = bench({ files, sandbox: { mode: "trust" } });
    const checking = a.run(check("./wait.sh"));
    await expect.poll(() => existsSync(join(root, ".git/index"))).toBe(true);
    await b.run(write("f", ""));
    const [text] = await checking;
    expect(text).toContain("other conversations edited f.");
    expect(text).not.toContain("Files changed while");
  });

  test("a command that is interrupted while it waits for a check leaves no lock behind", async () => {
    const { a, b, c } = bench();
    const running = await hold(a, CHECK);
    const reading = await hold(c, { reads: [file("f")] });
    const command = b.run(call({}));
    await settle();
    b.interrupt();
    await Promise.all([command, running.end()]);
    expect(await a.run(call({ reads: [file("f")] }))).toEqual(["ok"]);
    await reading.end();
  });

  test("a file that another task wrote and then removed can be created", async () => {
    const { a, b } = bench();
    await a.run(write("f", ""), shell("rm f"));
    expect(await b.run(write("f", "x"))).toEqual(["Created f."]);
  });

  test("approved edits of one file all go through under the parallel strategy too", async () => {
    const { a, b, text } = bench({ strategy: "parallel", files: { f: "1\n2\n" }, answer: () => "approve" });
    await Promise.all([a.run(edit("f", "1", "one")), b.run(edit("f", "2", "two"))]);
    expect(text("f")).toBe("one\ntwo\n");
  });

  test("an approved edit fails without a second question if another task has taken its text", async () => {
    const { a, b, gates, text } = bench({ files: { f: "x\n" }, answer: () => "approve" });
    const results = await Promise.all([a.run(edit("f", "x", "a")), b.run(edit("f", "x", "b"))]);
    expect([results[1][0][0], text("f"), gates.length]).toEqual(["!", "a\n", 1]);
  });

  test("a read task changes nothing, even under yes", async () => {
    const reader = bench({ files: { f: "x" } }).conversation({ title: "r", access: "read" });
    expect(await reader.run(read("f"), write("g", ""))).toEqual(["x", expect.stringContaining("read-only mode")]);
  });
});

describe("one gate", () => {
  test("gathers the tasks' questions, and gives each task its own answer", async () => {
    const answer = (questions) => questions.map(({ task }) => (task.id === "b" ? "deny" : "approve"));
    const { a, b, c, gates } = bench({ answer });
    const results = await Promise.all([a, b, c].map((task) => task.run(asking({}))));
    expect(results.flat()).toEqual(["ok", expect.stringContaining("the user denied"), "ok"]);
    expect(gates.map((questions) => new Set(questions.map(({ call }) => call.id)).size)).toEqual([3]);
  });

  test("lets approved edits to different lines of one file all go through", async () => {
    const { a, b, gates, text } = bench({ files: { f: "1\n2\n3\n" }, answer: () => "approve" });
    await Promise.all([a.run(edit("f", "1", "one")), b.run(edit("f", "2", "two"), edit("f", "3", "three"))]);
    expect([text("f"), gates.length]).toEqual(["one\ntwo\nthree\n", 1]);
  });

  test("asks again about an approved edit that would now change other lines", async () => {
    const { a, b, gates, text } = bench({ files: { f: "x\ny\n" }, answer: () => "approve" });
    await Promise.all([a.run(edit("f", "y", "x")), b.run(edit("f", "x", "z", { replace_all: true }))]);
    expect(gates[1][0].preview.hunks).toContain("-x\n-x\n+z\n+z");
    expect(text("f")).toBe("z\nz\n");
  });

  test("does not fail an edit because of a command that is half done", async () => {
    const { a, b, root, text } = bench({ files: { f: "" }, answer: () => "approve" });
    const command = await hold(a, {});
    const editing = b.run(edit("f", "one", "two"));
    await a.run(asking({ reads: [] }));
    writeFileSync(join(root, "f"), "one");
    await Promise.all([command.end(), editing]);
    expect(text("f")).toBe("two");
  });

  test("keeps later questions for the next gate, and drops those that an always has covered", async () => {
    const [asked, answered] = [latch(), latch()];
    const { a, b, c, gates } = bench({ answer: (_, n) => (n > 0 ? "approve" : (asked.open() ?? answered.opened)) });
    const first = a.run(write("a", ""));
    await asked.opened;
    const later = [b.run(write("b", "")), c.run(asking({}))];
    await settle();
    answered.open("always");
    expect((await Promise.all([first, ...later])).flat()).toEqual(["Created a.", "Created b.", "ok"]);
    expect(gates.map((questions) => questions.map(({ task }) => task.id))).toEqual([["a"], ["c"]]);
  });

  test("stays open when one task is interrupted, and closes when all are", async () => {
    const asked = latch();
    const { a, b } = bench({ answer: (_, __, signal) => asked.open(signal) ?? latch().opened });
    const [first, second] = [a.run(asking({})), b.run(asking({}))];
    const signal = await asked.opened;
    a.interrupt();
    await first;
    expect([signal.aborted, b.statusOf("c0")]).toEqual([false, "asking"]);
    b.interrupt();
    await second;
    expect(signal.aborted).toBe(true);
  });

  test("gathers what running calls ask, and repeats a question that got no answer", async () => {
    const { a, b, gates } = bench({ answer: () => ["approve"] });
    const meet = meeting(2);
    const confirming = (name) => call({ reads: [] }, ({ confirm }) => meet().then(() => confirm(name, "")));
    expect((await Promise.all([a.run(confirming("x")), b.run(confirming("y"))])).flat()).toEqual(["ok", "ok"]);
    expect(gates.map((questions) => questions.map(({ task }) => task.id))).toEqual([["a", "b"], ["b"]]);
  });
});

test.each(times(12, (n) => n + 1))(
  "random conversations end, overlap no conflicting calls and lose no edit (seed %i)",
  async (seed) => {
    let state = seed * 7919;
    const random = (below) => {
      state = (state * 48271) % 2147483647;
      return state % below;
    };
    const strategy = seed % 4 === 0 ? "sequential" : "auto";
    const answer = (questions) => questions.map(() => (random(8) === 0 ? "deny" : "approve"));
    const files = { f0: "$\n", f1: "$\n" };
    const main = bench({ files, strategy, concurrency: seed % 3 === 0 ? 1 : 8, answer: seed % 2 ? answer : undefined });
    const running = new Set<string[]>();
    const clashes = [];
    const conflict = (x, y) => (x === y ? x !== "check" : [x, y].some((kind) => kind === "all" || kind === "check"));
    const tracked = (kind, footprint) =>
      (random(2) ? call : asking)(footprint, async () => {
        const own = [kind];
        for (const [other] of running) if (conflict(kind, other)) clashes.push([kind, other]);
        running.add(own);
        for (let n = random(4); n > 0; n--) await tick();
        running.delete(own);
        if (random(10) === 0) throw new Error("failed");
      });
    const applied = { f0: [], f1: [] };
    const tasks = times(4, (n) => main.conversation({ title: `t${n}` }));
    const converse = async (task, number) => {
      for (let reply = 0; reply < 3; reply++) {
        const calls = times(1 + random(4), (n) => {
          const [path, host] = [`f${random(2)}`, `host${random(2)}`];
          const change = edit(path, "$", `${number}.${reply}.${n}\n$`);
          const stop = call({ reads: [] }, () => random(4) === 0 && tasks[random(4)].interrupt());
          const others = [
            read(path),
            tracked("all", {}),
            tracked("check", CHECK),
            tracked(host, { writes: [key(host)] }),
          ];
          return [change, change, change, stop, ...others][random(8)];
        });
        const results = await task.run(...calls);
        calls.forEach(({ name, input }, n) => {
          if (name !== "edit_file") return;
          expect(results[n]).toMatch(/^Edited|^! Not executed|^! Interrupted/);
          if (results[n].startsWith("Edited")) applied[input.path].push(input.new_text.split("\n")[0]);
        });
      }
    };
    expect(
      await main.run(
        delegate({}, () => Promise.all(tasks.map(converse))),
        call({}),
      ),
    ).toEqual([",,,", "ok"]);
    expect(clashes).toEqual([]);
    for (const path of ["f0", "f1"])
      expect(main.text(path).split("\n").sort()).toEqual(["", "$", ...applied[path]].sort());
  },
);
