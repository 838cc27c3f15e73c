import { lstatSync } from "node:fs";
import { attempt } from "../../../src/contract/errors.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { PROGRAMS } from "./allowlist.ts";
import { expandGlob, type ShellArgument } from "./arguments.ts";
import { accessOf, changedPaths } from "./effects.ts";
import { type Folders, pathFrom } from "./folders.ts";
import { evidentCommands, gitArguments, programOf, type SimpleCommand } from "./parse.ts";
import type { ShellSetup } from "./shell.ts";

// A hazard is a word that makes a command destroy more, skip a safeguard, reveal a secret or run another program.
// A rule's wildcard never stands for one: the pattern has to spell it out. A wrong guess here costs one question.

/** Git's hazards by subcommand. `*` means the subcommand itself. `-f` also counts in a cluster such as `-uf`. */
const GIT: Readonly<Record<string, string>> = {
  add: "-f --force",
  am: "--abort --skip",
  apply: "-R --reverse --unsafe-paths",
  bisect: "run",
  branch: "-d -D -f -M -C --delete --force",
  checkout: "-f -B -m -p --force --merge --patch --ours --theirs --orphan --pathspec-from-file",
  "checkout-index": "*",
  "cherry-pick": "--abort --skip",
  clean: "* -d -x -X",
  commit: "-n --amend --no-verify",
  config: "*",
  credential: "*",
  difftool: "*",
  fetch: "-f -P -u --force --prune-tags --update-head-ok --refmap",
  "filter-branch": "*",
  "filter-repo": "*",
  gc: "--prune",
  grep: "-O",
  merge: "--abort --no-verify",
  mv: "-f --force",
  notes: "remove prune -f --force",
  prune: "*",
  pull: "-f -r --force --rebase --no-verify",
  push: "-f -d --force --force-with-lease --delete --mirror --prune --all --branches --tags --no-verify --repo",
  "read-tree": "*",
  rebase: "* -x --abort --skip --root",
  reflog: "expire delete drop",
  remote: "remove rm set-url",
  replace: "*",
  reset: "--hard --merge --keep",
  restore: "--pathspec-from-file",
  revert: "--abort --skip",
  rm: "* -f -r --force",
  stash: "drop clear -a --all",
  submodule: "deinit foreach -f --force",
  switch: "-f -C --force --force-create --discard-changes --orphan",
  tag: "-d -f --delete --force",
  "update-ref": "*",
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

/** One argument, with each text that the shell may make of it. */
interface Word {
  readonly typed: string;
  readonly texts: readonly string[];
}

/** Lists the words of a command that a rule has to spell out, as they were typed. */
export function hazardsOf(outer: SimpleCommand, folders: Folders, { workspace, protectedPaths }: ShellSetup): string[] {
  const starts = folders ?? [workspace];
  const placesOf = (path: string): string[] =>
    starts.map((folder) => identify(workspace, pathFrom(folder, path, workspace)).real);
  const exists = (path: string): boolean => placesOf(path).some((real) => attempt(() => lstatSync(real)));
  const isOutside = (path: string): boolean =>
    !/^\/dev\/(null|std)/.test(path) && (path.startsWith("~") || placesOf(path).some((it) => !isWithin(workspace, it)));
  const isProtected = (path: string): boolean => placesOf(path).some((real) => protectedPaths.whatIs(real));
  // A glob may match a file that is named like a flag.
  const wordOf = ({ text, pattern, typed }: ShellArgument): Word => {
    const matches = pattern === undefined ? [] : starts.flatMap((folder) => expandGlob(pattern, folder) ?? []);
    return { typed, texts: [text ?? typed, ...matches] };
  };

  const hazards = evidentCommands(outer).flatMap((command) => {
    const words = command.args.slice(1).map(wordOf);
    const own = programOf(command) === "git" ? gitHazards(command, words, exists) : programHazards(command, words);
    // Braces can spell any flag or path, as in `--{force,quiet}` and `src/{a,../../b}`.
    const inBraces = command.args.filter(({ text, typed }) => text === undefined && /^[^/]*\{|\{.*\.\./.test(typed));
    const written = writtenBy(command, words, wordOf);
    const projects = programOf(command) === "git" ? [] : valuesOf(TAKES_PROJECT, words);
    const outside = [...written, ...projects].filter(({ texts }) => texts.some(isOutside));
    const guarded = written.filter(({ texts }) => texts.some(isProtected));
    return [...own, ...[...inBraces, ...outside, ...guarded].map(({ typed }) => typed)];
  });
  return [...new Set(hazards)];
}

function valuesOf(flags: RegExp, words: readonly Word[]): Word[] {
  return words.flatMap(({ typed, texts: [text = ""] }, index): Word[] => {
    const [flag = "", value] = text.split(/=(.*)/s);
    if (value !== undefined && flags.test(flag)) return [{ typed, texts: [value] }];
    return flags.test(words[index - 1]?.texts[0] ?? "") ? [{ typed, texts: [text] }] : [];
  });
}

/** The words that name what a command writes or deletes. */
function writtenBy(command: SimpleCommand, words: readonly Word[], wordOf: (arg: ShellArgument) => Word): Word[] {
  const outputs = valuesOf(TAKES_OUTPUT, words);
  const operands = words.filter(({ typed }) => !typed.startsWith("-"));
  const rewritten = accessOf(command) === "workspace-write" ? operands : [];
  // The first operand of these two is a script, which may begin with a slash.
  const scripts = /^(sed|perl)$/.test(programOf(command)) ? 1 : 0;
  return [...outputs, ...rewritten.slice(scripts), ...changedPaths(command).map(wordOf)];
}

function programHazards(command: SimpleCommand, words: readonly Word[]): string[] {
  const program = programOf(command);
  const listed = FLAGS.flatMap(([programs, hazards]) => (programs.test(program) ? hazards.split(" ") : []));
  const isScript = INTERPRETERS.test(program) || command.words[0]?.includes("/");
  const takesVerbs = !PROGRAMS.has(program) && !ONLY_NAMES.test(program) && (isScript || command.words[1] !== "test");
  // The arguments of a command that this one wraps are judged with that command.
  const wrapped = program === "find" ? [] : (evidentCommands(command)[1]?.args.slice(1) ?? []);
  const isOwn = (_: Word, index: number): boolean => !wrapped.some((arg) => arg === command.args[index + 1]);
  const isHazard = (text: string, previous: string): boolean => {
    const name = text.startsWith("-") ? text.replace(/=.*/s, "") : text;
    if (TAKES_TEXT.test(previous) && !text.startsWith("-")) return false;
    if (isListed(name, listed) || REWRITES.test(name)) return true;
    if (program === "ps") return printsEnvironments(text, previous);
    if (/^(kubectl|oc)$/.test(program) && /(^|,)secrets?($|[,/.])/i.test(text)) return true;
    // With a field, `gh api` sends a POST.
    if (program === "gh" && command.words[1] === "api" && /^(-[fF]|--(raw-)?field)/.test(text)) return true;
    if (isScript && /(^|=)prod(uction)?$/i.test(text)) return true;
    return (takesVerbs || name.startsWith("--")) && /^[\w:-]+$/.test(name) && DESTRUCTIVE.test(name);
  };
  const found = words
    .filter(isOwn)
    .filter(({ texts }, index) => texts.some((it) => isHazard(it, words[index - 1]?.texts[0] ?? "")));
  const statements = DATABASE_CLIENTS.test(program) ? [...words.map(({ typed }) => typed), ...command.documents] : [];
  return [...found.map(({ typed }) => typed), ...statements.flatMap((text) => text.match(CHANGES_DATA) ?? [])];
}

/** With `e`, or `-E` on macOS, ps prints the environment of each process, and with it their keys. */
function printsEnvironments(word: string, previous: string): boolean {
  const isValue = /^-\w*[oOCuU]$/.test(previous);
  return word.includes("environ") || (!isValue && /^([a-zA-Z]*e|-[a-zA-Z]*E)/.test(word));
}

function gitHazards(command: SimpleCommand, words: readonly Word[], exists: (path: string) => boolean): string[] {
  const start = words.length - gitArguments(command).length;
  const [subcommand, ...rest] = words.slice(start);
  const name = subcommand?.texts[0] ?? "";
  const listed = `${Object.hasOwn(GIT, name) ? GIT[name] : ""} ${GIT_ANYWHERE}`.split(" ");
  const has = (flags: RegExp): boolean => rest.some(({ texts }) => flags.test(texts[0] ?? ""));
  const isMessage = (index: number): boolean =>
    /^(commit|tag|stash|merge|notes)$/.test(name) && /^(-[a-zA-Z]*m|--message)$/.test(rest[index - 1]?.texts[0] ?? "");
  // Git takes any unambiguous start of a long flag for the flag.
  const isFlag = (text: string): boolean =>
    isListed(text.replace(/=.*/s, ""), listed) ||
    (/^--[\w-]{2}/.test(text) && listed.some((flag) => flag.startsWith(text.replace(/=.*/s, ""))));
  const operands = rest.filter(({ texts: [text = ""] }) => text === "--" || !text.startsWith("-"));
  const onlyReads = has(/^(--get.*|--list|-l|get|list)$/) && name === "config";
  return [
    ...words
      .slice(0, start)
      .filter(({ texts }) => /^(-c|--(config-env|exec-path|git-dir|work-tree))/.test(texts[0] ?? "")),
    ...(subcommand && listed.includes("*") && !onlyReads ? [subcommand] : []),
    ...rest.filter(({ texts }, index) => !isMessage(index) && texts.some((text) => text !== "*" && isFlag(text))),
    ...hazardousOperands(name, operands, has, exists),
  ].map(({ typed }) => typed);
}

function hazardousOperands(
  subcommand: string,
  operands: readonly Word[],
  has: (flags: RegExp) => boolean,
  exists: (path: string) => boolean,
): readonly Word[] {
  const matching = (matches: (text: string) => boolean): Word[] => operands.filter(({ texts }) => texts.some(matches));
  // These refspecs force or delete, and a remote that is given as an address may be anybody's.
  if (subcommand === "push") return matching((text) => /^[+:/~]|^\.\.?\/|:\/\/|^[^/]*[@.][^/]*:/.test(text));
  if (subcommand === "fetch" || subcommand === "pull") return matching((text) => /^\+|::|:\/\/|^[^/]*@/.test(text));
  // Given paths, these two discard the uncommitted changes to them.
  if (subcommand === "restore") return has(/^(-S|--staged)$/) && !has(/^(-\w*W|--w|--no-s)/) ? [] : operands;
  if (subcommand !== "checkout" || has(/^-[a-z]*[bB]$/)) return [];
  return operands.length > 1 ? operands.slice(1) : matching((text) => /[*?[:]/.test(text) || exists(text));
}

/** Whether a word is one of the hazards, or a cluster of short flags with one of them. */
function isListed(word: string, hazards: readonly string[]): boolean {
  const [, cluster = ""] = /^-([a-zA-Z0-9]+)/.exec(word) ?? [];
  return hazards.some((hazard) => hazard === word || (/^-\w$/.test(hazard) && cluster.includes(hazard.charAt(1))));
}
