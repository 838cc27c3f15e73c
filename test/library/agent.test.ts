import { readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test, vi } from "vitest";
import * as z from "zod";
import { call } from "../../fixtures/server/index.ts";
import { createAgent, defineTool } from "../../src/library/index.ts";
import { isRunning } from "../support/processes.ts";
import { sandbox } from "../support/sandbox.ts";

const tool = (more = {}) =>
  defineTool({
    name: "act",
    description: "Acts on a host.",
    input: { host: { type: "string" } },
    writes: ["host:{host}"],
    run: ({ host }) => host,
    ...more,
  });
const acts = { calls: [call("act", { host: "a" })] };

const exitListeners = process.listenerCount("exit");
/** The listener stays for a moment after a command, until the command's process group is known to have ended. */
const addedExitListeners = () => process.listenerCount("exit") - exitListeners;

async function setUp(script, boxOptions?) {
  const box = await sandbox(script, boxOptions);
  for (const [name, value] of Object.entries(box.env)) vi.stubEnv(name, value);
  for (const name of ["CONFIG", "STATE", "CACHE"]) vi.stubEnv(`XDG_${name}_HOME`, undefined);
  onTestFinished(() => vi.unstubAllEnvs());
  const open = async (options = {}) => {
    const agent = await createAgent({ cwd: box.root, model: "claude-opus-5", tools: [tool()], ...options });
    onTestFinished(() => agent.close());
    return agent;
  };
  return { box, open, bodies: () => box.server.requests.map(({ body }) => JSON.stringify(body)) };
}

test("a run gives the fields of JSON output, and the next run continues the conversation", async () => {
  const { open, bodies } = await setUp([acts, "첫째 답", "second"]);
  const agent = await open({ approve: () => true });
  expect(await agent.run("first prompt", { data: "an email" })).toEqual({
    result: "첫째 답",
    stop_reason: "end_turn",
    session_id: null,
    usage: expect.objectContaining({ cost_usd: expect.any(Number) }),
    tool_calls: [expect.objectContaining({ name: "act", input: { host: "a" }, status: "done", output: "a" })],
    sources: [],
  });
  expect(await agent.run("again")).toMatchObject({ result: "second", tool_calls: [] });
  expect(bodies()[2]).toMatch(/first prompt.*tool_result.*an email.*첫째 답.*again/);
});

test("without approve an action is denied, and error says what would allow it", async () => {
  const { box, open } = await setUp([{ calls: [call("write_file", { path: "a", content: "x" })] }]);
  const { error, tool_calls } = await (await open()).run("go");
  expect(error).toBe("write_file was denied because nobody could be asked. To allow it, pass approve, allow or yes.");
  expect([tool_calls[0].status, box.has("a")]).toEqual(["denied", false]);
});

test("a delegated task uses the caller's tools, approve and onEvent, unless delegate is off", async () => {
  const tasks = [{ title: "one", prompt: "do a", access: "write" }];
  const { open, bodies } = await setUp([{ calls: [call("delegate", { tasks })] }, acts, "a done", "all done"]);
  const [events, approve] = [[], vi.fn(() => true)];
  await (await open({ approve, onEvent: (event) => events.push(event) })).run("go");
  const { task } = events.find(({ type }) => type === "task");
  expect(approve.mock.calls[0][0]).toMatchObject([{ name: "act", task }]);
  expect(events).toContainEqual({ type: "task_event", task, event: expect.objectContaining({ name: "act" }) });
  expect(events).toContainEqual({ type: "task_end", task, status: "finished", answer: "a done" });
  await (await open({ delegate: false })).run("go");
  expect(bodies().at(-1)).not.toContain('"name":"delegate"');
});

test("accepted edits are saved, so that undo reverts them", async () => {
  const { box, open } = await setUp([{ calls: [call("write_file", { path: "a", content: "A" })] }, "ok"]);
  const agent = await open({ acceptEdits: true });
  await agent.run("go");
  await agent.close();
  expect([box.has("a"), (await box.run(["undo"])).code, box.has("a")]).toEqual([true, 0, false]);
});

test("no config or instructions are read, and nothing is saved, unless an option asks for it", async () => {
  const files = { "AGENTS.md": "Speak like a pirate." };
  const { box, open, bodies } = await setUp([], { files, config: { max_tokens: 1234 } });
  const stored = () => readdirSync(box.home, { recursive: true }).sort();
  const before = stored();
  await (await open()).run("go");
  expect(stored()).toEqual(before);
  expect(bodies()[0]).not.toMatch(/pirate|"max_tokens":1234/);

  const saving = await open({ config: true, project: true, save: true });
  const { session_id } = await saving.run("remember me");
  for (const text of ["pirate", '"max_tokens":1234']) expect(bodies()[1]).toContain(text);
  await expect(open({ resume: session_id })).rejects.toThrow("in use by another agent of this program");
  await saving.close();
  await (await open({ resume: session_id })).run("again");
  expect(bodies()[2]).toContain("remember me");
});

test("a client from another copy of the SDK is used with its middleware, and its errors are understood", async () => {
  const { open } = await setUp([], { server: { apiKey: "right" }, mayReject: true });
  const { Anthropic } = createRequire(import.meta.url)("@anthropic-ai/sdk");
  const middleware = vi.fn((request, next) => next(request));
  const runWith = async (apiKey) =>
    (await open({ client: new Anthropic({ apiKey, middleware: [middleware] }) })).run("go");
  expect(await runWith("right")).toMatchObject({ result: "done" });
  expect(await runWith("wrong")).toMatchObject({ stop_reason: "error", error: expect.stringContaining("refused") });
  expect(middleware).toHaveBeenCalledTimes(2);
});

test("with a schema, result is the parsed answer and a long integer keeps its digits", async () => {
  const { open } = await setUp(['{"id": 12345678901234567891}', { stop: "refusal" }]);
  const agent = await open({ schema: z.toJSONSchema(z.object({ id: z.number() })) });
  expect(await agent.run("go")).toMatchObject({
    result: { id: "12345678901234567891" },
    json: '{"id":12345678901234567891}',
  });
  expect(await agent.run("go")).toMatchObject({ result: null, error: "The model refused." });
});

test("long output of a tool or a command names read_file only if the model has it", async () => {
  const long = { calls: [...acts.calls, call("shell", { command: "seq 20000", access: "write" })] };
  const { box, open } = await setUp([long, "done", long]);
  const options = { yes: true, sandbox: "off", tools: [tool({ run: () => "x".repeat(50_000) })] };
  await (await open(options)).run("go");
  await (await open({ ...options, only: ["act", "shell"] })).run("go");
  const notes = (index) => box.results(index).map((text) => /cut here; (.*)/.exec(text)[1].includes("read_file"));
  expect([...notes(1), ...notes(3)]).toEqual([true, true, false, false]);
});

test("a run's signal stops that run alone, and a prompt that was never sent is dropped", async () => {
  const stop = new AbortController();
  const { open, bodies } = await setUp([acts, "next answer"]);
  const run = (_, { signal }) => {
    stop.abort();
    signal.throwIfAborted();
  };
  const agent = await open({ yes: true, tools: [tool({ run })] });
  const interrupted = { stop_reason: "interrupted", error: "Interrupted." };
  expect(await agent.run("go", { signal: stop.signal })).toMatchObject(interrupted);
  expect(await agent.run("never sent", { signal: stop.signal })).toMatchObject(interrupted);
  expect(await agent.run("next")).toMatchObject({ result: "next answer" });
  expect(bodies().join()).not.toContain("never sent");
  expect(await (await open({ signal: stop.signal })).run("go")).toMatchObject(interrupted);
  expect(bodies()).toHaveLength(2);
});

test("a second run is refused while one is under way, close ends that one, and no run follows close", async () => {
  const { open } = await setUp([acts]);
  const approve = vi.fn(() => new Promise(() => {}));
  const agent = await open({ approve });
  const first = agent.run("go");
  await expect(agent.run("too")).rejects.toThrow("already running");
  await vi.waitFor(() => expect(approve).toHaveBeenCalled(), { timeout: 30_000 });
  await agent.close();
  expect(await first).toMatchObject({ stop_reason: "interrupted" });
  await expect(agent.run("go")).rejects.toThrow("has been closed");
});

test("many open agents share one exit listener, which goes when they close", async () => {
  const { open } = await setUp([]);
  const agents = await Promise.all(Array.from({ length: 12 }, () => open()));
  expect(addedExitListeners()).toBe(1);
  await Promise.all(agents.map((agent) => agent.close()));
  await expect.poll(addedExitListeners).toBe(0);
});

test.each([
  [{ readonly: true }, "readonly: unknown key. Did you mean readOnly?"],
  [{ deny: "shell" }, "deny: expected a list"],
  [{ deny: ["shel"] }, "There is no tool named shel"],
  [{ strategy: "fast" }, "strategy: expected one of auto, sequential, parallel"],
  [{ tools: [tool({ name: "shell" })] }, "shell is the name of a built-in tool"],
  [{ tools: [tool({ name: "delegate" })] }, "delegate is the name of a built-in tool"],
  [{ tools: Array.from({ length: 15 }, (_, index) => tool({ name: `t${index}`, strict: true })) }, "strict tools"],
  [{ client: {} }, "client: must be a client of @anthropic-ai/sdk"],
  [{ client: { messages: { create() {} } }, apiKey: "dummy" }, "cannot be combined with client"],
  [{ resume: "a", continue: true }, "resume or continue, not both"],
  [{ continue: true, save: false }, "always saved"],
  [{ acceptEdits: true, save: false }, "always saved"],
  [{ schema: z.object({}) }, "z.toJSONSchema"],
  [{ schema: { type: "strin" } }, "schema cannot be used: at type"],
  [{ history: [{ role: "tool", content: "x" }] }, "history[0].role: expected one of user, assistant"],
  [{ history: [{ role: "user", content: [{ type: "image" }] }] }, "history[0].content[0]"],
  [{ history: [{ role: "assistant", content: "", tool_calls: [{}] }] }, "tool_calls: is OpenAI's form"],
  [{ history: [], continue: true }, "has its own history"],
  [{ mcpServers: { s: { url: "ftp://a" } } }, "mcpServers.s.url: expected an address"],
  [{ mcpServers: { s: { command: "/no/such/server" } } }, "The MCP server s could not be started"],
  [{ cwd: "/no/such/folder" }, "is not a folder"],
])("a faulty option is refused with its cause, and leaves nothing open (%#)", async (options, message) => {
  const { open } = await setUp([]);
  await expect(open(options)).rejects.toThrow(message);
  await expect.poll(addedExitListeners).toBe(0);
});

test("an empty prompt is refused", async () => {
  const { open } = await setUp([]);
  await expect((await open()).run(" ")).rejects.toThrow("prompt: must not be empty.");
});

test("a caller's own get_weather takes the place of the built-in one", async () => {
  const { box, open } = await setUp([{ calls: [call("get_weather", { host: "own" })] }]);
  await (await open({ tools: [tool({ name: "get_weather" })], yes: true })).run("go");
  const offered = box.server.requests[0].body.tools.filter(({ name }) => name === "get_weather");
  expect([offered.length, box.results()]).toEqual([1, ["own"]]);
});

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

test("images go with the prompt, one that the API refuses is left out, and a damaged one is never sent", async () => {
  const refusal = {
    error: { status: 400, message: "messages.0.content.0.image.source.base64: Could not process image" },
  };
  const { box, open, bodies } = await setUp([refusal, "no picture"]);
  const agent = await open();
  await expect(agent.run("go", { images: [Buffer.from("text")] })).rejects.toThrow("images[0] is not a whole PNG");
  await expect(agent.run("go", { images: ["a.png"] })).rejects.toThrow("images[0]: must be the bytes");
  expect(await agent.run("what is it?", { images: [Buffer.from(PNG, "base64")] })).toMatchObject({
    result: "no picture",
  });
  expect(box.server.requests[0].body.messages[0].content).toMatchObject([
    { source: { data: PNG } },
    { text: "what is it?" },
  ]);
  expect(bodies()[1]).toMatch(/Left out, because.*what is it/);
});

test("an agent goes on from the history of another, and saves it with the rest", async () => {
  const { open, bodies } = await setUp([{ thinking: "hm", ...acts }, "first answer", "second answer"]);
  const first = await open({ yes: true });
  await first.run("first prompt");
  const second = await open({
    history: JSON.parse(JSON.stringify(first.history())),
    save: true,
    opening: "You are Bo.",
  });
  const { result, session_id } = await second.run("second prompt");
  await second.close();
  await (await open({ resume: session_id })).run("third prompt");
  expect(result).toBe("second answer");
  expect(bodies()[3]).toMatch(/You are Bo.*first prompt.*tool_use.*tool_result.*first answer.*second prompt.*third/);
});

test.each([
  [
    "opens with a greeting",
    [
      ["assistant", "Hello"],
      ["user", "hi"],
      ["assistant", "Yes?"],
    ],
  ],
  ["ends with the user", [["user", "hi"]]],
  [
    "has an empty message",
    [
      ["user", "hi"],
      ["assistant", ""],
      ["user", "anyone?"],
    ],
  ],
  [
    "ends in a call with no result",
    [
      ["user", "hi"],
      ["assistant", [{ type: "tool_use", id: "t", name: "act", input: {} }]],
    ],
  ],
])("a history that %s gives a request that the API accepts", async (_, messages) => {
  const { open, bodies } = await setUp(["ok"]);
  const agent = await open({ history: messages.map(([role, content]) => ({ id: 7, role, content })) });
  expect(await agent.run("now")).toMatchObject({ result: "ok", tool_calls: [] });
  expect(bodies()[0]).toMatch(/"hi".*"now"/);
  expect(bodies()[0]).not.toContain("follows the history");
});

test("a support bot is told of no terminal or workspace, and uses its host's MCP server", async () => {
  const { box, open } = await setUp([{ calls: [call("shop__structured")] }]);
  const shop = {
    command: process.execPath,
    args: [fileURLToPath(new URL("../../fixtures/mcp-server.mjs", import.meta.url))],
  };
  await (await open({ opening: "You help Acme's customers.", mcpServers: { shop }, only: ["shop*"] })).run("go");
  const [{ text }] = box.server.requests[0].body.system;
  expect([text.split(" Today")[0], /terminal|workspace|shell/.test(text)]).toEqual([
    "You help Acme's customers.",
    false,
  ]);
  expect(box.results()).toEqual(['{"rows":2}']);
});

test("close ends what this agent's commands and jobs have left running, and not another agent's", async () => {
  const leave = (name, more = {}) => call("shell", { command: `sh up.sh ${name}`, access: "write", ...more });
  const script = [{ calls: [leave("a"), leave("b", { background: true })] }, "up", { calls: [leave("c")] }];
  const { box, open } = await setUp(script, { files: { "up.sh": "sleep 600 & echo $! > $1" } });
  const agent = await open({ yes: true });
  await agent.run("go");
  await (await open({ yes: true })).run("go");
  await agent.close();
  expect(["a", "b", "c"].map((name) => isRunning(box.read(name)))).toEqual([false, false, true]);
});
