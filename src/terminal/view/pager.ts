import { type Key, letterOf } from "../input/keys.ts";
import { formatCount } from "../text/format.ts";
import { clip, keyHints, type Line, type Size, span } from "../text/line.ts";

/** A window onto more lines than fit. It always says how many are out of sight. */
export class Scroll {
  top = 0;
  #page = 1;
  #last = 0;

  /** Returns false for a key that does not scroll. */
  press(name: string): boolean {
    const steps = new Map([
      ["up", -1],
      ["down", 1],
      ["pageup", -this.#page],
      ["pagedown", this.#page],
      ["home", -Infinity],
      ["end", Infinity],
    ]);
    const step = steps.get(name);
    if (step !== undefined) this.top = Math.max(0, Math.min(this.#last, this.top + step));
    return step !== undefined;
  }

  window(lines: readonly Line[], { width, height }: Size): Line[] {
    const fits = lines.length <= height;
    this.#page = Math.max(1, fits ? height : height - 1);
    this.#last = Math.max(0, lines.length - this.#page);
    this.top = Math.min(this.top, this.#last);
    if (fits) return [...lines];
    const below = this.#last - this.top;
    const notes = [
      ...(below > 0 ? [span(`↓ ${formatCount(below, "more line")}  `, "warn", "bold")] : []),
      ...(this.top > 0 ? [span(`↑ ${formatCount(this.top, "above", "above")}  `, "warn")] : []),
      span("↑↓ PgUp PgDn scroll", "dim"),
    ];
    return [...lines.slice(this.top, this.top + this.#page), clip(notes, width)];
  }
}

/** One thing to read in the pager. */
export interface Page {
  readonly label: string;
  /** A page may be very long, so it is laid out again only when one of these has changed. */
  readonly inputs?: readonly unknown[];
  /** The first line is the page's title, which stays in view. */
  lines(width: number): Line[];
}

/** Shows one page at a time, and steps through the others. */
export class Pager {
  readonly #pages: () => readonly Page[];
  #label: string;
  #scroll = new Scroll();
  #drawn: { inputs: readonly unknown[]; lines: Line[] } | undefined;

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
    const { lines } = this.#drawn;
    return [
      lines[0] ?? [],
      ...this.#scroll.window(lines.slice(1), { width, height: height - 1 - foot.length }),
      ...foot,
    ];
  }

  /** Running tasks add pages in the middle of the list, so the page is found by its label each time. */
  #position(): { pages: readonly Page[]; index: number } {
    const pages = this.#pages();
    return { pages, index: pages.findLastIndex(({ label }) => label === this.#label) };
  }
}
