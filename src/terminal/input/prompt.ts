import { lstatSync } from "node:fs";
import { maxOf } from "../../contract/collections.ts";
import { attempt } from "../../contract/errors.ts";
import { clip, fit } from "../text/layout.ts";
import { CARET, dim, type Line, lineWidth, type Size, span } from "../text/line.ts";
import { type Completions, completePath, droppedImages, type Sources, sharedPrefix, suggester } from "./completion.ts";
import { Draft } from "./draft.ts";
import type { Key } from "./keys.ts";
import { HistoryBrowser, type PromptHistory } from "./prompt-history.ts";

export interface PromptOptions extends Sources {
  readonly history: PromptHistory;
  /** Called when there is something new to draw although no key was pressed. */
  redraw(): void;
  /** Called for each dragged image that is still in a message when it is sent. */
  handOver(file: string): void;
  /** Returns false if the text is refused, and then it stays in the draft. */
  submit(text: string): boolean;
}

const LOOKS_LIKE_COMMAND = /^(?:!|\/[^\s/]+(?:\s|$))/;
const MARKER = span("> ", "accent", "bold");
const MENU_LINES = 6;
/** A paste that is longer than either of these is collapsed. */
const SHOWN_PASTE_LINES = 8;
const SHOWN_PASTE_LENGTH = 1000;

/** The draft, with its history and completion. */
export class Prompt {
  readonly draft = new Draft();
  readonly #options: PromptOptions;
  readonly #historyBrowser: HistoryBrowser;
  readonly #suggest: (before: string) => Completions;
  /** The choices that Tab found. `index` is the one that is now in the draft. */
  #menu: (Completions & { index?: number }) | undefined;
  #suggested: (Completions & { before: string }) | undefined;
  #wasPaste = false;
  #dropped: { file: string; mention: string }[] = [];

  constructor(options: PromptOptions) {
    this.#options = options;
    this.#historyBrowser = new HistoryBrowser(options.history, this.draft);
    this.#suggest = suggester(options, () => {
      this.#suggested = undefined;
      options.redraw();
    });
  }

  /** Returns false for a key that the prompt has no use for. */
  press(key: Key, width: number): boolean {
    const { name } = key;
    if (this.#historyBrowser.search(key)) return true;
    const [menu, wasPaste] = [this.#menu, this.#wasPaste];
    this.#menu = this.#suggested = undefined;
    this.#wasPaste = name === "paste";
    if (name === "shift+tab" && !menu && this.#suggestions().choices.length === 0) return false;
    if (name === "tab" || name === "shift+tab") this.#complete(menu, name === "tab" ? 1 : -1);
    else if (menu && (name === "down" || name === "up")) this.#complete(menu, name === "down" ? 1 : -1);
    else if (name === "enter") this.#enter(wasPaste);
    else if (name === "up" || name === "ctrl+p") this.#moveAcross(-1, width);
    else if (name === "down" || name === "ctrl+n") this.#moveAcross(1, width);
    else if (name === "escape") return menu !== undefined;
    else return this.#insertSpecially(key, wasPaste) || this.draft.press(key);
    return true;
  }

  clear(): void {
    this.draft.set("", "all");
    this.#historyBrowser.reset();
    this.#dropped = [];
  }

  /** Puts messages that were never sent back into the draft, ahead of what is being typed. */
  restore(texts: readonly string[]): void {
    const parts = [...texts, this.draft.whole].filter(Boolean);
    // Joined parts are a message, or a command at their start would run the rest as lines of its own.
    if (texts.length > 0) this.draft.load(parts.join("\n"), parts.length === 1 ? "first" : "none");
  }

  /** Has an editor rewrite the draft. The result is a command only if the draft was one already. */
  async editWith(editor: (text: string) => Promise<string>): Promise<void> {
    const original = this.draft.whole;
    const edited = await editor(original);
    const { whole, isCommand, text } = this.draft;
    if (whole === original) this.draft.load(edited, isCommand && edited[0] === text[0] ? "first" : "none");
    // A turn that failed meanwhile may have put unsent messages ahead of the draft.
    else this.draft.load(whole.slice(0, whole.length - original.length) + edited, "none");
  }

  lines(size: Size, placeholder: string): Line[] {
    const lines = this.draft.lines(MARKER, size);
    const { query, found } = this.#historyBrowser;
    if (!query) return this.draft.text ? lines : [[MARKER, CARET, ...clip([dim(placeholder)], size.width - 2)]];
    const withoutCaret = lines.map((line) => line.filter((piece) => piece !== CARET));
    return [...withoutCaret, ...query.lines(dim(found ? "search: " : "no match: "), { ...size, height: 1 })];
  }

  /** The choices on offer. Commands and `@` paths are offered as they are typed, and other paths on Tab. */
  menuLines({ width, height }: Size): Line[] {
    const { choices } = this.#menu ?? this.#suggestions();
    const index = this.#menu?.index;
    const room = Math.max(1, Math.min(MENU_LINES, height));
    const top = Math.max(0, (index ?? 0) - room + 1);
    const shown = choices.slice(top, top + room);
    const column = Math.min(width - 2, maxOf(shown, ({ label }) => lineWidth([span(label)])) + 2);
    const lines = shown.map(({ label, note = "" }, place) => {
      const name = top + place === index ? [span("▸ ", "accent"), span(label, "accent", "bold")] : [span(`  ${label}`)];
      return clip([...fit(name, column + 2), dim(note)], width);
    });
    const more = choices.length - top - shown.length;
    return more > 0 ? [...lines, [dim(`  … ${more} more`)]] : lines;
  }

  /** Enter after a typed backslash starts a new line. After a pasted one it sends, since a path may end that way. */
  #enter(afterPaste: boolean): void {
    const { text, caret, whole, isCommand } = this.draft;
    // A space marks a message that only looks like a command, here and wherever the text is kept or restored.
    const entered = !isCommand && LOOKS_LIKE_COMMAND.test(whole) ? ` ${whole}` : whole;
    if (text[caret - 1] === "\\" && !afterPaste) {
      this.draft.replace(caret - 1, "\n");
      return;
    }
    // A link that is named like an image may lead to any file, which the user has not chosen.
    for (const { file, mention } of this.#dropped)
      if (text.includes(mention) && attempt(() => lstatSync(file).isFile())) this.#options.handOver(file);
    if (entered.trim() && this.#options.submit(entered)) {
      this.clear();
      this.#options.history.add(entered.trimEnd());
    }
  }

  /** Turns the paths of images into mentions, and collapses a long paste. Returns false for any other key. */
  #insertSpecially({ name, text }: Key, afterPaste: boolean): boolean {
    const { draft } = this;
    // A shell command is always shown whole, and its paths stay paths.
    if (text === undefined || (draft.isCommand && draft.text.startsWith("!"))) return false;
    const before = draft.text.slice(0, draft.caret);
    // Some terminals send a dragged path as if it were typed.
    const mayBeDropped = (name === "paste" || /^['"]?(?:\/|file:)/.test(text)) && !/[@/]"?$/.test(before);
    const images = mayBeDropped ? droppedImages(text, this.#options.root) : [];
    const mentions = images.map(({ mention }) => `${mention} `).join("");
    this.#dropped.push(...images);
    const isLong = text.length > SHOWN_PASTE_LENGTH || text.split("\n").length > SHOWN_PASTE_LINES;
    if (mentions) draft.replace(draft.caret, /\S$/.test(before) ? ` ${mentions}` : mentions, true);
    // Where a terminal does not mark a paste, a long one arrives in pieces.
    else if (name === "paste" && afterPaste && draft.extendCollapsed(text)) return true;
    else if (name === "paste" && isLong) draft.pasteCollapsed(text);
    else return false;
    return true;
  }

  #moveAcross(step: 1 | -1, width: number): void {
    if (!this.draft.moveAcross(step, width - MARKER.text.length)) this.#historyBrowser.step(-step);
  }

  /** Kept until the next key, so that the frames of a running turn do not read the folder again. */
  #suggestions(): Completions {
    const before = this.draft.text.slice(0, this.draft.caret);
    if (this.#suggested?.before !== before) this.#suggested = { before, ...this.#suggest(before) };
    return this.#suggested;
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
    const found = suggested.choices.length > 0 ? suggested : completePath(before, this.#options.root);
    const continuing = found.choices.filter(({ isElsewhere }) => !isElsewhere);
    const shared = sharedPrefix(continuing);
    if (continuing.length === 0 && found.choices.length > 0) this.#complete(found, 1);
    else if (shared.length >= before.slice(found.start).normalize().length) this.draft.replace(found.start, shared);
    if (continuing.length > 1) this.#menu = found;
    else if (found.choices.length === 1) this.#menu = undefined;
  }
}
