import { dirname, normalize } from "node:path";
import {
  EVERYTHING,
  type Footprint,
  file,
  key,
  pathsIn,
  type Resource,
  UNKNOWN,
} from "../../src/contract/footprint.ts";
import { changesFolder, fromGitSubcommand, type Line, programOf, type SimpleCommand, unwrapped } from "./parse.ts";

export interface Statement {
  readonly reads?: readonly string[];
  readonly writes?: readonly string[];
}

/** The footprint that the model states, unless the command is seen to do more. */
export function statedFootprint(parsed: Line, statement: Statement): Footprint {
  if (!statement.writes || !parsed.isValid) return UNKNOWN;
  const line = unwrapped(parsed);
  const given = statement.writes.flatMap(resourcesOf);
  const stated = pathsIn(given).map(tidy);
  const moves = changesFolder(line);
  const isStated = (path: string | undefined): boolean =>
    path !== undefined && (!moves || path.startsWith("/")) && stated.some((folder) => covers(folder, tidy(path)));
  const isContradicted =
    !line.outputs.every(isStated) ||
    line.commands.some((command) => reachesFar(command) || !changedBy(command, stated).every(isStated));
  if (isContradicted || given.includes(EVERYTHING)) return UNKNOWN;
  const writes = withFoldersMade(given, line);
  if (!statement.reads) return { reads: [EVERYTHING], writes };
  // A command reads its own script, whether or not the model thinks of that.
  const evident = [...line.inputs, ...line.commands.map(scriptOf)].filter((path) => path !== undefined);
  return { reads: [...statement.reads.flatMap(resourcesOf), ...evident.map(file)], writes };
}

function resourcesOf(text: string): Resource[] {
  // A file's name may hold a time of day.
  if (/^(?!file:)[a-z][\w-]*:/i.test(text)) return /^[^:]*\d\d:\d\d/.test(text) ? [key(text), file(text)] : [key(text)];
  const path = text.replace(/^file:/, "");
  if (path.includes("$") || path.includes("\0")) return [EVERYTHING];
  // A glob stands for the folder that it starts from.
  return [file(path.replace(/[^/]*[*?{[].*$/s, "") || ".")];
}

/** Commands that each `mkdir -p` their output's folder can overlap. Any other mkdir is a write to that folder. */
function withFoldersMade(writes: readonly Resource[], { commands }: Line): Resource[] {
  const made = commands
    .filter((command) => programOf(command) === "mkdir")
    .flatMap(({ words }) => {
      const mayExist = words.some((word) => /^(-[a-z]*p|--parents)/.test(word ?? ""));
      return words.slice(1).flatMap((word) => (word && !word.startsWith("-") ? { folder: tidy(word), mayExist } : []));
    });
  const serves = ({ folder, mayExist }: (typeof made)[number], path: string): boolean =>
    mayExist && (folder === tidy(path) || folder === dirname(tidy(path)));
  const paths = pathsIn(writes);
  return [
    ...writes.map(
      (it): Resource =>
        it.kind === "path" && made.some((one) => serves(one, it.path)) ? { ...it, makesFolders: true } : it,
    ),
    ...made
      .filter((one) => !paths.some((path) => serves(one, path) || covers(tidy(path), one.folder)))
      .map(
        ({ folder, mayExist }): Resource => ({ kind: "path", path: folder, ...(mayExist && { makesFolders: true }) }),
      ),
  ];
}

const tidy = (path: string): string => normalize(path).replace(/(.)\/$/, "$1");

function covers(folder: string, path: string): boolean {
  return folder === "." ? !/^(\/|\.\.(\/|$))/.test(path) : path === folder || path.startsWith(`${folder}/`);
}

const GIT_READS =
  /^(status|diff|log|show|grep|blame|ls-files|ls-tree|ls-remote|rev-parse|rev-list|cat-file|describe|shortlog)$/;
const PACKAGE_MANAGERS =
  /^(npm|pnpm|yarn|bun|pip[\d.]*|pipx|uv|poetry|conda|cargo|go|gem|bundle|composer|brew|apt|apt-get|dnf|yum|apk)$/;
const INSTALLS = /^(i|install|ci|add|get|remove|rm|uninstall|update|upgrade|sync|link|publish)$/;

/** Its effects go past any list of paths: it renames, links, installs, or changes a repository. */
function reachesFar(command: SimpleCommand): boolean {
  const program = programOf(command);
  const args = command.words.slice(1).map((word) => word ?? "");
  if (program === "git") {
    const [subcommand] = fromGitSubcommand(args);
    return !GIT_READS.test(subcommand ?? "status") || args.some((arg) => arg.startsWith("--output"));
  }
  if (PACKAGE_MANAGERS.test(program)) return args.length === 0 || args.some((arg) => INSTALLS.test(arg));
  if (/^python[\d.]*$/.test(program)) return args.includes("pip") && args.some((arg) => INSTALLS.test(arg));
  return program === "mv" || program === "ln" || (program === "find" && args.includes("-delete"));
}

/** The paths that a well-known program is seen to change. */
function changedBy(command: SimpleCommand, stated: readonly string[]): (string | undefined)[] {
  const args = command.words.slice(1);
  const operands = args.filter((word) => !word?.startsWith("-") && word !== "/dev/null");
  switch (programOf(command)) {
    case "rm":
    case "rmdir":
    case "touch":
    case "tee":
      return operands;
    case "mkdir":
      // Making the folder that a stated file goes into is part of writing it.
      return operands.filter((folder) => !stated.some((path) => folder !== undefined && covers(tidy(folder), path)));
    case "cp":
    case "chmod":
    case "truncate":
      return operands.slice(-1);
    case "sed":
      return args.some((arg) => /^(-[a-zA-Z]*i|--in-place)/.test(arg ?? "")) ? operands.slice(-1) : [];
    case "sort":
      return args.includes("-o") ? [args[args.indexOf("-o") + 1]] : [];
    default:
      return [];
  }
}

function scriptOf(command: SimpleCommand): string | undefined {
  const [program, first] = command.words;
  if (/^(sh|bash|zsh|node|python[\d.]*|ruby|perl)$/.test(programOf(command)))
    return first?.startsWith("-") ? undefined : first;
  return program?.includes("/") && !program.startsWith("/") ? program : undefined;
}
