import { existsSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import * as z from "zod";
import { mapValues, uniqueBy } from "../contract/collections.ts";
import { isRecord } from "../contract/json.ts";
import { withoutComments } from "../contract/parse-json.ts";
import { configuredToolAsks } from "../policy/needs.ts";
import { isFile } from "../workspace/files.ts";
import { MCP_JSON, PROJECT_CONFIG } from "../workspace/folders.ts";
import { expandHome } from "../workspace/identity.ts";
import {
  codeFiles,
  codeIn,
  honoursSafePath,
  importsFromCwd,
  namesCode,
  RUNS_LOCAL_CODE,
  readCodeFile,
} from "./code-files.ts";
import { type CodeFile, type Config, mergeServers, type Resolved } from "./config.ts";
import { hooksIn } from "./hooks.ts";
import { type Owner, projectServers, schemaFor } from "./schema.ts";
import type { ServerConfig } from "./server-schema.ts";
import type { ScriptTool } from "./tool-schema.ts";
import { withFolders } from "./variables.ts";
import { checkYaml, readConfigText, readYaml } from "./yaml.ts";

interface Origin {
  readonly owner: Owner;
  readonly root: string;
  /** The folder that the config's relative paths start from. */
  readonly base: string;
}

/** Checks one config file and resolves the paths of its scripts. It runs none of them. */
export function parseConfig(text: string, path: string, owner: Owner, root: string): Config {
  const file = readYaml(withPastedBlockAsKey(text), path);
  const { tools = {}, modules = [], mcp, mcpServers, sandbox, ...settings } = checkYaml(file, schemaFor(owner));
  const origin = { owner, root, base: owner === "user" ? dirname(path) : root };
  const toPath = (typed: string): string => resolve(origin.base, expandHome(typed));
  return {
    ...settings,
    ...hooksIn(file, { owner, root }),
    sandbox: { ...sandbox, read: sandbox?.read?.map((folder) => toPath(folder.replace(/^~$/, "~/"))) },
    tools: mapValues(tools, (tool) => resolveScript(tool, origin)),
    mcp: mergeServers(resolveServers(mcpServers, origin), resolveServers(mcp, origin)),
    modules: modules.map(toPath).map((path) => ({ path, owner, root, files: codeFiles([path], root) })),
  };
}

export const readUserConfig = (path: string, root: string): Config =>
  parseConfig(readConfigText(path), path, "user", root);

/** A JSON block that was pasted among YAML keys loses its outer braces. Every line keeps its number. */
function withPastedBlockAsKey(text: string): string {
  const block = /^\{\s*("mcpServers"(?:.*\}(?= *\} *$)|[\s\S]*?\}(?=\s*^\})))\s*\}/m.exec(text);
  if (!block) return text;
  const [whole, body = ""] = block;
  const [above, below] = [text.slice(0, block.index), text.slice(block.index + whole.length)];
  if (!/^[\w$]+:/m.test(above + below)) return text;
  const [opening = "", closing = ""] = whole.split(body).map((part) => part.replace(/[^\n]/g, ""));
  const key = withoutComments(body).replace(":", ": ").replaceAll("\n", "\n ");
  return above + opening + key + closing + below;
}

export function codeFilesOf({ tools = {}, modules = [], mcp = {} }: Config): CodeFile[] {
  const files = [...Object.values(tools), ...modules, ...Object.values(mcp)].flatMap((entry) => entry.files);
  return uniqueBy(files, ({ path }) => path);
}

function resolveScript(tool: ScriptTool, { owner, root, base }: Origin): Resolved<ScriptTool> {
  const run = tool.run.map(expandHome).map((word, index, words) => {
    const isPath = namesCode(words, index) || /^\.\.?\//.test(word);
    return owner === "user" && isPath && isFile(resolve(base, word)) ? resolve(base, word) : word;
  });
  const resolved = { ...tool, run, owner, root, files: codeIn(run, root, root) };
  if (owner === "project" || tool.approval) return resolved;
  // If a tool of the user's runs code from the workspace, any checkout could supply that code, so the tool asks first.
  const [program = ""] = run;
  const isWorkspaceScript = (word: string, index: number): boolean =>
    namesCode(run, index) && !isAbsolute(word) && isFile(resolve(root, word));
  if (RUNS_LOCAL_CODE.test(basename(program)) || run.some(isWorkspaceScript)) return { ...resolved, approval: "ask" };
  if (configuredToolAsks(tool) || !importsFromCwd(run)) return resolved;
  const approval = honoursSafePath(program, root) ? undefined : "ask";
  return { ...resolved, approval, env: { PYTHONSAFEPATH: "1", ...tool.env } };
}

const resolveServers = (servers: Record<string, ServerConfig> = {}, origin: Origin): Config["mcp"] =>
  mapValues(servers, (server) => resolveServer(server, origin));

/** Servers start without a question, so a server from the user's config must not pick up code from the workspace. */
export function resolveServer(given: ServerConfig, origin: Origin): Resolved<ServerConfig> {
  const { owner, root, base } = origin;
  const env = given.env && mapValues(given.env, (value) => withFolders(value, root));
  if (given.command === undefined || given.disabled) return { ...given, env, owner, root, files: [] };
  const toPath = (typed?: string): string | undefined => typed && resolve(base, expandHome(withFolders(typed, root)));
  const [cwd, envFile] = [toPath(given.cwd), toPath(given.envFile)];
  const isOwn = owner === "user" && !cwd;
  const words = wordsOf(given, root).map((word, index, typed) => {
    const isPath = /^\.\.?\//.test(word) || [base, root].some((folder) => isFile(resolve(folder, word)));
    return isOwn && isPath && namesCode(typed, index) ? resolve(base, word) : word;
  });
  const [command = "", ...rest] = words;
  // A launcher starts in the config's folder instead, so arguments such as `.` are made absolute.
  const isMoved = isOwn && (RUNS_LOCAL_CODE.test(basename(command)) || importsFromCwd(words));
  const args = rest.map((word) => (isMoved && /^\.\.?(\/|$)/.test(word) ? resolve(root, word) : word));
  const folder = isMoved ? base : cwd;
  // Variables such as NODE_OPTIONS decide what runs, so trust covers the file that sets them.
  const files = [...codeIn(words, folder ?? root, root), ...(envFile ? [readCodeFile(envFile).file] : [])];
  return { ...given, cwd: folder, envFile, env, owner, root, command, args, files };
}

/** Some snippets put the arguments in `command`, as in "npx -y server". A path with a space in it stays whole. */
function wordsOf({ command = "", args = [] }: ServerConfig, root: string): string[] {
  const isLine = /^[\w.-]+ [^\\]*$/.test(command) && !isFile(resolve(root, command));
  const unquoted = (word: string): string => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2");
  const words = isLine ? (command.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? []).map(unquoted) : [command];
  return [...words, ...args].map((word) => expandHome(withFolders(word, root)));
}

/** The texts of the files in one folder that need trust. Either file may be missing. */
export interface ProjectTexts {
  readonly config?: string;
  readonly mcpJson?: string;
}

export function readProject(root: string, { withMcpJson = true } = {}): ProjectTexts {
  const read = (name: string) => (existsSync(join(root, name)) ? readConfigText(join(root, name)) : undefined);
  return { config: read(PROJECT_CONFIG), mcpJson: withMcpJson ? read(MCP_JSON) : undefined };
}

/** One config from both files. The config is the later of the two. Errors call the root `shownRoot`. */
export function parseProject({ config = "", mcpJson }: ProjectTexts, root: string, shownRoot: string): Config {
  const layer = parseConfig(config, join(shownRoot, PROJECT_CONFIG), "project", root);
  const servers = mcpJson === undefined ? {} : serversIn(mcpJson, join(shownRoot, MCP_JSON));
  return { ...layer, mcp: mergeServers(resolveServers(servers, { owner: "project", root, base: root }), layer.mcp) };
}

/** Most clients put the servers under `mcpServers`, VS Code under `servers`, and plugins at the top. Nothing else is read. */
function serversIn(text: string, path: string): Record<string, ServerConfig> {
  const file = readYaml(text, path);
  const top = checkYaml(file, z.looseObject({}));
  const isServer = (entry: unknown): boolean => isRecord(entry) && ("command" in entry || "url" in entry);
  const key = ["mcpServers", "servers"].find((it) => it in top);
  if (!key && Object.values(top).every(isServer)) return checkYaml(file, projectServers);
  const name = key ?? "mcpServers";
  return checkYaml(file, z.object({ [name]: key ? projectServers.optional() : projectServers }))[name] ?? {};
}
