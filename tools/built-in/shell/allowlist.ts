/** The flags and operands with which a program changes nothing, starts nothing and reads only the files it is given. */
export interface HarmlessUsage {
  /** `switches` lists the one-letter flags that take no value, and `valued` those that take one, never a path. */
  readonly switches?: string;
  readonly valued?: string;
  /** Long flags. A flag that takes a value ends in `=` here, and is accepted only in that spelling. */
  readonly long?: readonly string[];
  /** The program accepts a number as a flag, as in `head -20`. */
  readonly takesCount?: boolean;
  /** What the operands are. By default they are paths. */
  readonly operands?: "text" | "pattern, then paths";
  /** Judges the first operand, if that is a script in the program's own language. */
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
  ["sed", { switches: "Enr", operands: "pattern, then paths", acceptsScript: (script) => SED_SCRIPT.test(script) }],
  [
    "jq",
    {
      switches: "CMRSacejnrs",
      long: list("--raw-output --compact-output --slurp --sort-keys --exit-status --tab"),
      operands: "pattern, then paths",
      acceptsScript: (script) => !JQ_REACHES_OUT.test(script),
    },
  ],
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
  ["grep", { switches: "EFHILPabchilnoqsvwx", valued: "ABCem", long: ["--color="], operands: "pattern, then paths" }],
  // Given a folder, rg would print the keys in it.
  ["rg", { valued: "gt", long: list("--files --hidden"), needsOneOf: ["--files"] }],
]);

const SUMMARIES = list("--stat --numstat --shortstat --name-only --name-status");

/** The harmless forms of git's subcommands. None of them prints a file's contents. */
export const GIT_FORMS = new Map<string, HarmlessUsage>([
  ["status", { switches: "bs", long: list("--short --branch --porcelain --porcelain= --untracked-files=") }],
  ["diff", { long: [...SUMMARIES, "--cached", "--staged"], needsOneOf: SUMMARIES }],
  [
    "log",
    {
      valued: "n",
      takesCount: true,
      long: [
        ...SUMMARIES,
        ...list("--oneline --graph --decorate --all --reverse --no-merges --max-count= --author= --since= --until="),
        ...list("--grep= --format= --pretty= --date= --follow --first-parent --merges --no-decorate --no-color"),
      ],
      // These placeholders run gpg.
      refuses: /%[-+ ]?G/,
    },
  ],
  ["branch", { switches: "arv", long: list("--all --list --show-current --merged --no-merged"), maxOperands: 0 }],
  ["rev-parse", { long: list("--abbrev-ref --short --show-toplevel --verify --is-inside-work-tree") }],
  ["merge-base", { long: ["--is-ancestor"] }],
  ["rev-list", { long: list("--count --left-right --max-count=") }],
  ["describe", { long: list("--tags --always --abbrev=") }],
  ["tag", { switches: "l", long: list("--list --sort="), maxOperands: 0, refuses: /signature/ }],
  ["check-ignore", { switches: "qv", operands: "text" }],
  ["ls-files", { switches: "cdmo", long: list("--cached --modified --others --exclude-standard") }],
]);

export const FIND_TESTS = new Set(
  list("-name -iname -path -ipath -type -maxdepth -mindepth -size -mtime -mmin -regex -perm"),
);
export const FIND_SWITCHES = new Set(list("( ) ! -not -a -and -o -or -empty -prune -print"));
