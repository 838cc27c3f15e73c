import { existsSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import * as z from "zod";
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
import type { CodeFile, Config, Resolved } from "./config.ts";
import { hooksIn } from "./hooks.ts";
import { mergeServers } from "./merge.ts";
import { credentialCheck, type Owner, schemaFor } from "./schema.ts";
import { pastedServers, type ServerConfig } from "./server-schema.ts";
import type { ScriptTool } from "./tool-schema.ts";
import { withFolders } from "./variables.ts";
import { checkYaml, parseYaml, readConfigText, readYaml } from "./yaml.ts";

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
  const resolveAll = <From, To>(entries: Record<string, From>, change: (entry: From, origin: Origin) => To) =>
    Object.fromEntries(Object.entries(entries).map(([name, entry]) => [name, change(entry, origin)]));
  return {
    ...settings,
    ...hooksIn(file, { owner, root }),
    sandbox: {
      ...sandbox,
      read: sandbox?.read?.map((folder) => resolve(origin.base, expandHome(folder.replace(/^~$/, "~/")))),
    },
    tools: resolveAll(tools, resolveScript),
    mcp: mergeServers(resolveAll(mcpServers ?? {}, resolveServer), resolveAll(mcp ?? {}, resolveServer)),
    modules: modules.map((name) => {
      const path = resolve(origin.base, expandHome(name));
      return { path, owner, root, files: codeFiles([path], root) };
    }),
  };
}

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
  return [...new Map(files.map((file) => [file.path, file])).values()];
}

function resolveScript(tool: ScriptTool, { owner, root, base }: Origin): Resolved<ScriptTool> {
  const run = tool.run.map(expandHome).map((word, index, words) => {
    const isBesideConfig =
      owner === "user" && (namesCode(words, index) || /^\.\.?\//.test(word)) && isFile(resolve(base, word));
    return isBesideConfig ? resolve(base, word) : word;
  });
  // If a tool of the user's runs code from the workspace, any checkout could supply that code, so the tool asks first.
  const runsWorkspaceCode =
    owner === "user" &&
    (RUNS_LOCAL_CODE.test(basename(run[0] ?? "")) ||
      run.some((word, index) => namesCode(run, index) && !isAbsolute(word) && isFile(resolve(root, word))));
  const runsUnasked = tool.approval === undefined && !runsWorkspaceCode && !configuredToolAsks(tool);
  const needsSafePath = owner === "user" && runsUnasked && importsFromCwd(run);
  const mustAsk = runsWorkspaceCode || (needsSafePath && !honoursSafePath(run[0] ?? "", root));
  const approval = tool.approval ?? (mustAsk ? "ask" : undefined);
  const env = needsSafePath ? { PYTHONSAFEPATH: "1", ...tool.env } : tool.env;
  return { ...tool, run, env, approval, owner, root, files: codeIn(run, root, root) };
}

/** Servers start without a question, so a server from the user's config must not pick up code from the workspace. */
export function resolveServer(given: ServerConfig, origin: Origin): Resolved<ServerConfig> {
  const { owner, root, base } = origin;
  const variables = given.env && Object.entries(given.env).map(([name, value]) => [name, withFolders(value, root)]);
  const env = variables && Object.fromEntries(variables);
  if (given.command === undefined || given.disabled) return { ...given, env, owner, root, files: [] };
  const toPath = (typed?: string): string | undefined => typed && resolve(base, expandHome(withFolders(typed, root)));
  const [cwd, envFile] = [toPath(given.cwd), toPath(given.envFile)];
  const server = { ...given, cwd, envFile, env, owner, root };
  // Variables such as NODE_OPTIONS decide what runs, so trust covers the file that sets them.
  const envFiles = envFile ? [readCodeFile(envFile).file] : [];
  const [command = "", ...args] = wordsOf(given, origin).map((word, index, words) => {
    const isPath = /^\.\.?\//.test(word) || [base, root].some((folder) => isFile(resolve(folder, word)));
    return owner === "user" && !cwd && isPath && namesCode(words, index) ? resolve(base, word) : word;
  });
  if (owner === "user" && !cwd && (RUNS_LOCAL_CODE.test(basename(command)) || importsFromCwd([command, ...args]))) {
    // The launcher starts in the config's folder instead, so arguments such as `.` are made absolute.
    const absoluteArgs = args.map((word) => (/^\.\.?(\/|$)/.test(word) ? resolve(root, word) : word));
    const files = [...codeIn([command, ...args], base, root), ...envFiles];
    return { ...server, command, args: absoluteArgs, cwd: base, files };
  }
  return { ...server, command, args, files: [...codeIn([command, ...args], cwd ?? root, root), ...envFiles] };
}

/** Some snippets put the arguments in `command`, as in "npx -y server". A path with a space in it stays whole. */
function wordsOf({ command = "", args = [] }: ServerConfig, { root }: Origin): string[] {
  const isLine = /^[\w.-]+ [^\\]*$/.test(command) && !isFile(resolve(root, command));
  const words = isLine ? (command.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? []) : [];
  const unquoted = words.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
  return [...(isLine ? unquoted : [command]), ...args].map((word) => expandHome(withFolders(word, root)));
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
  const servers = Object.entries(mcpJson === undefined ? {} : serversIn(mcpJson, join(shownRoot, MCP_JSON)));
  const resolved = servers.map(([name, it]) => [name, resolveServer(it, { owner: "project", root, base: root })]);
  return { ...layer, mcp: mergeServers(Object.fromEntries(resolved), layer.mcp) };
}

const withoutCredentials = pastedServers.superRefine((servers, context) => {
  for (const [name, server] of Object.entries(servers)) credentialCheck("project", context)(server, [name]);
});

/** Most clients put the servers under `mcpServers`, VS Code under `servers`, and plugins at the top. Nothing else is read. */
function serversIn(text: string, path: string): Record<string, ServerConfig> {
  const top = parseYaml(text, path, z.looseObject({}));
  const isServer = (entry: unknown): boolean => isRecord(entry) && ("command" in entry || "url" in entry);
  const key = ["mcpServers", "servers"].find((it) => it in top);
  if (!key && Object.values(top).every(isServer)) return parseYaml(text, path, withoutCredentials);
  const name = key ?? "mcpServers";
  return (
    parseYaml(text, path, z.object({ [name]: key ? withoutCredentials.optional() : withoutCredentials }))[name] ?? {}
  );
}
