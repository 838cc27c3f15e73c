// Finds the code that a hook's command line runs.
import { basename, isAbsolute, relative, resolve } from "node:path";
import { uniqueBy } from "../contract/group-by.ts";
import { expandHome, isWithin } from "../workspace/identity.ts";
import { codeIn, honoursSafePath, INTERPRETER, importsFromCwd, RUNS_LOCAL_CODE } from "./code-files.ts";
import type { CodeFile } from "./config.ts";
import type { Hook } from "./hooks.ts";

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
