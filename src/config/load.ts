import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import type { Warn } from "../contract/event.ts";
import { configFolder, PROJECT_FOLDER } from "../workspace/folders.ts";
import { projectFolders } from "../workspace/project.ts";
import type { Config } from "./config.ts";
import { mergeWeb } from "./domains.ts";

export const PROJECT_CONFIG = `${PROJECT_FOLDER}/config.yaml`;

/** Loads the user's config and the trusted project configs. To start quickly, it imports the parser only if one exists. */
export async function loadConfig({
  root,
  project,
  warn,
}: {
  root: string;
  project: boolean;
  warn: Warn;
}): Promise<Config> {
  const find = (path: string): string | undefined => {
    if (existsSync(path)) return path;
    const misnamed = path.replace(/yaml$/, "yml");
    if (existsSync(misnamed)) warn(`${misnamed} is not read. Rename it to config.yaml.`);
    return undefined;
  };
  const userPath = find(join(configFolder(), "config.yaml"));
  const folders = project ? projectFolders(root).filter((folder) => find(join(folder, PROJECT_CONFIG))) : [];
  if (!userPath && folders.length === 0) return {};

  const { parseConfig, readConfigText } = await import("./layer.ts");
  let config: Config = userPath ? parseConfig(readConfigText(userPath), userPath, "user", root) : {};
  for (const folder of folders) {
    const name = join(relative(root, folder), PROJECT_CONFIG);
    const { layer, whyIgnored } = await projectLayer(folder, name);
    if (whyIgnored) warn(`${name} is ignored: ${whyIgnored}. Run \`parallel-agent trust\` to review and accept it.`);
    if (layer) config = merge(config, layer);
  }
  return config;
}

/** A config that is not trusted is not even parsed. When trust lapses, what it denied stays denied. */
async function projectLayer(root: string, name: string): Promise<{ layer?: Config; whyIgnored?: string }> {
  const { codeFilesOf, parseConfig, readConfigText } = await import("./layer.ts");
  const { changedFiles, coversConfig, readTrust } = await import("./trust.ts");
  const trust = readTrust(root);
  if (!trust) return { whyIgnored: "this project is not trusted" };
  const { blocked_domains } = trust;
  const projectRules = [{ folder: root, deny: trust.deny, hasLapsed: true as const }];
  const lapsed = (what: string) => ({
    layer: trust.deny.length + blocked_domains.length > 0 ? { projectRules, web: { blocked_domains } } : undefined,
    whyIgnored: `${what} changed since you trusted it`,
  });
  const text = readConfigText(join(root, PROJECT_CONFIG));
  if (!coversConfig(trust, text)) return lapsed("it has");
  const { allow, deny, ...layer } = parseConfig(text, name, "project", root);
  const [first, ...others] = changedFiles(trust, codeFilesOf(layer));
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
