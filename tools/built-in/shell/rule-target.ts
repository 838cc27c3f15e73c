import { relative, resolve } from "node:path";
import { shellQuoted } from "../../../src/contract/text.ts";
import { exactPattern, type RuleTarget } from "../../../src/contract/tool.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import type { ProtectedPaths } from "../../../src/workspace/protected-paths.ts";
import { leavesWorkspace, targetsOfCd } from "./folders.ts";
import { readsOf } from "./harmless.ts";
import { hazardsOf } from "./hazards.ts";
import { type CommandLine, evidentCommands, possibleCommands, type SimpleCommand, withoutTimeout } from "./parse.ts";

/** Splits a line into the texts that rules such as `shell(npm test*)` are matched against, one for each command. */
export function ruleTarget(line: CommandLine, protectedPaths: ProtectedPaths): RuleTarget {
  const deniable = line.commands.flatMap((it) => [ruleTextOf(it), ...possibleCommands(it).flatMap(bareTextsOf)]);
  const deny = [line.source.trim(), ...deniable];
  if (!line.isPlain) return { deny, suggest: [] };

  const needed = line.commands.filter(needsRule);
  const hazards = new Map<string, string[]>();
  for (const command of needed) {
    // The same words may stand twice in a line, in different folders.
    const text = ruleTextOf(command);
    const own = evidentCommands(command).flatMap((it) => hazardsOf(it, protectedPaths));
    hazards.set(text, [...new Set([...(hazards.get(text) ?? []), ...own])]);
  }
  return {
    allow: needed.map(ruleTextOf),
    shorter: Object.fromEntries(needed.map((command) => [ruleTextOf(command), ruleTextOf(withoutTimeout(command))])),
    hazards,
    deny,
    suggest: needed.map((command) => suggestedPattern(withoutTimeout(command), hazards.get(ruleTextOf(command)))),
  };
}

/** Neither a `cd` within the workspace nor the `tail -20` after an allowed command needs a rule of its own. */
function needsRule(command: SimpleCommand): boolean {
  if (command.words[0] === "cd") return targetsOfCd(command)?.some((it) => leavesWorkspace(it, command)) ?? true;
  const reads = readsOf({ ...command, folders: [command.workspace] });
  return reads?.length !== 0 || command.args.some(({ pattern }) => pattern);
}

const CHECKERS =
  "vitest|jest|mocha|eslint|prettier|tsc|biome (?:check|lint|format|ci)|playwright test|pytest|ruff (?:check|format)|mypy|pyright|black|isort|flake8|unittest";
const SCRIPTS = String.raw`(?:test|lint|build|check|format|typecheck)(?::[\w:.-]+)?`;

/**
 * The starts of commands that say what will happen, whatever follows apart from hazards. A start must leave open neither
 * the program, as `npx *` would, nor what it does, as `./deploy.sh *` would.
 */
const KNOWN_STARTS = new RegExp(
  `^(?:${[
    "git (?:add|commit|push|pull|fetch|checkout -b|checkout|switch|restore --staged|stash|merge|cherry-pick|revert|tag|branch|mv|diff|log|show|blame|status)",
    `(?:npm|pnpm|yarn|bun) (?:test|run ${SCRIPTS}|ci|view|audit|outdated)`,
    `(?:pnpm|yarn) ${SCRIPTS}`,
    "cargo (?:test|build|check|clippy|fmt|doc)",
    "go (?:test|build|vet|fmt|mod tidy|mod download)",
    "dotnet (?:test|format)",
    String.raw`(?:(?:npx|pnpm exec|pnpm|yarn|bunx|uv run|poetry run|python[\d.]* -m) )?(?:${CHECKERS})`,
    "gh (?:pr|issue|run|release|repo) (?:view|list|status|diff|checks|watch)",
    "gh (?:pr|issue) (?:create|edit|comment)",
    "docker (?:compose )?(?:ps|logs|images|inspect)",
    "kubectl (?:get|describe|logs)",
    "gofmt|mkdir|ps|lsof|pgrep",
  ].join("|")})(?: (?:--check|--write|--fix|-w))?(?= |$)`,
);
/** These flags make a command do less, so a rule that left one out would cover more than was shown. */
const ONLY_LOOKS = /^(--(check|diff|dry-run|verify-no-changes|list|collect-only|noEmit|ff-only).*|-[lnc]|list|show)$/;

/** The pattern that "always allow" offers: a well-known start with a wildcard, or else the command's exact words. */
function suggestedPattern(command: SimpleCommand, hazards: readonly string[] = []): string {
  const text = ruleTextOf({ ...command, assignments: [] });
  const start = KNOWN_STARTS.exec(text)?.[0] ?? "";
  const onlyReads =
    /^(git (diff|log|show|blame|status)|gh \w+ (?!create|edit|comment)|docker|kubectl|ps|lsof|pgrep)/.test(start);
  const restraints = onlyReads ? [] : command.args.map(({ typed }) => typed).filter((word) => ONLY_LOOKS.test(word));
  const isWide = start !== "" && [...hazards, ...restraints].every((word) => start.split(" ").includes(word));
  return exactPattern([...command.assignments, isWide ? start : text].join(" ")) + (isWide ? " *" : "");
}

/** A here-document counts as a last argument, so only a rule that ends in a wildcard, or quotes it, covers it. */
export function ruleTextOf({ assignments, args, documents }: SimpleCommand): string {
  const hereStrings = documents.map((text) => `<<< ${shellQuoted(text)}`);
  return [...assignments, ...args.map(({ typed }) => typed), ...hereStrings].join(" ");
}

/** The command without quotes, the program's folder or git's own options, so that those cannot evade a deny rule. */
function bareTextsOf({ program, words: [path = ""], texts, gitTexts, folders = [] }: SimpleCommand): string[] {
  // A script's path is also spelt from the project's root, so that a rule for `./deploy.sh` denies `../deploy.sh`.
  const paths = path.includes("/") ? folders.map((it) => relative(projectRoot(it), resolve(it, path))) : [];
  const spellings = paths.flatMap((it) => [it, `./${it}`]).map((it) => [it, ...texts].join(" "));
  return [[program, ...(program === "git" ? gitTexts : texts)].join(" "), ...spellings];
}
