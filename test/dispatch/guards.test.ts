import { linkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { success, textOf } from "../../src/contract/call.ts";
import { EVERYTHING, file, key } from "../../src/contract/footprint.ts";
import { NO_JOURNAL } from "../../src/contract/journal.ts";
import { Policy } from "../../src/policy/policy.ts";
import { savedRules } from "../../src/policy/saved-rules.ts";
import { stateFolder } from "../../src/workspace/folders.ts";
import { identify } from "../../src/workspace/identity.ts";
import { edit, latch, probe, read, shell, times, workbench, write } from "../support/batch.ts";
import { scratch } from "../support/sandbox.ts";

const doing = (footprint, run?, name = "probe") => ({ name, input: { footprint, run } });
const LOOKS = { reads: [] };
const fail = () => {
  throw new Error("boom");
};
/** A tool whose input is its prepared call. */
const raw = (more = {}) => probe("raw", { prepare: (input) => ({ kind: "runnable", summary: "", ...input }), ...more });
const prepared = (input) => ({ name: "raw", input });
const ok = async () => success("ok");
const summaries = (gates) => gates.map((questions) => questions.map(({ call }) => call.summary));

describe("an interrupt", () => {
  test("before the batch begins lets nothing run", async () => {
    const { run, interrupt } = workbench({ tools: [probe()] });
    interrupt();
    expect(await run(doing(LOOKS))).toEqual(["! Not executed: the user interrupted the turn."]);
  });

  test("while the reply streams gives each call one result", async () => {
    const records = [];
    const journal = { ...NO_JOURNAL, append: (record) => records.push(record) };
    const { newBatch, interrupt } = workbench({ journal, tools: [probe()] });
    const calls = times(2, (n) => ({ id: `c${n}`, ...doing({}) }));
    const batch = newBatch();
    for (const call of calls) batch.add(call);
    await tick();
    interrupt();
    await batch.finish(calls);
    await tick();
    expect(records.flatMap(({ type, id }) => (type === "result" ? id : []))).toEqual(["c0", "c1"]);
  });

  test("at the gate leaves the call skipped", async () => {
    const { run, interrupt, statusOf } = workbench({ answer: () => interrupt() ?? "approve" });
    await run(write("f", ""));
    await tick();
    expect(statusOf("c0")).toBe("skipped");
  });

  test("says which actions may still finish", async () => {
    const { run, interrupt, events } = workbench({ tools: [probe("probe", { outlastsInterrupt: true })] });
    await run(doing({}, interrupt));
    expect(events.find(({ type }) => type === "notice").text).toMatch(/^Letting the running calls to probe finish/);
  });
});

test("input that is nested too deeply is refused by name", async () => {
  const input = JSON.parse(`${"[".repeat(150)}${"]".repeat(150)}`);
  expect((await workbench({ tools: [probe()] }).run({ name: "probe", input }))[0]).toContain("nested more than");
});

test("a toolset's calls wait for the whole reply, and only its own failure gives its skip text", async () => {
  const toolset = { name: "set", skipText: "Skipped by the set." };
  const { newBatch, statusOf, run } = workbench({ tools: [probe(), probe("member", { toolset })] });
  const member = (footprint, act?) => ({ ...doing(footprint, act, "member"), toolset: "set" });
  const calls = [member(LOOKS, fail), member(LOOKS), doing(LOOKS)].map((call, n) => ({ ...call, id: `s${n}` }));
  const batch = newBatch();
  for (const call of calls) batch.add(call);
  await expect.poll(() => statusOf("s2")).toBe("done");
  expect(statusOf("s0")).toBeUndefined();
  expect((await batch.finish(calls)).map(textOf)).toEqual(["boom", "Skipped by the set.", "ok"]);
  expect((await run(doing({}, fail), member({})))[1]).toContain("the preceding probe call failed");
});

test("a failure in a group skips none of the group", async () => {
  const failed = latch();
  const children = [doing({ writes: [key("a")] }, fail), doing({ writes: [key("a"), key("b")] })];
  const fold = (results) => success(results.map(textOf).join());
  const { run, statusOf } = workbench({ tools: [probe(), raw()] });
  const results = run(
    doing({ writes: [key("b")] }, () => failed.opened),
    prepared({ kind: "fan-out", list: "group", children, fold }),
  );
  await expect.poll(() => statusOf("c1.1")).toBe("failed");
  failed.open();
  expect((await results)[1]).toBe("boom,ok");
});

test("a call that writes everything conflicts with a call on a key", async () => {
  const { run } = workbench({ tools: [probe()] });
  expect((await run(doing({ writes: [EVERYTHING] }, fail), doing({ writes: [key("k")] })))[1]).toContain(
    "Not executed",
  );
});

test("a write to a folder conflicts with a read of a hard link to a file in it", async () => {
  const { run, root } = workbench({ files: { "d/f": "" }, tools: [probe()] });
  linkSync(join(root, "d/f"), join(root, "linked"));
  const results = await run(doing({ writes: [file("d")] }, fail), doing({ reads: [file("linked")], writes: [] }));
  expect(results[1]).toContain("Not executed");
});

test("a check waits for an action on a key, which its reads do not cover", async () => {
  const { run } = workbench({ tools: [probe()] });
  const results = await run(doing({ writes: [key("k")] }, fail), doing({ reads: [file("f")], role: "check" }));
  expect(results[1]).toContain("Not executed");
});

test("a call whose declaration an earlier command has changed is judged by the new one", async () => {
  let footprint = LOOKS;
  const { run } = workbench({ tools: [probe("probe", { approval: "never" }), raw()], permissions: {} });
  const results = await run(
    doing({}, () => {
      footprint = {};
    }),
    prepared({ footprint: { reads: [key("k")] }, redeclare: () => ({ footprint }), run: ok }),
  );
  expect(results[1]).toContain("nobody can be asked");
});

test("a call reports progress only until it has ended", async () => {
  const { run, events } = workbench({ tools: [probe()] });
  const context = latch();
  await run(doing(LOOKS, (given) => given.progress("during") ?? context.open(given)));
  (await context.opened).progress("after");
  expect(events.flatMap(({ line }) => line ?? [])).toEqual(["during"]);
});

test("a file's former bytes are kept for undo, and its new ones for diffs", async () => {
  const kept = [];
  const journal = { ...NO_JOURNAL, undo: { keep: async (_, __, bytes) => kept.push(String(bytes)) } };
  await workbench({ journal, files: { f: "old" } }).run(write("f", "new"), write("g", ""));
  expect(kept.sort()).toEqual(["", "new", "old"]);
});

test("writing what a changed file already has is no overwrite, and brings the conversation up to date", async () => {
  const { run, root } = workbench({ files: { f: "one" }, answer: () => "approve" });
  await run(read("f"));
  writeFileSync(join(root, "f"), "two");
  expect([...(await run(write("f", "two"))), ...(await run(write("f", "three")))]).toEqual(
    times(2, () => "Replaced f."),
  );
});

describe("images", () => {
  const image = (size) => ({
    type: "image",
    source: { type: "base64", media_type: "image/png", data: "A".repeat(size) },
  });
  const typesOf = async (content, isError = false) => {
    const { results } = workbench({ tools: [raw()] });
    const [result] = await results([prepared({ footprint: LOOKS, run: async () => ({ content, isError }) })]);
    return result.content.map(({ type }) => type);
  };

  test("are limited in a batch by number and by size", async () => {
    expect((await typesOf(times(21, () => image(1)))).slice(19)).toEqual(["image", "text"]);
    expect(await typesOf(times(2, () => image(9_000_000)))).toEqual(["image", "text"]);
  });

  test("are dropped from an error, where the API refuses them", async () => {
    expect(await typesOf([image(1), { type: "text", text: "no" }], true)).toEqual(["text"]);
  });
});

describe("a running call that needs more consent", () => {
  const confirming = doing(LOOKS, ({ confirm }) => confirm("x", ""));

  test.each([
    ["nobody can be asked", { permissions: {} }, "denied"],
    ["the approver answers nothing", { answer: () => [] }, "denied"],
    ["a rule allows it", { answer: () => "deny", permissions: { allow: ["probe(x)"] } }, "done"],
  ])("when %s", async (_, options, status) => {
    const { run, statusOf } = workbench({ tools: [probe()], ...options });
    await run(confirming);
    expect(statusOf("c0")).toBe(status);
  });

  test("still succeeds if it can do without", async () => {
    const { run, statusOf } = workbench({ tools: [probe()], permissions: {} });
    await run(doing(LOOKS, ({ confirm }) => confirm("x", "").catch(() => {})));
    expect(statusOf("c0")).toBe("done");
  });

  test("does not wait for another conversation's gate once it has been interrupted", async () => {
    const asked = latch();
    const { run, interrupt, conversation } = workbench({
      tools: [probe()],
      answer: () => asked.open() ?? latch().opened,
    });
    void conversation().run(write("f", ""));
    await asked.opened;
    expect((await run(doing(LOOKS, ({ confirm }) => interrupt() ?? confirm("x", ""))))[0]).toMatch(/^! Interrupted/);
  });
});

describe("the gate", () => {
  test.each([
    ["is invalid", { name: "missing", input: {} }],
    ["a rule denies", shell("rm x")],
  ])("does not ask about a call behind a waiting call that %s", async (_, doomed) => {
    const { run, gates } = workbench({ permissions: { deny: ["shell(rm *)"] }, answer: () => "approve" });
    await run(shell("touch a"), doomed, shell("touch b"));
    expect(summaries(gates)).toEqual([["touch a"]]);
  });

  test("does not ask about a call that is skipped by way of another skipped call", async () => {
    const { run, gates } = workbench({ files: { f: "" }, tools: [probe()], answer: () => "approve" });
    const slow = doing({ reads: [file("f")] }, () => tick().then(tick));
    await run(slow, edit("f", "x", "y"), doing({ writes: [file("f"), key("k")] }), doing({ writes: [key("k")] }));
    expect(gates).toEqual([]);
  });

  test("asks an unanswered question again without waiting for the calls ahead of it", async () => {
    const again = latch();
    const answer = (_, gate) => (gate === 0 ? ["approve"] : (again.open() ?? "approve"));
    const { run } = workbench({ tools: [probe()], answer });
    expect(
      await run(
        doing({}, () => again.opened),
        doing({}),
      ),
    ).toEqual(["ok", "ok"]);
  });

  test("does not open for a question that an always has covered", async () => {
    const { run, gates, conversation } = workbench({
      async answer() {
        later = conversation().run(write("b", ""));
        await tick();
        return "always";
      },
    });
    let later: unknown;
    await run(write("a", ""));
    expect([await later, gates.length]).toEqual([["Created b."], 1]);
  });

  test("saves a rule for later conversations if the user asks for that", async () => {
    const { run, root, top } = workbench({ answer: () => ({ choice: "always", save: true }) });
    await run(write("a", ""));
    expect(savedRules(root)).toEqual(["write_file"]);
    expect(await workbench({ top, permissions: {} }).run(write("b", ""))).toEqual(["Created b."]);
    const ignoring = workbench({ top, permissions: { ignoresSavedRules: true } });
    expect((await ignoring.run(write("c", "")))[0]).toContain("nobody can be asked");
  });

  test("offers no rule if one of a call's needs cannot have one", async () => {
    const { run, gates } = workbench({ tools: [probe()], answer: () => "deny" });
    await run(doing({ writes: [file("a"), file(".git/config")] }));
    expect(gates[0][0].rules).toEqual([]);
  });
});

describe("rules", () => {
  const outcome = async (call, permissions) => {
    const { run, statusOf } = workbench({ tools: [probe(), raw()], files: { ".env": "" }, permissions });
    await run(call);
    return statusOf("c0");
  };

  test.each([
    ["a tool's name denies all its calls", doing(LOOKS), "probe", "denied"],
    ["a pattern denies a call that declares nothing", doing({}), "probe(x)", "denied"],
    ["a pattern denies only the commands that match", shell("touch a"), "shell(rm *)", "done"],
    ["a glob that cannot be used denies every path", doing({ reads: [file("a")] }), "probe(@(x|y))", "denied"],
  ])("%s", async (_, call, rule, status) => {
    expect(await outcome(call, { yes: true, deny: [rule] })).toBe(status);
  });

  test("a file tool's rule with a glob that cannot be used is refused", () => {
    expect(() => workbench({ permissions: { deny: ["read_file(@(a|b))"] } })).toThrow("cannot be used");
  });

  test("a rule with a secret's exact name reaches it, although the name looks harmless", async () => {
    const files = {
      notes: "-----BEGIN OPENSSH PRIVATE KEY-----\n".concat("A".repeat(70), "\n-----END OPENSSH PRIVATE KEY-----\n"),
    };
    const readWith = async (rule) => (await workbench({ files, permissions: { allow: [rule] } }).run(read("notes")))[0];
    expect(await readWith("read_file(*)")).toContain("reads a secret");
    expect(await readWith("read_file(notes)")).toBe(files.notes);
  });

  test("the conversation's saved outputs are no secret, unlike the rest of the agent's folder", () => {
    const state = identify("/", stateFolder()).real;
    const policy = new Policy({ root: scratch(), outputFolder: join(state, "output") }, {});
    expect(["output/1.txt", "other.txt"].map((path) => policy.maySearch(join(state, path)))).toEqual([true, false]);
  });

  test("a text that no wildcard covers is allowed by its exact rule", async () => {
    const target = { allow: [{ text: "go -exec", hazards: ["-exec"] }], deny: [] };
    const call = prepared({ footprint: {}, target, run: ok });
    expect(await outcome(call, { allow: ["raw(go *)"] })).toBe("denied");
    expect(await outcome(call, { allow: ["raw(go -exec)"] })).toBe("done");
  });

  test("a call that needs no consent still asks if its target names a secret", async () => {
    const target = { allow: [{ text: "show .env" }], deny: [] };
    const call = prepared({ footprint: LOOKS, target, mentions: [{ path: ".env", by: "show .env" }], run: ok });
    expect(await outcome(call, {})).toBe("denied");
    expect(await outcome(call, { allow: ["raw(* .env)"] })).toBe("done");
  });
});
