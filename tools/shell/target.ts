import { exactPattern, type RuleTarget } from "../../src/contract/tool.ts";
import { readsOf } from "./harmless.ts";
import { mentionsIn } from "./mentions.ts";
import { changesFolder, fromGitSubcommand, type Line, programOf, type SimpleCommand, unwrapped } from "./parse.ts";

/** How rules such as `shell(npm test*)` see a line: as its commands, each on its own. */
export function ruleTarget(line: Line): RuleTarget {
  const parts = line.commands.map((command) => ({
    by: textOf(command),
    runs: unwrapped({ ...line, commands: [command] }).commands,
  }));
  const commands = parts.flatMap(({ runs }) => runs);
  const deny = [line.source.trim(), ...parts.map(({ by }) => by), ...commands.map(bareText)];
  const moves = changesFolder({ ...line, commands });
  const mentions = [
    ...line.inputs.flatMap((path) => (path ? { path } : [])),
    ...parts.flatMap(({ by, runs }) => runs.flatMap((it) => mentionsIn(it, moves)).map((it) => ({ ...it, by }))),
  ];
  if (!line.isPlain) return { deny, suggest: [], mentions };
  // The `tail -20` after an allowed command needs no rule of its own.
  const needed = line.commands.filter((command) => readsOf(command)?.length !== 0);
  return { allow: needed.map(textOf), deny, suggest: needed.map(suggestion), mentions };
}

const textOf = ({ assignments, typed }: SimpleCommand): string => [...assignments, ...typed].join(" ");

/** Neither quotes, a full path nor git's own options get a command past a rule that denies it. */
function bareText(command: SimpleCommand): string {
  const program = programOf(command);
  const args = command.words.map((word, index) => word ?? command.typed[index] ?? "").slice(1);
  return [program, ...(program === "git" ? fromGitSubcommand(args) : args)].join(" ");
}

// Only where the first words say what will happen do we offer to allow any further arguments.
const TASK =
  /^((npm|pnpm|yarn|bun) (test|run [\w:.-]+)|(cargo|go) (test|build|check|vet|clippy)|git (add|commit)|pytest)(?= |$)/;

function suggestion(command: SimpleCommand): string {
  const text = textOf(command);
  const task = TASK.exec(text)?.[0];
  return task ? `${task} *` : exactPattern(text);
}
