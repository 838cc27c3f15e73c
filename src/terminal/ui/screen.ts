import { stripVTControlCharacters } from "node:util";
import { sumOf } from "../../contract/collections.ts";
import { now } from "../../contract/event.ts";
import { widthOf } from "../text/line.ts";

export interface Caret {
  readonly row: number;
  readonly column: number;
}

/** The live area, ready to be written. */
export interface Frame {
  readonly rows: readonly string[];
  readonly caret?: Caret;
}

/** Writes to the terminal: finished rows go to the scrollback, and the live area below them is redrawn. */
export interface Screen {
  /** Adds `final` to the scrollback and replaces the live area. */
  draw(final: readonly string[], frame: Frame): void;
  /** Redraws every row next time, because the terminal has changed size or another program has written to it. */
  invalidate(): void;
}

const CSI = "\x1b[";

/**
 * Rewrites only the rows that changed, so that a spinner does not wipe a Korean syllable that is being composed. Ink's
 * own writer cannot do this; docs/architecture.md lists where else it falls short.
 */
export function liveScreen(output: NodeJS.WriteStream): Screen {
  let shown: readonly string[] = [];
  let cursor: Caret = { row: 0, column: 0 };
  let caretShown = true;
  let isStale = false;
  /** The lowest row of the live area that is known to be in the window. */
  let lowest = 0;

  const moveTo = (row: number): string => {
    const step = Math.min(row, lowest) - cursor.row;
    // Existing rows are reached by moving the cursor. A new row needs a line feed, which may scroll the window.
    const text = `\r${step === 0 ? "" : `${CSI}${Math.abs(step)}${step < 0 ? "A" : "B"}`}${"\n".repeat(Math.max(0, row - lowest))}`;
    cursor = { row, column: 0 };
    lowest = Math.max(lowest, row);
    return text;
  };
  // The first row is erased separately, because tmux copies the screen to its history if all of it is erased at once.
  const erase = (): string => {
    const text = shown.length > 0 ? `${moveTo(0)}${CSI}K ${CSI}J\r` : "";
    [shown, lowest] = [[], 0];
    return text;
  };

  return {
    draw(final, { rows, caret }) {
      let text = isStale || final.length > 0 || rows.length === 0 ? erase() : "";
      text += final.map((row) => `${row}\r\n`).join("");
      isStale = false;
      for (let index = 0; rows.length > 0 && index < Math.max(rows.length, shown.length); index++) {
        // Wrapping is off for a row, so that a terminal which measures an emoji otherwise cannot shift the rest.
        if (rows[index] !== shown[index]) text += `${moveTo(index)}${CSI}K${CSI}?7l${rows[index] ?? ""}${CSI}?7h`;
      }
      const rest = caret ?? { row: Math.max(0, rows.length - 1), column: 0 };
      const showCaret = caret !== undefined || rows.length === 0;
      if (!text && rest.row === cursor.row && rest.column === cursor.column && showCaret === caretShown) return;
      text += `${moveTo(rest.row)}${CSI}${rest.column + 1}G`;
      [shown, cursor, caretShown] = [rows, rest, showCaret];
      output.write(`${CSI}?2026h${CSI}?25l${text}${showCaret ? `${CSI}?25h` : ""}${CSI}?2026l`);
    },
    invalidate() {
      isStale = true;
      if (!rewraps() || !output.columns) return;
      const heightOf = (row: string): number => Math.ceil(widthOf(stripVTControlCharacters(row)) / output.columns) || 1;
      const above = sumOf(shown.slice(0, cursor.row), heightOf);
      // Some terminals do not rewrap the cursor's own row, so we count one row less. At worst an empty row remains.
      cursor = { row: above + Math.max(0, Math.floor(cursor.column / output.columns) - 1), column: 0 };
    },
  };
}

/** For a terminal that cannot move the cursor up. It shows only the row of the live area that takes the keys. */
export function dumbScreen(output: NodeJS.WriteStream): Screen {
  let shown = "";
  const erase = (): string => (shown ? `\r${" ".repeat(widthOf(shown))}\r` : "");
  return {
    draw(final, { rows, caret }) {
      const text = (caret ? rows[caret.row] : rows.at(-1)) ?? "";
      const row = text + " ".repeat(Math.max(0, (caret?.column ?? 0) - widthOf(text)));
      if (final.length === 0 && row.startsWith(shown)) output.write(row.slice(shown.length));
      else output.write(`${erase()}${final.map((line) => `${line}\r\n`).join("")}${row}`);
      shown = row;
    },
    invalidate() {},
  };
}

/** Most terminals wrap their rows anew when the width changes. xterm and the Linux console cut them. */
function rewraps(): boolean {
  const { XTERM_VERSION, TERM = "", TERM_PROGRAM } = process.env;
  return TERM !== "linux" && !(XTERM_VERSION && TERM.startsWith("xterm") && !TERM_PROGRAM);
}

/** A user who has pressed no key for this long may have turned to something else. */
const AWAY_MS = 10_000;

/** Calls the user back with the terminal's bell. It stays silent for a user who is at the keys. */
export class Bell {
  readonly #output: NodeJS.WriteStream;
  #keyAt = now();
  #timer: NodeJS.Timeout | undefined;

  constructor(output: NodeJS.WriteStream) {
    this.#output = output;
  }

  keyPressed(): void {
    this.#keyAt = now();
    this.cancel();
  }

  ringIfAway(): void {
    if (now() - this.#keyAt >= AWAY_MS) this.#output.write("\x07");
  }

  /** For a question, which may open just after the user has left: rings as soon as they count as away. */
  ringOnceAway(): void {
    this.cancel();
    this.#timer = setTimeout(() => this.#output.write("\x07"), Math.max(0, this.#keyAt + AWAY_MS - now()));
  }

  cancel(): void {
    clearTimeout(this.#timer);
  }
}
