import type { ChangeReport, FileDiff } from "../../contract/changes.ts";
import { maxOf } from "../../contract/collections.ts";
import { formatCount, formatNumber } from "../text/format.ts";
import { clip, clipMiddle, dotted, fit, pack, paragraphs, wrapCells, wrapWords } from "../text/layout.ts";
import { dim, type Line, lineWidth, spaces, span, widthOf } from "../text/line.ts";
import { textEnds } from "../text/visible.ts";
import { countSpans, diffLines } from "./diff-lines.ts";
import type { Page } from "./pager.ts";
import type { Part } from "./scroll.ts";

/** A new page begins after this many characters of diffs, so that one key gets the reader past a long file. */
const PAGE_LENGTH = 30_000;
const MAX_NAMED_FILES = 4;

/** The pages of `/diff`. The first one begins with a list of all the files. */
export function changePages({ title, files, remarks }: ChangeReport): Page[] {
  const groups: FileDiff[][] = [[]];
  let length = 0;
  // The list says all there is to say of a file without hunks.
  for (const file of files.filter(({ hunks }) => hunks || files.length === 1)) {
    const size = file.hunks?.length ?? 0;
    if (length > 0 && length + size > PAGE_LENGTH) [groups[groups.length], length] = [[], 0];
    groups.at(-1)?.push(file);
    length += size;
  }
  const totals = totalsOf(files);
  const heading = [span(title, "bold"), dim(`  ${formatCount(files.length, "file")}`), ...totals];
  const opening = (width: number): Line[][] => [
    remarks.flatMap((remark) => wrapWords([dim(remark)], width)),
    files.length > 1 ? fileLines(files, width) : [],
  ];
  return groups.map((group, index) => ({
    label: String(index),
    lines: (width) => [
      clip(heading, width),
      ...paragraphs([...(index === 0 ? opening(width) : []), ...group.map((file) => fileDiffLines(file, width))]),
    ],
  }));
}

/** The line that ends a turn which changed files. It names as many of them as fit beside the counts and the hints. */
export function turnChangeLines(files: readonly FileDiff[], hints: readonly string[], width: number): Line[] {
  const totals = totalsOf(files);
  const commands = hints.map((hint) => [span(hint, "accent")]);
  const naming = (count: number): Line => {
    const names = files.slice(0, count).map(({ path }) => textEnds(path));
    const more = files.length > count ? ` and ${formatNumber(files.length - count)} more` : "";
    const what = count > 0 ? names.join(", ") + more : formatCount(files.length, "file");
    return [span("Changed ", "bold"), span(what), ...totals];
  };
  let count = Math.min(files.length, MAX_NAMED_FILES);
  while (count > 0 && lineWidth(dotted(naming(count), ...commands)) > width) count--;
  return pack([naming(count), ...commands], width);
}

/** A file's name and its whole diff. */
export function fileDiffLines(diff: FileDiff, width: number): Part[] {
  const { path, hunks } = diff;
  const title = wrapCells([span(path, "bold"), spaces(2), ...factsOf(diff)], width);
  return hunks ? [...title, ...diffLines({ path, hunks }, width)] : title;
}

/** A line for each file, with its counts in a column. */
export function fileLines(diffs: readonly FileDiff[], width: number): Line[] {
  const room = Math.max(8, Math.floor(width * 0.6));
  const names = diffs.map(({ path }) => clipMiddle(span(textEnds(path)), room));
  const column = maxOf(names, ({ text }) => widthOf(text));
  return diffs.map((diff, index) => clip([...fit(names.slice(index, index + 1), column + 2), ...factsOf(diff)], width));
}

/** A file's counts, and what else happened to it. */
export function factsOf({ hunks, notes }: FileDiff): Line {
  const counts = hunks ? countSpans([{ hunks }]) : [];
  return [...counts, dim(notes.length > 0 ? `${hunks ? " " : ""}${notes.join(", ")}` : "")];
}

/** There are no totals unless all files were compared, since a part of them would mislead. */
function totalsOf(files: readonly FileDiff[]): Line {
  if (files.some(({ isSkipped }) => isSkipped) || !files.some(({ hunks }) => hunks)) return [];
  return [spaces(2), ...countSpans(files)];
}
