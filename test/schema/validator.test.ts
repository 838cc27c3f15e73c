import { expect, test } from "vitest";
import { validatorFor } from "../../src/schema/validator.ts";

const closed = (properties, required = []) => ({ type: "object", properties, required, additionalProperties: false });

test("each fault is named once, at its place, without its ancestors", () => {
  const validate = validatorFor(closed({ 주문: { type: "array", items: closed({ n: { type: "integer" } }) } }, ["id"]));
  expect(validate({ 주문: [{ n: 1 }, { n: "2" }], extra: 1 })).toEqual([
    '"id" is missing',
    '주문.1.n: expected "integer", got string',
    "extra: is not allowed here",
  ]);
});

test("a valid value has no faults, and the schema is left untouched", () => {
  const schema = Object.freeze({ $schema: "http://json-schema.org/draft-07/schema#", ...closed({ a: {} }) });
  expect(validatorFor(schema)({ a: 1 })).toEqual([]);
});

test("a pattern with escapes that only other dialects take still holds", () => {
  const validate = validatorFor({ type: "string", pattern: "^[\\w-.]+\\_\\-\\p{L}$" });
  expect(validate("a-b._-한")).toEqual([]);
  expect(validate("a b_-한")).toHaveLength(1);
});

test("a schema that cannot be used is refused at once", () => {
  expect(() => validatorFor({ pattern: "(" })).toThrow("its pattern ( is not");
  expect(() => validatorFor({ properties: { a: { $ref: "#/$defs/gone" } } })).toThrow("leads nowhere");
});

test("a long list of faults is cut short", () => {
  expect(validatorFor({ items: { type: "string" } })(Array(100).fill(1)).at(-1)).toBe("and 92 more");
});

const passes = (schema, ...values) => values.map((value) => validatorFor(schema)(value).length === 0);

test("a $dynamicRef is followed, to a pointer or to an anchor", () => {
  const $defs = { word: { $dynamicAnchor: "word", $anchor: "plain", type: "string" } };
  for (const $dynamicRef of ["#word", "#plain", "#/$defs/word"])
    expect(passes({ items: { $dynamicRef }, $defs }, ["a"], [1])).toEqual([true, false]);
});

const LIST = { $id: "list", items: { $dynamicRef: "#item" }, $defs: { any: { $dynamicAnchor: "item" } } };

test("the root's dynamic anchor overrides that of the schema which it extends", () => {
  const schema = { $ref: "list", $defs: { list: LIST, item: { $dynamicAnchor: "item", type: "number" } } };
  expect(passes(schema, [1], ["a"])).toEqual([true, false]);
});

test.each([
  [{ $ref: "a", $defs: { list: LIST, a: { $id: "a", $ref: "list", $dynamicAnchor: "item" } } }, "several schemas"],
  [{ items: { $dynamicRef: "#gone" } }, "leads nowhere"],
  [{ $ref: "#/components/a", components: { a: { items: { $ref: "#/gone" } } } }, "leads nowhere"],
  [{ items: { $recursiveRef: "#/$defs/a" } }, "$recursiveRef"],
  [{ anyOf: [{ type: "string" }, { $ref: "#" }] }, "in a circle"],
  [{ $schema: "http://json-schema.org/draft-03/schema#" }, "not one of drafts 4 to 2020-12"],
  [{ items: { $schema: "http://json-schema.org/draft-07/schema#", $ref: "#" } }, "mixes drafts"],
])("%j is refused, because it would be checked wrongly", (schema, message) => {
  expect(() => validatorFor(schema)).toThrow(message);
});

test("in draft 7, an $id beside a $ref does not change where the $ref leads", () => {
  const schema = {
    $schema: "http://json-schema.org/draft-07/schema#",
    items: { $id: "other/", $ref: "it" },
    definitions: { near: { $id: "it", type: "number" }, far: { $id: "other/it", type: "string" } },
  };
  expect(passes(schema, [1], ["a"])).toEqual([true, false]);
});

test("examples and dependencies may use the names of keywords", () => {
  const schema = {
    properties: { a: { example: { id: "1" } }, b: { example: { id: "1" } } },
    dependencies: { type: { $ref: "#/$defs/sized" }, id: ["a"] },
    $defs: { sized: { required: ["size"] } },
  };
  expect(passes(schema, { type: 1, size: 1 }, { type: 1 }, { id: 1 })).toEqual([true, false, false]);
});

test("a value that is too deep, or that a pattern would never finish with, fails with the reason", () => {
  const deep = JSON.parse(`${"[".repeat(20_000)}${"]".repeat(20_000)}`);
  expect(validatorFor({ type: "array" })(deep)).toEqual(["it is nested more than 200 levels deep"]);
  expect(validatorFor({ pattern: "^(a+)+$" })(`${"a".repeat(100)}!`)).toEqual([
    "it could not be checked within 5 seconds",
  ]);
});

test("a deep value of a recursive union is checked without trying every branch at every level", () => {
  const branch = (op) => ({ type: "object", properties: { op: { const: op }, of: { $ref: "#" } } });
  const validate = validatorFor({ anyOf: [{ type: "number" }, ...["a", "b", "c"].map(branch)] });
  const nest = (leaf) => Array.from({ length: 40 }).reduce((of) => ({ op: "c", of }), leaf);
  expect(validate(nest(1))).toEqual([]);
  expect(validate(nest("x")).join()).toContain("expected");
});
