import { type Fields, fieldsOf, isRecord, listOf } from "../../../contract/json.ts";
import { STRICT_LIMITS } from "../../../schema/strict.ts";
import { targetOf } from "../../../schema/subschemas.ts";
import type { Part } from "./entries.ts";
import { type Findings, quoted } from "./findings.ts";

const UNSUPPORTED =
  /^(oneOf|not|(exclusiveM|m)(in|ax)imum|multipleOf|(min|max)(Length|Contains)|maxItems|uniqueItems|contains)$/;

/** The limits that strict tools and structured output share. */
export function checkStrictSchemas(
  body: Fields,
  tools: readonly Part[],
  parts: readonly Part[],
  found: Findings,
): void {
  const roots = tools
    .filter(({ fields }) => fields.strict === true)
    .map(({ place, fields }): Part => ({ place: `${place}.input_schema`, fields: fieldsOf(fields.input_schema) }));
  const limit = (count: number, most: number, what: string): void => {
    if (count > most)
      found.refuse(
        "strict-schema",
        "tools",
        `There are ${count} ${what}, and the limit is ${most}.`,
        "Drop `strict` from some tools.",
      );
  };
  limit(roots.length, STRICT_LIMITS.tools, "strict tools");

  const { format } = fieldsOf(body.output_config);
  if (format) {
    const place = "output_config.format";
    const { type, schema } = fieldsOf(format);
    if (type === "json_schema" && isRecord(schema)) roots.push({ place: `${place}.schema`, fields: schema });
    else
      found.refuse("strict-schema", place, "The format has no schema.", 'Use {"type": "json_schema", "schema": {…}}.');
    if ([...tools, ...parts].some(({ fields }) => fieldsOf(fields.citations).enabled))
      found.refuse("strict-schema", place, "Structured output and citations exclude each other.", "Turn one off.");
  }

  const nodes = roots.flatMap((root) => subschemas(root, found));
  for (const node of nodes) checkNode(node, found);
  const parameters = nodes.flatMap(({ fields }) => {
    const required = new Set(listOf(fields.required));
    return Object.entries(fieldsOf(fields.properties)).map(([name, schema]) => ({
      schema: fieldsOf(schema),
      isOptional: !required.has(name),
    }));
  });
  limit(
    parameters.filter(({ isOptional }) => isOptional).length,
    STRICT_LIMITS.optional,
    "optional parameters in strict schemas",
  );
  limit(
    parameters.filter(({ schema }) => schema.anyOf || listOf(schema.type).length > 1).length,
    STRICT_LIMITS.unions,
    "union-typed parameters in strict schemas",
  );
}

function subschemas(root: Part, found: Findings): Part[] {
  const seen = new Map<Fields, Part>();
  const above = new Set<Fields>();
  const visit = (fields: unknown, place: string): void => {
    if (!isRecord(fields)) return;
    if (above.has(fields))
      found.refuse("strict-schema", place, "A strict schema cannot be recursive.", "Unroll it, or drop `strict`.");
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
      if (!target)
        found.refuse(
          "strict-schema",
          place,
          `${quoted(fields.$ref)} is not in this schema.`,
          "Put the definition under $defs.",
        );
      visit(target, `${place}.$ref`);
    }
    above.delete(fields);
  };
  visit(root.fields, root.place);
  return [...seen.values()];
}

function checkNode({ place, fields }: Part, found: Findings): void {
  const refused = [
    ...Object.keys(fields).filter((keyword) => UNSUPPORTED.test(keyword)),
    Number(fields.minItems) > 1 && "minItems above 1",
    fields.anyOf && (fields.type ?? fields.properties) && "anyOf beside type or properties",
    listOf(fields.enum).some((value) => value instanceof Object) && "objects in an enum",
  ].filter(Boolean);
  if (refused.length > 0)
    found.refuse(
      "strict-schema",
      place,
      `A strict schema cannot have ${refused.join(", ")}.`,
      "Say it in the description, and validate it yourself.",
    );
  if ((fields.properties || [fields.type].flat().includes("object")) && fields.additionalProperties !== false)
    found.refuse(
      "strict-schema",
      place,
      "An object in a strict schema has to be closed.",
      'Add "additionalProperties": false.',
    );
}
