// The two tools through which a model calls its other tools from code. They are not strict, because the API limits a
// request's strict tools, and the user's own may need all of that room.

import * as z from "zod";
import { groupBy, sumOf } from "../../src/contract/collections.ts";
import { fairShare, foldCase, keepStart } from "../../src/contract/text.ts";
import { definitionOf, type Tool } from "../../src/contract/tool.ts";
import { builtInTool } from "../common/built-in-tool.ts";

const DESCRIPTION = `Runs JavaScript that calls your other tools, and returns what it logs and returns. Use it when a job takes more than about 10 calls, or when results must be paged, filtered, compared or summed. Do not use it for a few calls: make those directly.
await tools.NAME(input) gives the tool's whole result, parsed if it is JSON, and throws if the call fails. Never guess a field's name or format: first see one result of each tool that you will read from, in a direct call. Overlap independent calls with Promise.all, which is safe, as conflicting calls keep their order:
const { items } = await tools.list_items({});
const details = await Promise.all(items.map((it) => tools.get_item({ id: it.id })));
const old = details.filter((it) => it.year < 2020);
for (const it of old) await tools.archive_item({ id: it.id });
return { archived: old.map((it) => it.id) };
Read and write in one program: one question covers all its writes, and each returns its real result. There are no imports, fetch, timers or Intl, and no variables last between programs.`;

export const runProgramTool: Tool = builtInTool({
  name: "run_program",
  description: DESCRIPTION,
  input: { code: z.string().min(1).describe("The body of an async function") },
  touches: "what its calls touch",
  footprintVaries: true,
  notInPrograms: true,
  strict: false,
  declare({ code }) {
    // Backticks are valid JavaScript, so the engine's own error would be no help.
    if (code.trimStart().startsWith("```")) throw new Error("send the code without a Markdown fence around it.");
    const lines = code.trim().split("\n");
    return {
      summary: lines.length > 1 ? `${lines.length} lines` : keepStart(code.trim(), 200),
      footprint: { reads: [], role: "program" },
      onlySupervises: true,
    };
  },
  run: ({ code }, { runProgram }) => runProgram(code),
});

/** When the definitions of the user's tools are larger than this, some are left out of the request. */
const MAX_DEFINITIONS_BYTES = 40_000;
/** Once `find_tools` is needed at all, little is gained by keeping a large server. */
const MAX_KEPT_BYTES = 8000;
const MAX_NAMES_LENGTH = 5000;
const MAX_FOUND = 10;

const bytesOf = (tools: readonly Tool[]): number => Buffer.byteLength(JSON.stringify(tools.map(definitionOf)));
const byServer = (tools: readonly Tool[]): Map<string | undefined, Tool[]> =>
  groupBy(
    tools.filter(({ server }) => server),
    ({ server }) => server?.name,
  );

/** Chooses the tools whose definitions a request does without: those of the largest servers, if there are too many. */
export function toolsToLeaveOut(own: readonly Tool[]): Tool[] {
  if (bytesOf(own) <= MAX_DEFINITIONS_BYTES) return [];
  const servers = [...byServer(own).values()].map((tools) => ({ tools, bytes: bytesOf(tools) }));
  const kept = new Set<Tool>();
  let keptBytes = 0;
  for (const { tools, bytes } of servers.sort((a, b) => a.bytes - b.bytes)) {
    keptBytes += bytes;
    if (keptBytes <= MAX_KEPT_BYTES) for (const tool of tools) kept.add(tool);
  }
  return own.filter((tool) => tool.server && !kept.has(tool));
}

/** Makes the tool that gives the definitions of `leftOut` as text. */
export function findToolsTool(leftOut: readonly Tool[]): Tool {
  return builtInTool({
    name: "find_tools",
    description: `Returns the definitions of further tools, which you can then call in run_program as tools.NAME(input), even for one call. Use it before you first call one of them. Do not use it for tools whose definitions you have. The servers and their tools:\n${namesByServer(leftOut)}`,
    input: { query: z.string().min(1).describe("Names of tools, or words for what they do, separated by spaces") },
    touches: "nothing",
    observesOnly: true,
    strict: false,
    declare: ({ query }) => ({ summary: query, footprint: { reads: [] } }),
    async run({ query }) {
      const found = matching(query, leftOut);
      if (found.length === 0) return "No tool matches. Try other words, or a server's name to list its tools.";
      const shown = found.slice(0, MAX_FOUND).map((tool) => JSON.stringify(definitionOf(tool)));
      const others = found.slice(MAX_FOUND).map(({ name }) => name);
      return [...shown, ...(others.length > 0 ? [`These match too: ${others.join(", ")}`] : [])].join("\n");
    },
  });
}

/** Each server gets an equal share of the space, so that a huge one cannot hide another. */
function namesByServer(tools: readonly Tool[]): string {
  const lines = [...byServer(tools)].map(([server, own]) => {
    const names = own.map(({ name }) => name.replace(/^.*?__/, ""));
    return `${server} (${own.length}): ${names.join(", ")}`;
  });
  const lengths = lines.map((line) => line.length);
  const share = fairShare(lengths, MAX_NAMES_LENGTH);
  return lines.map((line) => keepStart(line, share)).join("\n");
}

/** The tools that a query names exactly. If it has other words too, the tools that mention those, the best first. */
function matching(query: string, tools: readonly Tool[]): Tool[] {
  const terms = foldCase(query).match(/[\p{L}\p{N}_-]+/gu) ?? [];
  const isNamed = ({ name }: Tool, term: string): boolean =>
    foldCase(name) === term || foldCase(name).endsWith(`__${term}`);
  const named = tools.filter((tool) => terms.some((term) => isNamed(tool, term)));
  const words = terms
    .filter((term) => !/[_-]/.test(term) || !named.some((tool) => isNamed(tool, term)))
    .flatMap((term) => term.split(/[_-]+/).filter(Boolean))
    .map((word) => word.replace(/(?<=...)s$/, ""));
  const scored = tools.map((tool) => {
    const [name, text] = [foldCase(`${tool.server?.name} ${tool.name}`), foldCase(tool.description)];
    const score = sumOf(words, (word) => (name.includes(word) ? 3 : text.includes(word) ? 1 : 0));
    return { tool, score };
  });
  const others = scored.filter(({ tool, score }) => score > 0 && !named.includes(tool));
  return [...named, ...others.sort((a, b) => b.score - a.score).map(({ tool }) => tool)];
}
