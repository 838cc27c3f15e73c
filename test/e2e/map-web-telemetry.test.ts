import { expect, test } from "vitest";
import { collector } from "../support/collector.ts";
import { echo, jsonLines, LINES, numbers, promptIn } from "../support/map.ts";
import { sandbox } from "../support/sandbox.ts";

test.each([[[]], [["--batch-api"]]])("with --web %j, each row gets its own sources and searches", async (more) => {
  const script = (request) => {
    const [id, page] = [
      `srvtoolu_${promptIn(request)}`,
      { url: `https://example.com/${promptIn(request)}`, title: "A" },
    ];
    const citation = { type: "web_search_result_location", ...page, cited_text: "c", encrypted_index: "i" };
    const found = [{ type: "web_search_result", ...page, encrypted_content: "e" }];
    return {
      blocks: [
        { type: "server_tool_use", id, name: "web_search", input: { query: "q" } },
        { type: "web_search_tool_result", tool_use_id: id, content: found },
        { type: "text", text: echo(request), citations: [citation] },
      ],
    };
  };
  const box = await sandbox(script, { files: { "in.txt": numbers(2) } });
  expect((await box.run([...LINES, "--web", ...more])).code).toBe(0);
  expect(box.server.requests[0].body.tools.map(({ name }) => name).sort()).toEqual(["web_fetch", "web_search"]);
  expect(jsonLines(box.read("out.jsonl"))).toMatchObject(
    [1, 2].map((row) => ({ result: `re ${row}`, sources: [{ url: `https://example.com/${row}` }] })),
  );
});

test("each row is a trace of its own, without its prompt", async () => {
  const { posts, env } = await collector();
  const box = await sandbox(echo, {
    files: { "in.txt": "private 1\nprivate 2\nprivate 3\n" },
    env: { ...env, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" },
  });
  expect((await box.run(LINES)).code).toBe(0);
  const spans = posts
    .flatMap(({ body }) => JSON.parse(body).resourceSpans)
    .flatMap(({ scopeSpans }) => scopeSpans.flatMap((it) => it.spans));
  const named = (start) => spans.filter(({ name }) => name.startsWith(start));
  const rows = named("invoke_agent");
  expect(new Set(rows.map(({ traceId }) => traceId)).size).toBe(3);
  expect(
    named("chat")
      .map(({ parentSpanId }) => parentSpanId)
      .sort(),
  ).toEqual(rows.map(({ spanId }) => spanId).sort());
  expect(JSON.stringify(spans)).not.toContain("private");
});
