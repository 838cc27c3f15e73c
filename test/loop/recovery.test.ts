import { describe, expect, test, vi } from "vitest";
import { success } from "../../src/contract/call.ts";
import { probe, write } from "../support/batch.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const PDF = Buffer.from("%PDF-1.4\n1 0 obj <</Type /Pages /Count 1>> endobj\n%%EOF").toString("base64");
const image = () => ({ type: "image", source: { type: "base64", media_type: "image/png", data: PNG } });
const pdf = () => ({ type: "document", source: { type: "base64", media_type: "application/pdf", data: PDF } });
const media = probe("media", {
  prepare: ({ kinds }) => ({
    kind: "runnable",
    summary: "",
    footprint: {},
    run: async () => ({ ...success(""), content: kinds.map((kind) => ({ image, pdf })[kind]()) }),
  }),
});
const show = (...kinds) => ({ calls: [{ name: "media", input: { kinds } }] });
const refusal = (message, more = {}) => ({ error: { status: 400, message, ...more } });
const count = ({ body }, type) => JSON.stringify(body.messages).split(`"type":"${type}"`).length - 1;

async function talk(script, options = {}) {
  const box = await sandbox(script, options);
  const agent = await agentIn(box, { tools: [media] });
  return { agent, box, outcome: await agent.send("go"), last: () => box.server.requests.at(-1) };
}

describe("refused media", () => {
  test.each([
    [404, "No endpoints found that support image input"],
    [500, "image input is not supported - hint: you may need to provide the mmproj"],
    [400, "이 모델은 텍스트만 받습니다"],
    [422, "Unprocessable entity"],
    [403, "Your plan does not allow that"],
    [404, "No vision model is loaded"],
  ])("a gateway that answers any image with %i %s gets none", async (status, message) => {
    const steps = [show("image"), show("image")];
    const { outcome, last } = await talk((request) =>
      count(request, "image") > 0 ? refusal(message, { status }) : (steps.shift() ?? "done"),
    );
    expect([outcome.text, last().results[0].text]).toEqual(["done", expect.stringContaining("Left out")]);
  });

  test.each([
    [{ errorCode: "document_text_limit_exceeded" }, [2, 0]],
    [{ errorCode: "image_dimensions_too_large" }, [0, 1]],
    [{ errorCode: "media_processing_failed" }, [0, 0]],
    [{ errorCode: "media_processing_failed", paths: ["messages.2.content.0.content.1"] }, [1, 1]],
  ])("%j leaves %j images and PDFs, whatever its words", async (details, left) => {
    const { last } = await talk([show("image", "image", "pdf"), refusal("No", details)]);
    expect([count(last(), "image"), count(last(), "document")]).toEqual(left);
  });

  test("an older PDF goes together with the thinking that is signed over it, and no summary is needed", async () => {
    const script = [
      { thinking: "a", ...show("pdf") },
      { thinking: "b", ...show("image") },
      refusal("Could not process PDF"),
    ];
    const { outcome, last } = await talk(script);
    expect([outcome.text, ...["document", "image", "thinking"].map((type) => count(last(), type))]).toEqual([
      "done",
      0,
      1,
      1,
    ]);
  });

  test("images come back if the turn is interrupted before the guess is tested", async () => {
    const stop = () => {
      agent.interrupt();
      return refusal("bad effort");
    };
    const box = await sandbox([show("image"), refusal("bad effort"), stop]);
    const agent = await agentIn(box, { tools: [media] });
    for (const prompt of ["go", "again"]) await agent.send(prompt);
    expect(box.server.requests.map((request) => count(request, "image"))).toEqual([0, 1, 0, 1]);
  });

  test.each([true, false])("a result's text goes in the next turn only if it is the cause: %s", async (isCause) => {
    let isDown = !isCause;
    const hasText = ({ body }) => JSON.stringify(body).includes("forbidden words");
    const script = (request, index) => {
      if (index === 0) return { calls: [{ name: "read_file", input: { path: "a" } }] };
      return isDown || (isCause && hasText(request)) ? refusal("Blocked by a filter") : "fine";
    };
    const { agent, outcome, last } = await talk(script, { files: { a: "forbidden words" } });
    expect([outcome.status, (await agent.send("again")).status]).toEqual(["failed", isCause ? "finished" : "failed"]);
    isDown = false;
    expect([(await agent.send("once more")).status, hasText(last())]).toEqual(["finished", !isCause]);
  });

  test("images come back if the error turns out to have another cause", async () => {
    const { agent, outcome, last } = await talk([show("image"), refusal("bad effort"), refusal("bad effort")]);
    expect(outcome).toMatchObject({ status: "failed", message: expect.stringContaining("bad effort") });
    await agent.send("again");
    expect(count(last(), "image")).toBe(1);
  });
});

describe("a reply that another server refuses", () => {
  const unsigned = { type: "thinking", thinking: "local", signature: "" };
  const continued = async (reply) => {
    const [local, claude] = [
      await sandbox([reply], { server: { check: false } }),
      await sandbox([], { mayReject: true }),
    ];
    const first = await agentIn(local, { save: true, maxTurns: 1 });
    await first.send("go");
    await first.close();
    const second = await agentIn(local, { save: true, continue: true, baseUrl: claude.server.url });
    const outcome = await second.send("more");
    await second.close();
    return { outcome, sent: JSON.stringify(claude.server.requests.at(-1).body.messages) };
  };

  test.each([{}, { calls: [write("a", "x")] }])(
    "loses its unsigned thinking and keeps its answer, with %j",
    async (more) => {
      const { outcome, sent } = await continued({ blocks: [unsigned], text: "the answer", ...more });
      expect([outcome.text, sent.includes("the answer"), sent.includes("local")]).toEqual(["done", true, false]);
    },
  );

  test("is summarised away if the error names any other block", async () => {
    const { outcome, sent } = await continued({ calls: [{ ...write("a", "x"), id: "functions.write:0" }] });
    expect([outcome.text, sent.includes("recall_summary")]).toEqual(["done", true]);
  });
});

test.each([
  ['{"path":"a","content":"x\ty"}', /control character.*write a tab as \\t/s],
  ['["a"]', /a list or a single value/],
])("a whole reply with the input %j gets an error result, and its other calls run", async (rawInput, reason) => {
  const { box } = await talk([{ calls: [write("b", "x"), { name: "write_file", rawInput }] }]);
  expect([box.results()[1], box.has("a"), box.has("b")]).toEqual([expect.stringMatching(reason), false, true]);
});

test("an empty text block between thinking blocks keeps its place", async () => {
  const thinking = (text) => ({ type: "thinking", thinking: text });
  const { last } = await talk([
    { blocks: [thinking("a"), { type: "text", text: "" }, thinking("b")], ...show("image") },
  ]);
  expect(last().body.messages[1].content.map(({ text, type }) => text ?? type)).toEqual([
    "thinking",
    " ",
    "thinking",
    "tool_use",
  ]);
});

test("a key without a workspace is told of ANTHROPIC_WORKSPACE_ID, which is then sent", async () => {
  const script = ({ headers }) =>
    headers["anthropic-workspace-id"] ?? refusal("anthropic-workspace-id header is required");
  expect((await talk(script)).outcome.message).toContain("Set ANTHROPIC_WORKSPACE_ID");
  vi.stubEnv("ANTHROPIC_WORKSPACE_ID", "wrkspc_1");
  expect((await talk(script)).outcome.text).toBe("wrkspc_1");
});

test("the history comes back if a summary does not cure an error that named a block", async () => {
  const error = refusal("messages.0.content.0.cache_control: Extra inputs are not permitted");
  const { agent, last } = await talk(["the first answer", error, "SUMMARY", error]);
  expect((await agent.send("two")).status).toBe("failed");
  await agent.send("three");
  expect(JSON.stringify(last().body.messages)).toMatch(/^(?!.*SUMMARY).*the first answer.*two.*three/);
});
