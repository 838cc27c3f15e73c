import { hasEnded, type ResultBlock, toolLabel } from "../../contract/call.ts";
import { type Key, letterOf } from "../input/keys.ts";
import { formatDuration } from "../text/format.ts";
import { clip, keyHints, type Line, linesOf, type Size, span } from "../text/line.ts";
import { wrapWords } from "../text/wrap.ts";
import type { CallRow } from "./batch-view.ts";
import { STATUS_MARKS } from "./call-lines.ts";
import { exactLines, footprintText } from "./question-lines.ts";
import { Scroll } from "./scroll.ts";

/** Shows one call's whole input and output, and steps through the others. */
export class Inspector {
  readonly #calls: readonly CallRow[];
  readonly #root: string;
  #index: number;
  #scroll = new Scroll();
  #drawn: { inputs: readonly unknown[]; lines: Line[] } | undefined;

  constructor(calls: readonly CallRow[], number: number, root: string) {
    this.#calls = calls;
    this.#index = calls.findLastIndex((row) => row.number === number);
    this.#root = root;
  }

  /** Returns false if the key closes the inspector. */
  press({ name, text }: Key): boolean {
    if (["escape", "ctrl+o", "ctrl+c", "enter"].includes(name) || letterOf(text ?? "") === "q") return false;
    if (name === "left" || name === "right") {
      this.#index = Math.max(0, Math.min(this.#calls.length - 1, this.#index + (name === "left" ? -1 : 1)));
      this.#scroll = new Scroll();
    } else this.#scroll.press(text === " " ? "pagedown" : name);
    return true;
  }

  lines({ width, height }: Size): Line[] {
    const foot = keyHints({ "←→": `call ${this.#index + 1} of ${this.#calls.length}`, esc: "close" }, width);
    const row = this.#calls[this.#index];
    if (!row) return foot;
    const inputs = [row, row.state, row.progress, width];
    if (!this.#drawn?.inputs.every((input, index) => input === inputs[index])) {
      this.#drawn = { inputs, lines: callDetail(row, this.#root, width) };
    }
    const [title = [], ...body] = this.#drawn.lines;
    return [title, ...this.#scroll.window(body, { width, height: height - 1 - foot.length }), ...foot];
  }
}

export function callDetail({ number, call, state, progress }: CallRow, root: string, width: number): Line[] {
  const { sign, style } = STATUS_MARKS[state.status];
  const time = "ms" in state ? ` in ${formatDuration(state.ms)}` : "";
  const output = hasEnded(state) ? state.result.content.map(blockText).join("\n") : progress;
  return [
    clip(
      [span(`#${number} `, "dim"), span(toolLabel(call), "bold"), span(`  ${sign} ${state.status}${time}`, style)],
      width,
    ),
    ...(call.footprint ? wrapWords([span(footprintText(call.footprint, root), "dim")], width) : []),
    [span("Input", "accent", "bold")],
    ...exactLines(inputLines(call.input), width),
    [span(hasEnded(state) ? "Output" : "Latest output", "accent", "bold")],
    ...exactLines(output ? linesOf(output.replace(/\n$/, "")) : linesOf("none", "dim"), width),
  ];
}

/** Strings are shown without quoting, because a file's text is unreadable as JSON. */
function inputLines(input: unknown): Line[] {
  if (typeof input !== "object" || input === null) return linesOf(String(input));
  return Object.entries(input).flatMap(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    const label = span(`${name}: `, "dim");
    return text.includes("\n")
      ? [[label], ...linesOf(text).map((line) => [span("  "), ...line])]
      : [[label, span(text)]];
  });
}

function blockText(block: ResultBlock): string {
  if (block.type === "text") return block.text;
  return block.type === "image" ? "[image]" : JSON.stringify(block, null, 2);
}
