import { describe, expect, test } from "vitest";
import { read, write } from "../support/batch.ts";
import { jsonLines, LINES, numbers } from "../support/map.ts";
import { sandbox } from "../support/sandbox.ts";

const GO = ["run", "--yes", "go"];
const SEARCH = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "x" } };

describe("a reply that is not what its stop reason says", () => {
  test.each(["end_turn", "stop_sequence"])("has its calls run when it stops with %s", async (stop) => {
    const box = await sandbox([{ text: "On it.", calls: [write("a", "A"), { name: "get_time" }], stop }]);
    expect(await box.run(GO)).toMatchObject({ code: 0, stdout: "done\n" });
    expect([box.read("a"), box.results().length]).toEqual(["A", 2]);
  });

  test("runs nothing, and is asked for again, when a call is cut and it stops with end_turn", async () => {
    const cut = { calls: [write("a", ""), write("b", "long")], cutInput: { at: 12, closeBlock: true } };
    const box = await sandbox([{ ...cut, stop: "end_turn" }]);
    expect([(await box.run(GO)).code, box.has("a"), box.has("b")]).toEqual([0, false, false]);
    expect(box.server.requests[1].body).toEqual(box.server.requests[0].body);
  });

  test.each([{}, { text: "I will write it." }, { thinking: "hm" }])(
    "is asked for again when it is %j and stops with tool_use",
    async (step) => {
      const box = await sandbox([{ ...step, stop: "tool_use" }, { calls: [write("a", "A")] }]);
      expect([(await box.run(GO)).stdout, box.read("a")]).toEqual(["done\n", "A"]);
      expect(box.server.requests[1].body).toEqual(box.server.requests[0].body);
    },
  );

  test.each([{}, { text: "Searching.", blocks: [SEARCH] }])("gets a reminder when it ends with %j", async (step) => {
    const box = await sandbox([{ calls: [read("a")] }, step, "Answer"]);
    expect(await box.run([...GO, "--web"])).toMatchObject({ code: 0, stdout: "Answer\n" });
    expect(JSON.stringify(box.server.requests[2].body.messages.at(-1))).toContain("held no answer");
  });

  test("gets no reminder while the server still has a call open", async () => {
    const box = await sandbox([{ blocks: [SEARCH], stop: "pause_turn" }, {}, {}, {}]);
    expect((await box.run([...GO, "--web"])).code).toBe(4);
    expect(box.server.requests[3].body).toEqual(box.server.requests[1].body);
  });

  describe.each([[[]], [["--batch-api"]]])("in map %j", (flags) => {
    const files = { "in.txt": numbers(1) };
    const MAP = [...LINES, "--tools", "write_file", "--yes", ...flags];

    test("still gets the row's work done", async () => {
      const steps = [{ text: "Next:", stop: "tool_use" }, { calls: [write("a", "A")], stop: "end_turn" }, {}];
      const box = await sandbox(steps, { files });
      expect((await box.run(MAP)).code).toBe(0);
      expect([box.read("a"), jsonLines(box.read("out.jsonl"))[0].result]).toEqual(["A", "done"]);
    });

    test("fails the row after three tries", async () => {
      const box = await sandbox(() => ({ text: "Next:", stop: "tool_use" }), { files });
      expect([(await box.run(MAP)).code, box.server.requests.length]).toEqual([5, 3]);
      expect(jsonLines(box.read("out.jsonl"))[0].error).toContain("held no call");
    });
  });
});

describe("a server that asks for a long wait", () => {
  const date = "Thu, 01 Jan 2026 00:00:00 GMT";

  test.each([
    [429, { "retry-after": "172800" }, "2 days"],
    [529, { "retry-after-ms": "5400000" }, "90 minutes"],
    [503, { date, "retry-after": "Thu, 01 Jan 2026 03:00:00 GMT" }, "3 hours"],
    [503, { date, "retry-after": "Thu Jan  1 03:00:00 2026" }, "3 hours"],
    [429, { "retry-after": "1e999" }, "more than a year"],
  ])("with %i and %j ends the run at once, stating the wait", async (status, headers, wait) => {
    const box = await sandbox(() => ({ error: { status, headers } }), { env: { TZ: "Asia/Seoul" } });
    expect(await box.run(GO)).toMatchObject({ code: 1, stderr: expect.stringContaining(`a wait of ${wait}.`) });
    expect(box.server.requests).toHaveLength(1);
  });

  test("stops a map job without failing its rows, and the next run finishes it", async () => {
    const limited = { error: { status: 429, headers: { "retry-after": "172800" } } };
    const box = await sandbox([limited], { files: { "in.txt": numbers(20) } });
    expect(await box.run(LINES)).toMatchObject({ code: 1, stderr: expect.stringContaining("2 days") });
    expect([box.read("out.jsonl"), box.server.requests.length]).toEqual(["", 1]);
    expect((await box.run(LINES)).code).toBe(0);
  });
});
