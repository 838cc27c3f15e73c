import { exactPattern } from "../../../src/contract/tool.ts";

const TOOLS =
  "vitest|jest|mocha|eslint|prettier|tsc|biome|playwright test|pytest|ruff|mypy|pyright|black|isort|flake8|unittest";
const SCRIPT = String.raw`[\w./-]+\.(?:sh|bash|py|[cm]?[jt]s|rb|pl)`;

/**
 * Command prefixes that determine what will run, whatever arguments follow. A prefix must never leave the choice of
 * program open, as `bash *`, `npx *`, `git *` and `make *` would.
 */
const SAFE_PREFIXES = new RegExp(
  `^(?:${[
    "git (?:add|commit|push|pull|fetch|checkout|switch|restore|stash|merge|cherry-pick|revert|tag|branch|mv|diff|log|show|blame|status)",
    String.raw`(?:npm|pnpm|yarn|bun) (?:test|run \w[\w:.-]*|ci|view|audit|outdated)`,
    "(?:pnpm|yarn) (?:build|lint|format|typecheck)",
    "cargo (?:test|build|check|clippy|fmt|doc)",
    "go (?:test|build|vet|fmt|mod tidy|mod download)",
    "dotnet (?:test|format)",
    String.raw`(?:(?:npx|pnpm exec|pnpm|yarn|bunx|uv run|poetry run|python[\d.]* -m) )?(?:${TOOLS})`,
    String.raw`(?:(?:bash|sh|node|python[\d.]*|ruby|perl) (?!-)|\.\.?/)${SCRIPT}`,
    "gh (?:pr|issue|run|release|repo) (?:view|list|status|diff|checks|watch|create|edit|comment)",
    "docker (?:compose )?(?:ps|logs|images|inspect)",
    "kubectl (?:get|describe|logs)",
    "gofmt|mkdir|ps|lsof|pgrep",
  ].join("|")})(?= |$)`,
);

/** Flags that make a well-known command run any program or write any file. Git also accepts them abbreviated. */
const OPEN_ENDED_FLAGS = new Map([
  ["git", /^--(upl|rece|exe|config-env|open-files|output(=|$))/],
  ["go", /^--?(exec|toolexec|vettool|ldflags)(=|$)/],
  ["cargo", /^--config(=|$)/],
  ["npm", /^--(script-shell|node-options|userconfig|globalconfig)(=|$)/],
  ["kubectl", /^--kubeconfig(=|$)/],
]);

/** Whether a command has a flag that no rule with a wildcard was meant to cover. */
export function hasOpenEndedFlag(program: string, args: readonly string[]): boolean {
  return args.some((arg) => OPEN_ENDED_FLAGS.get(program)?.test(arg));
}

/** The pattern that "always allow" offers for a command, given as its assignments and its words as they were typed. */
export function suggestedPattern(assignments: readonly string[], text: string): string {
  const prefix = SAFE_PREFIXES.exec(text)?.[0];
  return exactPattern([...assignments, prefix ?? text].join(" ")) + (prefix ? " *" : "");
}
