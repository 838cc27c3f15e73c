import { expect, test } from "vitest";
import { lint, saysWhenNot, sentenceCount, shoutsIn } from "../../src/features/lint/lint.ts";
import { definitionsIn } from "../../src/features/lint/report.ts";
import { batchTool } from "../../tools/built-in/batch-tool.ts";
import { BUILT_IN_TOOLS } from "../../tools/built-in/index.ts";

const GOOD = "Returns one order. Use it when asked where an order is. Do not use it for refunds.";
const closed = (properties = {}) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});
const tool = (more) => ({ name: "order", description: GOOD, inputSchema: closed(), ...more });
const named = (...names) => names.map((name) => tool({ name, inputSchema: closed({ [name]: { description: "d" } }) }));
const rules = (...tools) => lint(tools).map(({ level, rule }) => (level === "note" ? `(${rule})` : rule));

test("the built-in tools pass, as they are and as a file", () => {
  const all = [...BUILT_IN_TOOLS, batchTool];
  expect(lint(all)).toEqual([]);
  expect(lint(definitionsIn(JSON.stringify(all), "f"))).toEqual([]);
});

test.each([
  [{}, []],
  [{ name: "orders.get" }, ["name"]],
  [{ inputSchema: closed({ a: { description: "d", type: "string", required: true } }) }, ["schema"]],
  [
    { inputSchema: { ...closed({ a: { description: "d", $ref: "#/$defs/A" } }), $defs: { A: closed({ b: {} }) } } },
    ["parameters"],
  ],
  [{ description: "" }, ["sentences", "when-not"]],
  [{ description: `${GOOD} You MUST call it.` }, ["shouting"]],
  [{ inputSchema: closed({ a: { description: "d", items: closed({ b: {} }) } }) }, ["parameters"]],
  [{ inputSchema: { anyOf: [{}] } }, ["schema", "schema"]],
  [{ inputSchema: closed({ n: { description: "d", minimum: 1 } }) }, ["(strict)"]],
  [{ inputSchema: closed({ n: { description: "d", minimum: 1 } }), strict: true }, ["strict"]],
  [{ inputSchema: closed({ next: { description: "d", $ref: "#" } }), strict: true }, ["strict"]],
])("%j breaks %j", (more, broken) => {
  expect(rules(tool(more))).toEqual(broken);
});

test.each([
  ["Reads a.txt, e.g. version 1.2 of it.", 1],
  ["Does one thing. path is a file. It is\nwrapped here.", 3],
  ["주문을 조회합니다. 배송 문의에 사용하세요. 환불에는 쓰지 마세요.", 3],
  ["주문을 조회합니다.배송 문의에 사용하세요.환불에는 쓰지 마세요", 3],
  ["주문을 조회한다 배송 문의에 쓸 수 있다\n환불은 안 된다".normalize("NFD"), 3],
  ["Lists orders\n- by day\n- by shop", 3],
])("%j has %i sentences", (text, count) => {
  expect(sentenceCount(text)).toBe(count);
});

test.each([
  ["Don’t use it for refunds.", true],
  ["Not for refunds.", true],
  ["For refunds, use refund_order instead.", true],
  ["It should not be used for refunds.", true],
  ["Returns null when the order is not found.", false],
  ["환불에는 사용하지 마십시오.", true],
  ["환불에는 쓰면 안 됩니다.", true],
  ["환불 용도가 아닙니다.", true],
  ["주문이 존재하지 않으면 빈 목록을 반환합니다.", false],
])("%j says when not to use it: %s", (text, says) => {
  expect(saysWhenNot(text)).toBe(says);
});

test.each([
  ["CRITICAL: ALWAYS call this!!", 3],
  ["Takes an AWS IAM ARN, and a level: INFO, WARNING or CRITICAL.", 0],
  ["반드시 먼저 호출하세요! 절대 생략하지 마세요.", 2],
  ["절대 경로를 받습니다. 날짜는 반드시 ISO 형식입니다.", 0],
])("%j shouts %i times", (text, count) => {
  expect(shoutsIn(text)).toHaveLength(count);
});

test("near-duplicates are found by name, and by Korean or English descriptions", () => {
  const twins = (...tools) => lint(tools).flatMap(({ rule, tools }) => (rule === "duplicate" ? [tools] : []));
  expect(twins(...named("create_pr", "review_pr", "mergePr", "get_pr"))).toEqual([
    ["create_pr", "review_pr", "mergePr"],
  ]);
  expect(twins(...named("get_weather", "fetch_weather", "get_time"))).toEqual([["get_weather", "fetch_weather"]]);
  const korean = (name, what) =>
    tool({
      name,
      description: `주문 번호로 ${what} 처리합니다. 고객이 요청했을 때 사용하세요. 배송이 끝난 주문에는 사용하지 마세요.`,
    });
  expect(twins(korean("a", "취소를"), korean("b", "보류를"), tool({ name: "c" }))).toEqual([["a", "b"]]);
});

test("a large set needs namespaces, and may have only twenty strict tools", () => {
  const things = [..."abcdefghijklmnopqrtuv"];
  expect(rules(...named(...things.map((it) => `get_${it}`)))).toEqual(["namespace"]);
  expect(rules(...named(...things.slice(0, 5).map((it) => `get_${it}`)))).toEqual([]);
  expect(rules(...named(...things.map((it) => `shop_get_${it}`)).map((it) => ({ ...it, strict: true })))).toEqual([
    "strict",
  ]);
});

test("definitions are read from a request body, an MCP listing and OpenAI's functions", () => {
  const [name, description, schema] = ["order", GOOD, closed()];
  for (const data of [
    {
      tools: [
        { type: "web_search_20260318", name: "web_search" },
        { name, description, input_schema: schema },
      ],
    },
    { result: { tools: [{ name, description, inputSchema: schema }] } },
    [{ type: "function", function: { name, description, parameters: schema } }],
  ]) {
    expect(definitionsIn(JSON.stringify(data), "f")).toEqual([{ ...tool(), strict: false }]);
  }
  expect(() => definitionsIn('{"messages": []}', "f")).toThrow("f: entry 1 is not a tool");
});
