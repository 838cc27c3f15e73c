import { relative, resolve } from "node:path";
import { shellQuoted } from "../../../src/contract/shell-quoted.ts";
import type { Mention, RuleTarget } from "../../../src/contract/tool.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import { type Folders, targetsOfCd } from "./folders.ts";
import { readsOf } from "./harmless.ts";
import { mentionsIn, mentionsOf } from "./mentions.ts";
import { argumentTexts, type CommandLine, gitArguments, programOf, type SimpleCommand } from "./parse.ts";
import { hasOpenEndedFlag, suggestedPattern } from "./suggest-rule.ts";
import { evidentCommands, possibleCommands, withoutTimeout } from "./unwrap.ts";

/** A line, with the folders in which its commands may run. */
export interface LocatedLine {
  readonly line: CommandLine;
  readonly workspace: string;
  readonly foldersOf: (command: SimpleCommand) => Folders;
}

/** Splits a line into the texts that rules such as `shell(npm test*)` are matched against, one for each command. */
export function ruleTarget({ line, workspace, foldersOf }: LocatedLine): RuleTarget {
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
  const untimed = needed.map(withoutTimeout);
  return {
    allow: needed.map(ruleTextOf),
    shorter: Object.fromEntries(needed.map((command) => [ruleTextOf(command), ruleTextOf(withoutTimeout(command))])),
    exactOnly: needed.filter((_, index) => untimed[index] && hasRiskyFlag(untimed[index])).map(ruleTextOf),
    deny,
    suggest: untimed.map((command) =>
      suggestedPattern(command.assignments, ruleTextOf({ ...command, assignments: [] })),
    ),
  };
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

const hasRiskyFlag = (command: SimpleCommand): boolean => hasOpenEndedFlag(programOf(command), argumentTexts(command));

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
