import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { attempt } from "../contract/errors.ts";
import { digestOf } from "../workspace/digest.ts";
import { writeWhole } from "../workspace/files.ts";
import { MCP_JSON, PRIVATE_FILE, PRIVATE_FOLDER, PROJECT_CONFIG, stateFolder } from "../workspace/folders.ts";
import { displayPath } from "../workspace/identity.ts";
import type { CodeFile, Config } from "./config.ts";
import type { Hook } from "./hooks.ts";
import { codeFilesOf, type ProjectTexts } from "./layer.ts";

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

export function revokeTrust(root: string): void {
  rmSync(recordPath(root), { force: true });
}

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

function digestOfHook({
  event,
  matcher,
  command,
  args,
  if: condition,
  async,
  onFailure,
  timeout,
  files,
}: Hook): string {
  const scripts = files.map(({ path, real, digest }) => [path, real, digest]);
  return digestOf(JSON.stringify([event, matcher, command, args, condition, async, onFailure, timeout, scripts]));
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
