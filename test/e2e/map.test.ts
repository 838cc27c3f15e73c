import iconv from "iconv-lite";
import Papa from "papaparse";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { costing, deferred, echo, jsonLines, LINES, numbers, promptIn, RATE_LIMITED } from "../support/map.ts";
import { sandbox } from "../support/sandbox.ts";

const cells = (text) => Papa.parse(text, { delimiter: ",", skipEmptyLines: true }).data;

test("each row gets one conversation without tools, and one line with its input, result and usage", async () => {
  const box = await sandbox(echo, { files: { "in.csv": '상품 이름,id\n사과,1\n"{id}, ""x""",2\n' } });
  const { code, stdout } = await box.run(["map", "Say {상품 이름}", "--input", "in.csv", "--out", "out.jsonl"]);
  expect(code).toBe(0);
  expect(stdout).toContain("2 of 2 rows done");
  expect(jsonLines(box.read("out.jsonl"))).toMatchObject([
    { row: 1, input: { "상품 이름": "사과", id: "1" }, result: "re Say 사과", usage: { cost_usd: expect.any(Number) } },
    { row: 2, result: 're Say {id}, "x"' },
  ]);
  expect(box.server.requests.map(({ body }) => body.tools)).toEqual([undefined, undefined]);
});

test("a CSV keeps the input's order and columns, spreads the schema's properties and holds no formula", async () => {
  const schema = { type: "object", properties: { text: { type: "string" }, n: { type: "number" } } };
  const lastIsIn = deferred();
  const script = async (request) => {
    const prompt = promptIn(request);
    if (prompt === "bad") lastIsIn.resolve();
    if (prompt === "bad") return { error: { status: 400, message: "No good" } };
    return { text: '{"n": -5, "text": "=HYPERLINK(\\"x\\")"}', beforeStop: () => lastIsIn.promise };
  };
  const box = await sandbox(script, {
    files: { "in.csv": "text,@id\n+1+1,007\nbad,2\n", "s.json": JSON.stringify(schema) },
  });
  const { code } = await box.run(["map", "{text}", "--input", "in.csv", "--out", "out.csv", "--schema", "s.json"]);
  expect(code).toBe(5);
  expect(box.read("out.csv")).toMatch(/^\ufefftext,.*\r\n/);
  expect(cells(box.read("out.csv"))).toEqual([
    ["text", "'@id", "text_2", "n", "error"],
    ["'+1+1", "007", `'=HYPERLINK("x")`, "-5", ""],
    ["bad", "2", "", "", expect.stringContaining("No good")],
  ]);
});

test.each([
  ["an unknown column", "{nmae}", "name\nx\n", "no column {nmae}. It has {name}"],
  ["an open quote", "{a}", 'a,b\n1,2\n"3,4\n5,6\n', "in.csv, line 3"],
  ["Korean Excel's encoding", "{이름}", iconv.encode("이름\n똠\n", "cp949"), "--encoding cp949"],
  ["a template without a column", "{{a}}", "a\n1\n", "names no column"],
])("%s is refused before anything is sent or written", async (_, template, input, message) => {
  const box = await sandbox(echo, { files: { "in.csv": input } });
  const { code, stderr } = await box.run(["map", template, "--input", "in.csv", "--out", "out.csv"]);
  expect([code, box.server.requests.length, box.has("out.csv"), box.has("out.csv.state")]).toEqual([
    2,
    0,
    false,
    false,
  ]);
  expect(stderr).toContain(message);
});

test("the first request goes alone until its reply begins, and then --jobs rows fly together", async () => {
  const [full, starts] = [deferred(), []];
  let [flying, most] = [0, 0];
  const script = (request, index) => {
    starts.push(index === 0 || box.server.requests[0].replyStart <= request.at);
    most = Math.max(most, ++flying);
    if (flying === 5) full.resolve();
    return { text: "ok", beforeStop: () => full.promise.then(() => void flying--) };
  };
  const box = await sandbox(script, { files: { "in.txt": numbers(12) } });
  expect((await box.run([...LINES, "--jobs", "5"])).code).toBe(0);
  expect([most, starts.every(Boolean)]).toEqual([5, true]);
});

test("rows read a long template's opening from the cache, and do not pay to cache their own words", async () => {
  const template = `${"Follow this rule with care. ".repeat(200)}\nText: {line}`;
  const box = await sandbox(echo, { files: { "in.txt": numbers(3) } });
  await box.run(LINES.with(1, template));
  const [first, ...rest] = jsonLines(box.read("out.jsonl"));
  expect(first.result).toBe(`re ${template.replace("{line}", "1")}`);
  expect(first.usage.cache_creation_input_tokens).toBeGreaterThan(1000);
  for (const { usage } of rest)
    expect(usage).toMatchObject({
      cache_read_input_tokens: first.usage.cache_creation_input_tokens,
      cache_creation_input_tokens: 0,
    });
});

test("a 429 holds back every job, not only the one that met it", async () => {
  const script = (_, index) => (index === 0 ? RATE_LIMITED(300) : "ok");
  const box = await sandbox(script, { files: { "in.txt": numbers(6) } });
  expect((await box.run(LINES)).code).toBe(0);
  const [refused, next] = box.server.requests;
  expect(next.at - refused.at).toBeGreaterThan(290);
});

test("--limit runs the first rows and projects the total, and the full run does not repeat them", async () => {
  const box = await sandbox(() => ({ text: "ok", usage: costing(0.25) }), { files: { "in.txt": numbers(20) } });
  const { code, stdout } = await box.run([...LINES, "--limit", "2"]);
  expect([code, stdout]).toEqual([0, expect.stringContaining("all 20 rows: about $5.00")]);
  const all = await box.run([...LINES, "--output", "json"]);
  expect(JSON.parse(all.stdout)).toMatchObject({ done: 20, done_earlier: 2, remaining: 0, usage: { cost_usd: 5 } });
  expect(box.server.requests).toHaveLength(20);
});

test("--max-cost counts rows in flight and earlier runs", async () => {
  const box = await sandbox(() => ({ text: "ok", usage: costing(1) }), { files: { "in.txt": numbers(30) } });
  const spend = async (limit) => {
    const { code } = await box.run([...LINES, "--jobs", "20", "--max-tokens", "40000", "--max-cost", limit]);
    return [code, box.server.requests.length, jsonLines(box.read("out.jsonl")).length];
  };
  expect(await spend("5.5")).toEqual([4, 5, 5]);
  expect(await spend("5.5")).toEqual([4, 5, 5]);
  expect(await spend("8.5")).toEqual([4, 8, 8]);
  expect(await spend("99")).toEqual([0, 30, 30]);
});

test("a budget below one worst-case reply is still used", async () => {
  const box = await sandbox(() => ({ text: "ok", usage: costing(0.01) }), { files: { "in.txt": numbers(30) } });
  await box.run([...LINES, "--max-cost", "0.105"]);
  expect(box.server.requests).toHaveLength(10);
});

test("one long row does not stop a job that fits its budget", async () => {
  const box = await sandbox(() => "ok", { files: { "in.txt": `a\nb\n${"word ".repeat(4000)}\nc\n` } });
  expect((await box.run([...LINES, "--max-cost", "0.15"])).code).toBe(0);
});

test("shards cover every row once between them", async () => {
  const box = await sandbox(echo, { files: { "in.txt": numbers(10) } });
  await Promise.all([1, 2, 3].map((index) => box.run([...LINES.with(-1, `${index}.jsonl`), "--shard", `${index}/3`])));
  const rows = [1, 2, 3].map((index) => jsonLines(box.read(`${index}.jsonl`)).map(({ row }) => row));
  expect(rows).toEqual([
    [1, 4, 7, 10],
    [2, 5, 8],
    [3, 6, 9],
  ]);
  expect((await box.run([...LINES.with(-1, "1.jsonl"), "--shard", "2/3"])).stderr).toContain("holds shard 1/3");
  expect((await box.run([...LINES, "--shard", "0/3"])).code).toBe(2);
});

test("a refused key stops the job rather than failing every row", async () => {
  const box = await sandbox(echo, { files: { "in.txt": numbers(50) }, server: { apiKey: "another" } });
  const { code, stderr } = await box.run(LINES);
  expect([code, box.read("out.jsonl")]).toEqual([1, ""]);
  expect(stderr).toContain("The API key was refused");
});

test("a refusal, a cut-off answer and an empty one are errors, not results", async () => {
  const steps = { 1: { stop: "refusal" }, 2: { text: "half", stop: "max_tokens" }, 3: {} };
  const box = await sandbox((request) => steps[promptIn(request)], { files: { "in.txt": numbers(3) } });
  expect((await box.run(LINES)).code).toBe(5);
  expect(jsonLines(box.read("out.jsonl")).map(({ result, error }) => result ?? error)).toEqual([
    expect.stringContaining("refused"),
    expect.stringContaining("cut off"),
    expect.stringContaining("no answer"),
  ]);
});

test("conflicts hold across rows, so twenty edits to one file all land", async () => {
  const script = (request) =>
    request.results.length > 0
      ? "edited"
      : { calls: [call("edit_file", { path: "list", old_text: "END", new_text: `${promptIn(request)}\nEND` })] };
  const box = await sandbox(script, { files: { "in.txt": numbers(20), list: "END" } });
  expect((await box.run([...LINES, "--tools", "edit_file", "--yes", "--jobs", "20"])).code).toBe(0);
  expect(box.read("list").split("\n")).toHaveLength(21);
  expect(box.server.requests[0].body.tools.map(({ name }) => name)).toEqual(["edit_file"]);
});

test("a row whose call nobody could approve fails, whatever the model says, and is retried", async () => {
  const script = ({ results }) =>
    results.length > 0 ? "All done!" : { calls: [call("write_file", { path: "a", content: "x" })] };
  const box = await sandbox(script, { files: { "in.txt": "1\n" } });
  expect((await box.run([...LINES, "--tools", "write_file"])).code).toBe(5);
  expect(jsonLines(box.read("out.jsonl"))[0].error).toContain("--yes");
  expect((await box.run([...LINES, "--tools", "write_file", "--yes"])).code).toBe(0);
  expect(box.read("a")).toBe("x");
});

test("long numbers pass from JSON input through the answer to the output unrounded", async () => {
  const files = {
    "in.jsonl": '{"id": 12345678901234567891, "tags": ["a"]}\n',
    "s.json": '{"type":"object","properties":{"id":{"type":"integer"}}}',
  };
  const box = await sandbox((request) => `{"id": ${promptIn(request)}}`, { files });
  await box.run(["map", "{id}", "--input", "in.jsonl", "--out", "out.jsonl", "--schema", "s.json"]);
  expect(box.read("out.jsonl")).toContain(
    '"input":{"id":12345678901234567891,"tags":["a"]},"result":{"id":12345678901234567891}',
  );
});

test("a tool's concurrency holds across rows", async () => {
  const run = ["sh", "-c", "mkdir turn && sleep 0.02 && rmdir turn && echo alone"];
  const config = { tools: { solo: { description: "Runs alone.", input: {}, run, reads: [], concurrency: 1 } } };
  const box = await sandbox(({ results }) => results[0]?.text.trim() ?? { calls: [call("solo")] }, {
    files: { "in.txt": numbers(8) },
    config,
  });
  await box.run([...LINES, "--tools", "solo"]);
  expect(jsonLines(box.read("out.jsonl")).map(({ result }) => result)).toEqual(Array(8).fill("alone"));
});

test("no server is started without --tools, and no row is run without the tools that it names", async () => {
  const config = { mcp: { dead: { command: "touch", args: ["started"] } } };
  const box = await sandbox(echo, { files: { "in.txt": "1\n" }, config });
  expect([(await box.run(LINES)).code, box.has("started")]).toEqual([0, false]);
  expect((await box.run([...LINES.with(-1, "b.jsonl"), "--tools", "dead__x"])).code).toBe(2);
  expect([box.has("started"), box.server.requests.length]).toEqual([true, 1]);
});
