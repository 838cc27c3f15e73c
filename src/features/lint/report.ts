import type { AgentOptions } from "../../agent/options.ts";
import { UsageError } from "../../contract/errors.ts";
import { type Fields, isRecord } from "../../contract/json.ts";
import { parseJson, unwrapped, withoutComments } from "../../contract/parse-json.ts";
import { matchesText } from "../../policy/rule.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { visibleLines } from "../../terminal/text/visible.ts";
import { readInput } from "../../workspace/input.ts";
import { toolsOnOffer } from "../tool-list/tool-list.ts";
import { fault, type LintedTool, type LintFinding, lint } from "./lint.ts";

const MAX_FILE_MB = 64;

/** Lints the tools in a file or, without one, the agent's own. `data` is what `--output json` prints. */
export async function lintTools(
  file: string | undefined,
  options: AgentOptions,
): Promise<{ data: Fields & { faults: number }; text: string }> {
  // A tool that failed to load counts as a fault, because it could not be linted.
  const unloaded: LintFinding[] = [];
  const warn = (message: string): void => void unloaded.push(fault("load", [], message));
  const offered = file === undefined ? (await toolsOnOffer(options, warn)).tools : [];
  for (const { name, whyCannotStart } of offered) {
    const message = whyCannotStart?.();
    if (message) unloaded.push(fault("load", [name], message));
  }
  const all = file === undefined ? offered : definitionsIn(await readInput(file, MAX_FILE_MB), file);
  const tools = all.filter(({ name }) => options.only?.some((pattern) => matchesText(pattern, name)) ?? true);
  if (tools.length === 0 && unloaded.length === 0) throw new UsageError("--tools matches none of the tools.");
  const findings = [...unloaded, ...lint(tools)];
  const faults = findings.filter(({ level }) => level === "fault").length;
  const notes = findings.length - faults;
  const counts = `${faults === 0 ? "no faults" : formatCount(faults, "fault")}${notes > 0 ? `, ${formatCount(notes, "note")}` : ""}`;
  const lines = [...findings.flatMap(linesOf), `${formatCount(tools.length, "tool")}: ${counts}.`];
  return { data: { tools: tools.length, faults, findings }, text: visibleLines(lines) };
}

function linesOf({ level, rule, tools, message }: LintFinding, index: number, all: readonly LintFinding[]): string[] {
  const heading = all[index - 1]?.tools.join() === tools.join() ? [] : [tools.join(", ") || "(the whole set)"];
  return [...heading, `  ${level.padEnd(6)} ${rule.padEnd(11)} ${message}`];
}

/** Reads the tools in a list, one tool, a request body or an MCP listing, in Anthropic's, MCP's or OpenAI's format. */
export function definitionsIn(text: string, file: string): LintedTool[] {
  if (!text.trim()) throw new UsageError(`${file} is empty.`);
  const data = parseJson(withoutComments(unwrapped(text)), file);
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
