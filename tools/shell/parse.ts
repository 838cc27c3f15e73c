import { basename } from "node:path";
import { type Command, forEachChild, parse, type Redirect, type SyntaxNode, type Word, type WordPart } from "unbash";

/** What can be known about a command line without running it. */
export interface Line {
  readonly source: string;
  /** Every simple command in it, however deeply nested. */
  readonly commands: readonly SimpleCommand[];
  /** The files that it redirects output to. Undefined stands for a name that is only known when it runs. */
  readonly outputs: readonly (string | undefined)[];
  readonly inputs: readonly (string | undefined)[];
  readonly isValid: boolean;
  /** Only simple commands joined by `|`, `&&`, `||` and `;`, with no variable, substitution or file redirect. */
  readonly isPlain: boolean;
}

export interface SimpleCommand {
  /** The program and its arguments. Undefined stands for a word that the shell expands. */
  readonly words: readonly (string | undefined)[];
  /** The same words as they were typed. */
  readonly typed: readonly string[];
  readonly assignments: readonly string[];
}

const PLAIN_NODES = new Set<SyntaxNode["type"]>([
  "Script",
  "Statement",
  "AndOr",
  "Pipeline",
  "Command",
  "Assignment",
  "Redirect",
  "FileDescriptor",
  "Word",
  "Literal",
  "SingleQuoted",
  "DoubleQuoted",
  "Glob",
  "BraceExpansion",
]);

export function parseLine(source: string): Line {
  const commands: SimpleCommand[] = [];
  const outputs: (string | undefined)[] = [];
  const inputs: (string | undefined)[] = [];
  let isValid = true;
  // Bash and the parser might not agree on where a word with a control character ends.
  let isPlain = !/(?![\n\t])\p{Cc}/u.test(source);
  const visit = (node: SyntaxNode): void => {
    if (node.type === "Script" && node.errors?.length) isValid = false;
    if (!PLAIN_NODES.has(node.type) || (node.type === "Statement" && node.background)) isPlain = false;
    if (node.type === "Command") commands.push(simpleCommand(node));
    if (node.type === "Redirect" && namesFile(node))
      (node.operator === "<" ? inputs : outputs).push(literal(node.target));
    forEachChild(node, visit);
  };
  visit(parse(source));
  isPlain &&= isValid && outputs.length + inputs.length === 0;
  return { source, commands, outputs, inputs, isValid, isPlain };
}

const WRAPPERS = new Set([
  "sudo",
  "doas",
  "env",
  "command",
  "builtin",
  "exec",
  "nohup",
  "nice",
  "time",
  "timeout",
  "xargs",
  "stdbuf",
  "setsid",
  "find",
  "npx",
]);
const SHELLS = new Set(["sh", "bash", "dash", "zsh", "eval"]);

/** The line with all that its wrappers and inner shells may run, guessing generously: `sudo -u x rm a` holds `rm a`. */
export function unwrapped(line: Line, depth = 0): Line {
  const commands: SimpleCommand[] = [];
  const outputs = [...line.outputs];
  for (const command of line.commands) {
    const starts = WRAPPERS.has(programOf(command)) ? [...command.words.keys()].slice(0, 16) : [0];
    for (const start of starts) {
      const inner = { words: command.words.slice(start), typed: command.typed.slice(start), assignments: [] };
      commands.push(inner);
      if (!SHELLS.has(programOf(inner)) || depth >= 3) continue;
      const flag = inner.words.findIndex((word) => /^-[a-z]*c$/.test(word ?? ""));
      const script = programOf(inner) === "eval" ? inner.words.slice(1).join(" ") : flag > 0 && inner.words[flag + 1];
      if (!script) continue;
      const nested = unwrapped(parseLine(script), depth + 1);
      commands.push(...nested.commands);
      outputs.push(...nested.outputs);
    }
  }
  return { ...line, commands, outputs };
}

export const programOf = ({ words }: SimpleCommand): string => basename(words[0] ?? "");

export const changesFolder = ({ commands }: Line): boolean =>
  commands.some((it) => ["cd", "pushd"].includes(programOf(it)));

/** Git's arguments without the options that stand ahead of its subcommand. */
export function fromGitSubcommand(args: readonly string[]): string[] {
  const takesValue = /^(-[Cc]|--git-dir|--work-tree|--namespace)$/;
  const index = args.findIndex((arg, at) => !arg.startsWith("-") && !takesValue.test(args[at - 1] ?? ""));
  return index < 0 ? [] : args.slice(index);
}

function simpleCommand({ name, args, prefix }: Command): SimpleCommand {
  const words = name ? [name, ...args] : [];
  return {
    words: words.map((word) => (word.type === "Word" ? literal(word) : undefined)),
    typed: words.map(({ text }) => text),
    assignments: prefix.flatMap((part) => (part.type === "Assignment" ? part.text : [])),
  };
}

function namesFile({ operator, target }: Redirect): boolean {
  const name = literal(target) ?? "";
  if (operator.endsWith("&") && /^(\d+|-)$/.test(name)) return false;
  return !/^\/dev\/(null|stdout|stderr)$/.test(name);
}

function literal(word: Word | undefined): string | undefined {
  return word && !word.text.startsWith("~") && (word.parts ?? []).every(isLiteral) ? word.value : undefined;
}

function isLiteral(part: WordPart): boolean {
  return part.type === "DoubleQuoted"
    ? part.parts.every(isLiteral)
    : part.type === "Literal" || part.type === "SingleQuoted";
}
