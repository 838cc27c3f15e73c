import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import type { Warn } from "../contract/event.ts";
import { configFolder, MCP_JSON, PROJECT_CONFIG } from "../workspace/folders.ts";
import { projectFolders } from "../workspace/project.ts";
import type { Config } from "./config.ts";
import { merge, withoutUndefinedServers } from "./merge.ts";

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
    const { parseConfig, readConfigText } = await import("./layer.ts");
    config = parseConfig(readConfigText(userPath), userPath, "user", root);
  }
  for (const folder of project ? projectFolders(root) : []) {
    const names = [PROJECT_CONFIG, MCP_JSON].filter((name) => exists(join(folder, name)));
    const layer = names.length > 0 && (await projectLayer(folder, relative(root, folder), names, options));
    if (layer) config = merge(config, layer);
  }
  return withoutUndefinedServers(config, warn);
}

/** A file that is not trusted is not even parsed. When trust lapses, what the config denied stays denied. */
async function projectLayer(
  root: string,
  shownRoot: string,
  names: string[],
  { warn, trustCommand = "parallel-agent trust" }: LoadOptions,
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

  const { codeFilesOf } = await import("./layer.ts");
  const { parseProject, readProject } = await import("./project.ts");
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
