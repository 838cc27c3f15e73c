import type { Config } from "../../src/config/config.ts";
import { UsageError } from "../../src/contract/errors.ts";
import { RESERVED_NAMES, type Tool } from "../../src/contract/tool.ts";
import { strictExcess, strictFaults, withStrictEnums } from "../../src/schema/strict.ts";
import { within } from "../common/deadline.ts";
import { inToolFolder } from "./common/footprint.ts";
import { type SourceContext, type ToolSource, type UserTool, withEach } from "./common/source.ts";
import { McpServer } from "./mcp/server.ts";
import { openModule } from "./module/module.ts";
import { scriptTool } from "./script.ts";

const DEFAULT_WAIT_S = 10;

/** The tools that the config names. Scripts are there at once, and modules and servers once they have started. */
export interface ConfiguredTools {
  /** The tools that can be offered in one request together with these built-in ones. */
  beside(builtIn: readonly Tool[], options: { each: boolean }): Tool[];
  /** Resolves when every server is up or has failed, or the wait is over. */
  readonly settled: Promise<void>;
  close(): Promise<void>;
}

type Context = SourceContext & { readonly root: string };

/** Resolves once the modules have loaded, since rules and `--tools` are checked against their names. */
export async function openConfiguredTools(config: Config, given: Context): Promise<ConfiguredTools> {
  const { root: workspace, changed } = given;
  const warned = new Set<string>();
  let isClosed = false;
  const warn = (text: string): void => {
    if (!isClosed && !warned.has(text)) given.warn(text);
    warned.add(text);
  };
  const scripts = Object.entries(config.tools ?? {}).map(([name, spec]) => ({ spec, tools: [scriptTool(name, spec)] }));
  const modules = (config.modules ?? []).map((spec) => openModule(spec, { changed, warn }));
  const servers = Object.entries(config.mcp ?? {}).map(([name, spec]) => new McpServer(name, spec, { changed, warn }));
  const sources = [...modules, ...servers];
  const close = async (): Promise<void> => {
    isClosed = true;
    await Promise.all(sources.map((source) => source.close()));
  };
  for (const server of servers.filter(({ spec }) => spec.isRequired)) {
    await server.started;
    if (!server.failure) continue;
    await close();
    throw new UsageError(server.failure);
  }
  const waitS = config.startup_wait_s ?? DEFAULT_WAIT_S;
  const waitFor = async ({ name, started }: ToolSource): Promise<void> => {
    const isUp = started.then(() => true);
    if (await within(waitS * 1000, isUp)) return;
    warn(`${name} is still starting after ${waitS} s. Its tools will be offered once it is ready.`);
  };
  const settled = Promise.all(servers.map(waitFor)).then(() => {});
  await Promise.all(modules.map(waitFor));

  const own = (): UserTool[] =>
    [...scripts, ...sources].flatMap(({ spec, tools }) =>
      tools.map((tool) => inToolFolder(tool, { ...spec, workspace })),
    );
  return { settled, close, beside: (builtIn, { each }) => selectOffered(own(), builtIn, each, warn) };
}

/** Leaves out repeated names, and drops `strict` past the API's limits. Either would make the API refuse every request. */
function selectOffered(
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
    return obstacle ? { ...tool, strict: false } : { ...tool, inputSchema: withStrictEnums(tool.inputSchema) };
  });
}
