import type { Confirmation } from "../../contract/agent.ts";
import { formatCount } from "../text/format.ts";
import { clip, indent, keyHints, pack, paragraphs, wrapCells, wrapWords } from "../text/layout.ts";
import { DASHED_BAR, dim, type Line, linesOf, type Panel, type Size, spaces, span } from "../text/line.ts";
import { draftPanel } from "./draft-lines.ts";
import type { Gate } from "./gate.ts";
import { concernLines, headline, questionBlocks } from "./question-lines.ts";
import { heightOf, type Part } from "./scroll.ts";

export interface GatePanelOptions {
  readonly root: string;
  /** False while keys still go to the draft. */
  readonly armed: boolean;
  /** What to say in place of the keys until then. */
  readonly waitHint?: string;
}

const RULE_LINES = 2;
const MAX_LISTED = 30;
const bodies = new WeakMap<Gate, { key: string; lines: Part[]; rules: Line[] }>();

/** The question, as much of the previews as fits, and the keys. */
export function gatePanel(
  gate: Gate,
  { root, armed, waitHint = "" }: GatePanelOptions,
  { width, height }: Size,
): Panel[] {
  const { lines: body, rules } = gateBody(gate, root, width);
  const title = clip(titleOf(gate), width);
  const reason = gate.reason && draftPanel(gate.reason, span("Reason: ", "warn", "bold"), { width, height: 3 });
  const feet: Panel[] = reason
    ? [reason, { lines: keyHints({ enter: "deny", esc: "back" }, width) }]
    : [{ lines: [...rules, ...gateKeys(gate, width, armed ? undefined : waitHint)] }];
  const foot = feet.flatMap(({ lines }) => lines);
  const gap: Line[] = heightOf(body) + foot.length + 3 <= height || height >= 16 ? [[]] : [];
  const room = height - 1 - foot.length - 2 * gap.length;
  const lines = heightOf(body) > room ? paragraphs([contents(gate, root, width), body]) : body;
  return [{ lines: [title, ...gap, ...gate.scroll.window(lines, { width, height: room }), ...gap] }, ...feet];
}

/** Lays out the previews, once for each width since a diff may be long. Rules that do not fit the foot follow them. */
export function gateBody(gate: Gate, root: string, width: number): { lines: Part[]; rules: Line[] } {
  const key = `${width} ${gate.selected}`;
  const cached = bodies.get(gate);
  if (cached?.key === key) return cached;
  const { confirmation } = gate;
  const previews = confirmation ? [confirmationLines(confirmation, width)] : questionBlocks(gate.shown, root, width);
  const all = gate.rules;
  const named = all.map((rule, index) => [dim(index === 0 ? `always = ${rule}` : rule)]);
  const rules = pack(
    named.flatMap((rule) => wrapCells(rule, width)),
    width,
    dim(", "),
  );
  const pointer = clip([dim(`always = ${formatCount(all.length, "rule")}, listed at the end`)], width);
  const body =
    rules.length > RULE_LINES
      ? { key, lines: paragraphs([...previews, rules]), rules: [pointer] }
      : { key, lines: paragraphs(previews), rules };
  bodies.set(gate, body);
  return body;
}

function confirmationLines({ text, concern }: Confirmation, width: number): Line[] {
  return [
    ...concernLines(concern, width),
    ...linesOf(text.trimEnd()).flatMap((line) => indent(wrapWords(line, width - 2), spaces(0), DASHED_BAR)),
  ];
}

/** A long diff must not push a command out of sight, so the calls are first listed, a line each. */
function contents({ shown }: Gate, root: string, width: number): Line[] {
  const helps =
    shown.length > 1 &&
    shown.length <= MAX_LISTED &&
    shown.some(({ preview, task }) => task || preview.kind === "diff");
  return helps ? shown.map((question) => clip(headline(question, root), width)) : [];
}

function titleOf({ questions, selected, confirmation }: Gate): Line {
  if (confirmation) return [span(confirmation.title, "warn", "bold")];
  if (selected !== undefined) return [span(`Approve call ${selected + 1} of ${questions.length}?`, "warn", "bold")];
  if (questions.length === 1) return [span("Approve this call?", "warn", "bold")];
  // The title counts the tools and warnings, because some of the calls may be scrolled out of sight.
  const tools = new Map<string, number>();
  for (const { call } of questions) tools.set(call.name, (tools.get(call.name) ?? 0) + 1);
  const kinds = [...tools].map(([name, count]) => `${count} ${name}`).join(", ");
  const concerns = questions.filter(({ concern }) => concern).length;
  const tasks = new Set(questions.flatMap(({ task }) => task?.id ?? [])).size;
  const warning = span(concerns > 0 ? `  ! ${formatCount(concerns, "warning")}` : "", "warn");
  // A program's rehearsal may list a call that the program then does not make.
  const calls = `${questions.some(({ rehearsed }) => rehearsed) ? "up to these " : ""}${formatCount(questions.length, "call")}`;
  return [
    span(`Approve ${calls}${tasks > 1 ? ` from ${tasks} tasks` : ""}?`, "warn", "bold"),
    warning,
    dim(`  ${kinds}`),
  ];
}

export function gateKeys(gate: Gate, width: number, waitHint?: string): Line[] {
  const all = gate.shown.length > 1 ? " all" : "";
  const hints = {
    y: `approve${all}`,
    n: `deny${all}`,
    ...(gate.offersEdits && { e: "accept edits" }),
    ...(gate.shown.some(({ rules }) => rules.length > 0) && { a: "always", w: "always, saved" }),
    r: "deny with reason",
    ...(all && { s: "select" }),
    ...(gate.selected !== undefined && { "←": "back", esc: "all" }),
  };
  const lines = keyHints(gate.confirmation ? { y: "yes", n: "no" } : hints, width);
  // The hints keep their height while they are hidden, so that the panel does not jump.
  return waitHint === undefined ? lines : lines.map((_, index) => (index > 0 ? [] : clip([dim(waitHint)], width)));
}
