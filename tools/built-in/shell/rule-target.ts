import { relative, resolve } from "node:path";
import { shellQuoted } from "../../../src/contract/text.ts";
import { exactPattern, type Mention, type RuleTarget } from "../../../src/contract/tool.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import { type Folders, targetsOfCd } from "./folders.ts";
import { readsOf } from "./harmless.ts";
import { hazardsOf } from "./hazards.ts";
import { mentionsIn, mentionsOf } from "./mentions.ts";
import {
  argumentTexts,
  type CommandLine,
  evidentCommands,
  gitArguments,
  possibleCommands,
  programOf,
  type SimpleCommand,
  withoutTimeout,
} from "./parse.ts";
import type { ShellSetup } from "./shell.ts";

/** A line, with the folders in which its commands may run. */
export interface LocatedLine {
  readonly line: CommandLine;
  readonly workspace: string;
  readonly foldersOf: (command: SimpleCommand) => Folders;
}

/** Splits a line into the texts that rules such as `shell(npm test*)` are matched against, one for each command. */
export function ruleTarget({ line, workspace, foldersOf }: LocatedLine, setup: ShellSetup): RuleTarget {
  const deny = [
    line.source.trim(),
    ...line.commands.flatMap((command) => [
      ruleTextOf(command),
      ...possibleCommands(command).flatMap((it) => [bareText(it), ...fromProjectRoot(it, foldersOf(command))]),
    ]),
  ];
  if (!line.isPlain) return { deny, suggest: [] };

  const isInWorkspace = (folder: string): boolean => isWithin(workspace, identify(workspace, folder).real);
  // Neither a `cd` within the workspace nor the `tail -20` after an allowed command needs a rule of its own.
  const needsRule = (command: SimpleCommand): boolean =>
    command.words[0] === "cd"
      ? !targetsOfCd(command, foldersOf(command))?.every(isInWorkspace)
      : readsOf(command, [workspace], workspace)?.length !== 0 || command.args.some(({ pattern }) => pattern);
  const needed = line.commands.filter(needsRule);
  const hazards = new Map<string, string[]>();
  for (const command of needed) {
    // The same words may stand twice in a line, in different folders.
    const text = ruleTextOf(command);
    hazards.set(text, [...(hazards.get(text) ?? []), ...hazardsOf(command, foldersOf(command), setup)]);
  }
  return {
    allow: needed.map(ruleTextOf),
    shorter: Object.fromEntries(needed.map((command) => [ruleTextOf(command), ruleTextOf(withoutTimeout(command))])),
    hazards,
    deny,
    suggest: needed.map((command) => suggestedPattern(withoutTimeout(command), hazards.get(ruleTextOf(command)))),
  };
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

/**
 * Lists the words of a line that may name files, each with its command. Rules need a `generous` guess, which expands
 * globs. The sandbox does not, because a secret that a glob happens to match is hidden there anyway.
 */
export function mentionsInLine(
  { line, workspace, foldersOf }: LocatedLine,
  { generous }: { generous: boolean },
): Mention[] {
  const scope = { workspace, expandsGlobs: generous };
  const anywhere = [...new Set(line.commands.flatMap((command) => foldersOf(command) ?? workspace))];
  return [
    ...line.inputs.flatMap((input) =>
      mentionsOf(input, true, { ...scope, folders: anywhere }).map(({ path }) => ({ path })),
    ),
    ...line.commands.flatMap((command) => {
      const commands = generous ? possibleCommands(command) : evidentCommands(command);
      const mentions = commands.flatMap((it) => mentionsIn(it, { ...scope, folders: foldersOf(command) }));
      const by = ruleTextOf(command);
      return mentions.map((mention) => ({ ...mention, by }));
    }),
  ];
}

/** A here-document counts as a last argument, so only a rule that ends in a wildcard, or quotes it, covers it. */
function ruleTextOf({ assignments, args, documents }: SimpleCommand): string {
  return [
    ...assignments,
    ...args.map(({ typed }) => typed),
    ...documents.map((text) => `<<< ${shellQuoted(text)}`),
  ].join(" ");
}

/** The command without quotes, the program's folder or git's own options, so that those cannot evade a deny rule. */
function bareText(command: SimpleCommand): string {
  const [program, args] = [programOf(command), argumentTexts(command)];
  return [program, ...(program === "git" ? gitArguments(command) : args)].join(" ");
}

/** Spells a script's path from the project's root, so that a rule for `./deploy.sh` also denies `../deploy.sh`. */
function fromProjectRoot(command: SimpleCommand, folders: Folders = []): string[] {
  const [program] = command.words;
  if (!program?.includes("/")) return [];
  return folders.flatMap((folder) => {
    const path = relative(projectRoot(folder), resolve(folder, program));
    return [path, `./${path}`].map((spelling) => [spelling, ...argumentTexts(command)].join(" "));
  });
}
