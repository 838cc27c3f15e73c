import { createRequire } from "node:module";
import OurAnthropic from "@anthropic-ai/sdk";
import { expect, onTestFinished, test } from "vitest";
import { startServer } from "../../fixtures/server/index.ts";
import { TooLongError } from "../../src/contract/errors.ts";
import { MessageBatches } from "../../src/model/batches.ts";
import { endpointOf } from "../../src/model/client.ts";
import { AccessError } from "../../src/model/failures.ts";
import { streamingModel } from "../../src/model/streaming.ts";

// The CommonJS build has classes of its own, as a caller's copy of the SDK has.
const { Anthropic } = createRequire(import.meta.url)("@anthropic-ai/sdk");
const { signal } = new AbortController();
const body = { model: "claude-opus-5", max_tokens: 9, messages: [{ role: "user", content: "hi" }] };
const send = (client) => streamingModel(endpointOf(client)).send(body, { signal, emit() {} });

function failingClient(status, message) {
  const sent = [];
  const fetch = async (url) => {
    sent.push(url);
    return Response.json({ error: { message } }, { status, headers: { "retry-after-ms": "1" } });
  };
  return { sent, client: new Anthropic({ apiKey: "dummy", baseURL: "http://127.0.0.1", maxRetries: 5, fetch }) };
}

test("the errors of another copy of the SDK are recognised, and name options as the caller spells them", async () => {
  expect(Anthropic.APIError).not.toBe(OurAnthropic.APIError);
  await expect(send(failingClient(400, "prompt is too long").client)).rejects.toBeInstanceOf(TooLongError);
  await expect(send(failingClient(401, "no").client)).rejects.toBeInstanceOf(AccessError);
  await expect(send(failingClient(404, "no").client)).rejects.toThrow("Not found: no. Check model and baseUrl.");
});

test("a client's own retries do not multiply with ours", async () => {
  const streaming = failingClient(529, "busy");
  await expect(send(streaming.client)).rejects.toThrow("529: busy");
  expect(streaming.sent).toHaveLength(7);

  const { client, sent } = failingClient(529, "busy");
  const ticket = { token: "t", count: 1, at: 0, model: body.model };
  await new MessageBatches(endpointOf(client), () => {}).submit(ticket, [body], signal);
  expect(sent).toHaveLength(7);
});

test("a client's middleware sees each request, and what it throws is not retried", async () => {
  const server = await startServer(["hello"]);
  onTestFinished(() => server.close());
  let seen = 0;
  const middleware = [(request, next) => (++seen === 1 ? next(request) : Promise.reject(new Error("Over our quota")))];
  const client = new Anthropic({ apiKey: "dummy", baseURL: server.url, middleware });
  expect((await send(client)).content).toMatchObject([{ text: "hello" }]);
  await expect(send(client)).rejects.toThrow("Over our quota.");
  expect(seen).toBe(2);
});
