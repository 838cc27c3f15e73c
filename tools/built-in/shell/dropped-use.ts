import { resolve } from "node:path";
import type { DroppedFile } from "../../../src/contract/footprint.ts";
import type { RunnableCall } from "../../../src/contract/tool.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { foldersIn } from "./folders.ts";
import { argumentTexts, type CommandLine, gitArguments, programOf, type SimpleCommand } from "./parse.ts";

/** These read no file of the working tree except the tracked ones and those that they name. */
const GIT_WITHOUT_NEW_FILES =
  /^(commit|push|pull|fetch|tag|branch|checkout|switch|restore|reset|merge|rebase|cherry-pick|revert|remote|status|log|diff|show|rev-parse)$/;
/** These touch only the paths that they name. */
const ONLY_NAMED_PATHS = /^(sed|mv|cp|rm|mkdir|chmod|cat|head|tail|grep|wc)$/;
const NO_PATHS = /^(cd|echo|printf|true)$/;

/** Tells the dispatcher which of the files that a check left unwritten a line might use. */
export function droppedUse(line: CommandLine, workspace: string): Pick<RunnableCall, "words" | "mayUse"> {
  const args = [...line.inputs, ...line.commands.flatMap((command) => command.args)];
  return {
    // A path may stand after a flag's equals sign, or within a short script.
    words: args.flatMap(({ text, typed }) =>
      text && !/[='"(]/.test(text) ? text : (text ?? typed).split(/[\s='"(),;]+/),
    ),
    mayUse(dropped) {
      if (!line.isPlain) return true;
      const foldersOf = foldersIn(line, workspace);
      return line.commands.some((command) => {
        const folders = foldersOf(command);
        return !folders || folders.some((folder) => commandMayUse(command, folder, dropped));
      });
    },
  };
}

function commandMayUse(command: SimpleCommand, folder: string, dropped: readonly DroppedFile[]): boolean {
  const program = programOf(command);
  if (NO_PATHS.test(program)) return false;
  if (command.words.includes(undefined)) return true;
  const covers = (words: readonly string[], files: readonly DroppedFile[]): boolean =>
    words.some((word) => word !== "" && files.some(({ path }) => isWithin(resolve(folder, word), path)));
  if (ONLY_NAMED_PATHS.test(program)) return covers(argumentTexts(command), dropped);

  const [subcommand = "", ...rest] = gitArguments(command);
  if (GIT_WITHOUT_NEW_FILES.test(subcommand)) return false;
  const hasFlag = (letters: string, names: string): boolean =>
    rest.some((word) => new RegExp(`^(-[a-zA-Z]*[${letters}]|--(${names}))`).test(word));
  const untracked = dropped.filter(({ kind }) => kind === "untracked");
  if (subcommand === "stash") return hasFlag("a", "all") || (hasFlag("u", "include-untracked") && untracked.length > 0);
  if (!/^(add|mv|rm)$/.test(subcommand)) return true;
  if (hasFlag("u", "update")) return false;
  const included = subcommand === "mv" || hasFlag("f", "force") ? dropped : untracked;
  const paths = rest.filter((word) => !word.startsWith("-"));
  // Git expands wildcards itself, and -C changes what its paths mean.
  const isOpenEnded =
    paths.length === 0 || paths.some((path) => /^:|[*?[]/.test(path)) || command.words[1] !== subcommand;
  return isOpenEnded ? included.length > 0 : covers(paths, included);
}
