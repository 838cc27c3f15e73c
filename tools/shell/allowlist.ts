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
  readonly mostOperands?: number;
  readonly needsOneOf?: readonly string[];
  readonly refuses?: RegExp;
}

const words = (text: string): string[] => text.split(" ");

export const PROGRAMS = new Map<string, Usage>([
  ["true", { operands: "text" }],
  ["echo", { switches: "neE", operands: "text" }],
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
  ["ls", { switches: "1AFRSadhilrst" }],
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
  ["grep", { switches: "EFHLchilnoqsvwx", valued: "ABCem", operands: "pattern, then paths" }],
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
        ...words("--grep= --format= --pretty= --date="),
      ],
      // These placeholders run gpg.
      refuses: /%[-+ ]?G/,
    },
  ],
  ["branch", { switches: "arv", long: words("--all --list --show-current"), mostOperands: 0 }],
  ["rev-parse", { long: words("--abbrev-ref --short --show-toplevel --verify --is-inside-work-tree") }],
  ["ls-files", { switches: "cdmo", long: words("--cached --modified --others --exclude-standard") }],
]);

export const FIND_TESTS = new Set(words("-name -iname -path -ipath -type -maxdepth -mindepth -size -mtime -mmin"));
export const FIND_SWITCHES = new Set(words("( ) ! -not -a -and -o -or -empty -prune -print"));
