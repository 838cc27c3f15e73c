import { existsSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { attempt } from "../contract/errors.ts";
import type { Warn } from "../contract/event.ts";
import { isFile } from "../workspace/files.ts";
import {
  CLAUDE_FOLDER,
  CLAUDE_SETTINGS,
  configFolder,
  MCP_JSON,
  PROJECT_CONFIG,
  userClaudeFolder,
} from "../workspace/folders.ts";
import { withTilde } from "../workspace/identity.ts";
import { projectFolders } from "../workspace/project.ts";
import type { Config } from "./config.ts";
import { joinHooks, merge, withoutUndefinedServers } from "./merge.ts";

const TRUST_COMMAND = "parallel-agent trust";

interface LoadOptions {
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
  let config: Config = {};
  if (exists(userPath)) {
    const [{ parseConfig }, { readConfigText }] = await Promise.all([import("./layer.ts"), import("./yaml.ts")]);
    config = parseConfig(readConfigText(userPath), userPath, "user", root);
  }
  const folders = project ? projectFolders(root) : [];
  for (const folder of folders) {
    const names = [PROJECT_CONFIG, MCP_JSON].filter((name) => exists(join(folder, name)));
    const layer = names.length > 0 && (await projectLayer(folder, relative(root, folder), names, options));
    const withHooks = await withTrustedHooks(layer || undefined, folder, options);
    if (withHooks) config = merge(config, withHooks);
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

/** Adds the hooks of a folder's Claude Code settings to its config, and keeps only the hooks that the user has reviewed. */
async function withTrustedHooks(
  layer: Config | undefined,
  folder: string,
  { root, warn, trustCommand = TRUST_COMMAND }: LoadOptions,
): Promise<Config | undefined> {
  if (!layer?.hooks?.length && !CLAUDE_SETTINGS.some((name) => existsSync(join(folder, name)))) return layer;
  const [{ settingsHooks }, { coversHook, readTrust }] = await Promise.all([
    import("./hooks.ts"),
    import("./trust.ts"),
  ]);
  const { hooks: all = [], ...others } = joinHooks(layer, settingsHooks(folder, relative(root, folder)));
  const trust = readTrust(folder);
  const hooks = all.filter((hook) => coversHook(trust, hook));
  const ignored = all.filter((hook) => !hooks.includes(hook));
  const [first] = ignored;
  if (first) {
    const subject =
      ignored.length > 1
        ? `The hooks at ${first.place} and ${ignored.length - 1} more are`
        : `The hook at ${first.place} is`;
    const why = trust ? "new or changed since you trusted this project" : "this project is not trusted";
    warn(`${subject} ignored: ${why}. Run \`${trustCommand}\` to review and accept hooks.`);
  }
  const hookFiles = hooks.map(({ place }) => place.replace(/:\d+$/, ""));
  return { ...layer, ...others, hooks, projectFiles: [...new Set([...(layer?.projectFiles ?? []), ...hookFiles])] };
}

/** Hooks that the user gave to Claude Code may report to it or act on its files, so they are not taken over unasked. */
function unusedUserHooks(projectFolders: readonly string[], configPath: string): string[] {
  const path = join(userClaudeFolder(), "settings.json");
  const isProjects = projectFolders.some((folder) => path === join(folder, CLAUDE_FOLDER, "settings.json"));
  if (isProjects || !isFile(path) || !attempt(() => /"hooks"\s*:\s*\[/.test(readFileSync(path, "utf8")))) return [];
  return [
    `The hooks in ${withTilde(path)} are not used. To use them, copy its key hooks into ${withTilde(configPath)}.`,
  ];
}

/** A file that is not trusted is not even parsed. When trust lapses, what the config denied stays denied. */
async function projectLayer(
  root: string,
  shownRoot: string,
  names: string[],
  { warn, trustCommand = TRUST_COMMAND }: LoadOptions,
): Promise<Config | undefined> {
  const shown = (files: string[]): string[] => files.map((name) => join(shownRoot, name));
  const ignore = (files: string[], why: string): undefined => {
    const [verb, pronoun] = files.length > 1 ? ["are", "them"] : ["is", "it"];
    warn(
      `${shown(files).join(" and ")} ${verb} ignored: ${why}. Run \`${trustCommand}\` to review and accept ${pronoun}.`,
    );
  };
  const { changedFiles, changedTexts, readTrust } = await import("./trust.ts");
  const trust = readTrust(root);
  if (!trust) return ignore(names, "this project is not trusted");
  const lapse = ([first, ...others]: string[]): Config | undefined => {
    const subject =
      others.length > 0 ? `${first} and ${others.length} more have` : `${names.join() === first ? "it" : first} has`;
    ignore(names, `${subject} changed since you trusted it`);
    const { deny, blocked_domains } = trust;
    if (deny.length + blocked_domains.length === 0) return undefined;
    return { projectRules: [{ folder: root, deny, hasLapsed: true }], web: { blocked_domains } };
  };

  const { codeFilesOf, parseProject, readProject } = await import("./layer.ts");
  // A .mcp.json that was not there for the review starts nothing, and leaves the config trusted.
  const unreviewed: string[] = trust.mcp_json === undefined ? names.filter((name) => name === MCP_JSON) : [];
  const texts = readProject(root, { withMcpJson: trust.mcp_json !== undefined });
  const edited = changedTexts(trust, texts);
  if (edited.length > 0) return lapse(edited);
  const { allow, deny, ...layer } = parseProject(texts, root, shownRoot);
  const changed = changedFiles(trust, codeFilesOf(layer));
  if (changed.length > 0) return lapse(changed);
  if (unreviewed.length > 0) ignore(unreviewed, "you have not reviewed it");
  const projectFiles = shown(names.filter((name) => !unreviewed.includes(name)));
  return { ...layer, projectFiles, projectRules: [{ folder: root, allow, deny }] };
}
