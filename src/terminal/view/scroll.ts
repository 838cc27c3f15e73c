import { formatCount } from "../text/format.ts";
import { clip, type Line, type Size, span } from "../text/line.ts";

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
