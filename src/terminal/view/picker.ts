import { Draft } from "../input/draft.ts";
import type { Key } from "../input/keys.ts";
import { clip, keyHints } from "../text/layout.ts";
import { dim, type Line, type Panel, type Size, span } from "../text/line.ts";
import { draftPanel } from "./draft-lines.ts";

const MAX_ROWS = 10;

/** A list to choose from with the arrow keys. Typing narrows it. */
export class Picker {
  readonly #title: string;
  readonly #rows: readonly string[];
  readonly #onEnd: (index: number | undefined) => void;
  readonly #filter = new Draft();
  /** The place of the marked row among those that match. */
  #marked = 0;

  /** `onEnd` gets the index of the chosen row, or nothing if the user cancels. */
  constructor(title: string, rows: readonly string[], onEnd: (index: number | undefined) => void) {
    this.#title = title;
    this.#rows = rows;
    this.#onEnd = onEnd;
  }

  press(key: Key): void {
    const matches = this.#matches();
    const step = STEPS.get(key.name);
    if (step) this.#marked = Math.max(0, Math.min(matches.length - 1, this.#marked + step));
    else if (key.name === "escape" || key.name === "ctrl+c") this.#onEnd(undefined);
    else if (key.name === "enter" && matches.length > 0) this.#onEnd(matches[this.#marked]);
    else if (this.#filter.press(key)) this.#marked = 0;
  }

  panel({ width, height }: Size): Panel[] {
    const matches = this.#matches();
    const foot = keyHints({ "↑↓": "move", enter: "choose", esc: "cancel" }, width);
    const room = Math.max(1, Math.min(MAX_ROWS, height - 2 - foot.length));
    const top = Math.max(0, this.#marked - room + 1);
    const rows = matches.slice(top, top + room).map((index, place): Line => {
      const text = this.#rows[index] ?? "";
      return top + place === this.#marked ? [span(`▸ ${text}`, "accent", "bold")] : [span(`  ${text}`)];
    });
    const place = matches.length > 0 ? `${this.#marked + 1} of ${matches.length}` : "no match";
    const above = [[span(this.#title, "bold"), dim(`  ${place}`)], ...rows].map((line) => clip(line, width));
    const filter = draftPanel(this.#filter, dim("Filter: "), { width, height: 1 });
    return [{ lines: above }, filter, { lines: foot }];
  }

  #matches(): number[] {
    const wanted = this.#filter.text.normalize().toLowerCase();
    return this.#rows.flatMap((row, index) => (row.normalize().toLowerCase().includes(wanted) ? index : []));
  }
}

const STEPS = new Map(
  Object.entries({ up: -1, "ctrl+p": -1, down: 1, "ctrl+n": 1, pageup: -MAX_ROWS, pagedown: MAX_ROWS }),
);
