import type { ShellArgument } from "./arguments.ts";
import { argumentTexts, gitArguments, programOf, type SimpleCommand } from "./parse.ts";

// These tables say what well-known commands do. They only save a round trip: the sandbox stops whatever they miss.

/** `asks-host` means that the command only queries the network, a daemon or the host's processes. */
export type Effect = "asks-host" | "changes";

const ASKS_HOST =
  /^(ps|pgrep|pidof|pstree|top|htop|lsof|fuser|netstat|ss|ip|ifconfig|ping|dig|nslookup|host|traceroute|journalctl|dmesg|nvidia-smi|df|mount|who|printenv|squeue|sacct|sinfo)$/;
const CHANGES_HOST =
  /^(sudo|doas|su|kill|pkill|killall|open|xdg-open|osascript|crontab|scp|sftp|sbatch|srun|scancel|pbcopy)$/;
/** Clients of a daemon or a service. Their calls count as queries only if they have one of the verbs below. */
const CLIENTS =
  /^(docker|docker-compose|podman|kubectl|helm|gh|glab|aws|gcloud|gsutil|az|systemctl|launchctl|tmux|ssh|psql|mysql|redis-cli|mongosh|nc|adb|vercel|flyctl|wrangler)$/;
const QUERY_VERB =
  /^(ps|ls|list|get|view|show|status|logs|describe|inspect|images|info|diff|checks|search|top|(list|get|describe)-.*)$/;
const CHANGING_VERB =
  /^(run|exec|rm|delete|create|apply|start|stop|restart|up|down|edit|merge|close|comment|set|cp|sync)$/;

const PACKAGE_MANAGERS =
  /^(npm|pnpm|yarn|bun|pip[\d.]*|pipx|uv|poetry|conda|cargo|go|gem|bundle|composer|brew|apt|apt-get|dnf|yum|apk)$/;
const INSTALLS =
  /^(i|install|ci|add|get|remove|rm|uninstall|update|upgrade|sync|link|publish|fetch|tidy|download|init)$/;
const ASKS_REGISTRY = /^(view|info|outdated|audit|search)$/;

const GIT_CHANGES =
  /^(add|am|checkout|cherry-pick|clone|commit|fetch|gc|init|merge|mv|pull|push|rebase|reset|restore|revert|rm|switch|update-ref)$/;

const has = (args: readonly string[], flag: RegExp): boolean => args.some((arg) => flag.test(arg));

export function effectOf(command: SimpleCommand): Effect | undefined {
  const program = programOf(command);
  const args = argumentTexts(command);
  const verbs = args.filter((arg) => !arg.startsWith("-")).slice(0, 3);
  if (args.length === 1 && /^(--version|--help)$/.test(args[0] ?? "")) return undefined;
  if (program === "git") return gitEffect(gitArguments(command));
  if (ASKS_HOST.test(program) || (program === "env" && args.length === 0)) return "asks-host";
  if (CHANGES_HOST.test(program)) return "changes";
  if (program === "curl" || program === "wget" || CLIENTS.test(program))
    return isQuery(program, args, verbs) ? "asks-host" : "changes";
  if (/^python[\d.]*$/.test(program) && args[1] === "pip") return INSTALLS.test(args[2] ?? "") ? "changes" : undefined;
  if (PACKAGE_MANAGERS.test(program)) {
    const verb = (/^(pip|mod)$/.test(verbs[0] ?? "") ? verbs[1] : verbs[0]) ?? "";
    if (INSTALLS.test(verb) && !args.includes("-diff")) return "changes";
    if (ASKS_REGISTRY.test(verb)) return args.includes("fix") ? "changes" : "asks-host";
  }
  return rewritesFiles(program, args) ? "changes" : undefined;
}

function gitEffect([subcommand = "", ...args]: readonly string[]): Effect | undefined {
  const [first = ""] = args;
  if (subcommand === "ls-remote" || (subcommand === "remote" && first === "show")) return "asks-host";
  if (subcommand === "commit" && has(args, /^--dry-run$/)) return undefined;
  const changes =
    GIT_CHANGES.test(subcommand) ||
    (subcommand === "stash" && !/^(list|show)$/.test(first)) ||
    (/^(worktree|remote|submodule)$/.test(subcommand) &&
      /^(add|remove|rm|rename|set-url|prune|update|init)$/.test(first)) ||
    (/^(branch|tag)$/.test(subcommand) && (/^[^-]/.test(first) || has(args, /^(-[dDmM]|--delete)$/))) ||
    (/^(clean|apply)$/.test(subcommand) && !has(args, /^(-\w*n\w*|--dry-run|--check|--stat)$/));
  return changes ? "changes" : undefined;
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
  if (/^(gofmt|goimports|shfmt)$/.test(program)) return has(args, /^-w$/);
  const formats =
    /^(black|isort|rustfmt)$/.test(program) || /^(cargo fmt|go fmt|ruff format)$/.test(`${program} ${args[0]}`);
  return formats ? !has(args, /^(-c$|--check|--diff)/) : has(args, /^--(write|fix)$/);
}

/** The paths that a well-known file command is seen to change. */
export function changedPaths(command: SimpleCommand): ShellArgument[] {
  const program = programOf(command);
  const operands = command.args.slice(1).filter(({ typed }) => !/^(-|\/dev\/)/.test(typed));
  if (/^(rm|rmdir|mkdir|touch|tee|mv)$/.test(program)) return operands;
  if (/^(cp|ln|chmod|chown|truncate|install|rsync)$/.test(program)) return operands.slice(-1);
  const output = program === "sort" ? command.words.indexOf("-o") : -1;
  return output > 0 ? command.args.slice(output + 1, output + 2) : [];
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
