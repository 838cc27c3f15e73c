import { type Fields, fieldsOf, isRecord, listOf } from "../../../contract/json.ts";
import { isOpenObject, limitsPassed, refusedForms } from "../../../schema/strict.ts";
import { targetOf } from "../../../schema/subschemas.ts";
import { type Findings, quoted } from "./findings.ts";
import type { SavedBlock } from "./saved-message.ts";

type Refuse = (place: string, problem: string, repair: string) => void;

const UNSUPPORTED =
  /^(oneOf|not|(exclusiveM|m)(in|ax)imum|multipleOf|(min|max)(Length|Contains)|maxItems|uniqueItems|contains)$/;

/** Checks the limits that strict tools and structured output share. */
export function checkStrictSchemas(
  body: Fields,
  tools: readonly SavedBlock[],
  blocks: readonly SavedBlock[],
  found: Findings,
): void {
  const strict = tools.filter(({ fields }) => fields.strict === true);
  const roots = strict.map(({ place, fields }) => ({
    place: `${place}.input_schema`,
    fields: fieldsOf(fields.input_schema),
  }));
  const refuse = found.error.bind(found, "strict-schema");

  const { format } = fieldsOf(body.output_config);
  if (format) {
    const place = "output_config.format";
    const { type, schema } = fieldsOf(format);
    if (type === "json_schema" && isRecord(schema)) roots.push({ place: `${place}.schema`, fields: schema });
    else refuse(place, "The format has no schema.", 'Use {"type": "json_schema", "schema": {…}}.');
    if ([...tools, ...blocks].some(({ fields }) => fieldsOf(fields.citations).enabled))
      refuse(place, "Structured output and citations exclude each other.", "Turn one off.");
  }

  const nodes = roots.flatMap((root) => subschemas(root, refuse));
  for (const node of nodes) checkNode(node, refuse);
  const schemas = nodes.map(({ fields }) => fields);
  for (const { count, limit, what } of limitsPassed(strict.length, schemas, "strict schemas"))
    refuse("tools", `There are ${count} ${what}, and the limit is ${limit}.`, "Drop `strict` from some tools.");
}

function subschemas(root: SavedBlock, refuse: Refuse): SavedBlock[] {
  const seen = new Map<Fields, SavedBlock>();
  const above = new Set<Fields>();
  const visit = (fields: unknown, place: string): void => {
    if (!isRecord(fields)) return;
    if (above.has(fields)) refuse(place, "A strict schema cannot be recursive.", "Unroll it, or drop `strict`.");
    if (seen.has(fields)) return;
    seen.set(fields, { place, fields });
    above.add(fields);
    for (const group of ["$defs", "definitions", "properties"])
      for (const [name, child] of Object.entries(fieldsOf(fields[group]))) visit(child, `${place}.${group}.${name}`);
    for (const group of ["anyOf", "allOf", "prefixItems"])
      for (const [index, child] of listOf(fields[group]).entries()) visit(child, `${place}.${group}[${index}]`);
    visit(fields.items, `${place}.items`);
    if (fields.$ref !== undefined) {
      const target = targetOf(fields.$ref, root.fields);
      if (!target) refuse(place, `${quoted(fields.$ref)} is not in this schema.`, "Put the definition under $defs.");
      visit(target, `${place}.$ref`);
    }
    above.delete(fields);
  };
  visit(root.fields, root.place);
  return [...seen.values()];
}

function checkNode({ place, fields }: SavedBlock, refuse: Refuse): void {
  const keywords = Object.keys(fields).filter((keyword) => UNSUPPORTED.test(keyword));
  const refused = [...keywords, ...refusedForms(fields)].join(", ");
  if (refused)
    refuse(place, `A strict schema cannot have ${refused}.`, "Say it in the description, and validate it yourself.");
  if (isOpenObject(fields))
    refuse(place, "An object in a strict schema has to be closed.", 'Add "additionalProperties": false.');
}
