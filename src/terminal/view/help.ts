import type { AgentStatus } from "../../contract/agent.ts";
import { type CommandInfo, usageOf } from "../input/completion.ts";
import { widthOf } from "../text/cells.ts";
import { type Line, paragraphs, span } from "../text/line.ts";
import { hang, wrapWords } from "../text/wrap.ts";

type Pair = readonly [name: string, meaning: string];

const KEYS: readonly Pair[] = [
  ["@path", 'Attach a file or an image; @"a b.md" if it has spaces'],
  ["!command", "Run a shell command yourself; the model gets its output"],
  ["Enter", "Send; queued while the agent works"],
  ["Shift+Enter", "New line; also Alt+Enter, Ctrl-J, or \\ then Enter"],
  ["Tab", "Complete a command or a file path"],
  ["Shift+Tab", "Change the mode: ask, accept edits, read-only"],
  ["↑ ↓ Ctrl-R", "Earlier prompts; search them"],
  ["Ctrl-G", "Edit the draft in $VISUAL or $EDITOR"],
  ["Ctrl-O", "A call's full input and output"],
  ["Esc", "Interrupt the turn"],
  ["Ctrl-C", "Interrupt, else clear the draft, else exit on the second press"],
];

export function helpLines(commands: readonly CommandInfo[], width: number): Line[] {
  const named = commands.map((command): Pair => [usageOf(command), command.description]);
  const column = Math.max(...[...named, ...KEYS].map(([name]) => widthOf(name))) + 2;
  const list = (pairs: readonly Pair[]): Line[] =>
    pairs.flatMap(([name, meaning]) =>
      column > width / 2.5
        ? [[span(name, "accent")], ...hang(span("  "), [[span(meaning)]], width)]
        : hang(span(name.padEnd(column), "accent"), [[span(meaning)]], width),
    );
  return paragraphs([list(named), list(KEYS)]);
}

export function bannerLines({ root }: AgentStatus, width: number): Line[] {
  return wrapWords([span("parallel-agent", "bold", "accent"), span(`  ${root}`, "dim")], width);
}
