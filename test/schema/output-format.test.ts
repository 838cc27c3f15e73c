import { expect, onTestFinished, test } from "vitest";
import { startServer } from "../../fixtures/server/index.ts";
import { createClient } from "../../src/model/client.ts";
import { answerFields, apiSchemaOf } from "../../src/schema/output-format.ts";

const text = { type: "string" };
const object = (properties, more) => ({ type: "object", properties, ...more });
const closed = (properties, more) => object(properties, { additionalProperties: false, ...more });
const many = (count, schema) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`p${index}`, schema]));

test.each([
  [
    "refused constraints become hints",
    object({
      n: { type: "integer", minimum: 1, description: "Stars" },
      tags: { type: "array", items: text, minItems: 2 },
    }),
    closed({
      n: { type: "integer", description: "Stars (minimum: 1)" },
      tags: { type: "array", items: text, description: "(minItems: 2)" },
    }),
  ],
  [
    "only the formats and patterns that the API knows are sent",
    object({ a: { ...text, format: "date", pattern: "^\\d{4}" }, b: { ...text, format: "iri", pattern: "(?!x)" } }),
    closed({
      a: { ...text, format: "date", pattern: "^\\d{4}" },
      b: { ...text, description: '(format: "iri", pattern: "(?!x)")' },
    }),
  ],
  [
    "properties that are named like keywords stay",
    object({ minimum: text, $ref: text, oneOf: text }, { $schema: "x", "x-order": 1 }),
    closed({ minimum: text, $ref: text, oneOf: text }),
  ],
  [
    "references and allOf are merged, so that closing the parts does not forbid the whole",
    {
      allOf: [{ $ref: "#/$defs/a" }, object({ b: text }, { required: ["b"] })],
      $defs: { a: object({ a: text }, { required: ["a"] }) },
    },
    closed({ a: text, b: text }, { required: ["a", "b"] }),
  ],
  [
    "oneOf becomes an anyOf with nothing beside it",
    object({ id: text }, { oneOf: [{ properties: { a: text } }, { required: ["id"] }] }),
    { anyOf: [closed({ id: text, a: text }), closed({ id: text }, { required: ["id"] })] },
  ],
])("%s", async (_, schema, expected) => {
  expect(apiSchemaOf(schema)).toEqual(expected);
  const server = await startServer(["{}"]);
  onTestFinished(() => server.close());
  const stream = await createClient({ baseUrl: server.url, apiKey: "dummy" }).messages.stream({
    model: "claude-opus-5-6",
    max_tokens: 9,
    messages: [{ role: "user", content: "hi" }],
    output_config: { format: { type: "json_schema", schema: expected } },
  });
  await stream.done();
  expect(server.rejections).toEqual([]);
});

test.each([
  ["recursion", object({ children: { type: "array", items: { $ref: "#" } } })],
  ["free keys", object({ counts: { type: "object", additionalProperties: { type: "number" } } })],
  ["an object without properties", { type: "object" }],
  ["a value of any type", object({ value: {} })],
  ["a tuple", { type: "array", prefixItems: [text], items: text }],
  ["25 optional properties", object(many(25, text))],
  ["17 unions", object(many(17, { type: ["string", "null"] }))],
])("a schema with %s is not sent at all", (_, schema) => {
  expect(apiSchemaOf(schema)).toBeUndefined();
});

test("strict tools count toward the same limits", () => {
  expect(apiSchemaOf(object(many(20, text)))).toBeDefined();
  expect(apiSchemaOf(object(many(20, text)), [closed(many(5, text))])).toBeUndefined();
});

test("the top-level properties are found through references and unions", () => {
  const schema = { $ref: "#/$defs/a", $defs: { a: object({ a: text }, { anyOf: [object({ b: text, a: text })] }) } };
  expect([answerFields(schema), answerFields({ type: "array", items: text })]).toEqual([["a", "b"], []]);
});

test("a name that is only required is a property too, after the listed ones", () => {
  const schema = object({ a: text, c: text }, { required: ["b", "a"], allOf: [{ required: ["d"] }] });
  expect(answerFields(schema)).toEqual(["a", "c", "b", "d"]);
});
