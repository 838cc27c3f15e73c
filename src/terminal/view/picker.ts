import { foldCase } from "../../contract/text.ts";
import { Draft } from "../input/draft.ts";
import { clip, keyHints } from "../text/layout.ts";
import { dim, type Line, span } from "../text/line.ts";
import type { Overlay } from "./pager.ts";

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
