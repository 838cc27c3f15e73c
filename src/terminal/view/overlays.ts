// The pager and the picker, which take the keys from the prompt until they are closed.

import { foldCase } from "../../contract/text.ts";
import { Draft } from "../input/draft.ts";
import { type Key, letterOf } from "../input/keys.ts";
import { clip, keyHints } from "../text/layout.ts";
import { type Card, dim, type Line, span } from "../text/line.ts";
import { type Part, Scroll } from "./scroll.ts";

export interface Overlay extends Card {
  press(key: Key): void;
}

/** One thing to read in the pager. */
export interface Page {
  readonly label: string;
  /** A page may be very long, so it is laid out again only when one of these has changed. */
  readonly inputs?: readonly unknown[];
  lines(width: number): PageLines;
}

/** The title stays in view while the body scrolls. */
export type PageLines = [title: Line, ...body: Part[]];

/** Shows one page at a time, starting at the one with this label, and steps through the others. */
export function pager(listPages: () => readonly Page[], label: string, close: () => void): Overlay {
  let scroll = new Scroll();
  let drawn: { inputs: readonly unknown[]; lines: PageLines } | undefined;
  // Running tasks add pages in the middle of the list, so the page is found by its label each time.
  const indexIn = (pages: readonly Page[]): number => pages.findLastIndex((page) => page.label === label);
  return {
    tone: "accent",
    press({ name, text = "" }) {
      if (["escape", "ctrl+o", "ctrl+c", "enter"].includes(name) || letterOf(text) === "q") close();
      else if (name === "left" || name === "right") {
        const pages = listPages();
        const next = pages[indexIn(pages) + (name === "left" ? -1 : 1)];
        if (next) [label, scroll] = [next.label, new Scroll()];
      } else scroll.press(text === " " ? "pagedown" : name);
    },
    lines({ width, height }) {
      const pages = listPages();
      const index = indexIn(pages);
      const arrows = pages.length > 1 && { "←→": `${index + 1} of ${pages.length}` };
      const foot = keyHints({ ...arrows, esc: "close" }, width);
      const page = pages[index];
      if (!page) return foot;
      const inputs = [label, width, ...(page.inputs ?? [])];
      if (!drawn?.inputs.every((input, place) => input === inputs[place])) drawn = { inputs, lines: page.lines(width) };
      const [title, ...body] = drawn.lines;
      return [title, ...scroll.window(body, { width, height: height - 1 - foot.length }), ...foot];
    },
  };
}

const ROWS = 10;
const STEPS: Record<string, number> = { up: -1, "ctrl+p": -1, down: 1, "ctrl+n": 1, pageup: -ROWS, pagedown: ROWS };

/** A list to choose from, which typing narrows. `close` gets the index of the chosen row, unless the user cancels. */
export function picker(title: string, rows: readonly string[], close: (index?: number) => void): Overlay {
  const filter = new Draft();
  let matches = [...rows.entries()];
  let marked = 0;
  return {
    tone: "accent",
    press(key) {
      const step = STEPS[key.name];
      if (step) marked = Math.max(0, Math.min(matches.length - 1, marked + step));
      else if (key.name === "escape" || key.name === "ctrl+c") close();
      else if (key.name === "enter" && matches.length > 0) close(matches[marked]?.[0]);
      else if (filter.press(key)) {
        matches = [...rows.entries()].filter(([, row]) => foldCase(row).includes(foldCase(filter.text)));
        marked = 0;
      }
    },
    lines({ width, height }) {
      const foot = keyHints({ "↑↓": "move", enter: "choose", esc: "cancel" }, width);
      const room = Math.max(1, Math.min(ROWS, height - 2 - foot.length));
      const top = Math.max(0, marked - room + 1);
      const shown = matches.slice(top, top + room).map(([, text], place): Line => {
        return top + place === marked ? [span(`▸ ${text}`, "accent", "bold")] : [span(`  ${text}`)];
      });
      const place = matches.length > 0 ? `${marked + 1} of ${matches.length}` : "no match";
      const above = [[span(title, "bold"), dim(`  ${place}`)], ...shown].map((line) => clip(line, width));
      return [...above, ...filter.lines(dim("Filter: "), { width, height: 1 }), ...foot];
    },
  };
}
