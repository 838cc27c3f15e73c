import { setImmediate as tick } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { EVERYTHING, file, key } from "../../src/contract/footprint.ts";
import { withEach } from "../../tools/sources/common/source.ts";
import { check, latch, meeting, probe, read, shell, times, workbench } from "../support/batch.ts";

const FOOTPRINTS = {
  read: { reads: [file("f")] },
  action: { writes: [key("k")] },
  alone: {},
  check: { reads: [EVERYTHING], role: "check" },
  remote: { reads: [EVERYTHING], writes: [], role: "remote-read" },
  pause: { reads: [], role: "pause" },
};
const doing = (kind, run?) => ({ name: "probe", input: { footprint: FOOTPRINTS[kind], run } });
const fail = () => {
  throw new Error("boom");
};

test.each([
  ["check", "check", "overlaps"],
  ["check", "read", "overlaps"],
  ["read", "check", "overlaps"],
  ["remote", "remote", "overlaps"],
  ["action", "check", "is held back"],
  ["alone", "check", "is held back"],
  ["check", "action", "is held back"],
  ["check", "alone", "is held back"],
  ["check", "remote", "is held back"],
  ["remote", "action", "is held back"],
  ["action", "remote", "is held back"],
  ["remote", "read", "waits"],
  ["read", "remote", "waits"],
  ["pause", "read", "waits"],
  ["pause", "pause", "waits"],
  ["action", "pause", "waits"],
])("after a failing %s call, a %s call %s", async (first, second, expected) => {
  const gate = latch();
  const { run, statusOf } = workbench({ tools: [probe()] });
  const results = run(
    doing(first, () => gate.opened.then(fail)),
    doing(second),
  );
  await expect.poll(() => statusOf("c0")).toBe("running");
  await expect.poll(() => statusOf("c1")).toBe(expected === "overlaps" ? "done" : "waiting");
  await tick();
  gate.open();
  expect((await results)[1]).toBe(
    expected === "is held back" ? "! Not executed: the preceding probe call failed (call 1)." : "ok",
  );
});

test("remote reads with another call between them do not overlap", async () => {
  const order = [];
  const note = (name) => () =>
    tick()
      .then(tick)
      .then(() => order.push(name));
  await workbench({ tools: [probe()] }).run(
    doing("remote", note("a")),
    doing("read", note("b")),
    doing("remote", () => order.push("c")),
  );
  expect(order).toEqual(["a", "b", "c"]);
});

test("sleep needs no consent, and a later read waits for it", async () => {
  const { run, gates, events } = workbench({ files: { log: "L" }, answer: () => "deny" });
  expect(await run(shell("sleep 0.05"), read("log"))).toEqual(["(no output)", "L"]);
  const steps = events.filter(({ state }) => /running|done/.test(state?.status)).map(({ id }) => id);
  expect([steps, gates]).toEqual([["c0", "c0", "c1", "c1"], []]);
});

describe("a tool that takes a list", () => {
  const bench = (act) => {
    const roll = {
      ...probe("roll"),
      each: "host",
      inputSchema: { type: "object", properties: { host: { type: "string" } } },
      prepare: ({ host }) => ({
        ...probe().prepare({ footprint: { writes: [key(`host:${host}`)] }, run: () => act(host) }),
        summary: host,
      }),
    };
    return workbench({ tools: [withEach(roll), probe()] });
  };
  const roll = (host) => ({ name: "roll", input: { host } });

  test.each([[times(39, (n) => `web-${n}`)], ["web-1"]])("a failed canary stops the fleet", async (fleet) => {
    const restarted = [];
    const results = await bench((host) => (host === "canary" ? tick().then(fail) : restarted.push(host))).run(
      roll(["canary"]),
      roll(fleet),
    );
    expect(restarted).toEqual([]);
    expect(results[1]).toContain("the preceding roll call failed (call 1.1: canary).");
  });

  test("a failed health check holds back the step after it, and a failed file read does not", async () => {
    const { run } = bench(() => "restarted");
    expect((await run(doing("read", fail), roll(["a"])))[1]).toContain("Not executed");
    expect((await run(read("missing"), shell("cat missing"), roll(["a"])))[2]).toContain("restarted");
  });

  test("the items of each list overlap, and so do single values where there is no list", async () => {
    const meetings = { a: meeting(3), b: meeting(3), c: meeting(3) };
    const { run } = bench((host) => meetings[host[0]]());
    const hosts = (letter) => times(3, (n) => letter + n);
    const results = [...(await run(roll(hosts("a")), roll(hosts("b")))), ...(await run(...hosts("c").map(roll)))];
    expect(results.filter((text) => text.startsWith("!"))).toEqual([]);
  });
});

describe("where nothing enforces a command's access", () => {
  const files = {
    "meet.sh": '#!/bin/sh\ntouch "$1"; until [ -e "$2" ]; do sleep 0.01; done\n',
    "alone.sh": "#!/bin/sh\nmkdir lock && sleep 0.02 && rmdir lock\n",
  };

  test("without a sandbox, checks ask and run alone, and --read-only refuses them", async () => {
    const { run, gates } = workbench({ files, answer: () => "approve" });
    expect(await run(...times(4, () => check("./alone.sh")))).toEqual(times(4, () => "(no output)"));
    expect(gates.flat()).toHaveLength(4);
    for (const mode of ["off", "trust"]) {
      const readOnly = workbench({ files, sandbox: { mode }, permissions: { readOnly: true, yes: true } });
      expect((await readOnly.run(check("./alone.sh")))[0]).toContain("read-only mode");
    }
  });

  test.each([
    ["trust", "read"],
    ["off", "remote-read"],
  ])(
    "under --sandbox %s, %s commands ask and overlap, and a result names the files that they changed",
    async (mode, access) => {
      const { run, gates } = workbench({ files, sandbox: { mode }, answer: () => "approve" });
      const results = await run(shell("./meet.sh a b", { access }), shell("./meet.sh b a", { access }));
      expect(gates.flat()).toHaveLength(2);
      expect(results.join("\n")).toMatch(/Files changed while .*: a, b\. The results may differ/);
      expect(await run(shell("./meet.sh /dev/null a", { access }), shell("./meet.sh /dev/null a", { access }))).toEqual(
        ["(no output)", "(no output)"],
      );
    },
  );
});
