import { UsageError } from "../../contract/errors.ts";
import { isRecord } from "../../contract/json.ts";
import { parseJson } from "../../contract/parse-json.ts";
import { withoutComments, withoutFence } from "../../contract/pasted-text.ts";
import type { LintedTool } from "./finding.ts";

/** Reads the tools in a list, one tool, a request body or an MCP listing, in Anthropic's, MCP's or OpenAI's format. */
export function definitionsIn(text: string, file: string): LintedTool[] {
  if (!text.trim()) throw new UsageError(`${file} is empty.`);
  const data = parseJson(withoutComments(withoutFence(text.replace(/\r\n?/g, "\n"))), file);
  const holder = isRecord(data) && isRecord(data.result) ? data.result : data;
  const entries = [isRecord(holder) && "tools" in holder ? holder.tools : holder].flat();
  const definitions = entries.flatMap((entry, index): LintedTool[] => {
    const tool = isRecord(entry) && isRecord(entry.function) ? entry.function : entry;
    // The API's own tools, which have a dated type, are skipped because the author wrote no description for them.
    if (isRecord(tool) && /_\d{8}$|^mcp_toolset$/.test(String(tool.type))) return [];
    if (!isRecord(tool) || typeof tool.name !== "string") {
      throw new UsageError(
        `${file}: entry ${index + 1} is not a tool. Expected a list of {name, description, input_schema}, or an object with one under "tools".`,
      );
    }
    const { name, description, strict } = tool;
    // An OpenAI function without parameters takes none.
    const absent = tool === entry ? {} : { type: "object", properties: {}, additionalProperties: false };
    const inputSchema = [tool.input_schema, tool.inputSchema, tool.parameters].find(isRecord) ?? absent;
    return [
      { name, description: typeof description === "string" ? description : "", inputSchema, strict: strict === true },
    ];
  });
  if (definitions.length === 0) throw new UsageError(`${file} holds no tool definitions.`);
  return definitions;
}
