import { isMap, isNode, LineCounter, parseDocument, type YAMLError } from "yaml";
import type { UserSchema } from "../../agent/options.ts";
import { messageOf, UsageError } from "../../contract/errors.ts";
import { checkFileDepth, MAX_FILE_DEPTH } from "../../contract/json.ts";
import { unwrapped, withoutComments } from "../../contract/parse-json.ts";
import type { JsonSchema } from "../../contract/tool.ts";
import { schemaFault } from "../../schema/faults.ts";
import { upgradeInPlace } from "../../schema/normalize.ts";
import { checkSchemaDepth, validatorFor } from "../../schema/validator.ts";
import { readInput } from "../../workspace/input.ts";

const MAX_SCHEMA_MB = 1;

/** Reads a JSON Schema, written as JSON or YAML, and refuses one that would not check what its author meant. */
export async function readSchema(path: string): Promise<UserSchema> {
  const lineCounter = new LineCounter();
  if (path.trimStart().startsWith("{")) throw new UsageError("--schema takes a file, not the schema itself.");
  const saved = unwrapped(await readInput(path, MAX_SCHEMA_MB));
  const refuse = (offset: number, why: string): UsageError =>
    new UsageError(`${path}, line ${lineCounter.linePos(offset).line}: ${why}`);
  // JSON is YAML too, and this parser knows where everything is. Under its JSON schema a bare word is an error.
  const isJson = /\.json$/i.test(path) || (/^\s*[{/]/.test(saved) && !/\.ya?ml$/i.test(path));
  const text = isJson ? withoutComments(saved) : saved;
  checkFileDepth(text, path);
  const document = parseDocument(text, {
    lineCounter,
    prettyErrors: false,
    merge: !isJson,
    schema: isJson ? "json" : "core",
  });
  const [error] = document.errors;
  if (error) throw refuse(...syntaxFault(error, text, isJson));
  if (!isMap(document.contents))
    throw refuse(0, 'expected a JSON Schema, such as {"type": "object", "properties": {…}}.');

  try {
    const schema: JsonSchema = document.toJS();
    checkSchemaDepth(schema);
    upgradeInPlace(schema);
    const fault = schemaFault(schema);
    if (!fault) return { schema, validate: validatorFor(schema) };
    // A key without a value has no node of its own.
    const node = [fault.path, fault.path.slice(0, -1)].map((it) => document.getIn(it, true)).find(isNode);
    throw refuse(node?.range?.[0] ?? 0, fault.why);
  } catch (error) {
    throw error instanceof UsageError
      ? error
      : new UsageError(`${path} cannot be used as a schema: ${messageOf(error)}.`);
  }
}

/** The offset and the likely cause of a parser's error. */
function syntaxFault({ code, pos: [offset], message }: YAMLError, text: string, isJson: boolean): [number, string] {
  if (code === "RESOURCE_EXHAUSTION")
    return [offset, `it is nested too deeply. The limit is ${MAX_FILE_DEPTH} levels.`];
  const fence = text.search(/^(```|~~~)/m);
  if (fence >= 0) return [fence, "this is a Markdown fence. Keep only the schema that stands inside it."];
  const [line = ""] = text.slice(text.lastIndexOf("\n", offset) + 1).split("\n", 1);
  const hint = line.includes("\u00a0") ? " The line holds a no-break space; type a plain one." : "";
  return [offset, `not valid ${isJson ? "JSON" : "YAML"}. ${message}.${hint}`];
}
