import type { Confirmation } from "../../contract/agent.ts";
import type { Answer } from "../../contract/gate.ts";
import { Draft } from "../input/draft.ts";
import { type Key, letterOf } from "../input/keys.ts";
import type { NumberedQuestion } from "./question-lines.ts";
import { Scroll } from "./scroll.ts";

/** One set of questions, and the answers that the user has given so far. */
export class Gate {
  readonly questions: readonly NumberedQuestion[];
  /** Set once the person has decided. */
  answers: readonly Answer[] | undefined;
  /** The index of the question on the screen, when the user answers them one by one. */
  selected: number | undefined;
  /** Set while a reason for denying is being typed. */
  reason: Draft | undefined;
  scroll = new Scroll();
  /** The answers so far, by the index of their question. */
  readonly chosen = new Map<number, Answer>();

  /** Set if a command of the REPL asks. The only answers are then yes and no. */
  readonly confirmation: Confirmation | undefined;

  constructor(questions: readonly NumberedQuestion[], confirmation?: Confirmation) {
    this.questions = questions;
    this.confirmation = confirmation;
  }

  /** The questions that the next key answers. */
  get shown(): readonly NumberedQuestion[] {
    return this.selected === undefined ? this.questions : this.questions.slice(this.selected, this.selected + 1);
  }

  /** Whether the user has had the end of the previews before their eyes. */
  get wasShownWhole(): boolean {
    return this.scroll.hasShownEnd;
  }

  /** The rules that "always" would add. */
  get rules(): string[] {
    return [...new Set(this.shown.flatMap(({ rules }) => rules))];
  }

  /** Whether accepting edits would cover any of the questions that are shown. */
  get offersEdits(): boolean {
    return this.shown.some(({ isEdit }) => isEdit);
  }

  /** Whether an answer so far has accepted edits. */
  get acceptsEdits(): boolean {
    return [...this.chosen.values()].some(({ choice }) => choice === "accept-edits");
  }

  /** Handles the keys that only scroll or go back. They decide nothing, so they work even while the user is typing. */
  navigate({ name }: Key): boolean {
    if (this.confirmation && (name === "escape" || name === "ctrl+c")) this.answers = [];
    else if (name === "escape" && this.reason) this.reason = undefined;
    else if (name === "escape" && this.selected !== undefined) {
      this.chosen.clear();
      this.#select(undefined);
    } else if (name === "left" && this.selected !== undefined && !this.reason) {
      this.#select(Math.max(0, this.selected - 1));
    } else return !(this.reason && (name === "home" || name === "end")) && this.scroll.press(name);
    return true;
  }

  /** Whether the key would approve the questions that are shown. */
  isApproval({ name, text = "" }: Key): boolean {
    const letter = name === "text" && !this.reason ? letterOf(text) : "";
    if (letter === "e") return this.offersEdits;
    return letter === "y" || ((letter === "a" || letter === "w") && this.rules.length > 0);
  }

  /** Returns false for a key that means nothing here. */
  press(key: Key): boolean {
    if (this.reason) {
      if (key.name !== "enter") return this.reason.press(key);
      const reason = this.reason.text.trim() || undefined;
      this.reason = undefined;
      this.#answer(({ call }) => ({ id: call.id, choice: "deny", reason }));
      return true;
    }
    const letter = key.name === "text" ? letterOf(key.text ?? "") : "";
    if (letter === "y") this.#answer(({ call }) => ({ id: call.id, choice: "approve" }));
    else if (letter === "n") this.#answer(({ call }) => ({ id: call.id, choice: "deny" }));
    else if (this.confirmation) return false;
    else if (letter === "e" && this.offersEdits) this.#acceptEdits();
    else if ((letter === "a" || letter === "w") && this.rules.length > 0) {
      const always = { choice: "always", ...(letter === "w" && { save: true }) } as const;
      this.#answer(({ call, rules }) => ({ id: call.id, ...(rules.length > 0 ? always : { choice: "approve" }) }));
    } else if (letter === "r") this.reason = new Draft();
    else if (letter === "s") this.#select(this.selected ?? 0);
    else return false;
    return true;
  }

  /** Approves only the calls that the mode covers. The others stay unanswered, so they are asked about again. */
  #acceptEdits(): void {
    const accept = ({ call }: NumberedQuestion): Answer => ({ id: call.id, choice: "accept-edits" });
    if (this.selected !== undefined) {
      this.#answer(accept);
      return;
    }
    for (const [index, question] of this.questions.entries())
      if (question.isEdit) this.chosen.set(index, accept(question));
    this.answers = [...this.chosen.values()];
  }

  #answer(answer: (question: NumberedQuestion) => Answer): void {
    const from = this.selected ?? 0;
    for (const index of this.chosen.keys()) if (index > from) this.chosen.delete(index);
    for (const [offset, question] of this.shown.entries()) this.chosen.set(from + offset, answer(question));
    // A call that a new rule or mode covers is left unanswered, so that the policy judges it again.
    const granted = new Set(this.granted);
    const isCovered = ({ rules, isEdit }: NumberedQuestion): boolean =>
      (isEdit && this.acceptsEdits) || (rules.length > 0 && rules.every((rule) => granted.has(rule)));
    const next = this.questions.findIndex(
      (question, index) => index > from && !this.chosen.has(index) && !isCovered(question),
    );
    if (next < 0) this.answers = [...this.chosen.values()];
    else this.#select(next);
  }

  /** The rules that the answers so far add. */
  get granted(): string[] {
    return this.#rulesAnswered((answer) => answer.choice === "always");
  }

  /** The granted rules that are also to be saved for the workspace. */
  get saved(): string[] {
    return this.#rulesAnswered((answer) => answer.choice === "always" && answer.save === true);
  }

  #rulesAnswered(matches: (answer: Answer) => boolean): string[] {
    const answered = [...this.chosen].sort(([a], [b]) => a - b).filter(([, answer]) => matches(answer));
    return [...new Set(answered.flatMap(([index]) => this.questions[index]?.rules ?? []))];
  }

  #select(index: number | undefined): void {
    this.selected = index;
    this.scroll = new Scroll();
  }
}
