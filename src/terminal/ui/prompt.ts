import {
  type CommandInfo,
  type Completions,
  completeCommand,
  completeMention,
  completePath,
  sharedPrefix,
} from "../input/completion.ts";
import { Draft } from "../input/draft.ts";
import { HistoryBrowser } from "../input/history-browser.ts";
import type { Key } from "../input/keys.ts";
import type { PromptHistory } from "../input/prompt-history.ts";
import { widthOf } from "../text/cells.ts";
import { clip, fit, type Line, type Panel, type Size, span } from "../text/line.ts";
import { caretAcross, draftPanel } from "../view/draft-lines.ts";

export interface PromptOptions {
  readonly history: PromptHistory;
  readonly commands: readonly CommandInfo[];
  root(): string;
  /** Returns false if the text is refused, and then it stays in the draft. */
  submit(text: string): boolean;
}

const MARKER = span("> ", "accent", "bold");
const MENU_LINES = 6;

/** The draft, with its history and completion. */
export class Prompt {
  readonly draft = new Draft();
  readonly #options: PromptOptions;
  readonly #historyBrowser: HistoryBrowser;
  /** The choices that Tab found. `index` is the one that is now in the draft. */
  #menu: (Completions & { index?: number }) | undefined;
  #suggested: { before: string; completions: Completions } | undefined;
  #wasPaste = false;

  constructor(options: PromptOptions) {
    this.#options = options;
    this.#historyBrowser = new HistoryBrowser(options.history, this.draft);
  }

  /** Returns false for a key that the prompt has no use for. */
  press(key: Key, width: number): boolean {
    const { name } = key;
    if (this.#historyBrowser.search(key)) return true;
    const [menu, wasPaste] = [this.#menu, this.#wasPaste];
    this.#menu = this.#suggested = undefined;
    this.#wasPaste = name === "paste";
    if (name === "tab" || name === "shift+tab") this.#complete(menu, name === "tab" ? 1 : -1);
    else if (name === "enter") this.#enter(wasPaste);
    else if (name === "up" || name === "ctrl+p") this.#moveAcross(-1, width);
    else if (name === "down" || name === "ctrl+n") this.#moveAcross(1, width);
    else if (name === "escape") return menu !== undefined;
    else return this.draft.press(key);
    return true;
  }

  clear(): void {
    this.draft.set("");
    this.#historyBrowser.reset();
  }

  /** Puts messages that were never sent back into the draft, ahead of what is being typed. */
  restore(texts: readonly string[]): void {
    if (texts.length > 0) this.draft.set([...texts, this.draft.text].filter(Boolean).join("\n"));
  }

  panel(size: Size, placeholder: string): Panel {
    const { lines, caret } = draftPanel(this.draft, MARKER, size);
    const { query, found } = this.#historyBrowser;
    if (query) {
      const search = draftPanel(query, span(found ? "search: " : "no match: ", "dim"), { ...size, height: 1 });
      return { lines: [...lines, ...search.lines], caret: { row: lines.length, column: search.caret?.column ?? 0 } };
    }
    return { lines: this.draft.text ? lines : [clip([MARKER, span(placeholder, "dim")], size.width)], caret };
  }

  /** The choices on offer. Commands and `@` paths are offered as they are typed, and other paths on Tab. */
  menuLines({ width, height }: Size): Line[] {
    const { choices } = this.#menu ?? this.#suggestions();
    const index = this.#menu?.index;
    const room = Math.max(1, Math.min(MENU_LINES, height));
    const top = Math.max(0, (index ?? 0) - room + 1);
    const shown = choices.slice(top, top + room);
    const column = Math.min(width - 2, Math.max(0, ...shown.map(({ label }) => widthOf(span(label).text))) + 2);
    const lines = shown.map(({ label, note = "" }, place) => {
      const name = top + place === index ? [span("▸ ", "accent"), span(label, "accent", "bold")] : [span(`  ${label}`)];
      return clip([...fit(name, column + 2), span(note, "dim")], width);
    });
    const more = choices.length - top - shown.length;
    return more > 0 ? [...lines, [span(`  … ${more} more`, "dim")]] : lines;
  }

  /** Enter after a typed backslash starts a new line. After a pasted one it sends, since a path may end that way. */
  #enter(afterPaste: boolean): void {
    const { text, caret } = this.draft;
    if (text[caret - 1] === "\\" && !afterPaste) this.draft.replace(caret - 1, "\n");
    else if (text.trim() && this.#options.submit(text)) {
      this.clear();
      this.#options.history.add(text.trimEnd());
    }
  }

  #moveAcross(step: 1 | -1, width: number): void {
    const caret = caretAcross(this.draft, step, width - MARKER.text.length);
    if (caret === undefined) this.#historyBrowser.step(-step);
    else this.draft.caret = caret;
  }

  /** Kept until the next key, so that the frames of a running turn do not read the folder again. */
  #suggestions(): Completions {
    const before = this.draft.text.slice(0, this.draft.caret);
    if (this.#suggested?.before === before) return this.#suggested.completions;
    const { commands, root } = this.#options;
    const completions = completeMention(before, root()) ?? completeCommand(before, commands);
    this.#suggested = { before, completions };
    return completions;
  }

  /** The first Tab adds what all choices share. Later ones go through the choices. */
  #complete(menu: (Completions & { index?: number }) | undefined, step: 1 | -1): void {
    if (menu) {
      const count = menu.choices.length;
      const index = ((menu.index ?? (step > 0 ? -1 : 0)) + step + count) % count;
      this.draft.replace(menu.start, menu.choices[index]?.text ?? "");
      this.#menu = { ...menu, index };
      return;
    }
    const before = this.draft.text.slice(0, this.draft.caret);
    const suggested = this.#suggestions();
    const found = suggested.choices.length > 0 ? suggested : completePath(before, this.#options.root());
    const shared = sharedPrefix(found.choices);
    if (shared.length >= before.slice(found.start).normalize().length) this.draft.replace(found.start, shared);
    if (found.choices.length > 1) this.#menu = found;
  }
}
