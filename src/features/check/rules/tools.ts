import { type Fields, fieldsOf, isRecord } from "../../../contract/json.ts";
import { describeFaults } from "../../../schema/faults.ts";
import { type Findings, quoted } from "./findings.ts";
import type { Capabilities } from "./request.ts";
import type { SavedBlock } from "./saved-message.ts";

const FIELDS =
  "type name description input_schema input_examples strict cache_control allowed_callers defer_loading eager_input_streaming".split(
    " ",
  );

/** Checks for what makes the API refuse a tool. The quality of its description is left to `tools lint`. */
export function checkTools(tools: readonly SavedBlock[], model: Capabilities | undefined, found: Findings): void {
  const names = new Set<unknown>();
  for (const tool of tools) {
    const { place, fields } = tool;
    const name = fields.name ?? fields.mcp_server_name ?? fields.type;
    if (names.has(name))
      found.error("tool-name", place, `An earlier tool is also named ${quoted(name)}.`, "Rename or remove one.");
    names.add(name);
    if ((fields.type ?? "custom") === "custom") checkCustom(tool, found);
    else if (/^(browser|computer)_toolset/.test(String(fields.type)) && model?.toolsets === false)
      found.error("tool-type", place, `This model has no ${fields.type}.`, "Use Opus 4.8 or a model of the 5 family.");
    else if (fields.allowed_domains && fields.blocked_domains)
      found.error("tool-type", place, "allowed_domains and blocked_domains exclude each other.", "Keep one.");
    else found.unchecked.add("The versions and options of the API's own tools.");
  }
}

export function checkToolChoice(
  body: Fields,
  tools: readonly Fields[] | undefined,
  model: Capabilities | undefined,
  found: Findings,
): void {
  if (body.tool_choice === undefined) return;
  const choice = fieldsOf(body.tool_choice);
  const refuse = (problem: string, repair: string): void => found.error("tool-choice", "tool_choice", problem, repair);
  const known = ["type", "disable_parallel_tool_use", ...(choice.type === "tool" ? ["name"] : [])];
  const extra = Object.keys(choice).find((name) => !known.includes(name));
  if (!/^(auto|any|tool|none)$/.test(String(choice.type)))
    refuse(
      `${quoted(body.tool_choice)} is no tool choice.`,
      'Use an object whose type is "auto", "any", "tool" or "none".',
    );
  else if (extra) refuse(`A tool choice of type ${choice.type} takes no \`${extra}\`.`, "Remove it.");
  if (choice.type !== "any" && choice.type !== "tool") return;
  if (model?.forceable === false || fieldsOf(body.thinking).type === "enabled")
    refuse(
      `A tool cannot be forced ${model?.forceable === false ? "on this model" : "while thinking is enabled"}.`,
      'Use {"type": "auto"}, and ask for the tool in the prompt.',
    );
  if (tools && !tools.some(({ name }) => choice.type === "any" || name === choice.name))
    refuse("The choice matches no tool in `tools`.", "Offer the tool, or correct the name.");
}

function checkCustom({ place, fields }: SavedBlock, found: Findings): void {
  for (const name of Object.keys(fields).filter((it) => !FIELDS.includes(it))) {
    const isSchema = /^(parameters|inputSchema|schema)$/.test(name) && !fields.input_schema;
    found.fix(
      "unknown-field",
      place,
      `A tool takes no \`${name}\`.`,
      isSchema ? "Rename it to `input_schema`." : "Remove it.",
    );
    if (isSchema) fields.input_schema = fields[name];
    delete fields[name];
  }
  if (fields.description === null) {
    found.fix("null-field", place, "`description` cannot be null.", "Describe the tool, or leave the field out.");
    delete fields.description;
  }
  if (typeof fields.name !== "string" || !/^[\w-]{1,128}$/.test(fields.name))
    found.error(
      "tool-name",
      place,
      `The name ${quoted(fields.name)} is refused.`,
      "Use up to 64 ASCII letters, digits, _ and -.",
    );

  const schema = fields.input_schema;
  const refuse = (problem: string, repair: string): void =>
    found.error("tool-schema", `${place}.input_schema`, problem, repair);
  if (!isRecord(schema) || schema.type !== "object")
    refuse('The schema\'s type is not "object".', 'Use {"type": "object", "properties": {…}}.');
  for (const fault of describeFaults(fieldsOf(schema), "invalid"))
    refuse(fault, "Make it valid JSON Schema, draft 2020-12.");
  for (const fault of describeFaults(fieldsOf(schema), "misspelt"))
    found.note("tool-schema", `${place}.input_schema`, fault, "Correct the spelling, or it constrains nothing.");
  for (const union of ["oneOf", "anyOf", "allOf"].filter((it) => fieldsOf(schema)[it]))
    refuse(`${union} is refused at the schema's root.`, "Move it under a property.");
  for (const key of Object.keys(fieldsOf(fieldsOf(schema).properties)).filter((it) => !/^[\w.-]{1,64}$/.test(it)))
    refuse(`The property name ${quoted(key)} is refused.`, "Use up to 64 ASCII letters, digits, _, . and -.");
}
