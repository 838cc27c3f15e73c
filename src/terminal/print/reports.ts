import type { SessionSummary, UndoReport } from "../../contract/reports.ts";
import { keepStart } from "../../contract/text.ts";
import { formatCost, promptTokens, type Totals } from "../../contract/usage.ts";
import { callsPerReply, clockTime, formatCount } from "../text/format.ts";
import { graphemes } from "../text/line.ts";
import { visibleLine, visibleLines } from "../text/visible.ts";

const WOULD = { restored: "would restore", removed: "would remove", left: "would leave", skipped: "would skip" };
/** A run of `map` may have had thousands of commands, and one command may have changed thousands of files. */
const MAX_ACTIONS_NAMED = 20;
const MAX_FILES_NAMED = 100;

/** `openId` is the conversation that is on the screen, which need not be named. */
export function undoText(
  report: UndoReport | undefined,
  { howToSkip, openId }: { howToSkip?: string; openId?: string } = {},
): string {
  if (!report) return "Nothing to undo: no saved turn here has changed a file. Other actions cannot be reverted.";
  const { id, turn, prompt = "", map, files, not_reverted, passes_over = [], unsaved } = report;
  const isDone = report.outcome === "done";
  const time = clockTime(report.changed_at).slice(0, 16);
  const short = (text: string): string => keepStart(text.replace(/\s+/g, " "), 60);
  // A file with a reason is always named.
  const named = files.filter(({ why, committed }, index) => index < MAX_FILES_NAMED || (why && !committed));
  const of = (id: string): string => (id === openId ? "" : ` of conversation ${id}`);
  const isAllAlike = files.length > 1 && files.every(({ why, committed }) => committed && why === files[0]?.why);
  const isAnyLeft = files.some(({ status }) => status === "left");
  return visibleLines([
    ...(isDone ? [] : passes_over).flatMap((later) => [
      `A later turn cannot be reverted. It is turn ${later.turn}${of(later.id)}: ${short(later.prompt)}`,
      ...actionLines(later.actions),
    ]),
    map === undefined ? `Turn ${turn}${of(id)}, ${time}: ${short(prompt)}` : `Run ${id}, ${time}: map --out ${map}`,
    ...named.map(
      ({ path, status, why, committed }) =>
        `${isDone ? status.padEnd(9) : WOULD[status].padEnd(14)}${path}${why && !isAllAlike ? `${committed ? ", although" : ":"} ${why}` : ""}`,
    ),
    files.length > named.length && `and ${formatCount(files.length - named.length, "more file")}`,
    isAllAlike && `For each file, ${files[0]?.why}.`,
    ...actionLines([...not_reverted, ...(isDone ? passes_over.flatMap(({ actions }) => actions) : [])]),
    isDone && map !== undefined && `${map} keeps its results. To run its rows again, pass --restart to map.`,
    isAnyLeft && howToSkip !== undefined && `To give up on what is left and reach older turns: ${howToSkip}`,
    Boolean(unsaved) && `This undo is not recorded, and the model will not know of it: ${unsaved}`,
  ]);
}

/** What an undo needs the user's consent for. The text follows the word "it". */
export function undoConcern({ files, passes_over }: UndoReport): string {
  return [
    ...(passes_over ? ["passes over a later turn that cannot be reverted"] : []),
    ...(files.some(({ committed }) => committed) ? ["reverts work that git has committed"] : []),
  ].join(", and ");
}

export function actionLines(actions: UndoReport["not_reverted"]): string[] {
  const unnamed = actions.length - MAX_ACTIONS_NAMED;
  return [
    ...actions.slice(0, MAX_ACTIONS_NAMED).map(({ name, summary }) => `cannot revert ${name} ${summary}`),
    ...(unnamed > 0 ? [`cannot revert ${formatCount(unnamed, "more action")}`] : []),
  ];
}

export function sessionsText(sessions: readonly SessionSummary[], withRoots: boolean): string {
  if (sessions.length === 0)
    return withRoots ? "No saved conversations." : "No saved conversations here. --all lists those of every folder.";
  const lines = sessions.map(({ id, updated, root, title = "", turns = 0, calls = 0, cost_usd = null, error }) => {
    const counts = `${formatCount(turns, "turn").padStart(9)} ${formatCount(calls, "call").padStart(11)} ${formatCost(cost_usd).padStart(8)}`;
    const about = error ?? `${counts}  ${withRoots ? `${root}  ` : ""}${[...graphemes(title)].slice(0, 60).join("")}`;
    return visibleLine(`${id}  ${clockTime(updated).slice(0, 16)}  ${about}`);
  });
  return lines.join("\n");
}

export function costText(totals: Totals): string {
  const { usage, requests } = totals;
  const tokens = (count: number): string => formatCount(count, "token");
  const hits = Math.round((100 * usage.cache_read_input_tokens) / (promptTokens(usage) || 1));
  const unknown = usage.cost_usd === null ? " (a price is missing: add it under `prices` in the config)" : "";
  return [
    `Cost         ${formatCost(usage.cost_usd)}${unknown}`,
    `Requests     ${requests}, with ${callsPerReply(totals)?.toFixed(1) ?? "no"} calls per reply that has calls`,
    `Input        ${tokens(usage.input_tokens)}`,
    `Cache write  ${tokens(usage.cache_creation_input_tokens)}`,
    `Cache read   ${tokens(usage.cache_read_input_tokens)} (${hits}% of all input)`,
    `Output       ${tokens(usage.output_tokens)}`,
    ...(usage.web_search_requests > 0 ? [`Web searches ${usage.web_search_requests}`] : []),
  ].join("\n");
}
