import type { Config } from "../../src/config/config.ts";
import { RESERVED_NAMES, type Tool } from "../../src/contract/tool.ts";
import { strictExcess, strictFaults } from "../../src/schema/strict.ts";
import { within } from "../common/within.ts";
import { withEach } from "./common/each.ts";
import type { SourceContext, ToolSource, UserTool } from "./common/source.ts";
import { inToolFolder, type ToolFolders } from "./common/tool-folder.ts";
import { scriptTool } from "./script.ts";

const DEFAULT_WAIT_S = 10;

/** All of the user's tools: scripts at once, modules and servers as they come up. */
export interface ConfiguredTools {
  /** Those that can join these built-in ones in a request. */
  beside(builtIn: readonly Tool[], options: { each: boolean }): Tool[];
  /** Resolves when every server is up or has failed, or the wait is over. */
  readonly settled: Promise<void>;
  close(): Promise<void>;
}

/** Resolves once the modules have loaded, since rules and `--tools` are checked against their names. */
export async function openConfiguredTools(config: Config, given: SourceContext): Promise<ConfiguredTools> {
  const warned = new Set<string>();
  let isClosed = false;
  const around: SourceContext = {
    ...given,
    warn(text) {
      if (!isClosed && !warned.has(text)) given.warn(text);
      warned.add(text);
    },
  };
  const place = (tool: UserTool, { root, cwd }: Omit<ToolFolders, "workspace">): UserTool =>
    inToolFolder(tool, { workspace: given.root, root, cwd });
  const placeAll = (source: ToolSource, spec: Omit<ToolFolders, "workspace">): ToolSource => ({
    name: source.name,
    started: source.started,
    tools: () => source.tools().map((tool) => place(tool, spec)),
    close: () => source.close(),
  });
  const scripts = Object.entries(config.tools ?? {}).map(([name, spec]) =>
    place(scriptTool(name, spec, spec.root), spec),
  );
  const [modules, servers] = await Promise.all([
    Promise.all(
      (config.modules ?? []).map(async (spec) => {
        const { openModule } = await import("./module/module.ts");
        return placeAll(openModule(spec, { ...around, root: spec.root }), spec);
      }),
    ),
    Promise.all(
      Object.entries(config.mcp ?? {}).map(async ([name, spec]) => {
        const { openServer } = await import("./mcp/server.ts");
        return placeAll(openServer(name, spec, { ...around, root: spec.root }), spec);
      }),
    ),
  ]);
  const sources = [...modules, ...servers];
  const waitS = config.startup_wait_s ?? DEFAULT_WAIT_S;
  const waitFor = async ({ name, started }: ToolSource): Promise<void> => {
    if (
      await within(
        waitS * 1000,
        started.then(() => true),
      )
    )
      return;
    around.warn(`${name} is not up after ${waitS} s. Its tools will be offered once it is.`);
  };
  const settled = Promise.all(servers.map(waitFor)).then(() => {});
  await Promise.all(modules.map(waitFor));

  return {
    settled,
    beside: (builtIn, { each }) =>
      fitting([...scripts, ...sources.flatMap((source) => source.tools())], builtIn, each, around.warn),
    async close() {
      isClosed = true;
      await Promise.all(sources.map((source) => source.close()));
    },
  };
}

/** A name used twice, or one strict schema too many, would have the API refuse every request. */
function fitting(
  own: readonly UserTool[],
  builtIn: readonly Tool[],
  each: boolean,
  warn: SourceContext["warn"],
): Tool[] {
  const origins = new Map([...RESERVED_NAMES, ...builtIn.map(({ name }) => name)].map((name) => [name, "built-in"]));
  const strict = builtIn.flatMap((tool) => (tool.strict ? tool.inputSchema : []));
  return own.flatMap((plain) => {
    const { name, origin } = plain;
    if (origins.has(name)) {
      warn(`${name} (${origin}) is left out: another tool (${origins.get(name)}) has that name. Rename it.`);
      return [];
    }
    origins.set(name, origin);
    const tool = each ? withEach(plain) : plain;
    if (!tool.strict) return tool;
    const obstacle = strictFaults(tool.inputSchema).join(", ") || strictExcess([...strict, tool.inputSchema]);
    if (obstacle) warn(`${name} is sent without strict, because of ${obstacle}. Its input is still checked here.`);
    else strict.push(tool.inputSchema);
    return { ...tool, strict: !obstacle };
  });
}
