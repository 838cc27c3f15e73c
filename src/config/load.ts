import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { configFolder, PROJECT_FOLDER } from "../workspace/folders.ts";
import { projectFolders } from "../workspace/project.ts";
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
  const folders = project ? projectFolders(root).filter((folder) => find(join(folder, PROJECT_CONFIG))) : [];
  if (!userPath && folders.length === 0) return {};

  const { layerOf, readConfigText } = await import("./layer.ts");
  let config: Config = userPath ? layerOf(readConfigText(userPath), userPath, "user", root) : {};
  for (const folder of folders) {
    const name = join(relative(root, folder), PROJECT_CONFIG);
    const { layer, distrust } = await projectLayer(folder, name);
    if (distrust) warn(`${name} is ignored: ${distrust}. Run \`parallel-agent trust\` to review and accept it.`);
    if (layer) config = merge(config, layer);
  }
  return config;
}

/** A config that is not trusted is not even parsed. When trust lapses, what it denied stays denied. */
async function projectLayer(root: string, name: string): Promise<{ layer?: Config; distrust?: string }> {
  const { filesOf, layerOf, readConfigText } = await import("./layer.ts");
  const { changedFiles, coversConfig, readTrust } = await import("./trust.ts");
  const trust = readTrust(root);
  if (!trust) return { distrust: "this project is not trusted" };
  const { blocked_domains } = trust;
  const projectRules = [{ folder: root, deny: trust.deny, hasLapsed: true as const }];
  const lapsed = (what: string) => ({
    layer: trust.deny.length + blocked_domains.length > 0 ? { projectRules, web: { blocked_domains } } : undefined,
    distrust: `${what} changed since you trusted it`,
  });
  const text = readConfigText(join(root, PROJECT_CONFIG));
  if (!coversConfig(trust, text)) return lapsed("it has");
  const { allow, deny, ...layer } = layerOf(text, name, "project", root);
  const [first, ...others] = changedFiles(trust, filesOf(layer));
  if (first === undefined) return { layer: { ...layer, projectRules: [{ folder: root, allow, deny }] } };
  return lapsed(`${first} ${others.length > 0 ? `and ${others.length} more have` : "has"}`);
}

function merge(user: Config, project: Config): Config {
  const modules = [...(user.modules ?? []), ...(project.modules ?? [])];
  return {
    ...user,
    ...project,
    projectRules: [...(user.projectRules ?? []), ...(project.projectRules ?? [])],
    sandbox: {
      mode: project.sandbox?.mode ?? user.sandbox?.mode,
      read: [...(user.sandbox?.read ?? []), ...(project.sandbox?.read ?? [])],
      env: [...(user.sandbox?.env ?? []), ...(project.sandbox?.env ?? [])],
    },
    prices: { ...user.prices, ...project.prices },
    web: mergeWeb(user.web, project.web),
    browser: { ...user.browser, ...project.browser },
    computer: { ...user.computer, ...project.computer },
    tools: { ...user.tools, ...project.tools },
    mcp: { ...user.mcp, ...project.mcp },
    modules: [...new Map(modules.map((module) => [module.path, module])).values()],
  };
}
