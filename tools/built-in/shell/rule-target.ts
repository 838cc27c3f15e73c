import { relative, resolve } from "node:path";
import type { Mention, RuleTarget } from "../../../src/contract/tool.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import { shellQuoted } from "../../process/quiet-git.ts";
import { type Folders, targetsOfCd } from "./folders.ts";
import { readsOf } from "./harmless.ts";
import { mentionsIn, mentionsOf } from "./mentions.ts";
import { argumentTexts, fromGitSubcommand, type Line, programOf, type SimpleCommand } from "./parse.ts";
import { hasOpenEndedFlag, suggestedPattern } from "./suggest-rule.ts";
import { evidentCommands, possibleCommands, withoutTimeout } from "./unwrap.ts";

/** A line, with the folders in which its commands may run. */
export interface PlacedLine {
  readonly line: Line;
  readonly workspace: string;
  readonly foldersOf: (command: SimpleCommand) => Folders;
}

/** How rules such as `shell(npm test*)` see a line: as its commands, each on its own. */
export function ruleTarget({ line, workspace, foldersOf }: PlacedLine): RuleTarget {
  const deny = [
    line.source.trim(),
    ...line.commands.flatMap((command) => [
      textOf(command),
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
    allow: needed.map(textOf),
    shorter: Object.fromEntries(needed.map((command) => [textOf(command), textOf(withoutTimeout(command))])),
    exactOnly: needed.filter((_, index) => untimed[index] && hasRiskyFlag(untimed[index])).map(textOf),
    deny,
    suggest: untimed.map((command) => suggestedPattern(command.assignments, textOf({ ...command, assignments: [] }))),
  };
}

/**
 * The words of a line that may name files, each with the command that it stands in.
 * For rules the guess is `generous`. For the sandbox it is not, since a glob that merely meets a secret finds it hidden there.
 */
export function mentionsInLine(
  { line, workspace, foldersOf }: PlacedLine,
  { generous }: { generous: boolean },
): Mention[] {
  const place = { workspace, expandsGlobs: generous };
  const anywhere = [...new Set(line.commands.flatMap((command) => foldersOf(command) ?? workspace))];
  return [
    ...line.inputs.flatMap((input) =>
      mentionsOf(input, true, { ...place, folders: anywhere }).map(({ path }) => ({ path })),
    ),
    ...line.commands.flatMap((command) => {
      const commands = generous ? possibleCommands(command) : evidentCommands(command);
      const mentions = commands.flatMap((it) => mentionsIn(it, { ...place, folders: foldersOf(command) }));
      const by = textOf(command);
      return mentions.map((mention) => ({ ...mention, by }));
    }),
  ];
}

const hasRiskyFlag = (command: SimpleCommand): boolean => hasOpenEndedFlag(programOf(command), argumentTexts(command));

/** A here-document counts as a last argument, so only a rule that ends in a wildcard, or quotes it, covers it. */
function textOf({ assignments, args, documents }: SimpleCommand): string {
  return [
    ...assignments,
    ...args.map(({ typed }) => typed),
    ...documents.map((text) => `<<< ${shellQuoted(text)}`),
  ].join(" ");
}

/** Neither quotes, a full path nor git's own options get a command past a rule that denies it. */
function bareText(command: SimpleCommand): string {
  const [program, args] = [programOf(command), argumentTexts(command)];
  return [program, ...(program === "git" ? fromGitSubcommand(args) : args)].join(" ");
}

/** Nor does starting a script from another folder: `../ops/deploy.sh` is `./ops/deploy.sh` to the project's rules. */
function fromProjectRoot(command: SimpleCommand, folders: Folders = []): string[] {
  const [program] = command.words;
  if (!program?.includes("/")) return [];
  return folders.flatMap((folder) => {
    const path = relative(projectRoot(folder), resolve(folder, program));
    return [path, `./${path}`].map((spelling) => [spelling, ...argumentTexts(command)].join(" "));
  });
}
