import Anthropic from "@anthropic-ai/sdk";
import { expect, onTestFinished, test } from "vitest";
import { startServer } from "../../fixtures/server/index.ts";
import { MessageBatches } from "../../src/model/batches.ts";
import { endpointOf } from "../../src/model/client.ts";

const { signal } = new AbortController();
const bodies = ["a", "b"].map((content) => ({
  model: "claude-opus-5",
  max_tokens: 9,
  messages: [{ role: "user", content }],
}));

/** The first response whose request matches is replaced, after the server has acted on it. */
async function withFault(route, spoil) {
  const server = await startServer(({ userText }) => userText);
  onTestFinished(() => server.close());
  let isSpoiled = false;
  const faulty = async (url, init) => {
    const response = await fetch(url, init);
    if (isSpoiled || !route.test(`${init.method} ${url}`)) return response;
    isSpoiled = true;
    return spoil(await response.text());
  };
  const client = new Anthropic({ apiKey: "dummy", baseURL: server.url, fetch: faulty });
  const ticket = { token: "t", count: 2, at: Date.now(), model: "claude-opus-5" };
  return { server, ticket, service: new MessageBatches(endpointOf(client), () => {}) };
}

test("a batch whose confirmation was lost on the way is found, not made twice", async () => {
  const { server, ticket, service } = await withFault(/^POST/, () => new Response("", { status: 502 }));
  const { id } = await service.submit(ticket, bodies, signal);
  expect(server.batches.map((batch) => batch.id)).toEqual([id]);
});

test("results that end early are fetched again", async () => {
  const { ticket, service } = await withFault(/results$/, (text) => new Response(text.split("\n")[0]));
  const { id } = await service.submit(ticket, bodies, signal);
  const texts = [];
  for await (const { index, result } of service.results(id, ticket, signal))
    texts[index] = result.reply.content[0].text;
  expect(texts).toEqual(["a", "b"]);
});

const twoDays = () => new Response("", { status: 429, headers: { "retry-after": "172800" } });

test("a submission that is told to wait for days is given up, stating the wait", async () => {
  const { ticket, service } = await withFault(/^POST/, twoDays);
  const { status, error } = await service.submit(ticket, bodies, signal);
  expect([status, error.message]).toEqual(["refused", expect.stringContaining("a wait of 2 days")]);
});

test.each([/^GET/, /results$/])("when %s is told to wait for days, the batch is left running", async (route) => {
  const { server, ticket, service } = await withFault(route, twoDays);
  const { id } = await service.submit(ticket, bodies, signal);
  await expect(service.results(id, ticket, signal).next()).rejects.toThrow("a wait of 2 days");
  expect((await service.results(id, ticket, signal).next()).value.result.kind).toBe("reply");
  expect(server.batches).toHaveLength(1);
});
