// The scripted server stands in for what llama.cpp's server (build 9222) does differently from the API.
import { expect, test } from "vitest";
import { sandbox } from "../support/sandbox.ts";

const RUN = ["run", "Go", "--model", "smollm2"];

/** A reply as llama.cpp streams it: a call starts without `input`, and no block is closed before the last has come. */
function llamaReply(...calls) {
  const events = [
    {
      type: "message_start",
      message: { role: "assistant", content: [], usage: { input_tokens: 9, output_tokens: 0 } },
    },
    ...calls.flatMap(([name, input], index) => [
      { type: "content_block_start", index, content_block: { type: "tool_use", id: `call${index}`, name } },
      { type: "content_block_delta", index, delta: { type: "input_json_delta", partial_json: JSON.stringify(input) } },
    ]),
    ...calls.map((_, index) => ({ type: "content_block_stop", index })),
    { type: "message_delta", delta: { stop_reason: "tool_use" }, usage: { output_tokens: 50 } },
    { type: "message_stop" },
  ];
  return { sse: events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("") };
}

test("calls that start without an input run with the input that follows", async () => {
  const reply = llamaReply(["read_file", { path: "a.txt" }], ["read_file", { path: "b.txt" }]);
  const { run, results } = await sandbox([reply], { files: { "a.txt": "one", "b.txt": "둘" } });
  expect(await run(RUN)).toMatchObject({ code: 0, stdout: "done\n" });
  expect(results()).toEqual([expect.stringContaining("one"), expect.stringContaining("둘")]);
});

test("no call runs under --tool-choice none, even if the server lets the model make one", async () => {
  const { run, has, results } = await sandbox([llamaReply(["write_file", { path: "a.txt", content: "x" }])]);
  expect((await run([...RUN, "--yes", "--tool-choice", "none"])).code).toBe(0);
  expect(has("a.txt")).toBe(false);
  expect(results()).toEqual(["Not executed: the user has turned tools off. Answer without them."]);
});

test.each([
  ["smollm2", "from the start", 1],
  ["claude-opus-5", "with the repair", 2],
])("if the server drops the answer's format, %s is told the schema %s", async (model, _, requests) => {
  const schema = { type: "object", required: ["city_name"], properties: { city_name: { type: "string" } } };
  const { run, server } = await sandbox(
    ({ body }) =>
      JSON.stringify([body.system, body.messages]).includes("city_name") ? '{"city_name":"Paris"}' : "Paris.",
    { files: { "s.json": JSON.stringify(schema) } },
  );
  const outcome = await run(["run", "Go", "--model", model, "--schema", "s.json"]);
  expect(outcome).toMatchObject({ code: 0, stdout: '{"city_name":"Paris"}\n' });
  expect(server.requests).toHaveLength(requests);
});
