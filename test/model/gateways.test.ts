import { json } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { startServer } from "../../fixtures/server/index.ts";
import { createAgent } from "../../src/agent/agent.ts";
import { TooLongError } from "../../src/contract/errors.ts";
import { TRANSIENT } from "../../src/contract/model.ts";
import { MessageBatches } from "../../src/model/batches.ts";
import { createClient, endpointOf } from "../../src/model/client.ts";
import { AccessError } from "../../src/model/failures.ts";
import { factsOf, requestOptions } from "../../src/model/models.ts";
import { streamingModel } from "../../src/model/streaming.ts";
import { serve } from "../support/network.ts";
import { sandbox, scratch } from "../support/sandbox.ts";

const { signal } = new AbortController();
const BODY = { model: "claude-opus-5", max_tokens: 9000, messages: [{ role: "user", content: "hi" }] };
const input_schema = { type: "object", properties: {}, additionalProperties: false };
const STRICT = { ...BODY, tools: [{ name: "look", input_schema, strict: true }] };
const FORMAT = { type: "json_schema", schema: input_schema };
const refusal = (message, status = 400, more = {}) => [status, { error: { message, ...more } }];

/** A gateway ahead of the scripted server. `refuse` may answer in its place, and `relay` may change its answer. */
async function gateway(script, { refuse, rewrite = (body) => body, relay } = {}) {
  const server = await startServer(script);
  onTestFinished(() => server.close());
  const [bodies, paths, events] = [[], [], []];
  const url = await serve(async (request, response) => {
    const body = request.method === "POST" ? await json(request) : undefined;
    bodies.push(body);
    paths.push(request.url);
    const [status, error] = refuse?.(body) ?? [];
    if (status) return response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(error));
    const { "content-length": _, ...headers } = request.headers;
    const answer = await fetch(server.url + request.url, {
      method: request.method,
      headers,
      body: JSON.stringify(rewrite(body)),
    });
    response.statusCode = answer.status;
    response.setHeader("content-type", answer.headers.get("content-type"));
    (relay ?? ((text) => response.end(text)))(await answer.text(), response);
  });
  const endpoint = endpointOf(createClient({ baseUrl: url, apiKey: "dummy" }));
  const send = (body = BODY) => streamingModel(endpoint).send(body, { signal, emit: (event) => events.push(event) });
  return { url, server, bodies, paths, events, endpoint, send };
}

describe("a reply is read whole, and paid for once", () => {
  const reply = { thinking: "hm", text: "한글", calls: [{ name: "look", input: { at: "별" } }] };
  test.each([
    ["with OpenRouter's last line", { relay: (text, out) => out.end(`${text}event: data\ndata: [DONE]\n\n`) }],
    ["from a stream that is never closed", { relay: (text, out) => out.write(text) }],
    ["from a connection that is then reset", { relay: (text, out) => out.write(text, () => out.socket.end()) }],
    [
      "from a compressed stream",
      { relay: (text, out) => out.setHeader("content-encoding", "gzip").end(gzipSync(text)) },
    ],
    [
      "from a stream labelled as JSON",
      { relay: (text, out) => out.setHeader("content-type", "application/json").write(text) },
    ],
    ["from plain JSON", { rewrite: (body) => ({ ...body, stream: false }) }],
  ])("%s", async (_, behaviour) => {
    const complaints = vi.spyOn(console, "error");
    onTestFinished(() => complaints.mockRestore());
    const { send, bodies, events } = await gateway([reply], behaviour);
    const { content, stopReason, usage } = await send(STRICT);
    expect(content).toMatchObject([{ type: "thinking" }, { text: "한글" }, { name: "look", input: { at: "별" } }]);
    expect([stopReason, bodies.length, usage.cost_usd > 0]).toEqual(["tool_use", 1, true]);
    expect(events.flatMap(({ type, text }) => (type === "text" ? text : [])).join("")).toBe("한글");
    expect(complaints).not.toHaveBeenCalled();
  });
});

test.each([
  refusal("tools.0.custom.strict: Extra inputs are not permitted"),
  refusal("Schema is too complex for compilation."),
  refusal("The compiled grammar is too large, which would cause performance issues."),
  refusal("Provider returned error", 400, { metadata: { raw: '{"message":"tools.0.custom.strict: Extra inputs"}' } }),
  [422, { detail: [{ loc: ["body", "tools", 0, "strict"], msg: "Extra inputs are not permitted" }] }],
])("strict is dropped after a %i such as %j, and stays dropped", async (...answer) => {
  const { send, bodies, events } = await gateway(["a", "b"], {
    refuse: ({ tools }) => (tools[0].strict ? answer : []),
  });
  await send(STRICT);
  await send(STRICT);
  expect(bodies.map(({ tools }) => tools[0].strict)).toEqual([true, undefined, undefined]);
  expect(events.filter(({ type }) => type === "notice")).toHaveLength(1);
});

test("a refusal that dropping strict does not cure is reported after one more request", async () => {
  const { send, bodies } = await gateway([], { refuse: () => refusal("strict mode is on fire") });
  await expect(send(STRICT)).rejects.toThrow("400: strict mode is on fire");
  expect(bodies).toHaveLength(2);
});

test("an answer's schema that the server refuses is asked for in the prompt, and the effort stays", async () => {
  const refuse = (body) =>
    body.output_config.format ? refusal("output_config.format: Extra inputs are not permitted") : [];
  const { send, bodies } = await gateway(["{}"], { refuse });
  await send({ ...STRICT, output_config: { effort: "low", format: FORMAT } });
  expect(bodies[1]).toMatchObject({ tools: [{ strict: true }], output_config: { effort: "low" } });
  expect(bodies[1].system[0].text).toContain(JSON.stringify(input_schema));
});

test.each([
  [400, { message: "Input is too long for requested model." }],
  [400, [{ error: { code: 400, message: "Prompt is too long" } }]],
  refusal("This model's maximum context length is 65536 tokens. However, your request has 70000 input tokens.", 500),
  refusal("try increasing it", 400, { type: "exceed_context_size_error", n_ctx: 4096 }),
  refusal("Input is too long for requested model.", 200),
])("a %i with %j calls for a summary at once", async (...answer) => {
  const { send, bodies } = await gateway([], { refuse: () => answer });
  await expect(send()).rejects.toBeInstanceOf(TooLongError);
  expect(bodies).toHaveLength(1);
});

test("a server that counts max_tokens against a small window is asked for shorter replies", async () => {
  const tooLarge = refusal("'max_tokens' is too large: 9000. This model's maximum context length is 8192 tokens");
  const { send, bodies } = await gateway([], { refuse: (body) => (body.max_tokens > 8000 ? tooLarge : []) });
  await send();
  await send();
  expect(bodies.map((body) => body.max_tokens)).toEqual([9000, 2048, 2048]);
});

test.each([
  refusal("Your credit balance is too low to access the Anthropic API."),
  refusal("You have reached your specified workspace API usage limits."),
  refusal("Monthly cap", 429, { details: { error_code: "enforced_spend_limit_reached" } }),
  refusal("You exceeded your current quota", 429, { code: "insufficient_quota" }),
  refusal("Over", 429, { type: "budget_exceeded" }),
  refusal("This request requires more credits", 402),
])("a %i with %j stops the work without a retry", async (...answer) => {
  const { send, bodies } = await gateway([], { refuse: () => answer });
  await expect(send()).rejects.toBeInstanceOf(AccessError);
  expect(bodies).toHaveLength(1);
});

test("a conversation without tools is summarised and goes on, on a small server that wants a tool for every call", async () => {
  const refuse = ({ messages, tools, max_tokens }) => {
    const text = JSON.stringify(messages);
    if (text.includes('"tool_use"') && !tools)
      return refusal("The toolConfig field must be defined when using toolUse");
    const isTooLong = text.length > 20_000 || (tools && max_tokens > 16_000);
    return isTooLong ? refusal("Too long", 400, { type: "exceed_context_size_error", n_ctx: 8192 }) : [];
  };
  const { url, bodies } = await gateway(["x ".repeat(40_000), "the summary", "the answer"], { refuse });
  const agent = await createAgent({ cwd: scratch(), baseUrl: url, apiKey: "dummy", model: "local", exactTools: [] });
  onTestFinished(() => agent.close());
  await agent.send("one");
  expect(await agent.send("two")).toMatchObject({ status: "finished", text: "the answer" });
  expect(bodies[2]).toMatchObject({ max_tokens: 1366, tools: [{ name: "read_transcript" }] });
  expect(bodies).toHaveLength(5);
  expect(agent.status().contextWindow).toBe(8192);
});

test("the room for a long reply does not bring the summary forward", async () => {
  const usage = (input_tokens) => ({ input_tokens, cache_creation_input_tokens: 0, cache_read_input_tokens: 0 });
  const { url, bodies } = await gateway([160_000, 175_000].map((tokens) => ({ text: "ok", usage: usage(tokens) })));
  const options = { cwd: scratch(), baseUrl: url, apiKey: "dummy", model: "claude-haiku-4-5", exactTools: [] };
  const agent = await createAgent(options);
  onTestFinished(() => agent.close());
  for (const text of ["one", "two", "three"]) await agent.send(text);
  expect(bodies.map((body) => body.max_tokens)).toEqual([64_000, 64_000, 32_000, 64_000]);
});

describe("Message Batches through a gateway", () => {
  async function resultOf(service, body, token) {
    const ticket = { token, count: 1, at: Date.now(), model: body.model };
    const { id } = await service.submit(ticket, [body], signal);
    for await (const { result } of service.results(id, ticket, signal)) return result;
  }

  test("results come through the base URL, whichever host the batch names", async () => {
    const { endpoint, paths } = await gateway(["a"]);
    expect(await resultOf(new MessageBatches(endpoint, () => {}), BODY, "t")).toMatchObject({ kind: "reply" });
    expect(paths.at(-1)).toMatch(/^\/v1\/messages\/batches\/\w+\/results$/);
  });

  test("a request whose strict tools were too complex goes into the next batch without strict", async () => {
    const error = { status: 400, message: "Schema is too complex for compilation." };
    const { endpoint } = await gateway(({ body }) => (body.tools[0].strict ? { error } : "a"));
    const service = new MessageBatches(endpoint, () => {});
    expect(await resultOf(service, STRICT, "t")).toMatchObject({ kind: TRANSIENT });
    expect(await resultOf(service, STRICT, "u")).toMatchObject({ kind: "reply" });
  });
});

test.each([
  ["anthropic/claude-opus-4.6", "claude-opus-4-6"],
  ["anthropic/claude-sonnet-5:thinking", "claude-sonnet-5"],
  ["us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"],
  ["global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"],
  ["arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-5-6", "claude-opus-5-6"],
  ["claude-haiku-4-5@20251001", "claude-haiku-4-5"],
  ["claude-opus-5-20260701", "claude-opus-5"],
])("%s has the limits and prices of %s", (id, plain) => {
  expect(factsOf(id)).toBe(factsOf(plain));
  expect(factsOf(id).price).toBeDefined();
  expect(factsOf(id, { [plain]: { input: 7, output: 7 } }).price.input).toBe(7);
});

test("a known model gets 64,000 tokens for a reply, an unknown one 16,000, and the user's choice wins", () => {
  const maxTokensOf = (model, maxTokens?) => requestOptions({ model, maxTokens, parallel: true }, true).max_tokens;
  const models = ["claude-opus-5", "anthropic/claude-haiku-4.5", "claude-opus-5-9", "claude-opus-5-fast", "qwen3"];
  expect(models.map((model) => maxTokensOf(model))).toEqual([64_000, 64_000, 16_000, 16_000, 16_000]);
  expect(maxTokensOf("claude-opus-5", 100)).toBe(100);
});

test("a strict tool's enum that allows null is sent as an anyOf, and its input is still checked", async () => {
  const level = { type: ["string", "null"], enum: ["low", null], description: "How much" };

  const calls = [null, "high"].map((level) => ({ name: "tune", input: { level } }));
  const config = { tools: { tune: { description: "Tunes.", run: ["true"], strict: true, input: { level } } } };
  const box = await sandbox([{ calls }], { config });
  expect((await box.run(["run", "-qy", "go"])).stderr).toBe("");
  const sent = box.server.requests[0].body.tools.find(({ name }) => name === "tune");
  const anyOf = [{ type: "string", enum: ["low"] }, { type: "null" }];
  expect([sent.strict, sent.input_schema.properties.level]).toEqual([true, { description: "How much", anyOf }]);
  expect(box.server.requests[1].results.map(({ isError }) => isError)).toEqual([false, true]);
});
