import { now } from "../../contract/event.ts";
import { type Key, letterOf } from "../input/keys.ts";
import { keyHints, type Line, type Size } from "../text/line.ts";
import type { CallRow } from "./batch-view.ts";
import { callDetail, taskDetail } from "./detail-lines.ts";
import { Scroll } from "./scroll.ts";
import type { TaskView, TrackedCall } from "./task-view.ts";

/** Something that `/show` can open: call `4`, its task `4.2`, or that task's call `4.2.1`. */
export type Page = { readonly label: string } & ({ readonly call: TrackedCall } | { readonly task: TaskView });

/** Each call is followed by its tasks, and each task by its own calls. */
export function pagesOf(calls: readonly CallRow[]): Page[] {
  const taskPages = (task: TaskView): Page[] => [
    { label: task.label, task },
    ...[...task.calls.values()].map((call, index) => ({ label: `${task.label}.${index + 1}`, call })),
  ];
  return calls.flatMap((call) => [{ label: String(call.number), call }, ...call.tasks.flatMap(taskPages)]);
}

export function pageLines(page: Page, root: string, width: number): Line[] {
  return "task" in page ? taskDetail(page.task, width, now()) : callDetail(page.call, page.label, root, width);
}

/** Shows one call or task in full, and steps through the others. */
export class Inspector {
  readonly #calls: readonly CallRow[];
  readonly #root: string;
  #label: string;
  #scroll = new Scroll();
  #drawn: { inputs: readonly unknown[]; lines: Line[] } | undefined;

  constructor(calls: readonly CallRow[], label: string, root: string) {
    this.#calls = calls;
    this.#label = label;
    this.#root = root;
  }

  /** Returns false if the key closes the inspector. */
  press({ name, text }: Key): boolean {
    if (["escape", "ctrl+o", "ctrl+c", "enter"].includes(name) || letterOf(text ?? "") === "q") return false;
    if (name === "left" || name === "right") {
      const { pages, index } = this.#position();
      this.#label = pages[index + (name === "left" ? -1 : 1)]?.label ?? this.#label;
      this.#scroll = new Scroll();
    } else this.#scroll.press(text === " " ? "pagedown" : name);
    return true;
  }

  lines({ width, height }: Size): Line[] {
    const { pages, index } = this.#position();
    const foot = keyHints({ "←→": `${index + 1} of ${pages.length}`, esc: "close" }, width);
    const page = pages[index];
    if (!page) return foot;
    // An output may be very long, so a page is laid out again only if it has changed. A running task always has.
    const state = "task" in page ? [page.task.ending ?? now()] : [page.call.state, page.call.progress];
    const inputs = [page.label, width, ...state];
    if (!this.#drawn?.inputs.every((input, index) => input === inputs[index]))
      this.#drawn = { inputs, lines: pageLines(page, this.#root, width) };
    const [title = [], ...body] = this.#drawn.lines;
    return [title, ...this.#scroll.window(body, { width, height: height - 1 - foot.length }), ...foot];
  }

  /** Running tasks add pages in the middle of the list, so the page is found by its label each time. */
  #position(): { pages: Page[]; index: number } {
    const pages = pagesOf(this.#calls);
    return { pages, index: pages.findLastIndex(({ label }) => label === this.#label) };
  }
}
