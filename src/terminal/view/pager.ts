import { type Key, letterOf } from "../input/keys.ts";
import { keyHints } from "../text/layout.ts";
import type { Line, Size } from "../text/line.ts";
import { type Part, Scroll } from "./scroll.ts";

/** One thing to read in the pager. */
export interface Page {
  readonly label: string;
  /** A page may be very long, so it is laid out again only when one of these has changed. */
  readonly inputs?: readonly unknown[];
  lines(width: number): PageLines;
}

/** The title stays in view while the body scrolls. */
export type PageLines = [title: Line, ...body: Part[]];

/** Shows one page at a time, and steps through the others. */
export class Pager {
  readonly #pages: () => readonly Page[];
  #label: string;
  #scroll = new Scroll();
  #drawn: { inputs: readonly unknown[]; lines: ReturnType<Page["lines"]> } | undefined;

  /** The pager opens at the page with this label. */
  constructor(pages: () => readonly Page[], label: string) {
    this.#pages = pages;
    this.#label = label;
  }

  /** Returns false if the key closes the pager. */
  press({ name, text }: Key): boolean {
    if (["escape", "ctrl+o", "ctrl+c", "enter"].includes(name) || letterOf(text ?? "") === "q") return false;
    if (name === "left" || name === "right") {
      const { pages, index } = this.#position();
      const next = pages[index + (name === "left" ? -1 : 1)];
      if (next) [this.#label, this.#scroll] = [next.label, new Scroll()];
    } else this.#scroll.press(text === " " ? "pagedown" : name);
    return true;
  }

  lines({ width, height }: Size): Line[] {
    const { pages, index } = this.#position();
    const foot = keyHints(
      { ...(pages.length > 1 && { "←→": `${index + 1} of ${pages.length}` }), esc: "close" },
      width,
    );
    const page = pages[index];
    if (!page) return foot;
    const inputs = [page.label, width, ...(page.inputs ?? [])];
    if (!this.#drawn?.inputs.every((input, index) => input === inputs[index]))
      this.#drawn = { inputs, lines: page.lines(width) };
    const [title, ...body] = this.#drawn.lines;
    return [title, ...this.#scroll.window(body, { width, height: height - 1 - foot.length }), ...foot];
  }

  /** Running tasks add pages in the middle of the list, so the page is found by its label each time. */
  #position(): { pages: readonly Page[]; index: number } {
    const pages = this.#pages();
    return { pages, index: pages.findLastIndex(({ label }) => label === this.#label) };
  }
}
