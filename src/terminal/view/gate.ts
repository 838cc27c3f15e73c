import type { Confirmation } from "../../contract/agent.ts";
import type { Answer, Question } from "../../contract/gate.ts";
import { Draft } from "../input/draft.ts";
import { type Key, letterOf } from "../input/keys.ts";
import { formatCount, formatTally } from "../text/format.ts";
import { clip, DASHED_BAR, indent, keyHints, pack, paragraphs, wrapCells, wrapWords } from "../text/layout.ts";
import { dim, type Line, linesOf, type Size, type Span, span } from "../text/line.ts";
import { concernLines, headline, type NumberedQuestion, questionBlocks } from "./question-lines.ts";
import { heightOf, type Part, Scroll } from "./scroll.ts";

const RULE_LINES = 2;
const MAX_LISTED = 30;

/** One set of questions: the answers that the user has given so far, and how they are drawn. */
export class Gate {
  readonly questions: readonly NumberedQuestion[];
  /** Set if a command of the REPL asks. The only answers are then yes and no. */
  readonly confirmation: Confirmation | undefined;
  /** Set once the person has decided. */
  answers: readonly Answer[] | undefined;
  /** Set while a reason for denying is being typed. */
  reason: Draft | undefined;
  scroll = new Scroll();
  readonly #root: string;
  /** The index of the question on the screen, when the user answers them one by one. */
  #selected: number | undefined;
  /** The answers so far, each in the place of its question. */
  #chosen: (Answer | undefined)[] = [];
  #laidOut: { width: number; previews: Part[]; rules: Line[] } | undefined;

  constructor(questions: readonly NumberedQuestion[], root: string, confirmation?: Confirmation) {
    this.questions = questions;
    this.#root = root;
    this.confirmation = confirmation;
  }

  /** Handles the keys that only scroll or go back. They decide nothing, so they work even while the user is typing. */
  navigate({ name }: Key): boolean {
    const selected = this.#selected;
    if (this.confirmation && (name === "escape" || name === "ctrl+c")) this.answers = [];
    else if (name === "escape" && this.reason) this.reason = undefined;
    else if (name === "escape" && selected !== undefined) this.#select(undefined);
    else if (name === "left" && selected !== undefined && !this.reason) this.#select(Math.max(0, selected - 1));
    else return !(this.reason && (name === "home" || name === "end")) && this.scroll.press(name);
    return true;
  }

  /** Whether this text would approve the questions that are shown. */
  isApproval(text: string): boolean {
    return ["y", "e", "a", "w"].includes(letterOf(text)) && letterOf(text) in this.#keys();
  }

  /** Whether this text would also let later calls run without a question. */
  isLastingApproval(text: string): boolean {
    return this.isApproval(text) && letterOf(text) !== "y";
  }

  /** Returns false for a key that means nothing here. */
  press(key: Key): boolean {
    if (this.reason && key.name !== "enter") return this.reason.press(key);
    const letter = key.name === "text" ? letterOf(key.text ?? "") : "";
    if (this.reason || letter === "n") this.#answer("n");
    else if (this.isApproval(letter)) this.#answer(letter);
    else if (letter === "r" && !this.confirmation) this.reason = new Draft();
    else if (letter === "s" && !this.confirmation) this.#select(this.#selected ?? 0);
    else return false;
    return true;
  }

  /** Tells the user what their answers allow from now on. */
  notices(): string[] {
    const saved = this.#rulesAnswered((answer) => answer.choice === "always" && answer.save === true);
    const unsaved = this.#granted().filter((rule) => !saved.includes(rule));
    return [
      this.#acceptsEdits() && "Accepting edits: changes to the workspace now run without asking.",
      unsaved.length > 0 && `Allowed for this conversation: ${unsaved.join(", ")}`,
      saved.length > 0 && `Allowed in this workspace from now on (see /rules): ${saved.join(", ")}`,
    ].filter((notice) => notice !== false);
  }

  /** The question, as much of the previews as fits, and the keys. While they do not work yet, `waitHint` says why. */
  lines({ width, height }: Size, waitHint?: string): Line[] {
    const { previews, rules } = this.#layOut(width);
    // The keys keep their height while they are hidden, so that the panel does not jump.
    const keys = keyHints(this.#keys(), width).map((line, index) =>
      waitHint === undefined ? line : clip([dim(index > 0 ? "" : waitHint)], width),
    );
    const reason = this.reason?.lines(span("Reason: ", "warn", "bold"), { width, height: 3 });
    const foot = reason ? [...reason, ...keyHints({ enter: "deny", esc: "back" }, width)] : [...rules, ...keys];
    const gap: Line[] = heightOf(previews) + foot.length + 3 <= height || height >= 16 ? [[]] : [];
    const room = height - 1 - foot.length - 2 * gap.length;
    const body = heightOf(previews) > room ? paragraphs([this.#contents(width), previews]) : previews;
    return [clip(this.#title(), width), ...gap, ...this.scroll.window(body, { width, height: room }), ...gap, ...foot];
  }

  /** A dumb terminal cannot scroll a panel, so it prints this once, and then shows only `question`. */
  whole(width: number): Part[] {
    const { previews, rules } = this.#layOut(width);
    return this.confirmation ? previews : [...previews, [], ...rules, ...keyHints(this.#keys(), width)];
  }

  question(): string {
    if (this.confirmation) return `${this.confirmation.title} [y/n]`;
    const subject = this.#selected === undefined ? "" : ` #${this.#shown()[0]?.number}`;
    return `Approve${subject}? [y/n/${this.isApproval("e") ? "e/" : ""}a/w/r/s]`;
  }

  /** The questions that the next key answers. */
  #shown(): readonly NumberedQuestion[] {
    return this.#selected === undefined ? this.questions : this.questions.slice(this.#selected, this.#selected + 1);
  }

  /** The keys on offer, and what each does. */
  #keys(): Record<string, string> {
    if (this.confirmation) return { y: "yes", n: "no" };
    const shown = this.#shown();
    const all = shown.length > 1 ? " all" : "";
    return {
      y: `approve${all}`,
      n: `deny${all}`,
      ...(shown.some(({ isEdit }) => isEdit) && { e: "accept edits" }),
      ...(rulesOf(shown).length > 0 && { a: "always", w: "always, saved" }),
      r: "deny with reason",
      ...(all && { s: "select" }),
      ...(this.#selected !== undefined && { "←": "back", esc: "all" }),
    };
  }

  #answer(letter: string): void {
    const reason = this.reason?.text.trim() || undefined;
    this.reason = undefined;
    // After going back, the later answers are dropped. A call that was passed over keeps its empty place.
    this.#chosen.length = this.#selected ?? 0;
    this.#chosen = [...this.#chosen, ...this.#shown().map((question) => answerTo(question, letter, reason))];
    // A call that a new rule or mode covers is left unanswered, so that the policy judges it again.
    const granted = new Set(this.#granted());
    const isCovered = ({ rules, isEdit }: Question): boolean =>
      (isEdit && this.#acceptsEdits()) || (rules.length > 0 && rules.every((rule) => granted.has(rule)));
    const next = this.questions.findIndex((question, index) => index >= this.#chosen.length && !isCovered(question));
    if (next < 0) this.answers = this.#chosen.filter((answer) => answer !== undefined);
    else this.#select(next);
  }

  #acceptsEdits(): boolean {
    return this.#chosen.some((answer) => answer?.choice === "accept-edits");
  }

  /** The rules that the answers so far add. */
  #granted(): string[] {
    return this.#rulesAnswered(({ choice }) => choice === "always");
  }

  #rulesAnswered(matches: (answer: Answer) => boolean): string[] {
    return rulesOf(this.questions.filter((_, index) => this.#chosen[index] && matches(this.#chosen[index])));
  }

  #select(index: number | undefined): void {
    if (index === undefined) this.#chosen = [];
    [this.#selected, this.scroll, this.#laidOut] = [index, new Scroll(), undefined];
  }

  /** Lays out the previews once for each width, since a diff may be long. Rules that do not fit the foot follow them. */
  #layOut(width: number): { previews: Part[]; rules: Line[] } {
    if (this.#laidOut?.width === width) return this.#laidOut;
    const [shown, confirmation] = [this.#shown(), this.confirmation];
    const blocks = confirmation ? [confirmationLines(confirmation, width)] : questionBlocks(shown, this.#root, width);
    const all = rulesOf(shown);
    const named = all.flatMap((rule, index) => wrapCells([dim(index === 0 ? `always = ${rule}` : rule)], width));
    const rules = pack(named, width, dim(", "));
    const pointer = clip([dim(`always = ${formatCount(all.length, "rule")}, listed at the end`)], width);
    const [inBody, inFoot] = rules.length > RULE_LINES ? [rules, [pointer]] : [[], rules];
    this.#laidOut = { width, previews: paragraphs([...blocks, inBody]), rules: inFoot };
    return this.#laidOut;
  }

  /** A long diff must not push a command out of sight, so the calls are first listed, a line each. */
  #contents(width: number): Line[] {
    const shown = this.#shown();
    const helps = shown.length > 1 && shown.some(({ preview, task }) => task || preview.kind === "diff");
    return helps && shown.length <= MAX_LISTED ? shown.map((it) => clip(headline(it, this.#root), width)) : [];
  }

  #title(): Line {
    const { questions, confirmation } = this;
    const asking = (text: string): Span => span(text, "warn", "bold");
    if (confirmation) return [asking(confirmation.title)];
    if (this.#selected !== undefined) return [asking(`Approve call ${this.#selected + 1} of ${questions.length}?`)];
    if (questions.length === 1) return [asking("Approve this call?")];
    // The title counts the tools and warnings, because some of the calls may be scrolled out of sight.
    const concerns = questions.filter(({ concern }) => concern).length;
    const tasks = new Set(questions.flatMap(({ task }) => task?.id ?? [])).size;
    // A program's rehearsal may list a call that the program then does not make.
    const bound = questions.some(({ rehearsed }) => rehearsed) ? "up to these " : "";
    return [
      asking(`Approve ${bound}${formatCount(questions.length, "call")}${tasks > 1 ? ` from ${tasks} tasks` : ""}?`),
      span(concerns > 0 ? `  ! ${formatCount(concerns, "warning")}` : "", "warn"),
      dim(`  ${formatTally(questions.map(({ call }) => call.name))}`),
    ];
  }
}

/** The rules that "always" would add. */
const rulesOf = (questions: readonly Question[]): string[] => [...new Set(questions.flatMap(({ rules }) => rules))];

function answerTo({ call: { id }, rules, isEdit }: Question, letter: string, reason?: string): Answer | undefined {
  if (letter === "n") return { id, choice: "deny", reason };
  // A call that the mode does not cover stays unanswered, so it is asked about again.
  if (letter === "e") return isEdit ? { id, choice: "accept-edits" } : undefined;
  if (letter === "y" || rules.length === 0) return { id, choice: "approve" };
  return { id, choice: "always", ...(letter === "w" && { save: true }) };
}

function confirmationLines({ text, concern }: Confirmation, width: number): Line[] {
  const lines = linesOf(text.trimEnd()).flatMap((line) => indent(wrapWords(line, width - 2), [], [DASHED_BAR]));
  return [...concernLines(concern, width), ...lines];
}
