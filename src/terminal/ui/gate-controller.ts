import { now } from "../../contract/event.ts";
import type { Answer, Approver, Question } from "../../contract/gate.ts";
import type { Key } from "../input/keys.ts";
import { keyHints, type Panel, type Size, span } from "../text/line.ts";
import { isDumb } from "../text/visible.ts";
import { Gate } from "../view/gate.ts";
import { gateBody, gatePanel } from "../view/gate-lines.ts";
import type { Display } from "./display.ts";
import type { LiveAreaProps } from "./live-area.tsx";

const QUIET_MS = 500;

/** Opens a gate for each set of questions, and decides which keys are meant for it. */
export class GateController implements Approver {
  readonly #display: Display;
  readonly #root: () => string;
  readonly #hasDraft: () => boolean;
  #open: { readonly gate: Gate; settle(answers: readonly Answer[]): void } | undefined;
  #typedAt = -Infinity;
  #armTimer: NodeJS.Timeout | undefined;

  constructor(display: Display, root: () => string, hasDraft = (): boolean => false) {
    this.#hasDraft = hasDraft;
    this.#display = display;
    this.#root = root;
  }

  get isOpen(): boolean {
    return this.#open !== undefined;
  }

  get card(): LiveAreaProps["card"] {
    const gate = this.#open?.gate;
    return gate && { tone: "warn", panel: (size) => this.#panel(gate, size) };
  }

  ask(questions: readonly Question[], signal: AbortSignal): Promise<readonly Answer[]> {
    if (signal.aborted) return Promise.resolve([]);
    const { rows } = this.#display.conversation.batch;
    const gate = new Gate(questions.map((question) => ({ ...question, number: rows.get(question.call.id)?.number })));
    return new Promise((resolve) => {
      const abandon = (): void => settle([]);
      const settle = (answers: readonly Answer[]): void => {
        signal.removeEventListener("abort", abandon);
        clearTimeout(this.#armTimer);
        this.#open = undefined;
        this.#display.drawSoon();
        resolve(answers);
      };
      signal.addEventListener("abort", abandon);
      this.#open = { gate, settle };
      // A user with an unsent draft may only have paused, and so gets the same half second to notice the gate.
      if (this.#hasDraft()) this.#typedAt = now();
      if (isDumb()) this.#printWhole(gate);
      this.#drawWhenArmed();
      // The gate is drawn at once, so that no key can answer it before it is on the screen.
      this.#display.draw();
    });
  }

  /** Handles keys that arrived together, and returns those that were not meant for the gate. */
  offer(keys: readonly Key[]): readonly Key[] {
    const gate = this.#open?.gate;
    const rest = gate ? this.#filterKeys(gate, keys) : keys;
    if (rest.length > 0 || gate?.answers) this.noteTyping();
    if (gate?.answers) {
      const { saved } = gate;
      const unsaved = gate.granted.filter((rule) => !saved.includes(rule));
      const tell = (text: string): void => this.#display.print({ kind: "info", text });
      if (unsaved.length > 0) tell(`Allowed for this conversation: ${unsaved.join(", ")}`);
      if (saved.length > 0) tell(`Allowed in this workspace from now on (see /rules): ${saved.join(", ")}`);
      this.#open?.settle(gate.answers);
    }
    return rest;
  }

  /** Records that the user is typing, so that the gate takes no answer until they pause. */
  noteTyping(): void {
    this.#typedAt = now();
    if (this.#open) this.#drawWhenArmed();
  }

  get #armed(): boolean {
    // A gate that opens during a resize is not on the screen yet.
    return now() - this.#typedAt >= QUIET_MS && !this.#display.isResizing;
  }

  #filterKeys(gate: Gate, keys: readonly Key[]): readonly Key[] {
    if (gate.reason) return keys.filter((key) => !gate.answers && !gate.navigate(key) && !gate.press(key));
    const key = loneKey(keys);
    if (key && this.#armed && gate.press(key)) return [];
    return keys.filter((other) => !gate.navigate(other));
  }

  #drawWhenArmed(): void {
    clearTimeout(this.#armTimer);
    if (!this.#armed) this.#armTimer = setTimeout(() => this.#display.draw(), this.#typedAt + QUIET_MS + 5 - now());
  }

  #panel(gate: Gate, size: Size): Panel {
    if (!isDumb() || gate.reason) return gatePanel(gate, { root: this.#root(), armed: this.#armed }, size);
    const subject = gate.selected === undefined ? "" : ` #${gate.shown[0]?.number}`;
    return { lines: [[span(this.#armed ? `Approve${subject}? [y/n/a/w/r/s]` : "Pause typing to answer")]] };
  }

  /** A dumb terminal cannot scroll a panel, so the whole gate is printed. */
  #printWhole(gate: Gate): void {
    const { width } = this.#display.size;
    const { lines, rules } = gateBody(gate, this.#root(), width);
    const keys = keyHints(
      { y: "approve", n: "deny", a: "always", w: "always, saved", r: "deny with reason", s: "select" },
      width,
    );
    this.#display.print({ kind: "lines", lines: [...lines, [], ...rules, ...keys] });
  }
}

/**
 * Several characters at once are a paste or a sentence, never an answer.
 * An input method holds ㅛ back until Enter or the space bar, though, and then sends both.
 */
function loneKey([first, second, ...others]: readonly Key[]): Key | undefined {
  if (first?.name !== "text" || others.length > 0 || (second && second.name !== "enter")) return undefined;
  return { name: "text", text: (first.text ?? "").replace(/(?<=^[ㄱ-ㅣ]) $/, "") };
}
