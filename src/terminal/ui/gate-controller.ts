import type { Confirmation } from "../../contract/agent.ts";
import type { Answer, Approver, Question } from "../../contract/gate.ts";
import { type AnswerGuard, keyboardGuard, REPEAT_GAP_MS, RepeatedAnswer } from "../input/answer-guard.ts";
import type { Key } from "../input/keys.ts";
import { type Panel, type Size, span } from "../text/line.ts";
import { isDumb } from "../text/visible.ts";
import { Gate } from "../view/gate.ts";
import { gateBody, gateKeys, gatePanel } from "../view/gate-lines.ts";
import { allLines } from "../view/scroll.ts";
import type { Display } from "./display.ts";
import type { LiveAreaProps } from "./live-area.tsx";

export interface GateOptions {
  root(): string;
  hasDraft?(): boolean;
  readonly guard?: AnswerGuard;
}

interface OpenGate {
  readonly gate: Gate;
  close(answers: readonly Answer[]): void;
}

/** Opens a gate for each set of questions, and decides which keys are meant for it. */
export class GateController implements Approver {
  readonly #display: Display;
  readonly #options: GateOptions;
  readonly #guard: AnswerGuard;
  readonly #repeats = new RepeatedAnswer();
  #open: OpenGate | undefined;
  /** An approval that takes effect unless another key follows at once, which would show that it is being held. */
  #pending: { readonly key: Key; readonly timer: NodeJS.Timeout } | undefined;

  constructor(display: Display, options: GateOptions) {
    this.#display = display;
    this.#options = options;
    this.#guard = options.guard ?? keyboardGuard;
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
    const gate = new Gate(questions.map((question) => ({ ...question, number: this.#numberOf(question) })));
    return this.#show(gate, signal);
  }

  async confirm(confirmation: Confirmation): Promise<boolean> {
    const call = { id: "", name: "", input: {}, summary: "" };
    const gate = new Gate([{ call, preview: { kind: "text", text: "" }, rules: [] }], confirmation);
    const [answer] = await this.#show(gate, new AbortController().signal);
    return answer?.choice === "approve";
  }

  #show(gate: Gate, signal: AbortSignal): Promise<readonly Answer[]> {
    return new Promise((resolve) => {
      const withdraw = (): void => close([]);
      const close = (answers: readonly Answer[]): void => {
        signal.removeEventListener("abort", withdraw);
        this.#takePending();
        this.#open = undefined;
        this.#guard.gateClosed();
        this.#display.bell.cancel();
        this.#display.drawSoon();
        resolve(answers);
      };
      signal.addEventListener("abort", withdraw);
      this.#open = { gate, close };
      this.#guard.gateOpened();
      this.#display.bell.ringOnceAway();
      // A user with an unsent draft may only have paused, and so gets the same half second to notice the gate.
      if (this.#options.hasDraft?.()) this.#guard.typed();
      if (isDumb()) this.#printWhole(gate);
      // The gate is drawn at once, so that no key can answer it before it is on the screen.
      this.#display.draw();
    });
  }

  /** Handles keys that arrived together, and returns those that were not meant for the gate. */
  offer(keys: readonly Key[]): readonly Key[] {
    // Many people press Enter after `y` out of habit.
    if (this.#pending && keys.every(({ name }) => name === "enter")) return [];
    const all = [...this.#takePending(), ...keys];
    const rest = this.#open ? this.#filterKeys(this.#open.gate, all) : all;
    if (rest.length > 0) this.noteTyping();
    this.#closeIfAnswered();
    return this.#repeats.filter(rest);
  }

  /** Records that the user is typing, so that the gate takes no answer until they pause. */
  noteTyping(): void {
    this.#guard.typed();
  }

  #numberOf({ call, task }: Question): string | undefined {
    const { batch } = this.#display.conversation;
    return task ? batch.tasks.get(task.id)?.label : batch.find(call.id)?.number.toString();
  }

  #filterKeys(gate: Gate, keys: readonly Key[]): readonly Key[] {
    if (gate.reason) return keys.filter((key) => !gate.answers && !gate.navigate(key) && !gate.press(key));
    const key = loneKey(keys);
    return key && this.#tryAnswer(gate, key) ? [] : keys.filter((other) => !gate.navigate(other));
  }

  #tryAnswer(gate: Gate, key: Key): boolean {
    const isApproval = gate.isApproval(key);
    const wait = isApproval ? this.#guard.approvalWait : this.#guard.typingWait;
    // A gate that opens during a resize is not on the screen yet.
    if (wait > 0 || this.#display.isResizing) return false;
    if (!isApproval || !this.#guard.mayBeRepeat) return this.#press(gate, key);
    const confirm = (): void => {
      this.#pending = undefined;
      this.#press(gate, key);
      this.#closeIfAnswered();
      this.#display.draw();
    };
    this.#repeats.answered(key.text);
    this.#pending = { key, timer: setTimeout(confirm, REPEAT_GAP_MS) };
    return true;
  }

  #press(gate: Gate, key: Key): boolean {
    const isApproval = gate.isApproval(key);
    if (!gate.press(key)) return false;
    this.#guard.keyTaken(isApproval);
    this.#repeats.answered(key.text);
    return true;
  }

  /** Cancels the pending approval, and returns its key. */
  #takePending(): Key[] {
    const pending = this.#pending;
    clearTimeout(pending?.timer);
    this.#pending = undefined;
    return pending ? [pending.key] : [];
  }

  #closeIfAnswered(): void {
    const open = this.#open;
    if (!open?.gate.answers) return;
    const { saved, granted, answers } = open.gate;
    const unsaved = granted.filter((rule) => !saved.includes(rule));
    const tell = (text: string): void => this.#display.print({ kind: "info", text });
    if (open.gate.acceptsEdits) tell("Accepting edits: changes to the workspace now run without asking.");
    if (unsaved.length > 0) tell(`Allowed for this conversation: ${unsaved.join(", ")}`);
    if (saved.length > 0) tell(`Allowed in this workspace from now on (see /rules): ${saved.join(", ")}`);
    if (open.gate.wasShownWhole || isDumb()) this.#display.conversation.notePreviews(open.gate.questions);
    open.close(answers);
  }

  #panel(gate: Gate, size: Size): Panel[] {
    this.#guard.questionShown();
    const wait = this.#guard.approvalWait;
    // The keys appear in a later frame, once they work.
    if (wait > 0) this.#display.drawSoon(wait + 5);
    const waitHint = this.#guard.typingWait < wait ? "New question: read it first" : "Pause typing to answer";
    if (!isDumb() || gate.reason)
      return gatePanel(gate, { root: this.#options.root(), armed: wait === 0, waitHint }, size);
    const subject = gate.selected === undefined ? "" : ` #${gate.shown[0]?.number}`;
    const question = gate.confirmation
      ? `${gate.confirmation.title} [y/n]`
      : `Approve${subject}? [y/n/${gate.offersEdits ? "e/" : ""}a/w/r/s]`;
    return [{ lines: [[span(wait === 0 ? question : waitHint)]] }];
  }

  /** A dumb terminal cannot scroll a panel, so the whole gate is printed. */
  #printWhole(gate: Gate): void {
    const { width } = this.#display.size;
    const { lines, rules } = gateBody(gate, this.#options.root(), width);
    const keys = gateKeys(gate, width);
    this.#display.print({
      kind: "lines",
      lines: allLines(gate.confirmation ? lines : [...lines, [], ...rules, ...keys]),
    });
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
