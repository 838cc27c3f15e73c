import fc from "fast-check";
import { expect, test } from "vitest";
import { TOOL_NAME } from "../../../src/config/tool-schema.ts";
import { adaptSchema, apiNames } from "../../../tools/sources/common/adapt-schema.ts";

const string = { type: "string" };

test("a union at the root becomes one object, and input is still held to the union", () => {
  const form = (kind, name) => ({ properties: { kind: { const: kind }, [name]: string }, required: ["kind", name] });
  const { sent, validate } = adaptSchema({
    $defs: { a: form("a", "x") },
    oneOf: [{ $ref: "#/$defs/a" }, form("b", "y")],
  });
  expect(sent).toMatchObject({
    type: "object",
    properties: { kind: { anyOf: [{ const: "a" }, { const: "b" }] }, x: string, y: string },
    required: ["kind"],
    description: 'Give one of these sets of inputs: kind="a", x; or kind="b", y.',
  });
  expect(sent.oneOf).toBeUndefined();
  expect(validate({ kind: "a", x: "" })).toEqual([]);
  expect(validate({ kind: "a", y: "" })).not.toEqual([]);
});

test("older drafts and malformed keywords become draft 2020-12", () => {
  const properties = {
    pair: { type: "array", items: [string, string] },
    n: { type: "Number", minimum: 0, exclusiveMinimum: true, required: true },
    odd: { type: "any", description: null, pattern: "(?P<x>", $ref: "other.json", "x-ui": 1 },
  };
  expect(adaptSchema({ properties }).sent).toEqual({
    type: "object",
    properties: {
      pair: { type: "array", prefixItems: [string, string] },
      n: { type: "number", minimum: 0, exclusiveMinimum: 0 },
      odd: {},
    },
    required: ["n"],
  });
});

test("any JSON at all gives a schema with an object at its root", () => {
  const keyword = fc.constantFrom("anyOf", "allOf", "properties", "$ref", "required", "items", "type", "#");
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      fc.jsonValue({ maxDepth: 1 }),
      keyword,
      fc.dictionary(keyword, tie("tree"), { maxKeys: 3 }),
      fc.array(tie("tree"), { maxLength: 2 }),
    ),
  }));
  const holds = (schema) => {
    const { sent, validate } = adaptSchema(schema);
    expect([sent.type, sent.anyOf, sent.allOf, sent.$ref]).toEqual(["object", undefined, undefined, undefined]);
    expect(validate({})).toBeInstanceOf(Array);
  };
  holds({ anyOf: Array(20).fill({ $ref: "#" }) });
  fc.assert(fc.property(tree, holds), { seed: 1, numRuns: 300 });
});

test("names that the API refuses become distinct ones that it takes", () => {
  const names = ["a_b", "a.b", "c.d", "조회", "취소", "x".repeat(70), "x".repeat(71)];
  const adapted = [...apiNames(names, TOOL_NAME).values()];
  expect(adapted.slice(0, 3)).toEqual(["a_b", expect.stringMatching(/^a_b_\w{8}$/), "c_d"]);
  expect(new Set(adapted.filter((name) => TOOL_NAME.test(name))).size).toBe(names.length);
});

test("a schema that is nested too deeply is refused with the limit", () => {
  const deep = JSON.parse(`${'{"items":'.repeat(20_000)}{}${"}".repeat(20_000)}`);
  expect(() => adaptSchema(deep)).toThrow("limit of 200 levels");
});

test("a server's unknown keywords are dropped, and its dependencies and minContains still hold", () => {
  const properties = { tags: { contains: { const: "x" }, minContains: 0 } };
  const { validate } = adaptSchema({ type: "object", properties, requried: ["z"], dependencies: { a: ["b"] } });
  expect([{ tags: [] }, { a: 1 }].map((input) => validate(input).length === 0)).toEqual([true, false]);
});
