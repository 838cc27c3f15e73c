import { tryParseJson } from "../../../contract/errors.ts";
import { type Fields, isRecord } from "../../../contract/json.ts";
import { type Findings, quoted } from "./findings.ts";
import { blocksIn, type SavedBlock, textBlock } from "./saved-message.ts";

const FIELDS = new Map(
  Object.entries({
    text: ["text", "citations"],
    image: ["source", "transformations"],
    document: ["source", "title", "context", "citations"],
    search_result: ["source", "title", "content", "citations"],
    thinking: ["thinking", "signature"],
    redacted_thinking: ["data"],
    tool_use: ["id", "name", "input", "caller", "toolset_name"],
    server_tool_use: ["id", "name", "input", "caller"],
    tool_result: ["tool_use_id", "content", "is_error", "status", "toolset_name"],
    web_search_tool_result: ["tool_use_id", "content", "caller"],
    web_fetch_tool_result: ["tool_use_id", "content", "caller"],
    tool_reference: ["tool_name"],
    browser_state: ["tabs", "state_changes"],
  }),
);
const IN_RESULTS = ["text", "image", "document", "search_result", "tool_reference", "browser_state"];

/** Common wrong names for each field. They are renamed, because dropping them would lose their values. */
const MISNAMED: Record<string, RegExp> = {
  text: /^(content|value)$/,
  input: /^(arguments|args|parameters|params)$/,
  tool_use_id: /^(id|tool_id|call_id|tool_call_id|toolUseId)$/,
  content: /^(output|result|text)$/,
  is_error: /^isError$/,
};

/** Reads the content of a message or of the system prompt, and repairs each block that is invalid by itself. */
export function readBlocks(content: unknown, place: string, found: Findings): SavedBlock[] {
  if (content === undefined || content === null) return [];
  if (typeof content === "string") return content ? [{ place, fields: textBlock(content) }] : [];
  if (!Array.isArray(content))
    found.fix("content-type", place, "Content must be a string or a list of blocks.", "Put it in a list.");
  return [content].flat().flatMap((item, index) => {
    const at = `${place}[${index}]`;
    if (isBlock(item)) return readBlock({ place: at, fields: item }, found);
    if (Array.isArray(item) && item.every(isBlock)) {
      found.fix(
        "content-type",
        at,
        "A list of blocks is nested in the content.",
        "Spread its blocks into the content.",
      );
      return readBlocks(item, at, found);
    }
    found.fix("content-type", at, `${quoted(item)} is no block.`, "Make it a text block.");
    return item === null || item === "" ? [] : { place: at, fields: textBlock(asText(item)) };
  });
}

function readBlock(block: SavedBlock, found: Findings): SavedBlock[] {
  const { place, fields } = block;
  const known = FIELDS.get(String(fields.type));
  if (!known) {
    found.unchecked.add(`Blocks of type ${quoted(fields.type)}, which this check does not know.`);
    return [block];
  }
  const extraTexts = removeUnknownFields(block, known, found);
  switch (fields.type) {
    case "text":
      if ((fields.text ?? "") === "") {
        found.fix("empty-text", place, "The text block is empty.", "Leave it out.");
        return [];
      }
      if (typeof fields.text !== "string")
        found.fix("content-type", place, "`text` is no string.", "Write it as JSON text.");
      fields.text = asText(fields.text);
      break;
    case "thinking":
      if (typeof fields.thinking !== "string")
        found.error(
          "thinking",
          place,
          "The thinking block has lost its `thinking`.",
          "Send the block back as it came, even when empty.",
        );
      if (fields.signature) break;
      found.fix(
        "thinking",
        place,
        "The thinking block has no signature.",
        "Send the block back as it came. Without the signature it can only be text.",
      );
      return fields.thinking ? [{ place, fields: textBlock(asText(fields.thinking)) }] : [];
    case "tool_use":
    case "server_tool_use":
      readCall(block, found);
      break;
    case "tool_result":
      readResult(block, extraTexts, found);
  }
  return [block];
}

/** Returns the values of the removed fields that belong in a result's content, as text. */
function removeUnknownFields({ place, fields }: SavedBlock, known: readonly string[], found: Findings): string[] {
  const asContent: string[] = [];
  for (const [name, value] of Object.entries(fields)) {
    if (name === "type" || name === "cache_control" || known.includes(name)) continue;
    const meant = known.find((it) => (fields[it] ?? null) === null && value !== null && MISNAMED[it]?.test(name));
    const isContent = fields.type === "tool_result" && !meant && value !== null && !/name$|id$/i.test(name);
    const repair = meant ? `Rename it to \`${meant}\`.` : isContent ? "Move it into the content." : "Remove it.";
    found.fix("unknown-field", place, `A ${fields.type} block takes no \`${name}\`.`, repair);
    if (meant) fields[meant] = value;
    if (isContent) asContent.push(`${name}: ${asText(value)}`);
    delete fields[name];
  }
  return asContent;
}

function readCall({ place, fields }: SavedBlock, found: Findings): void {
  if (typeof fields.name !== "string")
    found.error("call-name", place, "The call has no `name`.", "Send the block back as it came.");
  if (isRecord(fields.input)) return;
  const input = tryParseJson(String(fields.input ?? "") || "{}");
  const problem = `\`input\` must be an object, and is ${quoted(fields.input)}.`;
  found.reporter("error", isRecord(input))(
    "call-input",
    place,
    problem,
    "Send the parsed object, or {} for no arguments.",
  );
  if (isRecord(input)) fields.input = input;
}

function readResult({ place, fields }: SavedBlock, extraTexts: readonly string[], found: Findings): void {
  const { content } = fields;
  const fits = (item: unknown): boolean => isBlock(item) && IN_RESULTS.includes(String(item.type));
  if (content === null) {
    found.fix("content-type", place, "The result's content is null.", "Leave `content` out.");
    delete fields.content;
  } else if (content !== undefined && typeof content !== "string") {
    const areBlocks = [content].flat().every(fits);
    if (!areBlocks)
      found.fix(
        "content-type",
        place,
        "The result's content is neither a string nor a list of text and media blocks.",
        "Write it as JSON text.",
      );
    fields.content = areBlocks
      ? readBlocks(content, `${place}.content`, found).map((block) => block.fields)
      : asText(content);
  }
  if (extraTexts.length > 0) fields.content = [...blocksIn(fields.content), ...extraTexts.map(textBlock)];
  if (typeof (fields.is_error ?? false) !== "boolean") {
    found.fix("error-flag", place, `\`is_error\` is ${quoted(fields.is_error)}.`, "Use true or false.");
    fields.is_error = !/^(false|0|no|)$/i.test(String(fields.is_error));
  }
  if (fields.status !== undefined && !/^(running|completed|failed)$/.test(String(fields.status))) {
    found.fix(
      "error-flag",
      place,
      `\`status\` is ${quoted(fields.status)}, and is for async tools only.`,
      "Remove it, and mark a failure with is_error.",
    );
    if (/error|fail/i.test(String(fields.status))) fields.is_error = true;
    delete fields.status;
  }
}

const isBlock = (value: unknown): value is Fields => isRecord(value) && typeof value.type === "string";
const asText = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
