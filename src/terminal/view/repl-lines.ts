import type { AgentStatus } from "../../contract/agent.ts";
import type { Mode } from "../../contract/gate.ts";
import { formatCost } from "../../contract/usage.ts";
import { type CommandInfo, usageOf } from "../input/completion.ts";
import { callsPerReply, formatCount } from "../text/format.ts";
import { hang, pack, paragraphs } from "../text/layout.ts";
import { dim, type Line, type Span, span, widthOf } from "../text/line.ts";

const MODE_LABELS: Record<Mode, Span> = {
  ask: dim("ask first"),
  "accept-edits": span("accept edits", "warn"),
  "read-only": span("read-only", "accent"),
};

/** Model, mode, context used, cost, calls per reply and jobs. A narrow window gets more lines, not fewer facts. */
export function statusBar(
  { model, effort, fast, mode, approvesAll, strategy, parallel, contextWindow, totals, runningJobs }: AgentStatus,
  width: number,
): Line[] {
  const used = Math.ceil((100 * totals.contextTokens) / contextWindow);
  const cost = totals.usage.cost_usd;
  const average = callsPerReply(totals);
  const items = [
    [dim(effort ? `${model} (${effort})` : model), ...(fast ? [span(" fast", "warn")] : [])],
    [approvesAll && mode !== "read-only" ? span("approve all", "warn") : MODE_LABELS[mode]],
    ...(parallel && strategy === "auto" ? [] : [[dim(parallel ? strategy : "parallel off")]]),
    [span(`${used}% context`, used >= 80 ? "warn" : "dim")],
    [dim(cost === null ? "cost unknown" : formatCost(cost))],
    [dim(`${average?.toFixed(1) ?? "-"} calls/reply`)],
  ];
  if (runningJobs > 0) items.push([span(`${formatCount(runningJobs, "job")} running`, "warn")]);
  return pack(items, width);
}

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
