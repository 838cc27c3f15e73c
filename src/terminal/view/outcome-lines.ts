import { type CallInfo, type Ending, hasEnded, isProgram, textOf } from "../../contract/call.ts";
import type { FileDiff } from "../../contract/changes.ts";
import { tryParseJson } from "../../contract/errors.ts";
import { isMedia } from "../../contract/media.ts";
import { formatCount } from "../text/format.ts";
import { clip, type Line, linesOf, type Span, span } from "../text/line.ts";
import { textStart } from "../text/visible.ts";
import { wrapWords } from "../text/wrap.ts";
import type { CallRow } from "./batch-view.ts";
import { factsOf, fileLines } from "./change-lines.ts";
import { commandOutput, failureLines, lastLines, verdictLine } from "./command-output.ts";
import { shortDiff } from "./diff-lines.ts";

/** Text is cut to this length before it is measured. No row can show more. */
export const MAX_TEXT_LENGTH = 400;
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

const MARGIN = span("│ ", "dim");

/** A few words on what a finished call did: an edit's counts, or how much a read or a search found. */
export function outcomeOf(row: CallRow): Line {
  const { call, state, diffs = [] } = row;
  if (state.status !== "done" || row.hasChildren || row.tasks.length > 0) return [];
  const [diff] = diffs;
  if (isEdit(call)) return diff ? remembered(diff, () => factsOf(diff)) : [];
  return isCommand(row) || row.inner ? [] : remembered(state, () => [span(sizeOf(call.name, state), "dim")]);
}

/** A running call's latest line, or in one line what a failed one said. */
export function noteOf(row: CallRow): Span | undefined {
  const { state, progress } = row;
  if (state.status === "running" && progress?.trim()) return span(textStart(progress.trim(), MAX_TEXT_LENGTH), "dim");
  if (!hasEnded(state) || !isExplained(row)) return undefined;
  const [note] = remembered(state, () => {
    const text = textOf(state.result).trim();
    if (row.inner) return [span(textStart(text.slice(text.lastIndexOf("\n") + 1), MAX_TEXT_LENGTH), "bad")];
    // A tool says what went wrong at the start of its message.
    if (!isCommand(row) || state.status === "denied")
      return [span(textStart(text, MAX_TEXT_LENGTH).replace(/\s*\n\s*/g, " · "), "bad")];
    const { lines, ending } = commandOutput(text, true);
    return [
      span([verdictLine(lines), ending && textStart(ending, MAX_TEXT_LENGTH)].filter(Boolean).join(" · "), "bad"),
    ];
  });
  return note?.text ? note : undefined;
}

/** The user knows why they or their rules denied a call, but not what a hook had against it. */
const isExplained = (row: CallRow): boolean =>
  row.state.status === "denied" ? row.state.by === "hook" : row.state.status === "failed" && explainsItself(row);

/** Returns a function that draws what stands under each of a finished batch's rows. Many rows get fewer lines each. */
export function detailsUnder(rows: readonly CallRow[], width: number): (row: CallRow) => Line[] {
  const counts = new Map<Detail, number>();
  for (const detail of rows.flatMap(detailsOf)) counts.set(detail, (counts.get(detail) ?? 0) + 1);
  return (row) =>
    detailsOf(row).flatMap((detail) => {
      const { most, least, shared } = ROOM[detail];
      const height = Math.max(least, Math.min(most, Math.floor(shared / (counts.get(detail) ?? 1))));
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
    count > 0 ? [[span(`… ${formatCount(count, noun)} · /show ${number}`, "dim")]] : [];
  switch (detail) {
    case "output":
      return lastLines(commandOutput(text, false).lines, height).map((line) => [MARGIN, span(line, "dim")]);
    case "failure":
      // A few lines of a report would say less than the one line that is chosen for the purpose.
      // A program's failed calls have rows of their own, and its last line says why it ended.
      return height >= 6 && state.status === "failed" && !row.inner
        ? failureDetail(row, text, width, height)
        : [[span("└ ", "dim"), noteOf(row) ?? span("")]];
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

function failureDetail(row: CallRow, text: string, width: number, height: number): Line[] {
  const pointer = span(` · /show ${row.number}`, "dim");
  if (!isCommand(row)) {
    const start = textStart(text.trim(), width * height);
    const lines = linesOf(start, "bad").flatMap((line) => wrapWords(line, width - 2));
    const shown = lines.slice(0, 4);
    const rest: Line[] = lines.length > shown.length ? [[span("…", "dim"), pointer]] : [];
    return [...shown, ...rest].map((line, index, all) => [
      index < all.length - 1 ? MARGIN : span("└ ", "dim"),
      ...line,
    ]);
  }
  const { lines, ending = "" } = commandOutput(text, true);
  const shown = failureLines(lines, height);
  const verdict = verdictLine(lines);
  // Two rows of a long line are usually enough to reach an assertion's values.
  const wrapped = shown.flatMap((line) => {
    const styled = line.trim() === verdict ? [span(line, "bad")] : [span(line)];
    const [first = [], second, ...rest] = wrapWords(styled, width - 4);
    return second ? [first, [span("  "), ...second, span(rest.length > 0 ? "…" : "")]] : [styled];
  });
  const [end = [], ...rest] = wrapWords(
    [span(textStart(ending, MAX_TEXT_LENGTH).replace(/\.$/, ""), "bad")],
    width - 14,
  );
  const endLines = [end, ...rest.slice(0, 2)];
  return [
    ...wrapped.map((line) => [MARGIN, ...line]),
    ...endLines.slice(0, -1).map((line) => [MARGIN, ...line]),
    [span("└ ", "dim"), ...(endLines.at(-1) ?? []), ...(shown.length < lines.length ? [pointer] : [])],
  ];
}

/** The shell, and any tool that has printed while it ran, as a script does. */
const isCommand = ({ call, progress }: CallRow): boolean =>
  call.name === "shell" || (progress !== undefined && !isProgram(call));

/** Children and tasks have rows of their own, which say what went wrong. */
const explainsItself = ({ hasChildren, tasks }: CallRow): boolean => !hasChildren && tasks.length === 0;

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
