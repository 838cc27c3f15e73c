import { statsOf } from "../../../src/workspace/disk.ts";
import type { ProtectedPaths } from "../../../src/workspace/protected-paths.ts";
import { PROGRAMS } from "./allowlist.ts";
import { expandGlob, type ShellArgument } from "./arguments.ts";
import { accessOf, changedPaths, has } from "./effects.ts";
import { leavesWorkspace, realPathsOf } from "./folders.ts";
import { evidentCommands, type SimpleCommand } from "./parse.ts";

// A hazard is a word that makes a command destroy more, skip a safeguard, reveal a secret or run another program.
// A rule's wildcard never stands for one: the pattern has to spell it out. A wrong guess here costs one question.

/** These subcommands of git are hazards themselves. */
const GIT_SUBCOMMANDS =
  /^(checkout-index|clean|config|credential|difftool|filter-branch|filter-repo|prune|read-tree|rebase|replace|rm|update-ref)$/;
/** Git's other hazards by subcommand. `-f` also counts in a cluster such as `-uf`. */
const GIT: Readonly<Record<string, string>> = {
  add: "-f --force",
  am: "--abort --skip",
  apply: "-R --reverse --unsafe-paths",
  bisect: "run",
  branch: "-d -D -f -M -C --delete --force",
  checkout: "-f -B -m -p --force --merge --patch --ours --theirs --orphan --pathspec-from-file",
  "cherry-pick": "--abort --skip",
  clean: "-d -x -X",
  commit: "-n --amend --no-verify",
  fetch: "-f -P -u --force --prune-tags --update-head-ok --refmap",
  gc: "--prune",
  grep: "-O",
  merge: "--abort --no-verify",
  mv: "-f --force",
  notes: "remove prune -f --force",
  pull: "-f -r --force --rebase --no-verify",
  push: "-f -d --force --force-with-lease --delete --mirror --prune --all --branches --tags --no-verify --repo",
  rebase: "-x --abort --skip --root",
  reflog: "expire delete drop",
  remote: "remove rm set-url",
  reset: "--hard --merge --keep",
  restore: "--pathspec-from-file",
  revert: "--abort --skip",
  rm: "-f -r --force",
  stash: "drop clear -a --all",
  submodule: "deinit foreach -f --force",
  switch: "-f -C --force --force-create --discard-changes --orphan",
  tag: "-d -f --delete --force",
  worktree: "remove prune -f -B --force",
};
/** With these, any of git's subcommands runs another program or writes any file. */
const GIT_ANYWHERE = "--upload-pack --receive-pack --exec --config-env --open-files-in-pager --output --ext-diff";

/** The hazards of other well-known programs, beside the words below. */
const FLAGS: readonly (readonly [programs: RegExp, hazards: string])[] = [
  [/^(rm|chmod|chown|chgrp)$/, "-r -R --recursive"],
  [/^(ln|mv|cp|gzip|gunzip)$/, "-f"],
  [/^find$/, "-delete -exec -execdir -ok -okdir -fprint -fprint0 -fprintf -fls"],
  [/^(sed|perl|yq)$/, "-i --in-place --inplace"],
  [/^(gofmt|gofumpt|goimports|shfmt|prettier)$/, "-w"],
  [/^(ruff|biome|deno)$/, "format fmt"],
  [/^(jest|vitest|playwright|npm|pnpm|yarn|bun)$/, "-u --update --updateSnapshot --update-snapshots"],
  [
    /^(npm|pnpm|yarn|bun)$/,
    "-g --global --script-shell --node-options --userconfig --globalconfig --registry exec dlx fix",
  ],
  [/^(pytest|python[\d.]*)$/, "--basetemp --snapshot-update"],
  [/^go$/, "-exec --exec -toolexec --toolexec -vettool --vettool -ldflags --ldflags -update -modcache"],
  [/^cargo$/, "--config --allow-dirty --allow-staged yank"],
  [
    /^curl$/,
    "-X -d -F -T -K -O --request --data --data-raw --data-binary --data-urlencode --json --form --upload-file",
  ],
  [/^wget$/, "--method --post-data --post-file"],
  [/^rsync$/, "--del -e --rsh"],
  [/^(gh|glab)$/, "merge close archive transfer cancel token secret -X --method --input --admin --public --visibility"],
  [/^gh$/, "--edit-last"],
  [/^tsc$/, "--clean"],
  [/^(docker|podman)(-compose)?$/, "rmi down stop restart exec push -v --volume --volumes --mount --privileged"],
  [
    /^(kubectl|oc|helm)$/,
    "apply replace patch scale drain cordon exec upgrade restart undo --kubeconfig --server --raw",
  ],
  [/^(terraform|tofu|terragrunt|pulumi|cdk)$/, "apply up import taint push -auto-approve --auto-approve"],
  [/^(aws|gsutil|gcloud|az|rclone)$/, "rb mv sync --recursive"],
  [/^(systemctl|service|launchctl|supervisorctl|pm2)$/, "stop restart disable mask unload reboot poweroff halt"],
  [/^redis-cli$/, "del DEL unlink UNLINK shutdown SHUTDOWN"],
  [/^crontab$/, "-r"],
];

/** These mean the same in any program, as a word or a part of one: `prune`, `--force`, `db:drop`, `delete-bucket`. */
const DESTRUCTIVE =
  /(^|[:_-])(rm|remove|delete|destroy|drop(db)?|purge|prune|wipe|erase|truncate|flush(all|db)?|reset|rollback|downgrade|fresh|uninstall|terminate|kill|revoke|overwrite|force|(un)?publish|deploy|data-loss|no-verify|no-dry-run|no-preserve-root)($|[:_-])/i;
const REWRITES = /^--(write|fix|fix-only|unsafe|unsafe-fixes|apply|apply-unsafe|add-noqa)$/;
/** The value of these flags is prose, or picks tests by their names. */
const TAKES_TEXT = /^(-[kt]|-run|--(message|title|body|notes|grep|search|filter|label|testNamePattern))$/;
const TAKES_OUTPUT = /^(-o|--?(out|output|out-?(dir|file)|output-?(dir|file)|target-dir|coverprofile|junit-?xml))$/i;
/** The value of these flags is the project that a program works on, or a config, which may be code. */
const TAKES_PROJECT = /^(-[Cc]|--(prefix|cwd|dir|directory|root|rootdir|project|workspace|manifest-path|config))$/;
/** The operands of these programs are only patterns and the names of files, tests or processes. */
const ONLY_NAMES = /^(mkdir|touch|rg|egrep|pytest|jest|vitest|mocha|pgrep|lsof|man)$/;
const DATABASE_CLIENTS = /^(psql|mysql|mariadb|sqlite3|duckdb|mongosh|mongo|clickhouse(-client)?|bq|sqlcmd|redis-cli)$/;
const CHANGES_DATA = /\b(drop|delete|truncate|alter|update|grant|revoke|remove|flush)(all|db|many|one|database)?\b/gi;
const INTERPRETERS = /^(bash|sh|node|python[\d.]*|ruby|perl)$/;

interface Word {
  readonly arg: ShellArgument;
  readonly text: string;
  /** Each text that the shell may make of it. A glob may match a file that is named like a flag. */
  readonly texts: readonly string[];
  /** The text of the argument before it. */
  readonly previous: string;
}

/** Lists the words of a command that a rule has to spell out, as they were typed. */
export function hazardsOf(command: SimpleCommand, protectedPaths: ProtectedPaths): string[] {
  const { program, args, workspace, folders = [workspace] } = command;
  const isOutside = (path: string): boolean =>
    !/^\/dev\/(null|std)/.test(path) && (path.startsWith("~") || leavesWorkspace(path, command));
  const isProtected = (path: string): boolean => realPathsOf(path, command).some((it) => protectedPaths.whatIs(it));
  const words = args.slice(1).map((arg, index): Word => {
    const { pattern, typed, text = typed } = arg;
    const matches = pattern === undefined ? [] : folders.flatMap((folder) => expandGlob(pattern, folder) ?? []);
    return { arg, text, texts: [text, ...matches], previous: command.texts[index - 1] ?? "" };
  });

  const written = writtenBy(command, words);
  const found = [
    ...(program === "git" ? gitHazards(command, words) : programHazards(command, words)),
    ...matching([...written, ...(program === "git" ? [] : valuesOf(TAKES_PROJECT, words))], isOutside),
    ...matching(written, isProtected),
  ];
  // Braces can spell any flag or path, as in `--{force,quiet}` and `src/{a,../../b}`.
  const inBraces = args.filter(({ text, typed }) => text === undefined && /^[^/]*\{|\{.*\.\./.test(typed));
  const sql = DATABASE_CLIENTS.test(program) ? [...words.map(({ arg }) => arg.typed), ...command.documents] : [];
  const statements = sql.flatMap((text) => text.match(CHANGES_DATA) ?? []);
  return [...found.map(({ arg }) => arg.typed), ...inBraces.map(({ typed }) => typed), ...statements];
}

const matching = (words: readonly Word[], matches: (text: string, word: Word) => boolean): Word[] =>
  words.filter((word) => word.texts.some((text) => matches(text, word)));

function valuesOf(flags: RegExp, words: readonly Word[]): Word[] {
  return words.flatMap((word) => {
    const [flag = "", value] = word.text.split(/=(.*)/s);
    if (value !== undefined && flags.test(flag)) return { ...word, texts: [value] };
    return flags.test(word.previous) ? { ...word, texts: [word.text] } : [];
  });
}

/** The words that name what a command writes or deletes. */
function writtenBy(command: SimpleCommand, words: readonly Word[]): Word[] {
  const rewritten = accessOf(command) === "workspace-write" ? words.filter(({ arg }) => !/^-/.test(arg.typed)) : [];
  // The first operand of these two is a script, which may begin with a slash.
  const scripts = /^(sed|perl)$/.test(command.program) ? 1 : 0;
  const changed = new Set(changedPaths(command));
  const outputs = valuesOf(TAKES_OUTPUT, words);
  return [...outputs, ...rewritten.slice(scripts), ...words.filter(({ arg }) => changed.has(arg))];
}

function programHazards(command: SimpleCommand, words: readonly Word[]): Word[] {
  const { program } = command;
  const listed = FLAGS.flatMap(([programs, hazards]) => (programs.test(program) ? hazards.split(" ") : []));
  const isScript = INTERPRETERS.test(program) || command.words[0]?.includes("/");
  const takesVerbs = !PROGRAMS.has(program) && !ONLY_NAMES.test(program) && (isScript || command.words[1] !== "test");
  // The arguments of a command that this one wraps are judged with that command.
  const wrapped = new Set(program === "find" ? [] : evidentCommands(command)[1]?.args.slice(1));
  return matching(words, (text, { arg, previous }) => {
    const name = text.startsWith("-") ? text.replace(/=.*/s, "") : text;
    if (wrapped.has(arg) || (TAKES_TEXT.test(previous) && !text.startsWith("-"))) return false;
    if (isListed(name, listed) || REWRITES.test(name)) return true;
    if (program === "ps") return printsEnvironments(text, previous);
    if (/^(kubectl|oc)$/.test(program) && /(^|,)secrets?($|[,/.])/i.test(text)) return true;
    // With a field, `gh api` sends a POST.
    if (program === "gh" && command.words[1] === "api" && /^(-[fF]|--(raw-)?field)/.test(text)) return true;
    if (isScript && /(^|=)prod(uction)?$/i.test(text)) return true;
    return (takesVerbs || name.startsWith("--")) && /^[\w:-]+$/.test(name) && DESTRUCTIVE.test(name);
  });
}

/** With `e`, or `-E` on macOS, ps prints the environment of each process, and with it their keys. */
function printsEnvironments(word: string, previous: string): boolean {
  const isValue = /^-\w*[oOCuU]$/.test(previous);
  return word.includes("environ") || (!isValue && /^([a-zA-Z]*e|-[a-zA-Z]*E)/.test(word));
}

function gitHazards(command: SimpleCommand, words: readonly Word[]): Word[] {
  const [name = "", ...texts] = command.gitTexts;
  const start = words.length - command.gitTexts.length;
  const rest = words.slice(start + 1);
  const listed = `${Object.hasOwn(GIT, name) ? GIT[name] : ""} ${GIT_ANYWHERE}`.split(" ");
  const isFlag = (text: string, { previous }: Word): boolean => {
    const isMessage = /^(commit|tag|stash|merge|notes)$/.test(name) && /^(-[a-zA-Z]*m|--message)$/.test(previous);
    const flag = text.replace(/=.*/s, "");
    // Git takes any unambiguous start of a long flag for the flag.
    const isAbbreviated = /^--[\w-]{2}/.test(text) && listed.some((it) => it.startsWith(flag));
    return !isMessage && (isListed(flag, listed) || isAbbreviated);
  };
  const onlyReads = name === "config" && has(texts, /^(--get.*|--list|-l|get|list)$/);
  return [
    ...words.slice(0, start).filter(({ text }) => /^(-c|--(config-env|exec-path|git-dir|work-tree))/.test(text)),
    ...(GIT_SUBCOMMANDS.test(name) && !onlyReads ? words.slice(start, start + 1) : []),
    ...matching(rest, isFlag),
    ...hazardousOperands(command, rest),
  ];
}

function hazardousOperands(command: SimpleCommand, words: readonly Word[]): Word[] {
  const [name, ...args] = command.gitTexts;
  const operands = words.filter(({ text }) => text === "--" || !text.startsWith("-"));
  // These refspecs force or delete, and a remote that is given as an address may be anybody's.
  if (name === "push") return matching(operands, (text) => /^[+:/~]|^\.\.?\/|:\/\/|^[^/]*[@.][^/]*:/.test(text));
  if (name === "fetch" || name === "pull") return matching(operands, (text) => /^\+|::|:\/\/|^[^/]*@/.test(text));
  // Given paths, these two discard the uncommitted changes to them.
  if (name === "restore") return has(args, /^(-S|--staged)$/) && !has(args, /^(-\w*W|--w|--no-s)/) ? [] : operands;
  if (name !== "checkout" || has(args, /^-[a-z]*[bB]$/)) return [];
  if (operands.length > 1) return operands.slice(1);
  return matching(operands, (text) => /[*?[:]/.test(text) || realPathsOf(text, command).some(statsOf));
}

/** Whether a word is one of the hazards, or a cluster of short flags with one of them. */
function isListed(word: string, hazards: readonly string[]): boolean {
  const [, cluster = ""] = /^-([a-zA-Z0-9]+)/.exec(word) ?? [];
  return hazards.some((hazard) => hazard === word || (/^-\w$/.test(hazard) && cluster.includes(hazard.charAt(1))));
}
