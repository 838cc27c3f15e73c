import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { echo, jsonLines, LINES } from "../support/map.ts";
import { BIN, sandbox } from "../support/sandbox.ts";

const STARS = { type: "object", required: ["stars"], properties: { stars: { type: "integer", maximum: 5 } } };
const files = { "s.json": JSON.stringify(STARS) };
const RUN = ["run", "Rate it", "--schema", "s.json"];

test("the answer is JSON alone, and the parsed value under --output json", async () => {
  const box = await sandbox(() => '{\n "stars": 4\n}', { files });
  expect(await box.run(RUN)).toMatchObject({ code: 0, stdout: '{"stars":4}\n' });
  expect(JSON.parse((await box.run([...RUN, "--output", "json"])).stdout).result).toEqual({ stars: 4 });
  expect(box.server.requests[0].body.output_config.format.schema.properties.stars.description).toBe("(maximum: 5)");
});

test("an answer that breaks a constraint which the API does not hold is repaired", async () => {
  const box = await sandbox(['{"stars":9}', '{"stars":5}'], { files });
  expect(await box.run(RUN)).toMatchObject({ code: 0, stdout: '{"stars":5}\n' });
  expect(box.server.requests[1].userText).toContain("stars: 9 is greater than 5");
});

test("after two repairs a wrong answer is a failure, and is not printed", async () => {
  const box = await sandbox(() => '{"stars":9}', { files: { ...files, "in.txt": "1\n" } });
  expect(await box.run(RUN)).toMatchObject({ code: 4, stdout: "" });
  expect(box.server.requests).toHaveLength(3);
  const { stdout } = await box.run([...RUN, "--output", "json", "--max-turns", "1"]);
  expect(JSON.parse(stdout)).toMatchObject({ result: null, stop_reason: "schema_mismatch" });
  expect((await box.run([...LINES, "--schema", "s.json"])).code).toBe(5);
  expect(jsonLines(box.read("out.jsonl"))[0].error).toContain("greater than 5");
  expect(box.server.requests).toHaveLength(7);
});

test("a schema that the API cannot hold goes into the prompt, and is validated all the same", async () => {
  const schema = "type: object\nadditionalProperties: { type: number }\n";
  const box = await sandbox(['{"a":"x"}', 'Here:\n```json\n{"a": 1}\n```'], { files: { "s.yaml": schema } });
  expect(await box.run(RUN.with(-1, "s.yaml"))).toMatchObject({ code: 0, stdout: '{"a":1}\n' });
  const [{ body, userText }] = box.server.requests;
  expect([body.output_config, userText]).toEqual([undefined, expect.stringContaining('"additionalProperties"')]);
});

test.each([
  ['{\n"type": "object"\n"properties": {}\n}', "line 3"],
  ['{\n"properties": {\n"a": {"type": "text"}}}', 'line 3: "type" must be one of'],
  ['{"type": "string",\n"min_length": 1}', 'line 2: "min_length" is not a keyword. Did you mean "minLength"?'],
  ['{"properties": {\n"a": "string"}}', 'line 2: "properties.a" must be a schema'],
  ['{"type": "string",\n"enum": [1, 2]}', 'line 2: the type is "string", so each value'],
  ['{"properties": {"name": {}},\n"required": ["nmae"], "additionalProperties": false}', 'line 2: "nmae" is required'],
  ['{"name": "x"}', "does not look like a JSON Schema"],
  ['{"$ref": "other.json"}', "leads nowhere"],
])("the schema %j is refused before any request", async (schema, message) => {
  const box = await sandbox([], { files: { "s.json": schema } });
  expect(await box.run(RUN)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  expect(box.server.requests).toEqual([]);
});

test.each([
  ["properties:\n  a: {type: string, description: good, bad or neutral}", "line 2: .* needs quotes"],
  ["type: object\nproperties: *fields", "s.yaml cannot be used as a schema: Unresolved alias"],
])("the YAML schema %j is refused before any request", async (schema, message) => {
  const box = await sandbox([], { files: { "s.yaml": schema } });
  expect(await box.run(RUN.with(-1, "s.yaml"))).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

test.each([undefined, "http://json-schema.org/draft-04/schema#"])(
  "the forms of OpenAPI and draft 4 mean what they say, with $schema %s",
  async ($schema) => {
    const properties = {
      n: { type: "number", minimum: 0, exclusiveMinimum: true },
      s: { type: "string", enum: ["a"], nullable: true },
    };
    const files = { "s.json": JSON.stringify({ $schema, type: "object", properties }) };
    const box = await sandbox(['{"n":0,"s":"a"}', '{"n":0.5,"s":null}'], { files });
    expect(await box.run(RUN)).toMatchObject({ code: 0, stdout: '{"n":0.5,"s":null}\n' });
  },
);

const blocksOf = (page, language) =>
  [...readFileSync(new URL(`../../docs/${page}`, import.meta.url), "utf8").matchAll(/```(\w+)\n(.*?)```/gs)].flatMap(
    ([, kind, text]) => (kind === language ? text : []),
  );
const INSTALLED = `parallel-agent() { "${process.execPath}" "${BIN}" "$@"; }\n`;
const finding = (severity) =>
  JSON.stringify({ findings: [{ file: "a.js", line: 1, severity, problem: "Off by one" }] });

test.each([
  ["passes with a warning", finding("warning"), 0],
  ["fails on a blocker", finding("blocker"), 1],
  ["fails without a review", { stop: "refusal" }, 4],
])("the documented CI review %s", async (_, step, code) => {
  const [schema] = blocksOf("structured-output.md", "json");
  const box = await sandbox([step], { files: { "review.schema.json": schema, "a.js": "old\n" } });
  const branch = `git init -q && git add . && git commit -qm a && git update-ref refs/remotes/origin/main HEAD
    echo changed > a.js && git commit -qam b\n`;
  const result = await box.bash(INSTALLED + branch + blocksOf("structured-output.md", "bash")[0]);
  expect([result.code, box.results(0)[0]]).toEqual([code, expect.stringContaining("+changed")]);
  if (code !== 4) expect(result.stdout).toContain("a.js:1:");
});

test("the commands on the map page run", async () => {
  const box = await sandbox(echo, { files: { "reviews.csv": "review\na\nb\nc\nd\n" } });
  const { code } = await box.bash(`${INSTALLED}set -e\n${blocksOf("map.md", "bash").join("")}`);
  expect([code, box.server.requests.length]).toEqual([0, 8]);
  expect(jsonLines(box.read("all.jsonl")).map(({ row }) => row)).toEqual([1, 2, 3, 4]);
});

test.each([
  ["s.json", `\`\`\`json\n${JSON.stringify(STARS)}\n\`\`\`\n`],
  ["s.json", '// Ratings\n{"title": "a // b", /* stars\n only */ "properties": {"stars": {"maximum": 5}}, // last\n}'],
  ["s.jsonc", `/* Ratings */ ${JSON.stringify(STARS)}`],
  ["s.yaml", "```yaml\nx-base: &base { maximum: 5 }\nproperties:\n  stars: { <<: *base }\n```"],
  ["s.json", '{"properties": {"stars": {"$dynamicRef": "#n"}}, "$defs": {"n": {"$dynamicAnchor": "n", "maximum": 5}}}'],
])("the schema in %s is enforced: %j", async (name, schema) => {
  const box = await sandbox(['{"stars":9}', '{"stars":5}'], { files: { [name]: schema } });
  expect(await box.run(RUN.with(-1, name))).toMatchObject({ code: 0, stdout: '{"stars":5}\n' });
});

test("an answer that hides a wrong value behind a repeated key is repaired", async () => {
  const box = await sandbox(['{"stars":9,"stars":1}', '{"stars":5}'], { files });
  expect((await box.run(RUN)).stdout).toBe('{"stars":5}\n');
  expect(box.server.requests[1].userText).toContain('"stars" comes twice');
});

test.each([
  ["a no-break space", "type:\u00a0object\nrequired: [a]\n", "no-break space"],
  ["lists 20,000 deep", `default:\n  ${"- ".repeat(20_000)}x\n`, "nested too deeply"],
  ["an alias inside itself", "type: array\nitems: &a { items: *a }\n", "limit of 200 levels"],
])("a YAML schema with %s is refused with that cause", async (_, schema, cause) => {
  const box = await sandbox([], { files: { "s.yaml": schema } });
  expect(await box.run(RUN.with(-1, "s.yaml"))).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
});
