import { existsSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { isRecord } from "../contract/json.ts";
import { MCP_JSON, PROJECT_CONFIG } from "../workspace/folders.ts";
import type { Config } from "./config.ts";
import { parseConfig, resolveServer } from "./layer.ts";
import { mergeServers } from "./merge.ts";
import { credentialCheck } from "./schema.ts";
import { pastedServers, type ServerConfig } from "./server-schema.ts";
import { parseYaml, readConfigText } from "./yaml.ts";

/** The texts of the files in one folder that need trust. Either file may be missing. */
export interface ProjectTexts {
  readonly config?: string;
  readonly mcpJson?: string;
}

export function readProject(root: string, { withMcpJson = true } = {}): ProjectTexts {
  const read = (name: string) => (existsSync(join(root, name)) ? readConfigText(join(root, name)) : undefined);
  return { config: read(PROJECT_CONFIG), mcpJson: withMcpJson ? read(MCP_JSON) : undefined };
}

/** One config from both files. The config is the later of the two. Errors call the root `shownRoot`. */
export function parseProject({ config = "", mcpJson }: ProjectTexts, root: string, shownRoot: string): Config {
  const layer = parseConfig(config, join(shownRoot, PROJECT_CONFIG), "project", root);
  const servers = Object.entries(mcpJson === undefined ? {} : serversIn(mcpJson, join(shownRoot, MCP_JSON)));
  const resolved = servers.map(([name, it]) => [name, resolveServer(it, { owner: "project", root, base: root })]);
  return { ...layer, mcp: mergeServers(Object.fromEntries(resolved), layer.mcp) };
}

const withoutCredentials = pastedServers.superRefine((servers, context) => {
  for (const [name, server] of Object.entries(servers)) credentialCheck("project", context)(server, [name]);
});

/** Most clients put the servers under `mcpServers`, VS Code under `servers`, and plugins at the top. Nothing else is read. */
function serversIn(text: string, path: string): Record<string, ServerConfig> {
  const top = parseYaml(text, path, z.looseObject({}));
  const isServer = (entry: unknown): boolean => isRecord(entry) && ("command" in entry || "url" in entry);
  const key = ["mcpServers", "servers"].find((it) => it in top);
  if (!key && Object.values(top).every(isServer)) return parseYaml(text, path, withoutCredentials);
  const name = key ?? "mcpServers";
  return (
    parseYaml(text, path, z.object({ [name]: key ? withoutCredentials.optional() : withoutCredentials }))[name] ?? {}
  );
}
