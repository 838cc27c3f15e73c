import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, resolve } from "node:path";
import { messageOf, UsageError } from "../contract/errors.ts";
import { isWithin } from "../workspace/identity.ts";
import { codeFiles, INTERPRETER, isFile, namesCode } from "./code-files.ts";
import type { CodeFile, Config, Owner, Placed } from "./config.ts";
import { type Server, schemaFor } from "./schema.ts";
import type { ScriptTool } from "./tool-schema.ts";
import { parseYaml } from "./yaml.ts";

const LARGEST = 2 ** 20;

export function readConfigText(path: string): string {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > LARGEST) throw new Error("it is larger than 1 MB");
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    throw new UsageError(
      `${path} cannot be read: ${error instanceof TypeError ? "save it as UTF-8" : messageOf(error)}.`,
    );
  }
}

interface Place {
  readonly owner: Owner;
  readonly root: string;
  /** What its relative paths start from. */
  readonly base: string;
}

/** One config file, checked, with the paths of its scripts resolved. Nothing that it names is run. */
export function layerOf(text: string, path: string, owner: Owner, root: string): Config {
  const { tools = {}, modules = [], mcp = {}, sandbox, ...settings } = parseYaml(text, path, schemaFor(owner));
  const place = { owner, root, base: owner === "user" ? dirname(path) : root };
  const each = <From, To>(entries: Record<string, From>, change: (entry: From, place: Place) => To) =>
    Object.fromEntries(Object.entries(entries).map(([name, entry]) => [name, change(entry, place)]));
  return {
    ...settings,
    sandbox: {
      ...sandbox,
      read: sandbox?.read?.map((folder) => resolve(place.base, withHome(folder.replace(/^~$/, "~/")))),
    },
    tools: each(tools, placeScript),
    mcp: each(mcp, placeServer),
    modules: modules.map((name) => {
      const path = resolve(place.base, withHome(name));
      return { path, owner, root, files: codeFiles([path], root) };
    }),
  };
}

export function filesOf({ tools = {}, modules = [], mcp = {} }: Config): CodeFile[] {
  const files = [...Object.values(tools), ...modules, ...Object.values(mcp)].flatMap((entry) => entry.files);
  return [...new Map(files.map((file) => [file.path, file])).values()];
}

function placeScript(tool: ScriptTool, { owner, root, base }: Place): Placed<ScriptTool> {
  const run = tool.run.map(withHome).map((word, index, words) => {
    const isBeside =
      owner === "user" && (namesCode(words, index) || /^\.\.?\//.test(word)) && isFile(resolve(base, word));
    return isBeside ? resolve(base, word) : word;
  });
  // The user's tool runs code that any checkout could supply, and no trust covers.
  const isBorrowed =
    owner === "user" &&
    (RUNS_LOCAL_CODE.test(basename(run[0] ?? "")) ||
      run.some((word, index) => namesCode(run, index) && !isAbsolute(word) && isFile(resolve(root, word))));
  const approval = tool.approval ?? (isBorrowed ? "ask" : undefined);
  const runsUnasked = approval === undefined && tool.reads && !tool.writes;
  const env = owner === "user" && runsUnasked && importsFromCwd(run) ? { PYTHONSAFEPATH: "1", ...tool.env } : tool.env;
  return { ...tool, run, env, approval, owner, root, files: codeIn(run, root, root) };
}

/** Each of these prefers a package or recipe of the current folder to an installed one. */
const RUNS_LOCAL_CODE = /^(npx|npm|pnpm|pnpx|yarn|bunx|uv|uvx|poetry|bundle|make|cargo|go)$/;

const importsFromCwd = ([program = "", ...args]: readonly string[]): boolean =>
  /^python[\d.]*$/.test(basename(program)) && args.some((word) => word === "-m" || word === "-c");

/** A server starts unasked, so the user's never runs code of the workspace, by a relative name or by a launcher. */
function placeServer(server: Server, { owner, root, base }: Place): Placed<Server> {
  if (server.command === undefined) return { ...server, owner, root, files: [] };
  const cwd = server.cwd === undefined ? undefined : resolve(base, withHome(server.cwd));
  const [command = "", ...args] = [server.command, ...(server.args ?? [])].map(withHome).map((word, index, words) => {
    const isPath = /^\.\.?\//.test(word) || [base, root].some((folder) => isFile(resolve(folder, word)));
    return owner === "user" && !cwd && isPath && namesCode(words, index) ? resolve(base, word) : word;
  });
  if (owner === "user" && !cwd && (RUNS_LOCAL_CODE.test(basename(command)) || importsFromCwd([command, ...args]))) {
    // It starts elsewhere, so the folders that it is given are spelled out.
    const placed = args.map((word) => (/^\.\.?(\/|$)/.test(word) ? resolve(root, word) : word));
    return { ...server, command, args: placed, cwd: base, owner, root, files: codeIn([command, ...args], base, root) };
  }
  return { ...server, command, args, cwd, owner, root, files: codeIn([command, ...args], cwd ?? root, root) };
}

function codeIn(words: readonly string[], cwd: string, root: string): CodeFile[] {
  const named = words.filter((word, index) => {
    // An installed program is no part of the config, and may be large.
    if (index === 0 && isAbsolute(word) && !isWithin(root, word)) return isFile(word) && statSync(word).size < LARGEST;
    return namesCode(words, index) && !word.includes("${");
  });
  // Those inside a longer argument, such as the line after `sh -c`, or after `--require=`.
  const parts = words.slice(1).flatMap((word) => word.split(/[\s;&|()<>"'=]+/));
  const inner = parts.filter((part) => !isAbsolute(part) && isFile(resolve(cwd, part)) && isScript(resolve(cwd, part)));
  return codeFiles(
    [...named, ...inner, ...entryPoints(words).filter((name) => isFile(resolve(cwd, name)))].map((word) =>
      resolve(cwd, word),
    ),
    root,
  );
}

/** What an interpreter may take its first operand for, however the file is named. */
function entryPoints([program = "", ...args]: readonly string[]): string[] {
  const name = INTERPRETER.test(basename(program)) ? args.find((word) => !word.startsWith("-")) : undefined;
  if (name === undefined) return [];
  const module = name.replaceAll(".", "/");
  const endings = args.includes("-m") ? [".py", "/__init__.py", "/__main__.py"] : [];
  return [name, `${name}.js`, `${name}/index.js`, ...endings.map((ending) => module + ending)];
}

function isScript(path: string): boolean {
  return namesCode(["", path], 1) || (statSync(path).size < LARGEST && readFileSync(path, "latin1").startsWith("#!"));
}

const withHome = (word: string): string => (word.startsWith("~/") ? homedir() + word.slice(1) : word);
