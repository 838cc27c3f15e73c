import { existsSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../contract/errors.ts";
import { configFolder, PROJECT_FOLDER } from "../workspace/folders.ts";
import type { Config } from "./config.ts";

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
  const trusted = projectPath ? await trustedLayer(projectPath, root) : {};
  if (typeof trusted !== "string") return merge(user, trusted);
  warn(`${PROJECT_CONFIG} is ignored: ${trusted}. Run \`parallel-agent trust\` to review and accept it.`);
  return user;
}

/** Or why there is none. A config that is not trusted is not even parsed. */
async function trustedLayer(path: string, root: string): Promise<Config | string> {
  const { filesOf, layerOf, readConfigText } = await import("./layer.ts");
  const { changedFiles, coversConfig, readTrust } = await import("./trust.ts");
  const trust = readTrust(root);
  if (!trust) return "this project is not trusted";
  const text = readConfigText(path);
  if (!coversConfig(trust, text)) return "it has changed since you trusted it";
  const layer = layerOf(text, PROJECT_CONFIG, "project", root);
  const [first, ...others] = changedFiles(trust, filesOf(layer));
  if (first === undefined) return layer;
  return `${first} ${others.length > 0 ? `and ${others.length} more have` : "has"} changed since you trusted it`;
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

/** The API takes one list. Blocked domains add up, as deny rules do, and an allowed list cannot lift them. */
function mergeWeb(user: Config["web"] = {}, project: Config["web"] = {}): Config["web"] {
  const { allowed_domains, max_uses } = { ...user, ...project };
  const blocked = [...(user.blocked_domains ?? []), ...(project.blocked_domains ?? [])];
  if (!allowed_domains?.length) return { max_uses, blocked_domains: blocked.length > 0 ? blocked : undefined };
  const overlaps = (a: string, b: string): boolean => `.${a}`.endsWith(`.${b}`) || `.${b}`.endsWith(`.${a}`);
  const clash = allowed_domains.find((domain) => blocked.some((other) => overlaps(domain, other)));
  if (clash)
    throw new UsageError(`web: one config allows ${clash}, and the other blocks it or part of it. Change one.`);
  return { max_uses, allowed_domains };
}
