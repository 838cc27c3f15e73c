import { type CallInfo, type Ending, hasEnded, isProgram, textOf } from "../../contract/call.ts";
import type { FileDiff } from "../../contract/changes.ts";
import { groupBy } from "../../contract/collections.ts";
import { tryParseJson } from "../../contract/errors.ts";
import { isMedia } from "../../contract/media.ts";
import { formatCount } from "../text/format.ts";
import { BAR, clip, prose, wrapWords } from "../text/layout.ts";
import { dim, type Line, type Span, spaces, span } from "../text/line.ts";
import { finalLine, textStart } from "../text/visible.ts";
import type { CallRow } from "./batch-view.ts";
import { factsOf, fileLines } from "./change-lines.ts";
import { commandOutput, failureLines, lastLines, verdictLine } from "./command-output.ts";
import { shortDiff } from "./diff-lines.ts";

/** A tool's answer up to this length is shown in place of its size. */
const MAX_SHORT_ANSWER = 60;

/** For each kind of detail: the most lines under one row, the fewest, and how many all such rows of a batch share. */
const ROOM = {
  failure: { most: 10, least: 1, shared: 40 },
  edit: { most: 12, least: 0, shared: 48 },
  output: { most: 3, least: 0, shared: 12 },
  files: { most: 8, least: 1, shared: 24 },
};
type Detail = keyof typeof ROOM;

/** A few words on what a finished call did: an edit's counts, or how much a read or a search found. */
export function outcomeOf(row: CallRow): Line {
  const { call, state, diffs = [] } = row;
  if (state.status !== "done" || row.hasChildren || row.tasks.length > 0) return [];
  const [diff] = diffs;
  if (isEdit(call)) return diff ? remembered(diff, () => factsOf(diff)) : [];
  return isCommand(row) || row.inner ? [] : remembered(state, () => [dim(sizeOf(call.name, state))]);
}

/** A running call's latest line, or in one line what a failed one said. */
export function noteOf(row: CallRow): Span | undefined {
  const { state, progress } = row;
  if (state.status === "running" && progress?.trim()) return dim(textStart(progress.trim()));
  if (!hasEnded(state) || !isExplained(row)) return undefined;
  const [note] = remembered(state, () => [span(complaintOf(row, textOf(state.result).trim()), "bad")]);
  return note?.text ? note : undefined;
}

function complaintOf(row: CallRow, text: string): string {
  if (row.inner) return textStart(finalLine(text));
  // A tool says what went wrong at the start of its message.
  if (!isCommand(row) || row.state.status === "denied") return textStart(text).replace(/\s*\n\s*/g, " · ");
  const { lines, ending } = commandOutput(text, true);
  return [verdictLine(lines), textStart(ending)].filter(Boolean).join(" · ");
}

/**
 * The user knows why they or their rules denied a call, but not what a hook had against it. Children and tasks have
 * rows of their own, which say what went wrong.
 */
const isExplained = ({ state, hasChildren, tasks }: CallRow): boolean =>
  state.status === "denied" ? state.by === "hook" : state.status === "failed" && !hasChildren && tasks.length === 0;

/** Returns a function that draws what stands under each of a finished batch's rows. Many rows get fewer lines each. */
export function detailsUnder(rows: readonly CallRow[], width: number): (row: CallRow) => Line[] {
  const uses = groupBy(rows.flatMap(detailsOf), (detail) => detail);
  return (row) =>
    detailsOf(row).flatMap((detail) => {
      const { most, least, shared } = ROOM[detail];
      const height = Math.max(least, Math.min(most, Math.floor(shared / (uses.get(detail)?.length ?? 1))));
      return height > 0 ? detailLines(detail, row, width, height).map((line) => clip(line, width)) : [];
    });
}

function detailsOf(row: CallRow): Detail[] {
  const { call, state, wasPreviewed } = row;
  const details: Detail[] = [];
  if (isExplained(row)) details.push("failure");
  if (state.status === "done" && isCommand(row) && !row.hasChildren) details.push("output");
  if (isEdit(call) && row.diffs?.length && state.status === "done" && !wasPreviewed) details.push("edit");
  if (listedFiles(row).length > 0) details.push("files");
  return details;
}

/** The files of a command or of a call's tasks, or those that hooks changed after an edit. */
function listedFiles({ call, diffs = [], tasks }: CallRow): FileDiff[] {
  const ofTasks = tasks.flatMap(({ calls }) => [...calls.values()].flatMap((it) => it.diffs ?? []));
  return [...diffs.slice(isEdit(call) ? 1 : 0), ...ofTasks];
}

/** A command may be undoable too. */
export const isEdit = ({ undoable, name }: CallInfo): boolean => undoable === true && name !== "shell";

function detailLines(detail: Detail, row: CallRow, width: number, height: number): Line[] {
  const { state, number, diffs = [] } = row;
  const text = "result" in state ? textOf(state.result) : "";
  const more = (count: number, noun: string): Line[] =>
    count > 0 ? [[dim(`… ${formatCount(count, noun)} · /show ${number}`)]] : [];
  switch (detail) {
    case "output":
      return lastLines(commandOutput(text, false).lines, height).map((line) => [BAR, dim(line)]);
    case "failure":
      // A few lines of a report would say less than the one line that is chosen for the purpose.
      // A program's failed calls have rows of their own, and its last line says why it ended.
      if (height < 6 || state.status !== "failed" || row.inner) return bracketed([[noteOf(row) ?? span("")]]);
      return bracketed(failureDetail(row, text, width, height));
    case "files": {
      const files = listedFiles(row);
      const shown = files.length > height ? files.slice(0, Math.max(1, height - 1)) : files;
      return [...fileLines(shown, width), ...more(files.length - shown.length, "more file")];
    }
    case "edit": {
      const [{ path = "", hunks = "" } = {}] = diffs;
      // A line or two would show only what was removed, and not what took its place.
      if (height < 3) return [];
      const { lines, hidden } = shortDiff({ path, hunks }, width, height);
      return [...lines, ...more(hidden, "more changed line")];
    }
  }
}

export const bracketed = (lines: readonly Line[]): Line[] =>
  lines.map((line, index) => [index < lines.length - 1 ? BAR : dim("└ "), ...line]);

function failureDetail(row: CallRow, text: string, width: number, height: number): Line[] {
  const pointer = dim(` · /show ${row.number}`);
  if (!isCommand(row)) {
    const lines = prose(textStart(text.trim(), width * height), width - 2, "bad");
    return lines.length > 4 ? [...lines.slice(0, 4), [dim("…"), pointer]] : lines;
  }
  const { lines, ending } = commandOutput(text, true);
  const shown = failureLines(lines, height);
  const verdict = verdictLine(lines);
  // Two rows of a long line are usually enough to reach an assertion's values.
  const wrapped = shown.flatMap((line) => {
    const styled = line.trim() === verdict ? [span(line, "bad")] : [span(line)];
    const [first = [], second, ...rest] = wrapWords(styled, width - 4);
    return second ? [first, [spaces(2), ...second, span(rest.length > 0 ? "…" : "")]] : [styled];
  });
  const end = prose(textStart(ending).replace(/\.$/, ""), width - 14, "bad").slice(0, 3);
  return [...wrapped, ...(shown.length < lines.length ? end.with(-1, [...(end.at(-1) ?? []), pointer]) : end)];
}

/** The shell, and any tool that has printed while it ran, as a script does. */
const isCommand = ({ call, progress }: CallRow): boolean =>
  call.name === "shell" || (progress !== undefined && !isProgram(call));

function sizeOf(tool: string, { result }: Ending): string {
  const media = result.content.find(isMedia);
  if (media) return media.type;
  const text = textOf(result).trim();
  const all = text.split("\n");
  // Lines in square brackets are the tool's remarks, such as that a file goes on.
  const lines = all.filter((line) => !/^\[[A-Z].*\.\]$/.test(line));
  const orMore = lines.length < all.length ? "+" : "";
  if (tool === "search_files") return searchSize(lines, orMore);
  if (tool === "read_file" && /^\d+\t/.test(text)) return formatCount(lines.length, "line");
  const value = text.startsWith("[") ? tryParseJson(text) : undefined;
  if (Array.isArray(value)) return formatCount(value.length, "item");
  if (lines.length > 1) return formatCount(lines.length, "line");
  return text.length <= MAX_SHORT_ANSWER ? text : formatCount(text.length, "character");
}

function searchSize(lines: readonly string[], orMore: string): string {
  const none = /^No (matches|files)\b/.exec(lines[0] ?? "");
  if (none) return `no ${none[1]}`;
  const count = (items: number, noun: string, plural?: string): string =>
    formatCount(items, noun, plural).replace(" ", `${orMore} `);
  // A line of context has dashes where a match has colons, and may have anything in its text.
  const paths = lines.flatMap(
    (line) => /^((?:(?!-\d+-[\s\w]*[^\w./-]).)+?):(?:\d+:| is binary, )/.exec(line)?.[1] ?? [],
  );
  if (paths.length === 0) return count(lines.length, "file");
  const files = new Set(paths).size;
  return `${count(paths.length, "match", "matches")}${files > 1 ? ` in ${formatCount(files, "file")}` : ""}`;
}

const summaries = new WeakMap<Ending | FileDiff, Line>();

/** A live batch is drawn ten times a second, and a result or a diff may be long, so each is read once. */
function remembered(source: Ending | FileDiff, summarise: () => Line): Line {
  const summary = summaries.get(source) ?? summarise();
  summaries.set(source, summary);
  return summary;
}
