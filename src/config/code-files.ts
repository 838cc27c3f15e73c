import { spawnSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, relative, resolve } from "node:path";
import { uniqueBy } from "../contract/collections.ts";
import { attempt } from "../contract/errors.ts";
import { digestOf } from "../workspace/digest.ts";
import { isFile } from "../workspace/files.ts";
import { expandHome, identify, isWithin } from "../workspace/identity.ts";
import { pathOutsideProject } from "../workspace/project.ts";
import type { CodeFile } from "./config.ts";
import type { Hook } from "./hooks.ts";

const MAX_SCRIPT_BYTES = 2 ** 20;
const SCRIPT = /\.([cm]?[jt]sx?|(ba|z|k)?sh|fish|py|rb|pl|php|lua|r|ps1|awk|jq|mk|jar|go|exs)$/i;
export const INTERPRETER = /^((ba|z|k|da|a)?sh|fish|node|tsx|bun|deno|python[\d.]*|ruby|perl|php|lua|Rscript|pwsh)$/;

/** These launchers prefer a package or a recipe in the current folder to an installed one. */
export const RUNS_LOCAL_CODE = /^(npx|npm|pnpm|pnpx|yarn|bunx|uv|uvx|poetry|bundle|make|cargo|go)$/;

export const importsFromCwd = ([program = "", ...args]: readonly string[]): boolean =>
  /^python[\d.]*$/.test(basename(program)) && args.some((word) => word === "-m" || word === "-c");

/** Python before 3.11 ignores PYTHONSAFEPATH. Under -I, this probe itself imports nothing from the workspace. */
export function honoursSafePath(python: string, root: string): boolean {
  const probe = ["-I", "-S", "-c", "import sys; sys.flags.safe_path"];
  const env = { ...process.env, PATH: pathOutsideProject(root) };
  return spawnSync(python, probe, { cwd: root, env, stdio: "ignore", timeout: 5000 }).status === 0;
}

/** Whether this word of a command names a program or a script, rather than a flag or a data file. */
export function namesCode(words: readonly string[], index: number): boolean {
  const word = words[index] ?? "";
  if (index === 0) return word.includes("/");
  if (/^[-@]|[{}*\n]|:\/\//.test(word)) return false;
  if (SCRIPT.test(word) && !/\s.*\s|[;|&$]/.test(word)) return true;
  return INTERPRETER.test(basename(words[index - 1] ?? "")) && /^[^\s]*\/\S*$/.test(word);
}

/** The code that a command runs, given its words and the folder that it runs in. */
export function codeIn(words: readonly string[], cwd: string, root: string): CodeFile[] {
  const named = words.filter((word, index) => {
    // A large program outside the project is an installed binary, which trust does not cover.
    if (index === 0 && isAbsolute(word) && !isWithin(root, word)) return isSmallFile(word);
    return namesCode(words, index) && !word.includes("${");
  });
  // A script may also be named inside a longer argument, such as the line after `sh -c` or `--require=`.
  const parts = words.slice(1).flatMap((word) => word.split(/[\s;&|()<>"'=]+/));
  const inner = parts.filter((part) => !isAbsolute(part) && isScript(resolve(cwd, part)));
  const entries = entryPoints(words).filter((name) => isFile(resolve(cwd, name)));
  const paths = [...named, ...inner, ...entries].map((word) => resolve(cwd, word));
  return codeFiles(paths, root);
}

/** The files that an interpreter's first operand may refer to, since it needs no extension. */
function entryPoints([program = "", ...args]: readonly string[]): string[] {
  const name = INTERPRETER.test(basename(program)) ? args.find((word) => !word.startsWith("-")) : undefined;
  if (name === undefined) return [];
  const module = name.replaceAll(".", "/");
  const endings = args.includes("-m") ? [".py", "/__init__.py", "/__main__.py"] : [];
  return [name, `${name}.js`, `${name}/index.js`, ...endings.map((ending) => module + ending)];
}

const isSmallFile = (path: string): boolean => isFile(path) && statSync(path).size < MAX_SCRIPT_BYTES;

const isScript = (path: string): boolean =>
  (isFile(path) && namesCode(["", path], 1)) || (isSmallFile(path) && readFileSync(path, "latin1").startsWith("#!"));

/** These files and, in turn, the local files that they import or source. Packages are not followed. */
export function codeFiles(paths: readonly string[], root: string): CodeFile[] {
  const files: CodeFile[] = [];
  const pending = new Set(paths);
  for (const path of pending) {
    const { file, bytes } = readCodeFile(path);
    files.push(file);
    if (!bytes || bytes.includes(0) || relative(root, file.real).split("/").includes("node_modules")) continue;
    for (const imported of importsOf(file.real, bytes.toString(), root).filter(isFile)) pending.add(imported);
  }
  return files;
}

export function readCodeFile(path: string): { file: CodeFile; bytes?: Buffer } {
  const { real } = identify("/", path);
  const bytes = isFile(real) ? attempt(() => readFileSync(real)) : undefined;
  return { file: { path, real, digest: bytes ? digestOf(bytes) : null }, bytes };
}

const JS_IMPORT = /\b(?:from|import|require)\s*\(?\s*["'`](\.\.?(?:\/[^"'`\n]*)?)["'`]/g;
const JS_ENDINGS = ["js", "mjs", "cjs", "ts", "tsx", "mts", "cts", "jsx"].flatMap((it) => [`.${it}`, `/index.${it}`]);
const SHELL_SOURCE = /(?:^|[;&|(\s])(?:source|\.)[ \t]+([^\n;&|#]+)/g;
const PYTHON_IMPORT = /^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+\(?([\w., \t]+)/gm;

/** Lists every file that each import could resolve to, so that a new file which shadows an old one is noticed too. */
function importsOf(real: string, text: string, root: string): string[] {
  const folder = dirname(real);
  const firstLine = text.slice(0, text.indexOf("\n"));
  if (/\.[cm]?[jt]sx?$/.test(real) || /^#!.*\b(node|bun|deno|tsx)\b/.test(firstLine)) {
    return [...text.matchAll(JS_IMPORT)].flatMap(([, name = ""]) => {
      const path = resolve(folder, name);
      // A JSON file is data, which may change while the tool is in use, so trust does not cover it.
      if (name.endsWith(".json")) return [];
      return [path, path.replace(/js(x?)$/, "ts$1"), ...JS_ENDINGS.map((it) => path + it)];
    });
  }
  if (real.endsWith(".py") || /^#!.*python/.test(firstLine)) {
    return [...text.matchAll(PYTHON_IMPORT)].flatMap(([, from, names = ""]) => {
      const items = names.split(",").map((name) => name.trim().split(/\s/)[0] ?? "");
      const modules = from ? [from, ...items.map((name) => `${from.replace(/\.$/, "")}.${name}`)] : items;
      const paths = modules.map((name) => resolve(folder, `./${name.replace(/^\./, "").replaceAll(".", "/")}`));
      return paths.flatMap((path) => [`${path}.py`, `${path}/__init__.py`]);
    });
  }
  return [...text.matchAll(SHELL_SOURCE)].flatMap(([, argument = ""]) => {
    // A computed prefix, as in "$(dirname "$0")/lib.sh", is usually the script's folder or the root, so both are tried.
    const bare = argument.replace(/["']/g, "").replace(/^.*(?:[)}]|\$\w+)\//, "");
    const [name = ""] = bare.trim().split(/\s/);
    return name.startsWith("/") ? [] : [resolve(folder, name), resolve(root, name)];
  });
}

/** The ways in which hooks spell the project's folder, which is where they run. */
const PROJECT_DIR =
  /\$(?:CLAUDE_PROJECT_DIR\b|PWD\b|\{(?:CLAUDE_PROJECT_DIR|PWD)\b[^}]*\}|\((?:pwd|git rev-parse --show-toplevel[^)]*)\))/g;
const NO_WORKSPACE = "/dev/null";
const SHELL_TOKEN = /(?:"[^"]*"|'[^']*'|\\.|[^\s;&|()<>`"'\\])+|[;&|()`\n]/g;
const SEPARATOR = /^(?:[;&|()`\n{!]|then|else|elif|do|if|while|exec)$/;
/** These run a command that stands among their arguments. */
const WRAPPER = /^(xargs|env|timeout|nice|nohup|time|command|flock|find)$/;

/** The files that these are given are what they format or check, so a change to one is no change to the hook. */
const FORMATTER = /^(prettier|eslint|biome|oxlint|tsc|black|isort|ruff|mypy|flake8|gofmt|goimports|shfmt|shellcheck)$/;

export function codeOfHook(
  { command, args }: Pick<Hook, "command" | "args">,
  { owner, root }: Pick<Hook, "owner" | "root">,
): Pick<Hook, "files" | "supplied" | "env"> {
  const outer = args ? [[command, ...args].map(withPlainFolders)] : commandsIn(command);
  const commands = outer.flatMap(withInnerCommands).map((words) => words.map(expandHome));
  const files = scriptsIn(commands.map(withoutFormattedFiles), root);
  if (owner === "project") return { files };

  // The scripts that the hook would find in any other folder too are the user's own choice.
  const chosen = new Set(scriptsIn(commands, NO_WORKSPACE).map(({ path }) => path));
  const supplied = files.filter(({ path }) => !chosen.has(path));
  const [python] = commands.find(importsFromCwd) ?? [];
  const isSafe = python !== undefined && (isAbsolute(python) || !python.includes("/")) && honoursSafePath(python, root);
  const programs = commands.map(([program = ""]) => basename(program));
  const launcher = programs.find((it) => RUNS_LOCAL_CODE.test(it)) ?? (isSafe ? undefined : python);
  return {
    files,
    ...((launcher || supplied.length > 0) && { supplied: { files: supplied, launcher } }),
    ...(isSafe && { env: { PYTHONSAFEPATH: "1" } }),
  };
}

function withoutFormattedFiles(words: string[]): string[] {
  const at = words.findIndex((word) => FORMATTER.test(basename(word)));
  const loadsCode = (word = ""): boolean => /^(-c$|--(config|plugin|parser|format))/.test(word);
  return words.filter((word, index) => at < 0 || index <= at || loadsCode(word) || loadsCode(words[index - 1]));
}

/** The scripts that these commands name, and what they import. */
function scriptsIn(commands: readonly string[][], root: string): CodeFile[] {
  let cwd = root;
  const files = commands.flatMap((words) => {
    const [program, folder = "."] = words;
    if (program === "cd" && !folder.includes("$")) cwd = resolve(cwd, folder);
    // A script that is missing counts too, or an edit could supply it.
    const mayAppear = (path: string): boolean => isWithin(root, path) && !/[$\\]/.test(relative(root, path));
    const here = codeIn(words, cwd, root).filter(({ digest, path }) => digest || mayAppear(path));
    // The `cd` may have ended with its subshell.
    return cwd === root ? here : [...here, ...codeIn(words, root, root).filter(({ digest }) => digest)];
  });
  return uniqueBy(files, ({ path }) => path);
}

const withPlainFolders = (text: string): string =>
  text.replace(PROJECT_DIR, ".").replace(/\$(?:HOME\b|\{HOME\})/g, "~");

/** The words of each simple command in a line. */
function commandsIn(line: string): string[][] {
  const commands: string[][] = [[]];
  for (const token of withPlainFolders(line).match(SHELL_TOKEN) ?? []) {
    const word = token.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, "$1$2$3");
    // A variable often holds the script that a later command runs.
    const value = /^\w+=(.*)/s.exec(word)?.[1];
    if (value !== undefined && commands.at(-1)?.length === 0) commands.push([":", value], []);
    else if (SEPARATOR.test(token)) commands.push([]);
    else commands.at(-1)?.push(word);
    // A `$(…)` runs inside double quotes too.
    if (/^[^']*"[^"]*(\$\(|`)/.test(token)) commands.unshift(...commandsIn(word.replace(/^[^(`]*/, "")));
  }
  return commands.filter((words) => words.length > 0);
}

/** A command, and those that it runs in turn: the line after `sh -c`, a sourced file, or what `xargs` is given. */
function withInnerCommands(words: string[]): string[][] {
  const [program, ...args] = [basename(words[0] ?? ""), ...words.slice(1)];
  if (program === "source" || words[0] === ".") return [["sh", ...args]];
  const line = /sh$/.test(program) && INTERPRETER.test(program) ? args.findIndex((it) => /^-[a-z]*c$/.test(it)) : -1;
  if (line >= 0) return [words, ...commandsIn(args[line + 1] ?? "").flatMap(withInnerCommands)];
  const isProgram = (word: string): boolean => [INTERPRETER, RUNS_LOCAL_CODE].some((it) => it.test(basename(word)));
  const inner = WRAPPER.test(program) ? args.findIndex(isProgram) : -1;
  return inner < 0 ? [words] : [words, ...withInnerCommands(args.slice(inner))];
}
