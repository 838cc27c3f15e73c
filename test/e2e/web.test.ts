import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { sandbox } from "../support/sandbox.ts";

const RECORDINGS = new URL("../../../shared/recordings/", import.meta.url);
const recorded = (name) => ({ sse: readFileSync(new URL(`${name}.sse`, RECORDINGS), "utf8") });

const PAGE = { url: "https://example.com/a", title: "A page" };
const search = (id, query = "cats") => ({ type: "server_tool_use", id, name: "web_search", input: { query } });
const found = (id, content = [{ type: "web_search_result", ...PAGE, encrypted_content: "e" }]) => ({
  type: "web_search_tool_result",
  tool_use_id: id,
  content,
});
const cited = (text, page = PAGE) => ({
  type: "text",
  text,
  citations: [{ type: "web_search_result_location", ...page, cited_text: "c", encrypted_index: "i" }],
});

async function ask(script, flags = [], options = {}) {
  const box = await sandbox(script, options);
  const { code, stdout } = await box.run(["run", "--web", "--output", "json", ...flags, "ask"]);
  return { ...JSON.parse(stdout), code, box, requests: box.server.requests };
}

describe.skipIf(!existsSync(RECORDINGS))("recorded replies", () => {
  test("a cited answer is joined, and its sources are listed in text and in JSON", async () => {
    const { box, result, sources, tool_calls, usage } = await ask(() => recorded("web-search-citations"));
    expect(tool_calls).toMatchObject([{ name: "web_search", status: "done" }]);
    expect(usage.web_search_requests).toBe(1);
    expect(sources.length).toBeGreaterThan(0);
    const { stdout, stderr } = await box.run(["run", "--web", "--continue", "again"]);
    const list = sources.map(({ title, url }) => `- ${title}: ${url}\n`).join("");
    expect(stdout).toBe(`${result.trimEnd()}\n\nSources:\n${list}`);
    expect(stderr).toContain(tool_calls[0].input.query);
    expect(JSON.stringify(box.server.requests[1].body.messages)).toContain("encrypted_index");
  });

  test("a fetched page is a source", async () => {
    const { sources, tool_calls } = await ask([recorded("web-fetch")]);
    expect(tool_calls).toMatchObject([{ name: "web_fetch", status: "done" }]);
    expect(sources).toMatchObject([{ url: expect.stringContaining(tool_calls[0].input.url) }]);
  });

  test("a paused turn is sent back with nothing added, and its last search ends in the next reply", async () => {
    const { code, tool_calls, requests } = await ask([recorded("pause-turn"), recorded("pause-turn-continued")]);
    expect(code).toBe(0);
    expect(requests.map(({ body }) => body.messages.map(({ role }) => role))).toEqual([
      ["user"],
      ["user", "assistant"],
    ]);
    expect(new Set(tool_calls.map(({ status }) => status))).toEqual(new Set(["done"]));
  });
});

test("a reply may mix server and client calls", async () => {
  const script = [
    { blocks: [search("srvtoolu_1")], calls: [call("read_file", { path: "a.txt" })] },
    { blocks: [found("srvtoolu_1"), cited("Cats purr.")] },
  ];
  const { result, sources, tool_calls, requests } = await ask(script, [], { files: { "a.txt": "local" } });
  expect(requests[1].body.messages.at(-1).content).toMatchObject([{ type: "tool_result" }]);
  expect(tool_calls.map(({ name, status }) => `${name} ${status}`)).toEqual(["web_search done", "read_file done"]);
  expect([result, sources]).toEqual(["Cats purr.", [PAGE]]);
});

test("a search left open by one run ends in the next, and the user's words wait for it", async () => {
  const script = [
    { blocks: [search("srvtoolu_1")], calls: [call("get_time", { timezone: "UTC" })] },
    { blocks: [found("srvtoolu_1"), cited("Cats purr.")] },
    "Dogs bark.",
  ];
  const { code, box, requests } = await ask(script, ["--max-turns", "1"]);
  expect(code).toBe(4);
  // Without --web too, since the API needs the tool for as long as its call is open.
  const { stdout } = await box.run(["run", "--continue", "and dogs?"]);
  expect(requests.map(({ userText }) => userText)).toEqual(["ask", "", "and dogs?"]);
  expect(stdout).toContain("Dogs bark.");
});

test("an error inside a 200 fails its call, and the turn goes on", async () => {
  const error = { type: "web_search_tool_result_error", error_code: "max_uses_exceeded" };
  const { code, result, tool_calls } = await ask([
    { blocks: [search("srvtoolu_1"), found("srvtoolu_1", error)], text: "Sorry." },
  ]);
  expect([code, result]).toEqual([0, "Sorry."]);
  expect(tool_calls).toMatchObject([{ status: "failed", output: expect.stringContaining("max_uses_exceeded") }]);
});

test("a reply that is cut off in a search leaves a history that can go on", async () => {
  const { code, box } = await ask([
    { blocks: [{ type: "text", text: "Looking." }, search("srvtoolu_1")], stop: "max_tokens" },
  ]);
  expect(code).toBe(4);
  expect((await box.run(["run", "--web", "--continue", "go on"])).stdout).toBe("done\n");
});

test("the searches and sources of an attempt that is retried are forgotten", async () => {
  const lost = [
    search("srvtoolu_1"),
    found("srvtoolu_1"),
    cited("Lost.", { url: "https://example.com/lost", title: "Lost" }),
  ];
  const kept = [search("srvtoolu_2"), found("srvtoolu_2"), cited("Kept.")];
  const { sources, tool_calls } = await ask([{ blocks: lost, fault: "overloaded" }, { blocks: kept }]);
  expect([sources, tool_calls.map(({ id }) => id)]).toEqual([[PAGE], ["srvtoolu_2"]]);
});

test("searches count toward the cost and its limit", async () => {
  const usage = { server_tool_use: { web_search_requests: 100 } };
  const answer = await ask([{ blocks: [search("srvtoolu_1")], stop: "pause_turn", usage }], ["--max-cost", "0.5"]);
  expect([answer.code, answer.stop_reason]).toEqual([4, "max_cost"]);
  expect(answer.usage.cost_usd).toBeGreaterThan(1);
});

test("the config gives domains and a use limit, and a deny rule withdraws a tool", async () => {
  const config = { web: { blocked_domains: ["https://Example.com/", "*.example.org/Blog"], max_uses: 2 } };
  const { requests } = await ask([], ["--deny", "web_fetch"], { config });
  expect(requests[0].body.tools.filter(({ type }) => type)).toMatchObject([
    { name: "web_search", max_uses: 2, blocked_domains: ["example.com", "example.org/Blog"] },
  ]);
});
