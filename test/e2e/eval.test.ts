import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { LOOK, request } from "../features/check/histories.ts";
import { sandbox } from "../support/sandbox.ts";

const TOOL = {
  name: "look",
  description: "Old.",
  input_schema: { type: "object", properties: { at: { type: "string" } } },
};
const suite = (more = {}, count = 8) => ({
  "s.yaml": JSON.stringify({
    tools: [TOOL],
    repeats: 2,
    cases: Array.from({ length: count }, (_, n) => ({
      prompt: `p${n}`,
      tags: n < 2 ? "few" : [],
      expect: [{ tool: "look", input: { at: `p${n}` } }],
    })),
    ...more,
  }),
});
const right = ({ userText }) => ({ calls: [call("look", { at: userText })] });
const json = async (run, ...args) => {
  const { code, stdout, stderr } = await run(["eval", "s.yaml", "--output", "json", ...args]);
  return { code, stderr, ...JSON.parse(stdout) };
};

test("eval names the better variant, and says when two are too close to call", async () => {
  const variants = { clear: { descriptions: { look: "New.", "look.at": "A place" } }, urged: { add_system: "Look." } };
  const script = (sent) =>
    sent.body.tools[0].description === "New." || (sent.body.system && sent.userText === "p0") ? right(sent) : "No.";
  const { run, server } = await sandbox(script, { files: suite({ variants }, 12) });
  const { code, stdout } = await run(["eval", "s.yaml"]);
  expect(code).toBe(5);
  expect(stdout).toContain("12 cases × 3 variants × 2 repeats = 72 requests");
  expect(stdout).toMatch(/clear\n {2}Right choices +100% \(76% to 100%\), 24 of 24/);
  expect(stdout).toContain("clear against baseline: clear is better");
  expect(stdout).toContain("urged against baseline: too close to call");
  expect(stdout).toContain("✗ p1: 2 of 2 wrong");
  expect(server.requests[1].body.tools[0].input_schema.properties.at).toEqual({
    type: "string",
    description: "A place",
  });

  const narrow = await json(run, "--variants", "urged", "--tags", "few", "--repeats", "1", "--min-score", "50");
  expect(narrow).toMatchObject({ code: 0, planned: 2, variants: [{ name: "urged", score: { mean: 0.5 } }] });
});

test("API errors and cut replies are counted apart from wrong choices", async () => {
  const odd = { p1: { error: { status: 400, message: "boom" } }, p2: { text: "Let me", stop: "max_tokens" } };
  const { run } = await sandbox(
    (sent, index) =>
      index === 0
        ? { error: { status: 429, headers: { "retry-after-ms": "1" } } }
        : (odd[sent.userText] ?? right(sent)),
    { files: suite() },
  );
  expect(await json(run)).toMatchObject({
    code: 1,
    variants: [{ right: 12, wrong: 0, errors: 4, score: { mean: 1 }, calls_per_reply: { mean: 1 } }],
  });
});

test("requests that fail in the same way are listed once, without their ids and with all the server's words", async () => {
  const { run } = await sandbox(
    (_, index) => ({
      error: { status: 400, message: "bad (request body)", headers: { "request-id": `req_${index}` } },
    }),
    { files: suite({ repeats: 1 }, 3) },
  );
  const { stdout } = await run(["eval", "s.yaml"]);
  expect(stdout).toContain("3 errors, left out of the scores:\n  The API answered 400: bad (request body).\n\n");
});

test("a run whose requests all fail stops early", async () => {
  const { run, server } = await sandbox(() => ({ error: { status: 400, message: "bad request" } }), {
    files: suite({ repeats: 50 }),
  });
  expect(await json(run, "--jobs", "1")).toMatchObject({
    code: 1,
    stopped: "errors",
    stderr: expect.stringContaining("bad request"),
  });
  expect(server.requests).toHaveLength(8);
});

test("the first request goes alone, and then --jobs are in flight", async () => {
  const held = [];
  const { start, server } = await sandbox((sent) => new Promise((resolve) => held.push(() => resolve(right(sent)))), {
    files: suite({ repeats: 1 }, 7),
  });
  const { done } = start(["eval", "s.yaml", "--jobs", "3"]);
  for (const size of [1, 3, 3]) {
    await expect.poll(() => held.length).toBe(size);
    for (const release of held.splice(0)) release();
  }
  expect((await done).code).toBe(0);
  expect(server.requests).toHaveLength(7);
});

test("--max-cost counts the requests in flight", async () => {
  const usage = { input_tokens: 20_000, output_tokens: 0, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 };
  const { run, server } = await sandbox((sent) => ({ ...right(sent), usage }), { files: suite() });
  expect(await json(run, "--max-cost", "0.45", "--jobs", "16")).toMatchObject({
    code: 4,
    stopped: "cost",
    usage: { cost_usd: expect.closeTo(0.4) },
  });
  expect(server.requests).toHaveLength(4);
});

test("Ctrl-C still reports what was judged", async () => {
  const { start, server } = await sandbox((sent, index) => (index < 2 ? right(sent) : new Promise(() => {})), {
    files: suite(),
  });
  const { child, done } = start(["eval", "s.yaml", "--jobs", "1"]);
  await expect.poll(() => server.requests.length).toBe(3);
  child.kill("SIGINT");
  expect(await done).toMatchObject({ code: 130, stdout: expect.stringContaining("2 of 2") });
});

test("a saved request lends its prompt and tools, but for those that the server would execute", async () => {
  const files = {
    "evals/r.json": JSON.stringify(request()),
    "evals/s.yaml": "from: r.json\nrepeats: 1\ncases: [{prompt: go, expect: look}]",
  };
  const { run, server } = await sandbox(right, { files });
  expect((await run(["eval", "evals/s.yaml"])).code).toBe(0);
  expect(server.requests[0].body).toMatchObject({ tools: [LOOK], system: [{ text: request().system }] });
});

test("the agent's own tools are offered and never executed", async () => {
  const config = { tools: { mark: { description: "Leaves a mark.", run: ["touch", "marked"], approval: "never" } } };
  const files = { "s.yaml": "from: agent\nrepeats: 1\ncases: [{prompt: go, expect: [mark, shell]}]" };
  const { run, has, server } = await sandbox(
    [{ calls: [call("mark"), call("shell", { command: "touch marked", access: "write" })] }],
    {
      files,
      config,
    },
  );
  expect((await run(["eval", "s.yaml"])).code).toBe(0);
  expect([has("marked"), server.requests.length]).toEqual([false, 1]);
});

test("the shipped suite runs by name, and says whose its labels are", async () => {
  const { run, bash, server } = await sandbox(() => "No.");
  const { code, stdout } = await run(["eval", "built-in", "--repeats", "1", "--variants", "baseline"]);
  expect(code).toBe(5);
  for (const words of ["model-labelled", "access-given", "access-true", "  ko "]) expect(stdout).toContain(words);
  const sent = server.requests.length;
  expect(await bash("agent eval built-in --print > mine.yaml; agent eval mine.yaml --dry-run")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`${sent} cases`),
  });
  expect(server.requests).toHaveLength(sent);
});

test.each([
  [{ "s.yaml": "from: built-in\ncases:\n  - promt: a\n    expect: []" }, [], "s.yaml:3: cases[0].promt"],
  [suite({ tools: [{ ...TOOL, strict: true }] }), [], "additionalProperties"],
  [suite({ from: "none.json" }), [], "no such file"],
  [suite(), ["--variants", "other"], "It has: baseline"],
  [suite(), ["--model", "unpriced", "--max-cost", "1"], "price"],
])("a faulty suite or flag is refused before any request (%#)", async (files, flags, message) => {
  const { run, server } = await sandbox([], { files });
  expect(await run(["eval", "s.yaml", ...flags])).toEqual({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
  expect(server.requests).toEqual([]);
});

test.each([
  [{ status: 401, message: "bad key" }, "bad key"],
  [{ status: 429, headers: { "retry-after": "172800" } }, "a wait of 2 days"],
])("%j stops the run at its first request", async (error, reason) => {
  const { run, server } = await sandbox(() => ({ error }), { files: suite() });
  expect(await json(run)).toMatchObject({ code: 1, stopped: "errors", stderr: expect.stringContaining(reason) });
  expect(server.requests).toHaveLength(1);
});

test.each([{ stop: "tool_use" }, { text: "Let me look.", stop: "tool_use" }, { text: " " }])(
  "the empty reply %j does not pass a case that expects no call",
  async (step) => {
    const { run } = await sandbox(() => step, { files: suite({ cases: [{ prompt: "hi", expect: [] }] }) });
    expect(await json(run)).toMatchObject({ code: 1, variants: [{ right: 0, errors: 2 }] });
  },
);

test("a call whose input is nested too deeply is a wrong choice", async () => {
  const rawInput = `{"a":${"[".repeat(20_000)}${"]".repeat(20_000)}}`;
  const files = suite({ cases: [{ prompt: "hi", expect: "look" }] });
  const { run } = await sandbox(() => ({ calls: [{ name: "look", rawInput }] }), { files });
  const { code, trials } = await json(run);
  expect([code, trials[0].why]).toEqual([5, expect.stringContaining("nested more than 100")]);
});
