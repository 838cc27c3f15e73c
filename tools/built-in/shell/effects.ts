import { resolve } from "node:path";
import type { Access, DroppedFile } from "../../../src/contract/footprint.ts";
import type { RunnableCall } from "../../../src/contract/tool.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import type { ShellArgument } from "./arguments.ts";
import { locateLine } from "./folders.ts";
import type { CommandLine, SimpleCommand } from "./parse.ts";

// These tables say what well-known commands do. Those on access only save a round trip: the sandbox stops what they miss.

const ASKS_HOST =
  /^(ps|pgrep|pidof|pstree|top|htop|lsof|fuser|netstat|ss|ip|ifconfig|ping|dig|nslookup|host|traceroute|journalctl|dmesg|nvidia-smi|df|mount|who|printenv|squeue|sacct|sinfo)$/;
const CHANGES_HOST =
  /^(sudo|doas|su|kill|pkill|killall|open|xdg-open|osascript|crontab|scp|sftp|sbatch|srun|scancel|pbcopy)$/;
/** Clients of a daemon or a service. Their calls count as queries only if they have one of the verbs below. */
const CLIENTS =
  /^(docker|docker-compose|podman|kubectl|helm|gh|glab|aws|gcloud|gsutil|az|systemctl|launchctl|tmux|ssh|psql|mysql|redis-cli|mongosh|nc|adb|vercel|flyctl|wrangler)$/;
/** These uses of such a client work on local files alone. */
const OFFLINE =
  /^(helm (lint|template)|kubectl (kustomize|version --client)|docker[ -]compose config|\S+ (-V|help))( |$)/;
const QUERY_VERB =
  /^(ps|ls|list|get|view|show|status|logs|describe|inspect|images|info|diff|checks|search|top|(list|get|describe)-.*)$/;
const CHANGING_VERB =
  /^(run|exec|rm|delete|create|apply|start|stop|restart|up|down|edit|merge|close|comment|set|cp|sync)$/;

const PACKAGE_MANAGERS =
  /^(npm|pnpm|yarn|bun|pip[\d.]*|pipx|uv|poetry|conda|cargo|go|gem|bundle|composer|brew|apt|apt-get|dnf|yum|apk)$/;
const INSTALLS =
  /^(i|install|ci|add|get|remove|rm|uninstall|update|upgrade|sync|link|publish|fetch|tidy|download|init)$/;
/** The word after one of these names a package of the project, and is not the verb. */
const PICKS = /^(--filter|--prefix|--workspace|-[CF]|workspace)$/;
const ASKS_REGISTRY = /^(view|info|outdated|audit|search)$/;

const GIT_CHANGES =
  /^(add|am|checkout|cherry-pick|clone|commit|fetch|gc|init|merge|mv|pull|push|rebase|reset|revert|rm|switch|update-ref)$/;

/** Whether any of the texts matches. */
export const has = (args: readonly string[], flag: RegExp): boolean => args.some((arg) => flag.test(arg));

/** The access that a well-known command needs, if that is more than `read`. Its redirects do not count. */
export function accessOf({ program, texts: args, gitTexts }: SimpleCommand): Access | undefined {
  const verbs = args.filter((arg) => !arg.startsWith("-")).slice(0, 3);
  const asksForHelp = args.at(-1) === "--help" && verbs.length === args.length - 1;
  if (asksForHelp || args.join(" ") === "--version") return undefined;
  if (CLIENTS.test(program) && OFFLINE.test([program, ...args].join(" "))) return undefined;
  if (program === "git") return gitAccess(gitTexts);
  if (ASKS_HOST.test(program) || (program === "env" && args.length === 0)) return "remote-read";
  if (CHANGES_HOST.test(program)) return "write";
  if (program === "curl" || program === "wget" || CLIENTS.test(program))
    return isQuery(program, args, verbs) ? "remote-read" : "write";
  if (PACKAGE_MANAGERS.test(program)) {
    const words = args.filter((arg, at) => !/^(-|(pip|mod|workspace)$)/.test(arg) && !PICKS.test(args[at - 1] ?? ""));
    const [verb = ""] = words;
    if (INSTALLS.test(verb) && !args.includes("-diff")) return "write";
    if (ASKS_REGISTRY.test(verb)) return args.includes("fix") ? "write" : "remote-read";
  }
  return rewritesFiles(program, args) ? "workspace-write" : undefined;
}

function gitAccess([subcommand = "", ...args]: readonly string[]): Access | undefined {
  const [first = ""] = args;
  if (subcommand === "ls-remote" || (subcommand === "remote" && first === "show")) return "remote-read";
  if (subcommand === "commit" && args.includes("--dry-run")) return undefined;
  if (/^(add|rm|mv)$/.test(subcommand) && has(args, /^(-n|--dry-run)$/)) return undefined;
  if (/^(clean|apply)$/.test(subcommand) && has(args, /^(-\w*n\w*|--dry-run|--check|--stat)$/)) return undefined;
  // Unless they are told to change the index too, these change only the working tree.
  if (subcommand === "checkout" && (first === "--" || first === ".")) return "workspace-write";
  if (/^(clean|apply|restore)$/.test(subcommand))
    return has(args, /^(-\w*[S3N]\w*|--(sta|index|cached|3way|intent).*)$/) ? "write" : "workspace-write";
  const changes =
    GIT_CHANGES.test(subcommand) ||
    (subcommand === "stash" && !/^(list|show)$/.test(first)) ||
    (/^(worktree|remote|submodule)$/.test(subcommand) &&
      /^(add|remove|rm|rename|set-url|prune|update|init)$/.test(first)) ||
    (subcommand === "config" &&
      (/^(set|unset|--unset.*|--add)$/.test(first) || (/^[^-]\S*\./.test(first) && args.length > 1))) ||
    (/^(branch|tag)$/.test(subcommand) && (/^[^-]/.test(first) || has(args, /^(-[dDmM]|--delete)$/)));
  return changes ? "write" : undefined;
}

function isQuery(program: string, args: readonly string[], verbs: readonly string[]): boolean {
  if (program === "curl") {
    const saves = has(args, /^(-[a-zA-Z]*o|--output)$/) && !args.includes("/dev/null");
    return !saves && !has(args, /^(-[a-zA-Z]*[dFTOX]|--(data|json|form|upload|request|remote-name))/);
  }
  if (program === "wget") return has(args, /^(-q?O-|--spider)$/);
  if (program === "gh" && verbs[0] === "api") return !has(args, /^(-[XfF]|--(method|field|raw-field|input))/);
  return has(verbs, QUERY_VERB) && !has(verbs.slice(program === "gh" ? 1 : 0), CHANGING_VERB);
}

function rewritesFiles(program: string, args: readonly string[]): boolean {
  if (/^(grep|egrep|rg|echo|printf)$/.test(program)) return false;
  if (program === "sed") return has(args, /^(-[Enrsu]*i|--in-place)/);
  if (program === "perl") return has(args, /^-[0lanp]*i/);
  if (program === "find") return has(args, /^-delete$/);
  if (program === "patch") return !has(args, /^--dry-run$/);
  if (/^(gofmt|gofumpt|goimports|shfmt|prettier)$/.test(program)) return has(args, /^(-[ls]*w|--write)$/);
  if (program === "clang-format") return has(args, /^-i$/);
  const formats =
    /^(black|isort|rustfmt)$/.test(program) || /^(cargo fmt|go fmt|ruff format)$/.test(`${program} ${args[0]}`);
  return formats ? !has(args, /^(-c$|--check|--diff)/) : has(args, /^--(write|fix)$/);
}

/** The paths that a well-known file command is seen to change. */
export function changedPaths({ program, args, words }: SimpleCommand): ShellArgument[] {
  const operands = args.slice(1).filter(({ typed }) => !/^(-|\/dev\/)/.test(typed));
  if (/^(rm|rmdir|unlink|mkdir|touch|tee|mv)$/.test(program)) return operands;
  if (/^(cp|ln|chmod|chown|truncate|install|rsync)$/.test(program)) return operands.slice(-1);
  const output = program === "sort" ? words.indexOf("-o") : -1;
  return output > 0 ? operands.filter((arg) => arg === args[output + 1]) : [];
}

/** Whether a command changes only the repository that it runs in, and needs no network for that. */
export function changesOnlyRepository({ texts, gitTexts: [subcommand] }: SimpleCommand): boolean {
  if (subcommand === undefined || has(texts, /^(-C$|--git-dir|--work-tree)/)) return false;
  return !/^(clone|fetch|pull|push|ls-remote|remote|submodule)$/.test(subcommand);
}

/** Whether this is a git command that prints a file's bytes even if the sandbox has excluded the file from diffs. */
export function printsRawObjects({ texts, gitTexts: [subcommand = "", ...rest] }: SimpleCommand): boolean {
  if (subcommand === "cat-file") return !has(rest, /^-[tse]$|^[^-].*:/);
  if (/^(archive|bundle|fast-export|format-patch)$/.test(subcommand)) return true;
  const printsContents = /^(diff.*|log|show|grep|stash|whatchanged)$/.test(subcommand);
  return printsContents && has(texts, /^(-[pu]*a[pu]*|--text|--binary|--no-replace-objects)$/);
}

/** These read no file of the working tree except the tracked ones and those that they name. */
const GIT_WITHOUT_NEW_FILES =
  /^(commit|push|pull|fetch|tag|branch|checkout|switch|restore|reset|merge|rebase|cherry-pick|revert|remote|status|log|diff|show|rev-parse)$/;
/** These touch only the paths that they name. */
const ONLY_NAMED_PATHS = /^(sed|mv|cp|rm|mkdir|chmod|cat|head|tail|grep|wc)$/;
const NO_PATHS = /^(cd|echo|printf|true)$/;

/** Tells the dispatcher which of the files that a check left unwritten a line might use. */
export function droppedUse(line: CommandLine): Pick<RunnableCall, "words" | "mayUse"> {
  // A path may stand after a flag's equals sign, or within a short script.
  const wordsOf = ({ text, typed }: ShellArgument): string[] =>
    text && !/[='"(]/.test(text) ? [text] : (text ?? typed).split(/[\s='"(),;]+/);
  return {
    words: [...line.inputs, ...line.commands.flatMap(({ args }) => args)].flatMap(wordsOf),
    mayUse: (dropped) => !line.isPlain || locateLine(line).commands.some((command) => mayUse(command, dropped)),
  };
}

function mayUse(command: SimpleCommand, dropped: readonly DroppedFile[]): boolean {
  const { program, words, texts, folders } = command;
  if (!folders) return true;
  if (NO_PATHS.test(program)) return false;
  if (words.includes(undefined)) return true;
  const covers = (names: readonly string[], files: readonly DroppedFile[]): boolean =>
    folders.some((folder) =>
      names.some((name) => name && files.some((it) => isWithin(resolve(folder, name), it.path))),
    );
  if (ONLY_NAMED_PATHS.test(program)) return covers(texts, dropped);

  const [subcommand = "", ...rest] = command.gitTexts;
  if (GIT_WITHOUT_NEW_FILES.test(subcommand)) return false;
  const hasFlag = (letter: string, name: string): boolean => has(rest, new RegExp(`^(-[a-zA-Z]*${letter}|--${name})`));
  const untracked = dropped.filter(({ kind }) => kind === "untracked");
  if (subcommand === "stash") return hasFlag("a", "all") || (hasFlag("u", "include-untracked") && untracked.length > 0);
  if (!/^(add|mv|rm)$/.test(subcommand)) return true;
  if (hasFlag("u", "update")) return false;
  const included = subcommand === "mv" || hasFlag("f", "force") ? dropped : untracked;
  const paths = rest.filter((word) => !word.startsWith("-"));
  // Git expands wildcards itself, and -C changes what its paths mean.
  const isOpenEnded = paths.length === 0 || has(paths, /^:|[*?[]/) || words[1] !== subcommand;
  return isOpenEnded ? included.length > 0 : covers(paths, included);
}
