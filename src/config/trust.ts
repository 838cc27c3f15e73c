import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import * as z from "zod";
import { attempt } from "../contract/errors.ts";
import { digestOf } from "../workspace/digest.ts";
import { writeWhole } from "../workspace/files.ts";
import { MCP_JSON, PRIVATE_FILE, PRIVATE_FOLDER, PROJECT_CONFIG, stateFolder } from "../workspace/folders.ts";
import { displayPath } from "../workspace/identity.ts";
import { type CodeFile, type Config, joinHooks } from "./config.ts";
import { type Hook, settingsHooks } from "./hooks.ts";
import { codeFilesOf, type ProjectTexts, parseProject, readProject } from "./layer.ts";
import type { LoadOptions } from "./load.ts";

const TRUST_COMMAND = "parallel-agent trust";
const VERSION = 3;
const record = z.object({
  version: z.literal([1, 2, VERSION]),
  root: z.string(),
  config: z.string().optional(),
  /** Version 1 never has this digest, so it covers no .mcp.json. */
  mcp_json: z.string().optional(),
  deny: z.array(z.string()),
  blocked_domains: z.array(z.string()),
  files: z.array(z.object({ path: z.string(), real: z.string(), digest: z.string().nullable() })),
  /** A digest for each hook, of its definition and its scripts. Versions 1 and 2 have none, so they cover no hook. */
  hooks: z.array(z.string()).default([]),
});

/** What the user accepted in one workspace: the digests of its config, its .mcp.json, its hooks and their scripts. */
export type Trust = z.output<typeof record>;

/** A record that cannot be read, or is of another version, grants nothing. */
export function readTrust(root: string): Trust | undefined {
  return attempt(() => record.parse(JSON.parse(readFileSync(recordPath(root), "utf8"))));
}

export async function grantTrust(root: string, texts: ProjectTexts, layer: Config): Promise<void> {
  const path = recordPath(root);
  const trust: Trust = {
    version: VERSION,
    root,
    config: digestIfAny(texts.config),
    mcp_json: digestIfAny(texts.mcpJson),
    deny: layer.deny ?? [],
    blocked_domains: layer.web?.blocked_domains ?? [],
    files: codeFilesOf(layer),
    hooks: layer.hooks?.map(digestOfHook) ?? [],
  };
  mkdirSync(dirname(path), { recursive: true, mode: PRIVATE_FOLDER });
  await writeWhole(path, Buffer.from(`${JSON.stringify(trust)}\n`), PRIVATE_FILE);
}

export const revokeTrust = (root: string): void => rmSync(recordPath(root), { force: true });

/** Names the texts that differ from the trusted ones. A deleted .mcp.json does not count, since it only takes servers away. */
export function changedTexts(trust: Trust, { config, mcpJson }: ProjectTexts): string[] {
  return [
    ...(trust.config === digestIfAny(config) ? [] : [PROJECT_CONFIG]),
    ...(mcpJson === undefined || trust.mcp_json === digestOf(mcpJson) ? [] : [MCP_JSON]),
  ];
}

/**
 * Each hook is trusted by itself. Claude Code rewrites other keys of its settings all the time, and neither that nor a
 * new hook should turn a guard off.
 */
export const coversHook = (trust: Trust | undefined, hook: Hook): boolean =>
  trust?.hooks.includes(digestOfHook(hook)) ?? false;

function digestOfHook(hook: Hook): string {
  const { event, matcher, command, args, async, onFailure, timeout, files } = hook;
  const scripts = files.map(({ path, real, digest }) => [path, real, digest]);
  return digestOf(JSON.stringify([event, matcher, command, args, hook.if, async, onFailure, timeout, scripts]));
}

const digestIfAny = (text: string | undefined): string | undefined => (text === undefined ? undefined : digestOf(text));

/** Names the files that are new, have changed, or are symlinks with a new target. */
export function changedFiles(trust: Trust, files: readonly CodeFile[]): string[] {
  const trusted = new Map(trust.files.map((file) => [file.path, file]));
  return files
    .filter(({ path, real, digest }) => trusted.get(path)?.real !== real || trusted.get(path)?.digest !== digest)
    .map(({ path }) => displayPath(trust.root, path));
}

// Each workspace has its own file, so that two processes never have to merge their changes.
const recordPath = (root: string): string => join(stateFolder(), "trust", `${digestOf(root)}.json`);

/** A file that is not trusted is not even parsed. When trust lapses, what the config denied stays denied. */
export function trustedConfig(folder: string, names: string[], options: LoadOptions): Config | undefined {
  const { root, warn, trustCommand = TRUST_COMMAND } = options;
  const shown = (files: string[]): string[] => files.map((name) => join(relative(root, folder), name));
  const ignore = (files: string[], why: string): undefined => {
    const [verb, pronoun] = files.length > 1 ? ["are", "them"] : ["is", "it"];
    const advice = `Run \`${trustCommand}\` to review and accept ${pronoun}.`;
    warn(`${shown(files).join(" and ")} ${verb} ignored: ${why}. ${advice}`);
  };
  const trust = readTrust(folder);
  if (!trust) return ignore(names, "this project is not trusted");
  const lapse = ([first, ...others]: string[]): Config | undefined => {
    const subject =
      others.length > 0 ? `${first} and ${others.length} more have` : `${names.join() === first ? "it" : first} has`;
    ignore(names, `${subject} changed since you trusted it`);
    const { deny, blocked_domains } = trust;
    if (deny.length + blocked_domains.length === 0) return undefined;
    return { projectRules: [{ folder, deny, hasLapsed: true }], web: { blocked_domains } };
  };

  // A .mcp.json that was not there for the review starts nothing, and leaves the config trusted.
  const unreviewed: string[] = trust.mcp_json === undefined ? names.filter((name) => name === MCP_JSON) : [];
  const texts = readProject(folder, { withMcpJson: trust.mcp_json !== undefined });
  const edited = changedTexts(trust, texts);
  if (edited.length > 0) return lapse(edited);
  const { allow, deny, ...layer } = parseProject(texts, folder, relative(root, folder));
  const changed = changedFiles(trust, codeFilesOf(layer));
  if (changed.length > 0) return lapse(changed);
  if (unreviewed.length > 0) ignore(unreviewed, "you have not reviewed it");
  const projectFiles = shown(names.filter((name) => !unreviewed.includes(name)));
  return { ...layer, projectFiles, projectRules: [{ folder, allow, deny }] };
}

/** Adds the hooks of a folder's Claude Code settings to its config, and keeps only the hooks that the user has reviewed. */
export function withTrustedHooks(layer: Config, folder: string, options: LoadOptions): Config {
  const { root, warn, trustCommand = TRUST_COMMAND } = options;
  const { hooks: all, ...others } = joinHooks(layer, settingsHooks(folder, relative(root, folder)));
  const trust = readTrust(folder);
  const hooks = all.filter((hook) => coversHook(trust, hook));
  const [place, ...more] = all.filter((hook) => !hooks.includes(hook)).map((hook) => hook.place);
  const subject = more.length > 0 ? `The hooks at ${place} and ${more.length} more are` : `The hook at ${place} is`;
  const why = trust ? "new or changed since you trusted this project" : "this project is not trusted";
  if (place) warn(`${subject} ignored: ${why}. Run \`${trustCommand}\` to review and accept hooks.`);
  const hookFiles = hooks.map((hook) => hook.place.replace(/:\d+$/, ""));
  return { ...layer, ...others, hooks, projectFiles: [...new Set([...(layer.projectFiles ?? []), ...hookFiles])] };
}
