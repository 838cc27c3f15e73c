/** The forms in which a program is known to change nothing, start nothing, and read only the files that it is given. */
export interface Usage {
  /** One-letter flags without a value, and with one. A value is never a path. */
  readonly switches?: string;
  readonly valued?: string;
  /** One that takes a value ends in `=`, and is accepted only in that spelling. */
  readonly long?: readonly string[];
  /** As in `head -20`. */
  readonly takesCount?: boolean;
  /** Paths, unless this says otherwise. */
  readonly operands?: "text" | "pattern, then paths";
  /** Its first operand is a program in a language of its own, which this has to accept. */
  readonly acceptsScript?: (script: string) => boolean;
  /** It has no flag that matters, so `echo ---` is as harmless as `echo a`. */
  readonly takesAnything?: boolean;
  readonly mostOperands?: number;
  readonly needsOneOf?: readonly string[];
  readonly refuses?: RegExp;
}

const words = (text: string): string[] => text.split(" ");

const SED_ADDRESS = String.raw`(?:\d+|\$|/(?:[^/\\\n[]|\\[^\n]|\[[^\]/\\\n[^][^\]/\\\n[]*\])+/)`;
const SED_RANGE = String.raw`(?:${SED_ADDRESS}(?:,(?:${SED_ADDRESS}|\+\d+))?)?`;
const SED_SUBSTITUTION = ["/", "|", "#"]
  .map(
    (end) =>
      String.raw`s[${end}](?:[^${end}\\\n[]|\\[^\n]|\[[^\]${end}\\\n[^][^\]${end}\\\n[]*\])*[${end}](?:[^${end}\\\n]|\\[^\n])*[${end}][gpI\d]*`,
  )
  .join("|");
const SED_COMMAND = `${SED_RANGE} ?(?:[pdq=]|${SED_SUBSTITUTION})`;
/** Printing, deleting and replacing lines. Other commands and flags of sed read, write and run things. */
const SED_SCRIPT = new RegExp(`^${SED_COMMAND}(?:; *${SED_COMMAND})*;?$`);

/** These words of jq read the environment or other files. After a dot they are only keys. */
const JQ_REACHES_OUT = /(?<![.\w])(env|ENV|import|include|modulemeta|get_search_list)\b|\.\.env\b/;

export const PROGRAMS = new Map<string, Usage>([
  ["true", { operands: "text" }],
  ["false", { operands: "text" }],
  ["echo", { operands: "text", takesAnything: true }],
  // With -v, or %n in its format, it sets a variable.
  ["printf", { operands: "text", refuses: /%[^a-zA-Z%]*[hjlLtz]*n/ }],
  ["seq", { switches: "w", operands: "text" }],
  ["command", { valued: "v", needsOneOf: ["-v"], mostOperands: 0 }],
  ["id", { switches: "Ggnu", operands: "text" }],
  ["hostname", { mostOperands: 0 }],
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
      long: words("--raw-output --compact-output --slurp --sort-keys --exit-status --tab"),
      operands: "pattern, then paths",
      acceptsScript: (script) => !JQ_REACHES_OUT.test(script),
    },
  ],
  ["sleep", { operands: "text" }],
  ["which", { switches: "a", operands: "text" }],
  ["basename", { operands: "text" }],
  ["dirname", { operands: "text" }],
  ["tr", { switches: "cds", operands: "text" }],
  ["pwd", { switches: "LP", mostOperands: 0 }],
  ["whoami", { mostOperands: 0 }],
  ["nproc", { mostOperands: 0 }],
  ["uname", { switches: "amnrsv", mostOperands: 0 }],
  // Any operand but a format sets the clock.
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
  // A second operand is its output.
  ["uniq", { switches: "cdiu", mostOperands: 1 }],
  ["grep", { switches: "EFHILPabchilnoqsvwx", valued: "ABCem", long: ["--color="], operands: "pattern, then paths" }],
  // Given a folder, rg would print the keys in it.
  ["rg", { valued: "gt", long: words("--files --hidden"), needsOneOf: ["--files"] }],
]);

const SUMMARIES = words("--stat --numstat --shortstat --name-only --name-status");

/** None of these prints a file's contents. */
export const GIT_FORMS = new Map<string, Usage>([
  ["status", { switches: "bs", long: words("--short --branch --porcelain --porcelain= --untracked-files=") }],
  ["diff", { long: [...SUMMARIES, "--cached", "--staged"], needsOneOf: SUMMARIES }],
  [
    "log",
    {
      valued: "n",
      takesCount: true,
      long: [
        ...SUMMARIES,
        ...words("--oneline --graph --decorate --all --reverse --no-merges --max-count= --author= --since= --until="),
        ...words("--grep= --format= --pretty= --date= --follow --first-parent --merges --no-decorate --no-color"),
      ],
      // These placeholders run gpg.
      refuses: /%[-+ ]?G/,
    },
  ],
  ["branch", { switches: "arv", long: words("--all --list --show-current --merged --no-merged"), mostOperands: 0 }],
  ["rev-parse", { long: words("--abbrev-ref --short --show-toplevel --verify --is-inside-work-tree") }],
  ["merge-base", { long: ["--is-ancestor"] }],
  ["rev-list", { long: words("--count --left-right --max-count=") }],
  ["describe", { long: words("--tags --always --abbrev=") }],
  ["tag", { switches: "l", long: words("--list --sort="), mostOperands: 0, refuses: /signature/ }],
  ["check-ignore", { switches: "qv", operands: "text" }],
  ["ls-files", { switches: "cdmo", long: words("--cached --modified --others --exclude-standard") }],
]);

export const FIND_TESTS = new Set(
  words("-name -iname -path -ipath -type -maxdepth -mindepth -size -mtime -mmin -regex -perm"),
);
export const FIND_SWITCHES = new Set(words("( ) ! -not -a -and -o -or -empty -prune -print"));
