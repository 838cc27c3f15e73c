import { expect, test } from "vitest";
import { checkRequest } from "../../../fixtures/server/index.ts";
import { models } from "../../../fixtures/server/protocol/models.ts";
import { readPrompt } from "../../../fixtures/server/protocol/prompt.ts";
import { openPrefix, sign } from "../../../fixtures/server/protocol/signatures.ts";
import { audit } from "../../../src/features/check/audit.ts";
import {
  ASK,
  assistant,
  check,
  FOUND,
  IMAGE,
  LOOK,
  request,
  result,
  SEARCH,
  SOUND,
  THINKING,
  text,
  use,
  user,
} from "./histories.ts";

const found = (body, options?) =>
  check(body, options).findings.map(({ level, rule, place }) => `${level} ${rule} ${place}`);
const BOTH = assistant(use("a"), use("b"));
const ONE = assistant(use("a"));

test.each([
  [
    "results split over messages",
    [ASK, BOTH, user(result("a")), user(result("b"))],
    "warning split-results messages[3]",
  ],
  [
    "a result after a later reply",
    [ASK, BOTH, user(result("a")), assistant(text("Hm")), user(result("b"), text("Go"))],
    "error split-results messages[4].content[0]",
  ],
  [
    "text before results",
    [ASK, ONE, user(text("Here"), result("a"))],
    "error text-before-results messages[2].content[0]",
  ],
  ["a missing result", [ASK, BOTH, user(result("b"))], "error missing-result messages[1]"],
  ["an extra result", [ASK, ONE, user(result("a"), result("z"))], "error extra-result messages[2].content[1]"],
  ["a doubled result", [ASK, ONE, user(result("a"), result("a"))], "error doubled-result messages[2].content[1]"],
  ["results under the assistant's role", [ASK, ONE, assistant(result("a"))], "error role messages[2]"],
  ["an id used twice", [ASK, ONE, user(result("a")), ONE, user(result("a"))], "error call-id messages[3].content[0]"],
  [
    "an empty error",
    [ASK, ONE, user(result("a", { is_error: true, content: "" }))],
    "error empty-error messages[2].content[0]",
  ],
  [
    "an image in an error",
    [ASK, ONE, user(result("a", { is_error: true, content: [IMAGE] }))],
    "error media-in-error messages[2].content[0]",
  ],
  ["an empty reply", [ASK, assistant(), ASK], "error empty-message messages[1]"],
  ["a reply that ends in thinking", [ASK, assistant(THINKING), ASK], "error ends-in-thinking messages[1]"],
  ["prefill", [ASK, assistant(text("{"))], "error prefill messages[1]"],
  ["a cut emoji", [user(text("a\ud83d"))], "error lone-surrogate messages[0].content[0].text"],
  [
    "words while a search is unfinished",
    [ASK, assistant(SEARCH, use("a")), user(result("a"), text("Hi")), assistant(FOUND, text("So")), ASK],
    "error unfinished-server-tool messages[2]",
  ],
])("the check finds, places and repairs %s", (_, messages, finding) => {
  const body = request(messages);
  expect(found(body)).toEqual([finding]);
  expect(checkRequest(body) !== undefined).toBe(finding.startsWith("error"));
  expect(checkRequest(check(body).repaired)).toBeUndefined();
});

test("split results are joined in call order, ahead of the text", () => {
  const { repaired } = check({ messages: [ASK, BOTH, user(text("Hi"), result("b")), user(result("a"))] });
  expect(repaired.messages).toEqual([ASK, BOTH, user(result("a"), result("b"), text("Hi"))]);
});

test("a missing result is not claimed to have run or not to have run", () => {
  expect(check({ messages: [ASK, ONE] }).repaired.messages[2].content).toEqual([
    result("a", { is_error: true, content: expect.stringContaining("may or may not have run") }),
  ]);
});

test("every finding is reported, at its place in the file as given", () => {
  const messages = [user(), ASK, BOTH, user(text("x"), result("a")), user(result("q"), text(""))];
  expect(found({ messages })).toEqual([
    "error empty-message messages[0]",
    "error missing-result messages[2]",
    "error text-before-results messages[3].content[0]",
    "error empty-text messages[4].content[1]",
    "error extra-result messages[4].content[0]",
  ]);
});

test.each([
  ["a paused turn", [ASK, assistant(SEARCH)], {}],
  ["whitespace between cited passages", [ASK, assistant(text("a"), text(" "), text("b")), ASK], {}],
  ["results in another order", [ASK, BOTH, user(result("b"), result("a"))], {}],
  ["a null that the API takes", [ASK, assistant({ ...text("a"), citations: null }), ASK], {}],
  ["prefill on a model that takes it", [ASK, assistant(text("{"))], { model: "claude-haiku-4-5" }],
  [
    "a later result of an async tool",
    [
      ASK,
      ONE,
      user(result("a", { status: "running" })),
      assistant(text("Waiting")),
      user(result("a", { status: "completed" })),
    ],
    { model: "claude-opus-5-6", tools: [LOOK, { type: "wait_20261101", name: "wait" }] },
  ],
])("%s is no fault", (_, messages, more) => {
  const body = request(messages, more);
  expect(checkRequest(body)).toBeUndefined();
  expect(check(body)).toMatchObject({ findings: [], repaired: body });
});

test.each([
  ["Error", true],
  ["look failed.", true],
  ["An unknown error occurred", true],
  ["[object Object]", true],
  ["오류가 발생했습니다", true],
  ["Exit code 2", false],
  ["No city named Pariss", false],
  ["파일이 없습니다", false],
])("the error text %j is useless: %s", (content, isUseless) => {
  const messages = [ASK, ONE, user(result("a", { is_error: true, content }))];
  expect(found({ messages })).toEqual(isUseless ? ["note useless-error messages[2].content[0]"] : []);
});

test("a misplaced disable_parallel_tool_use is moved, and is a fault in its place only if unmeant", () => {
  const body = request(SOUND, { disable_parallel_tool_use: true });
  const { repaired } = check(body);
  expect(found(body)).toContain("error misplaced-disable-parallel disable_parallel_tool_use");
  expect(repaired).toEqual(request(SOUND, { tool_choice: { type: "auto", disable_parallel_tool_use: true } }));
  expect(found(repaired)).toEqual(["warning parallel-disabled tool_choice.disable_parallel_tool_use"]);
  expect(found(repaired, { parallel: false })).toEqual([]);
  expect(found(request(), { parallel: false })).toEqual(["warning parallel-enabled tool_choice"]);
});

test("a prompt that never asks for batching gets advice, which is no fault", () => {
  expect(found(request([ASK], { system: "Be brief." }))).toEqual(["note no-batching-prompt system"]);
  expect(found(request(SOUND, { system: "Be brief." }))).toEqual(["note no-batching-prompt system"]);
  expect(found(request([ASK], { system: "독립적인 도구는 한 번에 호출하세요." }))).toEqual([]);
});

test("the report says what a bare list did not let it check", () => {
  const { findings, unchecked } = check({ messages: [ASK, assistant(THINKING, text("Done"))] });
  expect(findings).toEqual([]);
  for (const gap of ["tool_choice", "differ by model", "signatures", "prefill"])
    expect(unchecked.join()).toContain(gap);
});

const strict = (properties, more = {}) => ({
  ...LOOK,
  strict: true,
  input_schema: { type: "object", properties, additionalProperties: false, ...more },
});
const many = (count, make) => Array.from({ length: count }, (_, index) => make(`p${index}`));

test("settings and tools are refused on each model exactly when the server refuses them", () => {
  const changes = [
    {},
    { temperature: 0 },
    { max_tokens: 100_000 },
    { max_tokens: undefined },
    { system: null },
    { system: " " },
    { colour: "red" },
    ...["adaptive", "disabled", "between_tools"].map((type) => ({ thinking: { type } })),
    ...[100, 2000, 9000].map((budget_tokens) => ({ thinking: { type: "enabled", budget_tokens } })),
    ...["low", "xhigh", "huge"].map((effort) => ({ output_config: { effort }, thinking: { type: "disabled" } })),
    ...["auto", { type: "any" }, { type: "tool", name: "nope" }, { type: "none", disable_parallel_tool_use: true }].map(
      (tool_choice) => ({ tool_choice }),
    ),
    { output_config: { format: { type: "json_schema", schema: { type: "object" } } } },
    ...[
      [LOOK, LOOK],
      [{ ...LOOK, name: "a.b" }],
      [{ name: "look", parameters: { type: "object" } }],
      [{ ...LOOK, input_schema: { type: "object", anyOf: [] } }],
      [{ ...LOOK, input_schema: { type: "object", properties: { 도시: {} } } }],
      [{ type: "browser_toolset_20260801" }],
      [strict({ minimum: { type: "number" } })],
      [strict({ n: { type: "number", minimum: 0 } })],
      [strict({ n: { type: "object" } })],
      [strict({ n: { $ref: "#" } })],
      [strict({ n: { $ref: "other.json" } })],
      [strict({ a: { $ref: "#/$defs/s" }, b: { $ref: "#/$defs/s" } }, { $defs: { s: { type: "string" } } })],
      [strict(Object.fromEntries(many(25, (name) => [name, {}])))],
      [strict(Object.fromEntries(many(17, (name) => [name, { type: ["string", "null"] }])))],
      many(21, (name) => ({ ...strict({}), name })),
    ].map((tools) => ({ tools })),
    { messages: [ASK, assistant(text("{"))] },
    { messages: [user(...many(101, () => IMAGE))] },
    { messages: [user({ ...IMAGE, source: { ...IMAGE.source, media_type: "image/bmp" } })] },
  ];
  for (const model of [...models.keys(), "another-model"]) {
    for (const change of model === "another-model" ? changes.slice(0, 7) : changes) {
      const body = JSON.parse(JSON.stringify(request(SOUND, { model, ...change })));
      const refusal = checkRequest(body);
      expect(
        found(body).some((line) => line.startsWith("error")),
        `${model} ${JSON.stringify(change)}: ${refusal}`,
      ).toBe(refusal !== undefined);
    }
  }
});

test("a tool's schema must be valid JSON Schema below its top too", () => {
  const input_schema = { type: "object", properties: { host: { type: "str" } } };
  expect(found(request(SOUND, { tools: [{ ...LOOK, input_schema }] }))).toContain(
    "error tool-schema tools[0].input_schema",
  );
});

test("a system prompt among the messages is named as OpenAI's way", () => {
  expect(found({ messages: [{ role: "system", content: "Be brief." }, ASK] })).toEqual([
    "warning system-message messages[0]",
  ]);
});

test("joining split results leaves the signature of later thinking valid", () => {
  const early = [ASK, BOTH, user(result("b")), user(result("a"))];
  const prompt = readPrompt(request(early));
  const prefix = prompt.messages.reduce((hash, { identity }) => hash.update(identity), openPrefix(prompt));
  const body = request([
    ...early,
    assistant({ ...THINKING, signature: sign(THINKING.thinking, prefix) }, text("So")),
    ASK,
  ]);
  const { repaired } = check(body);
  expect(repaired.messages).toHaveLength(5);
  expect([checkRequest(body), checkRequest(repaired)]).toEqual([undefined, undefined]);
});

test("a model's rules apply under the id that a gateway or a cloud gives it", () => {
  const messages = [{ role: "user", content: "Hi" }];
  const placesFor = (model) =>
    audit({ model, max_tokens: 100, temperature: 1, messages }, { parallel: true }).findings.map(({ place }) => place);
  expect(placesFor("us.anthropic.claude-opus-4-8-v1:0")).toEqual(["temperature"]);
  expect(placesFor("anthropic/claude-opus-4.6")).toEqual([]);
});
