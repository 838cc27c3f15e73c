import { isGlob } from "./arguments.ts";

/** The flags and operands with which a program changes nothing, starts nothing and reads only the files it is given. */
interface HarmlessUsage {
  /** `switches` lists the one-letter flags that take no value, and `valued` those that take one, never a path. */
  readonly switches?: string;
  readonly valued?: string;
  /** Long flags. A flag that takes a value ends in `=` here, and is accepted only in that spelling. */
  readonly long?: readonly string[];
  /** The program accepts a number as a flag, as in `head -20`. */
  readonly takesCount?: boolean;
  /** The operands are paths, unless this says otherwise. */
  readonly operands?: "text";
  /** If this is set, the first operand is a pattern, or a script in the program's own language, which this judges. */
  readonly acceptsScript?: (script: string) => boolean;
  /** No flag can make the program harmful, so `echo ---` is as harmless as `echo a`. */
  readonly takesAnything?: boolean;
  readonly maxOperands?: number;
  readonly needsOneOf?: readonly string[];
  readonly refuses?: RegExp;
}

const list = (text: string): string[] => text.split(" ");

const SED_ADDRESS = String.raw`(?:\d+|\$|/(?:[^/\\\n[]|\\[^\n]|\[[^\]/\\\n[^][^\]/\\\n[]*\])+/)`;
const SED_RANGE = String.raw`(?:${SED_ADDRESS}(?:,(?:${SED_ADDRESS}|\+\d+))?)?`;
const SED_SUBSTITUTION = ["/", "|", "#"]
  .map(
    (end) =>
      String.raw`s[${end}](?:[^${end}\\\n[]|\\[^\n]|\[[^\]${end}\\\n[^][^\]${end}\\\n[]*\])*[${end}](?:[^${end}\\\n]|\\[^\n])*[${end}][gpI\d]*`,
  )
  .join("|");
const SED_COMMAND = `${SED_RANGE} ?(?:[pdq=]|${SED_SUBSTITUTION})`;
/** Matches scripts that print, delete or replace lines. Other sed commands can read, write and run files. */
const SED_SCRIPT = new RegExp(`^${SED_COMMAND}(?:; *${SED_COMMAND})*;?$`);

const JQ_FLAGS = list("--raw-output --compact-output --slurp --sort-keys --exit-status --tab");
/** These words of jq read the environment or other files. After a dot they are only keys. */
const JQ_REACHES_OUT = /(?<![.\w])(env|ENV|import|include|modulemeta|get_search_list)\b|\.\.env\b/;

export const PROGRAMS = new Map<string, HarmlessUsage>([
  ["true", { operands: "text" }],
  ["false", { operands: "text" }],
  ["echo", { operands: "text", takesAnything: true }],
  // printf sets a variable if it is given -v, or %n in its format.
  ["printf", { operands: "text", refuses: /%[^a-zA-Z%]*[hjlLtz]*n/ }],
  ["seq", { switches: "w", operands: "text" }],
  ["command", { valued: "v", needsOneOf: ["-v"], maxOperands: 0 }],
  ["id", { switches: "Ggnu", operands: "text" }],
  ["hostname", { maxOperands: 0 }],
  ["realpath", {}],
  ["readlink", { switches: "ef" }],
  ["nl", { valued: "bnsvw" }],
  ["tac", {}],
  ["comm", { switches: "123" }],
  ["column", { switches: "t", valued: "s" }],
  ["md5sum", {}],
  ["sha256sum", {}],
  ["sed", { switches: "Enr", acceptsScript: (script) => SED_SCRIPT.test(script) }],
  ["jq", { switches: "CMRSacejnrs", long: JQ_FLAGS, acceptsScript: (script) => !JQ_REACHES_OUT.test(script) }],
  ["sleep", { operands: "text" }],
  ["which", { switches: "a", operands: "text" }],
  ["basename", { operands: "text" }],
  ["dirname", { operands: "text" }],
  ["tr", { switches: "cds", operands: "text" }],
  ["pwd", { switches: "LP", maxOperands: 0 }],
  ["whoami", { maxOperands: 0 }],
  ["nproc", { maxOperands: 0 }],
  ["uname", { switches: "amnrsv", maxOperands: 0 }],
  // date sets the clock if it is given any operand other than a format.
  ["date", { switches: "uR", operands: "text", refuses: /^(?!\+|-[uR]$)/ }],
  ["ls", { switches: "1AFRSadhilnprst" }],
  ["du", { switches: "achkms", valued: "d" }],
  ["df", { switches: "hik" }],
  ["stat", {}],
  ["cat", { switches: "Abnstv" }],
  ["head", { switches: "q", valued: "cn", takesCount: true }],
  ["tail", { switches: "q", valued: "cn", takesCount: true, refuses: /^\+\d*[a-z]*f/ }],
  ["wc", { switches: "clmw" }],
  ["cut", { switches: "s", valued: "bcdf" }],
  ["sort", { switches: "Vbfhnru", valued: "kt" }],
  // uniq writes to its second operand.
  ["uniq", { switches: "cdiu", maxOperands: 1 }],
  ["grep", { switches: "EFHILPabchilnoqsvwx", valued: "ABCem", long: ["--color="], acceptsScript: () => true }],
  // Given a folder, rg would print the keys in it.
  ["rg", { valued: "gt", long: list("--files --hidden"), needsOneOf: ["--files"] }],
]);

const SUMMARIES = list("--stat --numstat --shortstat --name-only --name-status");
const LOG_FLAGS = [
  ...list("--oneline --graph --decorate --all --reverse --no-merges --max-count= --author= --since= --until="),
  ...list("--grep= --format= --pretty= --date= --follow --first-parent --merges --no-decorate --no-color"),
];

/** The harmless forms of git's subcommands. None of them prints a file's contents. */
const GIT_FORMS = new Map<string, HarmlessUsage>([
  ["status", { switches: "bs", long: list("--short --branch --porcelain --porcelain= --untracked-files=") }],
  ["diff", { long: [...SUMMARIES, "--cached", "--staged"], needsOneOf: SUMMARIES }],
  // The refused placeholders run gpg.
  ["log", { valued: "n", takesCount: true, long: [...SUMMARIES, ...LOG_FLAGS], refuses: /%[-+ ]?G/ }],
  ["branch", { switches: "arv", long: list("--all --list --show-current --merged --no-merged"), maxOperands: 0 }],
  ["rev-parse", { long: list("--abbrev-ref --short --show-toplevel --verify --is-inside-work-tree") }],
  ["merge-base", { long: ["--is-ancestor"] }],
  ["rev-list", { long: list("--count --left-right --max-count=") }],
  ["describe", { long: list("--tags --always --abbrev=") }],
  ["tag", { switches: "l", long: list("--list --sort="), maxOperands: 0, refuses: /signature/ }],
  ["check-ignore", { switches: "qv", operands: "text" }],
  ["ls-files", { switches: "cdmo", long: list("--cached --modified --others --exclude-standard") }],
]);

const FIND_TESTS = new Set(list("-name -iname -path -ipath -type -maxdepth -mindepth -size -mtime -mmin -regex -perm"));
const FIND_SWITCHES = new Set(list("( ) ! -not -a -and -o -or -empty -prune -print"));

/** The paths that a command's words name, if its program and every flag are on the lists above. */
export function pathsNamed([program = "", ...args]: readonly string[]): string[] | undefined {
  if (program === "find") return findPaths(args);
  if (program === "test" || program === "[")
    return testPaths(program === "[" && args.at(-1) === "]" ? args.slice(0, -1) : args);
  if (program !== "git") return usagePaths(PROGRAMS.get(program), args);
  const { folder, rest } = gitOptions(args);
  const paths = usagePaths(GIT_FORMS.get(rest[0] ?? ""), rest.slice(1));
  if (folder === undefined || !paths) return paths;
  // The shell expands a glob in its own folder, and not in git's.
  if (args.some(isGlob)) return undefined;
  return [folder, ...paths.map((path) => (path.startsWith("/") ? path : `${folder}/${path}`))];
}

/** Takes `--no-pager` and one `-C DIR` off git's arguments. */
export function gitOptions(args: readonly string[]): { folder?: string; rest: readonly string[] } {
  const withoutPager = (list: readonly string[]): readonly string[] =>
    list[0] === "--no-pager" ? list.slice(1) : list;
  const rest = withoutPager(args);
  return rest[0] === "-C" && rest[1] ? { folder: rest[1], rest: withoutPager(rest.slice(2)) } : { rest };
}

function usagePaths(usage: HarmlessUsage | undefined, args: readonly string[]): string[] | undefined {
  if (usage?.takesAnything) return [];
  if (!usage || args.some((arg) => usage.refuses?.test(arg))) return undefined;
  const { switches = "", valued = "", long = [], needsOneOf, maxOperands, acceptsScript } = usage;
  const shortFlags = new RegExp(`^-([${switches}]*)(?:([${valued}])(.*))?$`, "s");
  const flags = new Set<string>();
  const operands: string[] = [];
  // Where flags end at the first operand, as on BSD, the value of a later flag is taken for a file.
  const lateValues: string[] = [];
  const rest = args.toReversed();
  for (let arg = rest.pop(); arg !== undefined; arg = rest.pop()) {
    if (arg === "--") operands.push(...rest.splice(0).reverse());
    else if (!/^-./s.test(arg)) operands.push(arg);
    else if (long.includes(arg.replace(/=.*/s, "="))) flags.add(arg);
    else if (!(usage.takesCount && /^-\d+$/.test(arg))) {
      const [isListed, letters, valuedLetter = "", attached] = shortFlags.exec(arg) ?? [];
      if (!isListed) return undefined;
      for (const letter of letters + valuedLetter) flags.add(`-${letter}`);
      const value = attached === "" ? rest.pop() : undefined;
      if (value !== undefined && operands.length > 0) lateValues.push(value);
    }
  }

  if (needsOneOf && !needsOneOf.some((flag) => flags.has(flag))) return undefined;
  if (maxOperands !== undefined && (operands.some(isGlob) || operands.length > maxOperands)) return undefined;
  if (acceptsScript && !acceptsScript(operands[0] ?? "")) return undefined;
  if (usage.operands === "text") return [];
  const paths = operands.slice(acceptsScript && !flags.has("-e") ? 1 : 0);
  return lateValues.some(isGlob) ? undefined : [...paths, ...lateValues].filter((path) => path !== "-");
}

function findPaths(args: readonly string[]): string[] | undefined {
  const first = args.findIndex((arg) => /^[-(!]/.test(arg));
  const expression = first < 0 ? [] : args.slice(first);
  for (let index = 0; index < expression.length; index++) {
    const word = expression[index] ?? "";
    if (FIND_TESTS.has(word)) index++;
    else if (!FIND_SWITCHES.has(word)) return undefined;
  }
  return args.slice(0, args.length - expression.length);
}

/** Accepts only the tests of a file's type and mode. They reveal no contents, so they may even name a secret. */
function testPaths(args: readonly string[]): string[] | undefined {
  const [flag = "", path, ...rest] = args[0] === "!" ? args.slice(1) : args;
  return /^-[defLrswx]$/.test(flag) && path !== undefined && rest.length === 0 ? [] : undefined;
}
