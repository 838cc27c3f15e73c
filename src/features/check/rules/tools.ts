import { type Fields, fieldsOf, isRecord, listOf } from "../../../contract/json.ts";
import { describeFaults } from "../../../schema/faults.ts";
import { type Findings, quoted } from "./findings.ts";
import type { Capabilities } from "./request.ts";
import { blocksOf, type SavedBlock, type SavedMessage, textIn } from "./saved-message.ts";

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

const FLAG = "disable_parallel_tool_use";
const ASKS_FOR_BATCHING =
  /parallel(?!-agent)|simultaneous|concurrent|\bbatch(ed|ing)?\b|(calls?|tools?)\b[^.]{0,60}\b(at once|at the same time|together|(one|single|same) (reply|response|run|message))|병렬|동시에|한\s?(꺼)?번에/i;
const SENTENCE = "When several tool calls do not depend on each other, make them all in the same reply.";

/** Checks that `disable_parallel_tool_use` is in the right place, and has the value that the author wants. */
export function checkParallelFlag(body: Fields, wantsParallel: boolean, found: Findings): void {
  if (typeof body.tool_choice === "string" && /^(auto|any|none)$/.test(body.tool_choice)) {
    found.fix("tool-choice", "tool_choice", "tool_choice cannot be a string.", `Use {"type": "${body.tool_choice}"}.`);
    body.tool_choice = { type: body.tool_choice };
  }
  const holders: [string, Fields][] = [
    ["", body],
    ...["output_config", "thinking", "metadata"].map((name): [string, Fields] => [`${name}.`, fieldsOf(body[name])]),
    ...listOf(body.tools).map((tool, index): [string, Fields] => [`tools[${index}].`, fieldsOf(tool)]),
  ];
  for (const [path, holder] of holders) {
    for (const name of [FLAG, "parallel_tool_calls"].filter((it) => it in holder)) {
      const disables = holder[name] === (name === FLAG);
      const repair = disables
        ? `Write tool_choice: {"type": "auto", "${FLAG}": true}.`
        : "Remove it: parallel calls are the default.";
      found.fix(
        "misplaced-disable-parallel",
        path + name,
        `The API takes no ${name} here; the switch is ${FLAG}, inside tool_choice.`,
        repair,
      );
      delete holder[name];
      const choice = body.tool_choice ?? { type: "auto" };
      if (disables && isRecord(choice) && choice.type !== "none") body.tool_choice = { ...choice, [FLAG]: true };
    }
  }

  const choice = fieldsOf(body.tool_choice);
  const place = `tool_choice.${FLAG}`;
  if (FLAG in choice && choice.type === undefined) {
    found.fix("tool-choice", "tool_choice", "tool_choice has no type.", 'Add "type": "auto".');
    choice.type = "auto";
  }
  if (FLAG in choice && choice.type === "none") {
    found.fix("misplaced-disable-parallel", place, `A tool choice of type none takes no ${FLAG}.`, "Remove it.");
    delete choice[FLAG];
  }
  if (choice[FLAG] === true && wantsParallel) {
    found.warning(
      "parallel-disabled",
      place,
      "Parallel calls are turned off: a reply has one call at most.",
      "Remove it. If it is meant, check with --disable-parallel.",
    );
  } else if (choice[FLAG] !== true && choice.type !== "none" && !wantsParallel && listOf(body.tools).length > 0) {
    found.warning(
      "parallel-enabled",
      "tool_choice",
      "Parallel calls are not turned off.",
      `Set "${FLAG}": true inside tool_choice.`,
    );
  }
}

/** This only gives a note, because a keyword search cannot prove that the prompt does not ask for batching. */
export function checkAsksForBatching(body: Fields, messages: readonly SavedMessage[], found: Findings): void {
  const choice = fieldsOf(body.tool_choice);
  if (listOf(body.tools).length === 0 || choice[FLAG] === true || choice.type === "none") return;
  const words = blocksOf(messages.filter(({ role }) => role !== "assistant")).map(({ fields }) => fields);
  if (ASKS_FOR_BATCHING.test(`${textIn(body.system)}\n${textIn(words)}`)) return;
  found.note(
    "no-batching-prompt",
    "system",
    "No English or Korean words in the prompt ask for independent calls in one reply.",
    `For new conversations, add to the system prompt: "${SENTENCE}"`,
  );
}
