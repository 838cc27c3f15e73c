// Turns a typed `/name arguments` into the text of that skill or command file.
import { dirname } from "node:path";
import { UsageError } from "../contract/errors.ts";
import { shellQuoted } from "../contract/text.ts";
import { type Skill, skillNamed } from "./skills.ts";

const MAX_SHELL_LINES = 50;
/** Either !`command` at the start of a word, or a fenced block that opens with ```!. */
const SHELL_LINE = /(?<=^|\s)!`([^`\n]+)`|^[ \t]*```![ \t]*\n([\s\S]*?)\n[ \t]*```[ \t]*$/gm;
/** Characters that mean nothing to a shell, wherever they stand. */
const PLAIN_WORD = /^[\p{L}\p{M}\p{N}_./:@=+,%-]*$/u;
/** After one of these, quotes no longer mean what they seem to. */
const UNCLEAR_QUOTING = /\$[({'[]|`|<<|\(\(|(^|\s)#[^\n]*$/;

export interface Expansion {
  readonly name: string;
  readonly text: string;
  /** The file's shell lines. They have not run: each is judged as a call of the model's would be. */
  readonly commands: readonly string[];
}

/** `variables` has the values of placeholders such as `${CLAUDE_PROJECT_DIR}`. Other text gives undefined. */
export function expandCommand(
  prompt: string,
  skills: readonly Skill[],
  variables: Readonly<Record<string, string>>,
): Expansion | undefined {
  const [, name, typed = ""] = /^\/(\S+)(?:\s+(.*))?$/s.exec(prompt.trimEnd()) ?? [];
  const skill = name && skillNamed(skills, name);
  if (!skill) return undefined;
  const folder = dirname(skill.path);
  const placeholders = new Placeholders(skill, typed, { ...variables, CLAUDE_SKILL_DIR: folder });
  const commands = new Set<string>();
  // The shell lines are found before anything is filled in, so that an argument cannot add one.
  let [text, end] = ["", 0];
  for (const { 0: whole, 1: inline, 2: block = "", index } of skill.body.matchAll(SHELL_LINE)) {
    const command = placeholders.fill(inline ?? block, quotedAfter);
    commands.add(command);
    text += `${placeholders.fill(skill.body.slice(end, index))}(see the result of \`${command}\`, which follows)`;
    end = index + whole.length;
  }
  text += placeholders.fill(skill.body.slice(end));
  if (commands.size > MAX_SHELL_LINES)
    throw new UsageError(`${skill.path} has ${commands.size} shell lines, and the limit is ${MAX_SHELL_LINES}.`);
  const paragraphs = [
    skill.kind === "skill" && `The paths in this skill start from ${folder}.`,
    text || skill.description,
    typed && !placeholders.tookArguments && `ARGUMENTS: ${typed}`,
  ];
  return { name: skill.name, text: paragraphs.filter(Boolean).join("\n\n"), commands: [...commands] };
}

/** What a placeholder stands for: the text as it was typed, and the words that it makes in a command. */
interface Value {
  readonly text: string;
  readonly words: readonly string[];
}

class Placeholders {
  tookArguments = false;
  readonly #values = new Map<string, Value>();
  readonly #pattern: RegExp;

  constructor({ body, argumentNames }: Skill, typed: string, variables: Readonly<Record<string, string>>) {
    const words = wordsOf(typed);
    const set = (key: string, text: string): unknown => this.#values.set(key, { text, words: text ? [text] : [] });
    // Claude Code counts from $0, but it once counted from $1, and most published commands still do. A file that never
    // refers to the first argument in the newer way is one of those.
    const first = argumentNames.length > 0 || /(?<!\\)\$(0(?![.,]?\d)|ARGUMENTS\[)/.test(body) ? 0 : 1;
    for (const [index, word] of words.entries()) {
      set(`ARGUMENTS[${index}]`, word);
      set(String(first + index), word);
    }
    for (const [index, name] of argumentNames.entries()) set(name, words[index] ?? "");
    for (const [name, value] of Object.entries(variables)) set(`{${name}}`, value);
    this.#values.set("ARGUMENTS", { text: typed, words });
    // A price such as $1.50 is no placeholder. A Korean particle may follow one without a space.
    const names = ["ARGUMENTS", "\\d+(?![.,]\\d)", ...argumentNames.toSorted((a, b) => b.length - a.length)];
    const argument = `ARGUMENTS\\[\\d+\\]|(?:${names.join("|")})(?!\\w)`;
    this.#pattern = new RegExp(`(?<!\\\\)\\\\(\\$(?:${argument}))|\\$(${argument}|\\{CLAUDE_\\w+\\})`, "g");
  }

  /** Fills in one pass, so a value that looks like a placeholder stays text. A position with no argument stays too. */
  fill(template: string, write = (value: Value, _before: string): string => value.text): string {
    let [filled, skeleton, end] = ["", "", 0];
    for (const { 0: whole, 1: escaped, 2: key = "", index } of template.matchAll(this.#pattern)) {
      const [between, value] = [template.slice(end, index), this.#values.get(key)];
      skeleton += between;
      filled += between + (value ? write(value, skeleton) : (escaped ?? whole));
      skeleton += "x";
      if (value && !key.startsWith("{")) this.tookArguments = true;
      end = index + whole.length;
    }
    return filled + template.slice(end);
  }
}

/** Splits at spaces, except inside a pair of quotes around a word. An apostrophe within a word is only a letter. */
function wordsOf(typed: string): string[] {
  const words = typed.matchAll(/"([^"]*)"(?!\S)|'([^']*)'(?!\S)|“([^”“]*)”(?!\S)|((?:\\ |\S)+)/g);
  return [...words].map(
    ([, double, single, curly, bare = ""]) => double ?? single ?? curly ?? bare.replaceAll("\\ ", " "),
  );
}

/** Writes a value into a shell command so that it stays text, given the part of the command that comes before it. */
function quotedAfter({ text, words }: Value, before: string): string {
  if (words.every((word) => PLAIN_WORD.test(word)) && text === words.join(" ")) return text;
  const open = before.replace(/\\.|'[^']*'|"(?:\\.|[^"\\])*"|(['"]).*|./gs, "$1");
  if (UNCLEAR_QUOTING.test(before.replace(/\$\{\w+\}/g, "")) || /[\\$]$/.test(before)) {
    throw new UsageError(
      `${JSON.stringify(text)} cannot be put safely into this command's shell line. Use only letters, digits and ./:@=+,%-_ in it.`,
    );
  }
  if (!open) return words.map((word) => (word && PLAIN_WORD.test(word) ? word : shellQuoted(word))).join(" ");
  return `${open}${shellQuoted(words.length === 1 ? words.join("") : text)}${open}`;
}
