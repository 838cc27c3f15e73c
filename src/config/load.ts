import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Warn } from "../contract/event.ts";
import { readTextOrEmpty } from "../workspace/disk.ts";
import { CLAUDE_SETTINGS, configFolder, MCP_JSON, PROJECT_CONFIG, userClaudeFolder } from "../workspace/folders.ts";
import { withTilde } from "../workspace/identity.ts";
import { projectFolders } from "../workspace/project.ts";
import { type Config, merge, withoutUndefinedServers } from "./config.ts";

export interface LoadOptions {
  readonly root: string;
  readonly project: boolean;
  readonly warn: Warn;
  /** The command that a warning tells the user to run. */
  readonly trustCommand?: string;
}

/** Loads the user's config and the trusted project files. To start quickly, it imports the parser only if one exists. */
export async function loadConfig(options: LoadOptions): Promise<Config> {
  const { root, project, warn } = options;
  const exists = (path: string): boolean => {
    if (existsSync(path)) return true;
    const misnamed = path.replace(/yaml$/, "yml");
    if (existsSync(misnamed)) warn(`${misnamed} is not read. Rename it to config.yaml.`);
    return false;
  };
  const userPath = join(configFolder(), "config.yaml");
  let config: Config = exists(userPath) ? (await import("./layer.ts")).readUserConfig(userPath, root) : {};
  const folders = project ? projectFolders(root) : [];
  for (const folder of folders) {
    const names = [PROJECT_CONFIG, MCP_JSON].filter((name) => exists(join(folder, name)));
    const hasSettings = CLAUDE_SETTINGS.some((name) => existsSync(join(folder, name)));
    if (names.length === 0 && !hasSettings) continue;
    const { trustedConfig, withTrustedHooks } = await import("./trust.ts");
    const layer = names.length > 0 ? trustedConfig(folder, names, options) : undefined;
    if (layer || hasSettings) config = merge(config, withTrustedHooks(layer ?? {}, folder, options));
  }
  if (project && config.hooks?.some(({ supplied }) => supplied)) {
    const { coversHook, readTrust } = await import("./trust.ts");
    const trust = readTrust(root);
    config = { ...config, hooks: config.hooks.map((hook) => ({ ...hook, isTrusted: coversHook(trust, hook) })) };
  }
  for (const fault of config.hookFaults ?? []) warn(fault);
  const unused = [...(config.unused ?? []), ...unusedUserHooks(folders, userPath)];
  return withoutUndefinedServers(unused.length > 0 ? { ...config, unused } : config, warn);
}

/** Hooks that the user gave to Claude Code may report to it or act on its files, so they are not taken over unasked. */
function unusedUserHooks(projectFolders: readonly string[], configPath: string): string[] {
  const path = join(userClaudeFolder(), "settings.json");
  const isProjects = projectFolders.some((folder) => CLAUDE_SETTINGS.some((name) => path === join(folder, name)));
  if (isProjects || !/"hooks"\s*:\s*\[/.test(readTextOrEmpty(path))) return [];
  const advice = `To use them, copy its key hooks into ${withTilde(configPath)}.`;
  return [`The hooks in ${withTilde(path)} are not used. ${advice}`];
}
