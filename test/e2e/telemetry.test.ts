import { expect, test } from "vitest";
import { read, shell } from "../support/batch.ts";
import { collector } from "../support/collector.ts";
import { sandbox } from "../support/sandbox.ts";

const meet = (own, other) =>
  shell(`perl -e 'open F, ">${own}"'; until [ -e ${other} ]; do sleep 0.01; done`, { access: "read" });

test("spans arrive with the right parents and overlap, and without prompts or results", async () => {
  const { posts, env } = await collector();
  const calls = [meet("a", "b"), meet("b", "a"), read("private-name")];
  const box = await sandbox([{ calls }, "private answer"], {
    env: { ...env, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" },
  });
  await box.run(["run", "--yes", "--sandbox", "trust", "private prompt"]);
  const spans = posts.flatMap(({ body }) =>
    JSON.parse(body).resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap(({ spans }) => spans)),
  );
  const named = (name) => spans.filter((span) => span.name === name);
  const [turn] = named("invoke_agent parallel-agent");
  expect(spans.filter((span) => span !== turn).map(({ parentSpanId }) => parentSpanId)).toEqual(
    Array(5).fill(turn.spanId),
  );
  const [a, b] = named("execute_tool shell").map((span) => [
    BigInt(span.startTimeUnixNano),
    BigInt(span.endTimeUnixNano),
  ]);
  expect([a[0] < b[1], b[0] < a[1]]).toEqual([true, true]);
  expect(named("execute_tool read_file")[0].status.code).toBe(2);
  expect(named("chat claude-opus-5")[0].attributes.map(({ key }) => key)).toEqual(
    expect.arrayContaining(["gen_ai.request.model", "gen_ai.usage.input_tokens"]),
  );
  expect(JSON.stringify(spans)).not.toContain("private");
});

test("content is included on request, and protobuf is the default", async () => {
  const { posts, env } = await collector();
  const box = await sandbox([{ calls: [read("a")] }], {
    files: { a: "the contents" },
    env: { ...env, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true" },
  });
  await box.run(["run", "the prompt"]);
  expect(posts[0]).toMatchObject({ url: "/v1/traces", type: "application/x-protobuf" });
  expect(Buffer.concat(posts.map(({ body }) => body)).toString()).toMatch(
    /the prompt.*the contents|the contents.*the prompt/s,
  );
});

test("a collector that never answers changes nothing about the run", async () => {
  const { env } = await collector({ answers: false });
  // The exporter itself would wait for longer than any test may take.
  const box = await sandbox([], {
    env: { ...env, OTEL_EXPORTER_OTLP_TIMEOUT: "600000", OTEL_BSP_EXPORT_TIMEOUT: "600000" },
  });
  expect(await box.run(["run", "go"])).toEqual({ code: 0, stdout: "done\n", stderr: "" });
});

test("a collector that refuses the spans costs a warning", async () => {
  const { env } = await collector({ status: 401 });
  const box = await sandbox([], { env });
  expect(await box.run(["run", "go"])).toEqual({
    code: 0,
    stdout: "done\n",
    stderr: expect.stringContaining("Unauthorized"),
  });
});
