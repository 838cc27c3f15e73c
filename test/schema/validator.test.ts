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
