import { existsSync, readdirSync, readFileSync } from "node:fs";
import Anthropic from "@anthropic-ai/sdk";
import { describe, expect, test } from "vitest";
import { TooLongError } from "../../src/contract/errors.ts";
import { Assembler } from "../../src/model/assemble.ts";
import { endpointOf } from "../../src/model/client.ts";
import { BrokenStreamError, failureOf } from "../../src/model/failures.ts";
import { factsOf } from "../../src/model/models.ts";
import { explain } from "../../src/model/retry.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

// Real API traffic, which is kept beside the repository and not in it.
const FOLDER = new URL("../../../shared/recordings/", import.meta.url);
const names = existsSync(FOLDER) ? readdirSync(FOLDER).filter((name) => name.endsWith(".sse")) : [];
const load = (name) => readFileSync(new URL(name, FOLDER), "utf8");
const REQUEST = { model: "claude-opus-5", max_tokens: 1, messages: [] };
const clientFor = (body, status = 200) =>
  new Anthropic({ apiKey: "dummy", baseURL: "http://127.0.0.1", fetch: async () => new Response(body, { status }) });

async function eventsOf(name) {
  const events = [];
  for await (const event of await clientFor(load(name)).messages.create({ ...REQUEST, stream: true }))
    events.push(event);
  return events;
}

function assemble(events) {
  const announced = [];
  const assembler = new Assembler({ emit() {}, onBlock: (block) => announced.push(block) }, factsOf("claude-opus-5"));
  for (const event of events)
    assembler.take(event.content_block ? { ...event, content_block: { ...event.content_block } } : event);
  return { assembler, announced };
}

describe.skipIf(names.length === 0)("recorded streams", () => {
  test.each(names.filter((name) => !name.startsWith("max-tokens")))(
    "%s gives the content that the SDK gives",
    async (name) => {
      const expected = await clientFor(load(name)).beta.messages.stream(REQUEST).finalMessage();
      const reply = assemble(await eventsOf(name)).assembler.finish();
      expect(reply).toMatchObject({
        stopReason: expected.stop_reason,
        usage: { output_tokens: expected.usage.output_tokens },
      });
      expect(reply.content).toEqual(JSON.parse(JSON.stringify(expected.content)));
    },
  );

  test.each(names)(
    "%s, cut at every event, is never taken for whole, and announces only whole blocks",
    async (name) => {
      const events = await eventsOf(name);
      const whole = assemble(events).assembler.finish().content;
      const calls = (blocks) => blocks.filter((block) => "input" in block);
      for (let length = 0; length < events.length; length++) {
        const { assembler, announced } = assemble(events.slice(0, length));
        expect(() => assembler.finish()).toThrow(BrokenStreamError);
        expect(calls(announced)).toEqual(calls(whole.slice(0, announced.length)));
      }
    },
  );

  test("the call that max_tokens cut is never announced, and keeps none of its input", async () => {
    const { assembler, announced } = assemble(await eventsOf("max-tokens-in-tool-input.sse"));
    expect([assembler.finish().content[1].input, announced.length]).toEqual([{}, 1]);
  });

  test("the usage of server tools is cost, not context", async () => {
    const { usage, contextTokens } = assemble(await eventsOf("pause-turn.sse")).assembler.finish();
    expect([usage.input_tokens > 400_000, contextTokens < 10_000]).toEqual([true, true]);
  });

  test.each(names.filter((name) => !/^(pause-turn|compaction)/.test(name)))(
    "%s leaves a history that the API accepts",
    async (name) => {
      const box = await sandbox([{ sse: load(name) }]);
      const conversation = await agentIn(box, { web: true });
      expect((await conversation.send("go")).status).toBe(name === "refusal.sse" ? "unfinished" : "finished");
      expect(await conversation.send("again")).toMatchObject({ status: "finished", text: "done" });
    },
  );

  test("of the recorded 400s, only the one for a long prompt calls for a summary", async () => {
    const errors = readdirSync(FOLDER).filter((name) => name.startsWith("400-"));
    const explained = await Promise.all(
      errors.map((name) =>
        clientFor(load(name), 400)
          .messages.create(REQUEST)
          .catch((error) => explain(failureOf(error), endpointOf(clientFor("")))),
      ),
    );
    expect(errors.filter((_, index) => explained[index] instanceof TooLongError)).toEqual(["400-prompt-too-long.json"]);
  });
});
