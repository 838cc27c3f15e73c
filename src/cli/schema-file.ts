import { readFile } from "node:fs/promises";
import { isMap, LineCounter, parseDocument } from "yaml";
import { codeOf, messageOf, UsageError } from "../contract/errors.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { validatorFor } from "../workspace/json-schema.ts";
import { codecFor, decodeWhole, withoutBom } from "../workspace/text.ts";
import { schemaFault } from "./schema-faults.ts";
import type { UserSchema } from "./shape.ts";

/** Reads a JSON Schema, written as JSON or YAML, and refuses one that would not check what its author meant. */
export async function readSchema(path: string): Promise<UserSchema> {
  const lineCounter = new LineCounter();
  const text = (await readText(path)).replace(/\r\n?/g, "\n");
  const refuse = (offset: number, why: string): UsageError =>
    new UsageError(`${path}, line ${lineCounter.linePos(offset).line}: ${why}`);
  // JSON is YAML too, and this parser knows where everything is. Under its JSON schema a bare word is an error.
  const isJson = /\.json$/i.test(path) || (/^\s*\{/.test(text) && !/\.ya?ml$/i.test(path));
  const document = parseDocument(text, { lineCounter, prettyErrors: false, schema: isJson ? "json" : "core" });
  const [error] = document.errors;
  if (error) throw refuse(error.pos[0], `not valid ${isJson ? "JSON" : "YAML"}. ${error.message}.`);
  if (!isMap(document.contents))
    throw refuse(0, 'expected a JSON Schema, such as {"type": "object", "properties": {…}}.');

  const schema: JsonSchema = document.toJS();
  const fault = schemaFault(schema);
  if (fault) {
    const node = document.getIn(fault.path, true);
    throw refuse(Object(node).range?.[0] ?? 0, fault.why);
  }
  try {
    return { schema, validate: validatorFor(schema) };
  } catch (error) {
    throw new UsageError(`${path} cannot be used as a schema: ${messageOf(error)}.`);
  }
}

async function readText(path: string): Promise<string> {
  const bytes = await readFile(path).catch((error) => {
    const missing = path.includes("{") ? "--schema takes a file, not the schema itself." : "there is no such file.";
    throw new UsageError(`Cannot read the schema ${path}: ${codeOf(error) === "ENOENT" ? missing : messageOf(error)}`);
  });
  try {
    return withoutBom(decodeWhole(await codecFor(path), bytes));
  } catch {
    throw new UsageError(`${path} is not UTF-8 text. Save it as UTF-8.`);
  }
}
