import { type Key, letterOf } from "../input/keys.ts";
import { keyHints } from "../text/layout.ts";
import type { Card, Line } from "../text/line.ts";
import { type Part, Scroll } from "./scroll.ts";

/** A card that gets every key until it is closed. */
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
