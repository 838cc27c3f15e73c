import { readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import { expect, test } from "vitest";
import { file, key } from "../../src/contract/footprint.ts";
import { edit, latch, probe, read, workbench, write } from "../support/batch.ts";

const doing = (footprint, run?) => ({ name: "probe", input: { footprint, run } });
const fail = () => {
  throw new Error("boom");
};

/** A workspace in which `link` leads to `a` until `relink` is called. */
function bench(options = {}) {
  const files = { a: "A", b: "B", ".env": "KEY=1" };
  const made = workbench({ files, tools: [probe("probe", { approval: "never" })], ...options });
  const relink = (target, name = "link") => {
    rmSync(join(made.root, name), { force: true });
    symlinkSync(target, join(made.root, name));
  };
  relink("a");
  return { ...made, relink, text: (path) => readFileSync(join(made.root, path), "utf8") };
}

test("a call through a symlink waits for a write to the folder that holds the link", async () => {
  const { run, relink, root } = bench({ files: { a: "A", "d/f": "" } });
  relink(join(root, "a"), "d/link");
  const results = await run(doing({ writes: [file("d")] }, fail), write("d/link", "x"));
  expect(results[1]).toMatch(/^! Not executed: the preceding probe call failed/);
});

test("once a command has moved a link, a later call waits for an earlier one that has not started yet", async () => {
  const slow = latch();
  const { run, relink, statusOf } = bench();
  const results = run(
    doing({}, () => relink("b")),
    doing({ writes: [key("k")] }, () => slow.opened),
    doing({ writes: [key("k"), file("link")] }),
    doing({ reads: [file("b")] }, () => statusOf("c2")),
    doing({ reads: [file("other")] }, slow.open),
  );
  expect((await results)[3]).toBe("done");
});

test("a call is not skipped for the failure of a later call, even if their paths have come to meet", async () => {
  const slow = latch();
  const { run, relink, statusOf } = bench();
  const results = run(
    doing({ writes: [key("k")] }, () => slow.opened),
    doing({ writes: [key("k"), file("link")] }),
    doing({ writes: [file("b")] }, fail),
  );
  await expect.poll(() => statusOf("c2")).toBe("failed");
  relink("b");
  slow.open();
  expect(await results).toEqual(["ok", "ok", "! boom"]);
});

test("a read whose path comes to lead to a secret while it waits for a slot is judged again", async () => {
  const { run, relink } = bench({ concurrency: 1, permissions: {} });
  const results = await run(
    doing({ reads: [] }, () => relink(".env")),
    read("link"),
  );
  expect(results[1]).toMatch(/^! Not executed: denied, because it reads a secret/);
});

test("so is a read whose new path the gate has noticed first", async () => {
  const asked = latch();
  const { run, relink } = bench({ concurrency: 1, answer: () => asked.open() ?? "deny" });
  const results = await run(
    doing({ writes: [file("b")] }, () => relink(".env")),
    doing({ reads: [] }, () => asked.opened),
    read("link"),
    edit("b", "B", "x"),
  );
  expect(results[2]).toMatch(/^! Not executed: the user denied/);
});

test.each([
  ["an approval lapses", "approve", [["link"], ["link"]]],
  ["a denial stands", "deny", [["link"]]],
])("%s when a command moves the path that it was for", async (_, choice, asked) => {
  const tools = [probe("probe", { approval: "never" }), probe("asking")];
  const answered = latch();
  const { run, relink, gates } = bench({ tools, answer: () => answered.open() ?? choice });
  await run(
    doing({}, () => answered.opened.then(() => relink("b"))),
    { name: "asking", input: { footprint: { writes: [file("link")] } } },
  );
  expect(gates.map((questions) => questions.map(({ call }) => call.footprint.writes[0].path))).toEqual(asked);
});

test("an approval does not count if the path has moved while the question was open", async () => {
  const tools = [probe("probe", { approval: "never" }), probe("asking")];
  const asked = latch();
  const made = bench({
    tools,
    async answer(_, gate) {
      asked.open();
      await expect.poll(() => made.statusOf("c0")).toBe("done");
      return gate === 0 ? "approve" : "deny";
    },
  });
  const results = await made.run(
    doing({}, () => asked.opened.then(() => made.relink(".env"))),
    { name: "asking", input: { footprint: { writes: [file("link")] } } },
  );
  expect(made.gates[1][0].concern).toBe("writes a secret: .env");
  expect(results[1]).toMatch(/^! Not executed: the user denied/);
});

test("an approved edit that another conversation has pointed at a secret asks, and does not say why it misses", async () => {
  const made = bench({
    async answer(_, gate) {
      if (gate === 0) await made.conversation().run(doing({}, () => made.relink(".env")));
      return gate === 0 ? "approve" : "deny";
    },
  });
  expect((await made.run(edit("link", "A", "x")))[0]).toMatch(/^! Not executed: the user denied/);
});

test.each([
  ["is running", 2],
  ["waits for a slot", 1],
])("a call whose path comes to meet that of a later call, which %s, does not overlap it", async (_, concurrency) => {
  const log = [];
  const [slow, last] = [latch(), latch()];
  const { run, relink, statusOf } = bench({ concurrency });
  const results = run(
    doing({ writes: [key("k")] }, () => slow.opened),
    doing({ writes: [key("k"), file("link")] }, () => log.push("moved")),
    doing({ writes: [file("b")] }, () => last.opened.then(() => log.push("later"))),
  );
  await expect.poll(() => statusOf(concurrency === 2 ? "c2" : "c0")).toBe("running");
  relink("b");
  slow.open();
  await expect.poll(() => statusOf("c0")).toBe("done");
  for (let n = 0; n < 20; n++) await tick();
  last.open();
  await results;
  expect(log).toEqual(concurrency === 2 ? ["later", "moved"] : ["moved", "later"]);
});

test("a call that already has its slot still waits for an earlier call whose path has come to meet its own", async () => {
  const slow = latch();
  const { run, relink, statusOf } = bench({ concurrency: 2 });
  const results = run(
    doing({ writes: [key("k")] }, () => slow.opened),
    doing({ writes: [key("other")] }, () => slow.opened),
    doing({ writes: [key("k"), file("link")] }),
    doing({ writes: [file("b")] }, () => statusOf("c2")),
  );
  await expect.poll(() => statusOf("c1")).toBe("running");
  relink("b");
  slow.open();
  expect((await results)[3]).toBe("done");
});

test("a call that declares the same again does not rebuild the queue, which would take quadratic time", async () => {
  let declarations = 0;
  const footprint = { reads: [file("a")] };
  const redeclare = () => {
    declarations++;
    return { footprint };
  };
  const prepare = (input) => ({ ...probe().prepare(input), redeclare });
  const { run } = bench({ tools: [probe("probe", { prepare })] });
  expect(await run(doing(footprint), doing(footprint))).toEqual(["ok", "ok"]);
  // After a rebuild, a call is judged and declared once more.
  expect(declarations).toBe(2);
});
