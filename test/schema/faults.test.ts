import { expect, test } from "vitest";
import { schemaFault } from "../../src/schema/faults.ts";
import { apiSchemaOf } from "../../src/schema/output-format.ts";

test.each([
  ["requried", ["a"], "required"],
  ["requried", true, "required"],
  ["require", ["a"], "required"],
  ["propertys", {}, "properties"],
  ["additionalProperty", false, "additionalProperties"],
  ["maxLenght", 3, "maxLength"],
  ["tpye", "string", "type"],
  ["enums", ["a"], "enum"],
  ["item", {}, "items"],
  ["ref", "#", "$ref"],
  ["min", 1, "minimum"],
  ["regex", "^a", "pattern"],
  ["format", "datetime", "date-time"],
])("%s: %j is named, with the suggestion %s", (keyword, value, meant) => {
  expect(schemaFault({ type: "array", items: { [keyword]: value } })).toMatchObject({
    path: ["items", keyword],
    why: expect.stringContaining(`Did you mean "${meant}"?`),
  });
});

test("extension keywords, unknown formats and properties of any name are accepted", () => {
  const extensions = {
    ...{ "x-requried": 1, example: 1, discriminator: {}, errorMessage: "", markdownDescription: "", enumNames: [] },
    ...{ propertyOrdering: [], requiredIf: [], note: "", notes: {}, cost: 1, unit: "kg", name: "", label: "", xml: {} },
    ...{ time: "", text: "", tags: [], version: 1, comment: "", readonly: true, options: {}, format: "uuid4" },
  };
  expect(schemaFault({ properties: { requried: extensions } })).toBeUndefined();
});

test.each([
  [{ $ref: "#/components/a", components: { a: { requried: [] } } }, "components.a.requried"],
  [{ type: "object", dependencies: { a: { requried: [] } } }, "dependencies.a.requried"],
  [{ type: "object", dependentRequired: { a: "b" } }, "dependentRequired"],
  [{ type: "object", additionalProperties: ["a"] }, "additionalProperties"],
  [{ type: "array", minContains: "2" }, "minContains"],
  [{ enum: [2 ** 64] }, "enum"],
])("the fault of %j is found at %s", (schema, path) => {
  expect(schemaFault(schema).path.join(".")).toBe(path);
});

test("an enum of several types goes to the API as a union, and a $dynamicRef goes in words", () => {
  expect(apiSchemaOf({ type: ["string", "null"], enum: ["a", null] })).toEqual({
    anyOf: [{ type: "string", enum: ["a"] }, { type: "null" }],
  });
  expect(apiSchemaOf({ type: "object", properties: { a: { type: "null" } }, $dynamicRef: "#more" })).toBeUndefined();
});

test.each([
  ["doubles at each of 60 steps", 60, (next) => ({ allOf: [next, next] })],
  ["nests 4,000 deep", 4000, (items) => ({ type: "array", items })],
])("a schema that %s through its references goes to the API in words", (_, steps, step) => {
  const $defs = { [steps]: { type: "string" } };
  for (let index = 0; index < steps; index++) $defs[index] = step({ $ref: `#/$defs/${index + 1}` });
  expect(apiSchemaOf({ $ref: "#/$defs/0", $defs })).toBeUndefined();
});

test("a required name that only looks like its property is explained", () => {
  const schema = { properties: { é: {} }, required: ["é".normalize("NFD")], additionalProperties: false };
  expect(schemaFault(schema).why).toContain("another Unicode form");
});
