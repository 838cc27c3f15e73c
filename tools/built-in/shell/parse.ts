import { basename } from "node:path";
import { type Command, forEachChild, type ParsedScript, parse, type Redirect, type SyntaxNode } from "unbash";
import { shellQuoted } from "../../../src/contract/text.ts";
import {
  argumentsOf,
  hereDocumentText,
  isFirstArgument,
  isQuotedHereDocument,
  type ShellArgument,
} from "./arguments.ts";

/** What can be known about a command line without running it. */
export interface CommandLine {
  readonly source: string;
  readonly script: ParsedScript;
  /** Every simple command in it, however deeply nested. */
  readonly commands: readonly SimpleCommand[];
  /** The files that it redirects output to, and input from. */
  readonly outputs: readonly ShellArgument[];
  readonly inputs: readonly ShellArgument[];
  /** The names of the variables that it reads. */
  readonly variables: readonly string[];
  readonly usesAmpersand: boolean;
  readonly isValid: boolean;
  /** The line has only simple commands, lists, pipes and groups: no variable, substitution or file redirect. */
  readonly isPlain: boolean;
  /** Edits that turn each `"$(cat <<'EOF' …)"` into a quoted string, because old versions of bash misread some. */
  readonly edits: readonly SourceEdit[];
}

/** Replaces a part of a line's source, or inserts text if the part is empty. */
export interface SourceEdit {
  readonly from: number;
  readonly to: number;
  readonly text: string;
}

export interface SimpleCommand {
  /** The program and its arguments. */
  readonly args: readonly ShellArgument[];
  /** The value of each of `args`, or undefined where the shell expands the word at run time. */
  readonly words: readonly (string | undefined)[];
  readonly assignments: readonly string[];
  /** The texts of its quoted here-documents. */
  readonly documents: readonly string[];
  /** The files that its own redirects write. */
  readonly outputs?: readonly ShellArgument[];
  /** The syntax node. It is absent for a command that a wrapper such as `sudo` runs. */
  readonly node?: Command;
}

const PLAIN_NODES = new Set<SyntaxNode["type"]>([
  ...(["Script", "Statement", "AndOr", "Pipeline", "Subshell", "BraceGroup", "CompoundList", "Command"] as const),
  ...(["Assignment", "Redirect", "FileDescriptor", "Word", "Literal", "SingleQuoted", "DoubleQuoted"] as const),
  ...(["Glob", "BraceExpansion"] as const),
]);
const MAX_COMMANDS = 1000;
const MAX_WORDS = 5000;
const MAX_GLOBS = 100;
/** The depth is counted in nodes of the syntax tree. One level of `$( … )` takes five. */
const MAX_DEPTH = 250;
const TOO_COMPLEX = `the line has more than ${MAX_COMMANDS} commands, ${MAX_WORDS} words, ${MAX_GLOBS} globs or about 50 levels of nesting. Write it to a script, and run that.`;

/** Throws if the line is past a limit. For a run of an `each`, `value` is `$1` and `script` is the shared parse. */
export function parseLine(source: string, value?: string, script = parse(source)): CommandLine {
  // The parser takes seconds over thousands of nested substitutions, so they are counted first.
  if ((source.match(/\$\(/g)?.length ?? 0) > MAX_COMMANDS) throw new Error(TOO_COMPLEX);
  const commands: SimpleCommand[] = [];
  const [outputs, inputs]: [ShellArgument[], ShellArgument[]] = [[], []];
  const outputsOf = new Map<SyntaxNode | undefined, ShellArgument[]>();
  const variables: string[] = [];
  const edits: SourceEdit[] = [];
  let [wordCount, globCount] = [0, 0];
  let [isValid, usesAmpersand] = [true, false];
  // Bash and the parser might not agree on where a word with a control character ends.
  let isPlain = !/(?![\n\t])\p{Cc}/u.test(source);
  const visit = (node: SyntaxNode, parent?: SyntaxNode, depth = 0): void => {
    if (node.type === "Word") wordCount++;
    if (node.type === "Word" && node.parts?.some(({ type }) => type === "Glob")) globCount++;
    if (depth > MAX_DEPTH || wordCount > MAX_WORDS || globCount > MAX_GLOBS || commands.length > MAX_COMMANDS)
      throw new Error(TOO_COMPLEX);
    const text =
      node.type === "CommandExpansion" && parent?.type === "DoubleQuoted" ? hereDocumentText(node) : undefined;
    if (text !== undefined) return void edits.push({ from: node.pos, to: node.end, text: `"${shellQuoted(text)}"` });
    if (isQuotedHereDocument(node)) return;
    if (value !== undefined && isFirstArgument(node) && (parent?.type === "DoubleQuoted" || !/[*?[\\]/.test(value)))
      return;
    if (node.type === "Script" && node.errors?.length) isValid = false;
    if (node.type === "Statement" && node.background) usesAmpersand = true;
    if (node.type === "SimpleExpansion") variables.push(node.text.slice(1));
    if (node.type === "ParameterExpansion") variables.push(node.parameter);
    if (!PLAIN_NODES.has(node.type)) isPlain = false;
    if (node.type === "Command") {
      const command = { ...simpleCommand(node, value), outputs: [] };
      outputsOf.set(node, command.outputs);
      commands.push(command);
    }
    if (node.type === "Redirect") {
      const files = filesOf(node, value);
      for (const list of node.operator === "<" ? [inputs] : [outputs, outputsOf.get(parent)]) list?.push(...files);
    }
    forEachChild(node, (child) => visit(child, node, depth + 1));
  };
  visit(script);
  isPlain &&= isValid && !usesAmpersand && outputs.length + inputs.length === 0;
  isPlain &&= value === undefined || !commands.some(hidesValue);
  const safeEdits = isPlain ? edits : [];
  return { source, script, commands, outputs, inputs, variables, usesAmpersand, isValid, isPlain, edits: safeEdits };
}

/** Whether a command can change the meaning of `$1`, or has an assignment in which rules would not see the value. */
function hidesValue({ words, assignments }: SimpleCommand): boolean {
  const isBuiltIn = /^(set|shift|eval|source|\.|builtin|command)$/.test(words[0] ?? "");
  return isBuiltIn || assignments.some((text) => /\$|^IFS=/.test(text));
}

export function withEdits(source: string, edits: readonly SourceEdit[]): string {
  let [result, copied] = ["", 0];
  for (const { from, to, text } of edits.toSorted((a, b) => a.from - b.from)) {
    result += source.slice(copied, from) + text;
    copied = to;
  }
  return result + source.slice(copied);
}

export const programOf = ({ words }: SimpleCommand): string => basename(words[0] ?? "");

/** The command that starts at one of another command's words. */
export function commandFrom({ args, words, documents }: SimpleCommand, start: number, end?: number): SimpleCommand {
  return { args: args.slice(start, end), words: words.slice(start, end), assignments: [], documents };
}

/** A command's arguments, each with its value or else as it was typed. */
export const argumentTexts = ({ args }: SimpleCommand): string[] =>
  args.slice(1).map(({ text, typed }) => text ?? typed);

/** The subcommand and its arguments, without git's own options. It is empty if the program is not git. */
export function gitArguments(command: SimpleCommand): string[] {
  const args = programOf(command) === "git" ? argumentTexts(command) : [];
  const takesValue = /^(-[Cc]|--git-dir|--work-tree|--namespace)$/;
  const index = args.findIndex((arg, at) => !arg.startsWith("-") && !takesValue.test(args[at - 1] ?? ""));
  return index < 0 ? [] : args.slice(index);
}

export function simpleCommand(node: Command, value?: string): SimpleCommand {
  const args = (node.name ? [node.name, ...node.args] : []).flatMap((word): ShellArgument | ShellArgument[] =>
    word.type === "Word" ? argumentsOf(word, value) : { typed: word.text },
  );
  return {
    args,
    words: args.map(({ text }) => text),
    assignments: node.prefix.flatMap((part) => (part.type === "Assignment" ? part.text : [])),
    documents: node.redirects.filter(isQuotedHereDocument).map(({ body }) => body.text),
    node,
  };
}

function filesOf({ operator, target }: Redirect, value: string | undefined): ShellArgument[] {
  const [file = { typed: "" }, second] = target ? argumentsOf(target, value) : [];
  const name = second ? "" : (file.text ?? "");
  const isDescriptor = operator.endsWith("&") && /^(\d+|-)$/.test(name);
  return isDescriptor || /^\/dev\/(null|stdout|stderr)$/.test(name) ? [] : [file];
}

/** Programs that run the rest of their arguments as a command, each with its flags that take a value. */
const WRAPPERS = new Map(
  Object.entries({
    sudo: "ughp",
    doas: "u",
    env: "uC",
    command: "",
    builtin: "",
    exec: "a",
    nohup: "",
    nice: "n",
    time: "fo",
    timeout: "ks",
    xargs: "IJnPLdaEs",
    stdbuf: "ioe",
    setsid: "",
    npx: "p",
    bunx: "p",
  }),
);
/** These run the rest of their arguments as a command in the project's environment. */
const RUNNERS = /^((uv|poetry|pipenv|pdm|hatch) run|(npm|pnpm|yarn|bundle) exec|python[\d.]* -m)$/;
const SHELLS = new Set(["sh", "bash", "dash", "zsh", "eval"]);
const MAX_SCRIPT_DEPTH = 3;

/** Lists a command and all that it might run, for deny rules. It guesses generously: `sudo -u x rm a` gives `rm a`. */
export function possibleCommands(command: SimpleCommand, depth = 0): SimpleCommand[] {
  const isWrapper = WRAPPERS.has(programOf(command)) || isRunner(command) || programOf(command) === "find";
  const starts = isWrapper ? [...command.words.keys()].slice(0, 16) : [0];
  return starts
    .map((start) => commandFrom(command, start))
    .flatMap((inner) => [inner, ...scriptOf(inner, depth).flatMap((it) => possibleCommands(it, depth + 1))]);
}

/** Lists a command and what it clearly runs. It guesses little, since a wrong guess causes a needless question. */
export function evidentCommands(command: SimpleCommand, depth = 0): SimpleCommand[] {
  const inner = depth > 2 * MAX_SCRIPT_DEPTH ? [] : [...wrappedBy(command), ...scriptOf(command, 0)];
  return [command, ...inner.flatMap((it) => evidentCommands(it, depth + 1))];
}

/** The command without a leading `timeout N`, which changes nothing about what it does. */
export function withoutTimeout(command: SimpleCommand): SimpleCommand {
  const [program, duration, next] = command.words;
  const isTimed = program === "timeout" && /^\d+(\.\d+)?[smh]?$/.test(duration ?? "") && /^[^-]/.test(next ?? "");
  return isTimed ? { ...commandFrom(command, 2), assignments: command.assignments, node: command.node } : command;
}

const isRunner = (command: SimpleCommand): boolean => RUNNERS.test(`${programOf(command)} ${command.words[1]}`);

function wrappedBy(command: SimpleCommand): SimpleCommand[] {
  const { words } = command;
  const program = programOf(command);
  if (program === "find") {
    const start = words.findIndex((word) => word === "-exec" || word === "-execdir") + 1;
    const end = words.findIndex((word, index) => index > start && (word === ";" || word === "+"));
    return start > 0 ? [commandFrom(command, start, end < 0 ? undefined : end)] : [];
  }
  if (isRunner(command)) {
    const start = words.findIndex((word, index) => index > 1 && word !== "--");
    // A flag may take the next word as its value, so what runs after one is not evident.
    return start > 0 && !words[start]?.startsWith("-") ? [commandFrom(command, start)] : [];
  }
  const valued = WRAPPERS.get(program);
  if (valued === undefined || (program === "command" && /^-v$/i.test(words[1] ?? ""))) return [];
  let start = 1;
  for (let word = command.args[start]?.typed; word && /^(-|\w+=)/.test(word); word = command.args[start]?.typed)
    start += word.length === 2 && valued.includes(word.charAt(1)) ? 2 : 1;
  if (program === "timeout") start++;
  return start < words.length ? [commandFrom(command, start)] : [];
}

function scriptOf(command: SimpleCommand, depth: number): readonly SimpleCommand[] {
  if (!SHELLS.has(programOf(command)) || depth >= MAX_SCRIPT_DEPTH) return [];
  const { words, documents } = command;
  const flag = words.findIndex((word) => /^-[a-z]*c$/.test(word ?? ""));
  const script = programOf(command) === "eval" ? words.slice(1).join(" ") : flag > 0 ? words[flag + 1] : documents[0];
  return script ? parseLine(script).commands : [];
}
