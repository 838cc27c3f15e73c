import { existsSync } from "node:fs";
import { join } from "node:path";
import { configFolder, PROJECT_FOLDER } from "../workspace/folders.ts";
import type { Config } from "./config.ts";
import { mergeWeb } from "./domains.ts";

export const PROJECT_CONFIG = `${PROJECT_FOLDER}/config.yaml`;

interface Options {
  readonly root: string;
  readonly project: boolean;
  readonly warn: (text: string) => void;
}

/** With no config file, this loads no parser. */
export async function loadConfig({ root, project, warn }: Options): Promise<Config> {
  const find = (path: string): string | undefined => {
    if (existsSync(path)) return path;
    const misnamed = path.replace(/yaml$/, "yml");
    if (existsSync(misnamed)) warn(`${misnamed} is not read. Rename it to config.yaml.`);
    return undefined;
  };
  const userPath = find(join(configFolder(), "config.yaml"));
  const projectPath = project ? find(join(root, PROJECT_CONFIG)) : undefined;
  if (!userPath && !projectPath) return {};

  const { layerOf, readConfigText } = await import("./layer.ts");
  const user = userPath ? layerOf(readConfigText(userPath), userPath, "user", root) : {};
  if (!projectPath) return user;
  const { layer, distrust } = await projectLayer(projectPath, root);
  if (distrust)
    warn(`${PROJECT_CONFIG} is ignored: ${distrust}. Run \`parallel-agent trust\` to review and accept it.`);
  return layer ? merge(user, layer) : user;
}

/** A config that is not trusted is not even parsed. When trust lapses, what it denied stays denied. */
async function projectLayer(path: string, root: string): Promise<{ layer?: Config; distrust?: string }> {
  const { filesOf, layerOf, readConfigText } = await import("./layer.ts");
  const { changedFiles, coversConfig, readTrust } = await import("./trust.ts");
  const trust = readTrust(root);
  if (!trust) return { distrust: "this project is not trusted" };
  const { blocked_domains } = trust;
  const lapsed = (what: string) => ({
    layer:
      trust.deny.length + blocked_domains.length > 0 ? { lapsedDeny: trust.deny, web: { blocked_domains } } : undefined,
    distrust: `${what} changed since you trusted it`,
  });
  const text = readConfigText(path);
  if (!coversConfig(trust, text)) return lapsed("it has");
  const layer = layerOf(text, PROJECT_CONFIG, "project", root);
  const [first, ...others] = changedFiles(trust, filesOf(layer));
  if (first === undefined) return { layer };
  return lapsed(`${first} ${others.length > 0 ? `and ${others.length} more have` : "has"}`);
}

function merge(user: Config, project: Config): Config {
  const modules = [...(user.modules ?? []), ...(project.modules ?? [])];
  return {
    ...user,
    ...project,
    allow: [...(user.allow ?? []), ...(project.allow ?? [])],
    deny: [...(user.deny ?? []), ...(project.deny ?? [])],
    prices: { ...user.prices, ...project.prices },
    web: mergeWeb(user.web, project.web),
    browser: { ...user.browser, ...project.browser },
    computer: { ...user.computer, ...project.computer },
    tools: { ...user.tools, ...project.tools },
    mcp: { ...user.mcp, ...project.mcp },
    modules: [...new Map(modules.map((module) => [module.path, module])).values()],
  };
}
