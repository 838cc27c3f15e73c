import type { Access } from "../../../src/contract/footprint.ts";
import type { ShellArgument } from "./arguments.ts";
import { argumentTexts, gitArguments, programOf, type SimpleCommand } from "./parse.ts";

// These tables say what well-known commands do. They only save a round trip: the sandbox stops whatever they miss.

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

const has = (args: readonly string[], flag: RegExp): boolean => args.some((arg) => flag.test(arg));

/** The access that a well-known command needs, if that is more than `read`. Its redirects do not count. */
export function accessOf(command: SimpleCommand): Access | undefined {
  const program = programOf(command);
  const args = argumentTexts(command);
  const verbs = args.filter((arg) => !arg.startsWith("-")).slice(0, 3);
  const asksForHelp = args.at(-1) === "--help" && verbs.length === args.length - 1;
  if (asksForHelp || args.join(" ") === "--version") return undefined;
  if (CLIENTS.test(program) && OFFLINE.test([program, ...args].join(" "))) return undefined;
  if (program === "git") return gitAccess(gitArguments(command));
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
  if (
    /^(commit|add|rm|mv)$/.test(subcommand) &&
    has(args, subcommand === "commit" ? /^--dry-run$/ : /^(-n|--dry-run)$/)
  )
    return undefined;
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
  if (program === "curl")
    return (
      !has(args, /^(-[a-zA-Z]*[dFTOX]|--(data|json|form|upload|request|remote-name))/) &&
      (!has(args, /^(-[a-zA-Z]*o|--output)$/) || has(args, /^\/dev\/null$/))
    );
  if (program === "wget") return has(args, /^(-q?O-|--spider)$/);
  if (program === "gh" && verbs[0] === "api") return !has(args, /^(-[XfF]|--(method|field|raw-field|input))/);
  return (
    verbs.some((verb) => QUERY_VERB.test(verb)) &&
    !verbs.slice(program === "gh" ? 1 : 0).some((verb) => CHANGING_VERB.test(verb))
  );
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
export function changedPaths(command: SimpleCommand): ShellArgument[] {
  const program = programOf(command);
  const operands = command.args.slice(1).filter(({ typed }) => !/^(-|\/dev\/)/.test(typed));
  if (/^(rm|rmdir|unlink|mkdir|touch|tee|mv)$/.test(program)) return operands;
  if (/^(cp|ln|chmod|chown|truncate|install|rsync)$/.test(program)) return operands.slice(-1);
  const output = program === "sort" ? command.words.indexOf("-o") : -1;
  return output > 0 ? operands.filter((arg) => arg === command.args[output + 1]) : [];
}

/** Whether a command changes only the repository that it runs in, and needs no network for that. */
export function changesOnlyRepository(command: SimpleCommand): boolean {
  const [subcommand] = gitArguments(command);
  const namesRepository = argumentTexts(command).some((arg) => /^(-C$|--git-dir|--work-tree)/.test(arg));
  return (
    subcommand !== undefined &&
    !namesRepository &&
    !/^(clone|fetch|pull|push|ls-remote|remote|submodule)$/.test(subcommand)
  );
}

/** Whether this is a git command that prints a file's bytes even if the sandbox has excluded the file from diffs. */
export function printsRawObjects(command: SimpleCommand): boolean {
  const args = argumentTexts(command);
  const [subcommand = "", ...rest] = gitArguments(command);
  if (subcommand === "cat-file") return !rest.some((arg) => /^-[tse]$|^[^-].*:/.test(arg));
  if (/^(archive|bundle|fast-export|format-patch)$/.test(subcommand)) return true;
  const printsContents = /^(diff.*|log|show|grep|stash|whatchanged)$/.test(subcommand);
  return printsContents && args.some((arg) => /^(-[pu]*a[pu]*|--text|--binary|--no-replace-objects)$/.test(arg));
}
