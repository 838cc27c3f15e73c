import { accessSync, constants, mkdirSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { isAbsolute, join } from "node:path";
import { succeeds } from "../contract/errors.ts";
import { digestOf } from "./digest.ts";

export const configFolder = (): string => xdg(process.env.XDG_CONFIG_HOME, ".config");
export const stateFolder = (): string => xdg(process.env.XDG_STATE_HOME, ".local/state");
export const cacheFolder = (): string => xdg(process.env.XDG_CACHE_HOME, ".cache");

/** What a workspace's sandboxed commands keep from one run to the next. */
export const sandboxCacheOf = (workspace: string): string =>
  join(cacheFolder(), "sandbox", digestOf(workspace).slice(0, 16));

/** The folder of a project's config, below its root. */
export const PROJECT_FOLDER = ".parallel-agent";
export const PROJECT_CONFIG = `${PROJECT_FOLDER}/config.yaml`;
/** The file in which a project lists its MCP servers for any agent. */
export const MCP_JSON = ".mcp.json";

/** Where Claude Code keeps a project's skills, commands and settings. */
export const CLAUDE_FOLDER = ".claude";

/** The files in which a project gives Claude Code its hooks. The second is the user's own, and is not committed. */
export const CLAUDE_SETTINGS = [`${CLAUDE_FOLDER}/settings.json`, `${CLAUDE_FOLDER}/settings.local.json`];

/** Where Claude Code keeps the user's own skills, commands and instructions. */
export function userClaudeFolder(): string {
  const moved = process.env.CLAUDE_CONFIG_DIR;
  return moved && isAbsolute(moved) ? moved : join(homedir(), CLAUDE_FOLDER);
}

/** What the agent stores is for its owner alone. */
export const PRIVATE_FOLDER = 0o700;
export const PRIVATE_FILE = 0o600;

// The XDG specification says to ignore a relative value, which would also let a project supply the user's config.
const xdg = (base: string | undefined, fallback: string): string =>
  join(base && isAbsolute(base) ? base : join(homedir(), fallback), "parallel-agent");

/** Where the agent keeps its own short-lived files. TMPDIR may name a folder that is gone or read-only. */
export function temporaryFolder(): string {
  const usable = [tmpdir(), "/tmp", "/dev/shm"].find(isWritable);
  if (usable) return usable;
  mkdirSync(cacheFolder(), { recursive: true, mode: PRIVATE_FOLDER });
  return cacheFolder();
}

const isWritable = (folder: string): boolean =>
  succeeds(() => accessSync(`${folder}/.`, constants.W_OK | constants.X_OK));
