import type { Confirmation } from "../../contract/agent.ts";
import type { Answer, Approver, Question } from "../../contract/gate.ts";
import { deferred, onAbort } from "../../contract/waiting.ts";
import { type AnswerGuard, keyboardGuard, QUIET_MS, REPEAT_GAP_MS, RepeatedAnswer } from "../input/answer-guard.ts";
import type { Key } from "../input/keys.ts";
import { type Card, type Line, type Size, span } from "../text/line.ts";
import { isDumb } from "../text/visible.ts";
import { Gate } from "../view/gate.ts";
import type { Display } from "./display.ts";

/** Opens a gate for each set of questions, and decides which keys are meant for it. */
export class GateController implements Approver {
  readonly #display: Display;
  readonly #hasDraft: () => boolean;
  readonly #guard: AnswerGuard;
  readonly #repeats = new RepeatedAnswer();
  #open: { readonly gate: Gate; close(answers: readonly Answer[]): void } | undefined;
  /** An approval that takes effect unless another key follows at once, as when it is held or begins a word. */
  #pending: { readonly key: Key; readonly timer: NodeJS.Timeout } | undefined;

  constructor(display: Display, hasDraft = (): boolean => false, guard = keyboardGuard) {
    this.#display = display;
    this.#hasDraft = hasDraft;
    this.#guard = guard;
  }

  get isOpen(): boolean {
    return this.#open !== undefined;
  }

  get card(): Card | undefined {
    const gate = this.#open?.gate;
    return gate && { tone: "warn", lines: (size) => this.#lines(gate, size) };
  }

  async ask(questions: readonly Question[], signal: AbortSignal): Promise<readonly Answer[]> {
    const { batch } = this.#display.conversation;
    const numbered = questions.map((question) => {
      const { call, task } = question;
      return { ...question, number: task ? batch.tasks.get(task.id)?.label : batch.find(call.id)?.number.toString() };
    });
    return signal.aborted ? [] : this.#show(new Gate(numbered, this.#display.options.root), signal);
  }

  async confirm(confirmation: Confirmation): Promise<boolean> {
    const call = { id: "", name: "", input: {}, summary: "" };
    const gate = new Gate([{ call, preview: { kind: "text", text: "" }, rules: [] }], "", confirmation);
    const [answer] = await this.#show(gate);
    return answer?.choice === "approve";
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

  #show(gate: Gate, signal?: AbortSignal): Promise<readonly Answer[]> {
    const display = this.#display;
    const { promise, resolve } = deferred<readonly Answer[]>();
    const stopListening = onAbort(signal, () => close([]));
    const close = (answers: readonly Answer[]): void => {
      stopListening();
      this.#takePending();
      this.#open = undefined;
      this.#guard.gateClosed();
      display.bell.cancel();
      display.drawSoon();
      resolve(answers);
    };
    this.#open = { gate, close };
    this.#guard.gateOpened();
    display.bell.ringOnceAway();
    // A user with an unsent draft may only have paused, and so gets the same half second to notice the gate.
    if (this.#hasDraft()) this.noteTyping();
    if (isDumb()) display.printLines(gate.whole(display.size.width));
    // The gate is drawn at once, so that no key can answer it before it is on the screen.
    display.draw();
    return promise;
  }

  #filterKeys(gate: Gate, keys: readonly Key[]): readonly Key[] {
    if (gate.reason) {
      // A reason is typing like any other, so no key that follows its end, in this read or the next, can be an answer.
      this.noteTyping();
      const joinsReason = (key: Key): boolean => gate.reason !== undefined && gate.press(key);
      return keys.filter((key) => !gate.answers && !gate.navigate(key) && !joinsReason(key));
    }
    const text = loneText(keys);
    return text !== undefined && this.#tryAnswer(gate, text) ? [] : keys.filter((key) => !gate.navigate(key));
  }

  #tryAnswer(gate: Gate, text: string): boolean {
    const key = { name: "text", text } as const;
    const isApproval = gate.isApproval(text);
    const wait = isApproval ? this.#guard.approvalWait : this.#guard.typingWait;
    // A gate that opens during a resize is not on the screen yet.
    if (wait > 0 || this.#display.isResizing) return false;
    const press = (): boolean => {
      if (!gate.press(key)) return false;
      this.#guard.keyTaken(isApproval);
      this.#repeats.answered(text);
      return true;
    };
    // Someone who starts to type "wait" must not save a rule with its first letter.
    const isLasting = gate.isLastingApproval(text);
    if (!isLasting && !(isApproval && this.#guard.mayBeRepeat)) return press();
    const confirm = (): void => {
      this.#pending = undefined;
      press();
      this.#closeIfAnswered();
      this.#display.draw();
    };
    this.#repeats.answered(text);
    this.#pending = { key, timer: setTimeout(confirm, isLasting ? QUIET_MS : REPEAT_GAP_MS) };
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
    if (!this.#open?.gate.answers) return;
    const { gate } = this.#open;
    for (const text of gate.notices()) this.#display.print({ kind: "info", text });
    if (gate.scroll.hasShownEnd || isDumb()) this.#display.conversation.notePreviews(gate.questions);
    this.#open.close(this.#open.gate.answers);
  }

  #lines(gate: Gate, size: Size): Line[] {
    this.#guard.questionShown();
    const wait = this.#guard.approvalWait;
    // The keys appear in a later frame, once they work.
    if (wait > 0) this.#display.drawSoon(wait + 5);
    const why = this.#guard.typingWait < wait ? "New question: read it first" : "Pause typing to answer";
    const waitHint = wait > 0 ? why : undefined;
    return isDumb() && !gate.reason ? [[span(waitHint ?? gate.question())]] : gate.lines(size, waitHint);
  }
}

/**
 * Several characters at once are a paste or a sentence, never an answer.
 * An input method holds ㅛ back until Enter or the space bar, though, and then sends both.
 */
function loneText([first, second, ...others]: readonly Key[]): string | undefined {
  if (first?.name !== "text" || others.length > 0 || (second && second.name !== "enter")) return undefined;
  return first.text?.replace(/(?<=^[ㄱ-ㅣ]) $/, "");
}
