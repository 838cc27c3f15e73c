import type { Draft } from "../input/draft.ts";
import { formatCount } from "../text/format.ts";
import { clip, indent } from "../text/layout.ts";
import { dim, graphemes, type Line, type Panel, type Size, type Span, span, widthOf } from "../text/line.ts";

/** One row on screen, and where it starts in the draft. */
interface DraftRow {
  readonly start: number;
  readonly text: string;
}

type Text = Pick<Draft, "text" | "caret">;

/** Draws the rows around the caret, after `marker`. An input method composes its syllable at the caret. */
export function draftPanel(draft: Text, marker: Span, { width, height }: Size): Panel {
  const margin = widthOf(marker.text);
  const rows = draftRows(draft.text, width - margin);
  const at = rowAt(rows, draft.caret);
  const cut = rows.length > height && height > 1;
  const room = Math.max(1, cut ? height - 1 : height);
  const top = Math.max(0, Math.min(rows.length - room, at - Math.floor(room / 2)));
  const shown = rows.slice(top, top + room).map(({ text }): Line => [span(text)]);
  const place = `${formatCount(rows.length, "line")}, showing ${top + 1}-${top + shown.length}`;
  const lines = indent(cut ? [...shown, clip([dim(place)], width - margin)] : shown, marker);
  return { lines, caret: { row: at - top, column: margin + cellsOf(draft.text.slice(rows[at]?.start, draft.caret)) } };
}

/** Returns the caret's offset one row up or down, or nothing at the edge. `width` does not include the marker. */
export function caretAcross(draft: Text, step: 1 | -1, width: number): number | undefined {
  const rows = draftRows(draft.text, width);
  const at = rowAt(rows, draft.caret);
  const target = rows[at + step];
  if (!target) return undefined;
  let room = cellsOf(draft.text.slice(rows[at]?.start, draft.caret));
  let offset = target.start;
  for (const grapheme of graphemes(target.text)) {
    room -= cellsOf(grapheme);
    if (room < 0 || offset + grapheme.length === rows[at + step + 1]?.start) break;
    offset += grapheme.length;
  }
  return offset;
}

const cellsOf = (text: string): number => widthOf(span(text).text);
const rowAt = (rows: readonly DraftRow[], caret: number): number => rows.findLastIndex(({ start }) => start <= caret);

let last: { text: string; width: number; rows: DraftRow[] } | undefined;

/** Breaks the draft into rows. The last result is cached, because every frame of a running turn draws the draft. */
function draftRows(text: string, width: number): DraftRow[] {
  if (last?.text === text && last.width === width) return last.rows;
  const rows: DraftRow[] = [];
  let start = 0;
  for (const line of text.split("\n")) {
    for (const piece of breakLine(line, width)) {
      rows.push({ start, text: piece });
      start += piece.length;
    }
    start++;
  }
  last = { text, width, rows };
  return rows;
}

/** Leaves two cells after the last character, where the next syllable is composed. */
function breakLine(line: string, width: number): string[] {
  if (cellsOf(line) < width) return [line];
  const pieces: string[] = [];
  let [piece, used] = ["", 0];
  for (const grapheme of graphemes(line)) {
    const cells = grapheme >= " " && grapheme <= "~" && grapheme.length === 1 ? 1 : cellsOf(grapheme);
    if (used + cells > width && piece) {
      pieces.push(piece);
      [piece, used] = ["", 0];
    }
    piece += grapheme;
    used += cells;
  }
  return used < width ? [...pieces, piece] : [...pieces, piece, ""];
}
