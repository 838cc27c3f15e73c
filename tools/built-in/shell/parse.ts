import { basename } from "node:path";
import { type Command, forEachChild, type ParsedScript, parse, type SyntaxNode } from "unbash";
import { shellQuoted } from "../../../src/contract/text.ts";
import {
  argumentsOf,
  hereDocumentText,
  isFirstArgument,
  isQuotedHereDocument,
  type ShellArgument,
} from "./arguments.ts";
import type { Place } from "./folders.ts";

/** What can be known about a command line without running it. */
export interface CommandLine {
  readonly source: string;
  readonly script: ParsedScript;
  readonly workspace: string;
  /** The value of `$1`, in one run of an `each`. */
  readonly value?: string;
  /** Every simple command in it, however deeply nested. */
  readonly commands: readonly SimpleCommand[];
  /** The files that it redirects input from. */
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

/** A command's folders are unknown until `locateLine` has followed the `cd` commands of its line. */
export interface SimpleCommand extends Place {
  /** The program and its arguments. */
  readonly args: readonly ShellArgument[];
  /** The value of each of `args`, or undefined where the shell expands the word at run time. */
  readonly words: readonly (string | undefined)[];
  /** The program's name, without its folder. */
  readonly program: string;
  /** The arguments after the program, each with its value or else as it was typed. */
  readonly texts: readonly string[];
  /** The subcommand and its arguments, without git's own options. It is empty if the program is not git. */
  readonly gitTexts: readonly string[];
  readonly assignments: readonly string[];
  /** The texts of its quoted here-documents. */
  readonly documents: readonly string[];
  /** The files that its redirects write. */
  readonly outputs: ShellArgument[];
  readonly node: Command;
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
export function parseLine(source: string, workspace: string, value?: string, script = parse(source)): CommandLine {
  // The parser takes seconds over thousands of nested substitutions, so they are counted first.
  if ((source.match(/\$\(/g)?.length ?? 0) > MAX_COMMANDS) throw new Error(TOO_COMPLEX);
  const { nodes, edits } = flatten(script, value);
  const words = nodes.filter((node) => node.type === "Word");
  const globs = words.filter(({ parts }) => parts?.some(({ type }) => type === "Glob"));
  const simple = nodes.filter((node) => node.type === "Command");
  if (words.length > MAX_WORDS || globs.length > MAX_GLOBS || simple.length > MAX_COMMANDS)
    throw new Error(TOO_COMPLEX);

  const commands = simple.map((node) => simpleCommand(node, workspace, value));
  // The redirect of a loop or a group belongs to no simple command, so it is counted with the last one.
  const ownRedirects = new Set<SyntaxNode>(simple.flatMap(({ redirects }) => redirects));
  const ofGroups = nodes.filter((node) => !ownRedirects.has(node));
  commands.at(-1)?.outputs.push(...filesOf(ofGroups, "output", value));
  const inputs = filesOf(nodes, "input", value);
  const variables = nodes.flatMap((node) => {
    if (node.type === "SimpleExpansion") return node.text.slice(1);
    return node.type === "ParameterExpansion" ? node.parameter : [];
  });
  const usesAmpersand = nodes.some((node) => node.type === "Statement" && node.background);
  const isValid = !nodes.some((node) => node.type === "Script" && node.errors?.length);
  // Bash and the parser might not agree on where a word with a control character ends.
  let isPlain = !/(?![\n\t])\p{Cc}/u.test(source) && nodes.every(({ type }) => PLAIN_NODES.has(type));
  isPlain &&= isValid && !usesAmpersand && inputs.length + filesOf(nodes, "output", value).length === 0;
  isPlain &&= value === undefined || !commands.some(hidesValue);
  const facts = { commands, inputs, variables, usesAmpersand, isValid, isPlain };
  return { source, script, workspace, value, ...facts, edits: isPlain ? edits : [] };
}

/** Lists a script's nodes, except the here-documents and the uses of `$1` whose text is known. */
function flatten(script: ParsedScript, value: string | undefined): { nodes: SyntaxNode[]; edits: SourceEdit[] } {
  const nodes: SyntaxNode[] = [];
  const edits: SourceEdit[] = [];
  const visit = (node: SyntaxNode, isQuoted: boolean, depth: number): void => {
    if (depth > MAX_DEPTH) throw new Error(TOO_COMPLEX);
    const text = node.type === "CommandExpansion" && isQuoted ? hereDocumentText(node) : undefined;
    if (text !== undefined) return void edits.push({ from: node.pos, to: node.end, text: `"${shellQuoted(text)}"` });
    if (isQuotedHereDocument(node)) return;
    if (value !== undefined && isFirstArgument(node) && (isQuoted || !/[*?[\\]/.test(value))) return;
    nodes.push(node);
    forEachChild(node, (child) => visit(child, node.type === "DoubleQuoted", depth + 1));
  };
  visit(script, false, 0);
  return { nodes, edits };
}

/** Whether a command can change the meaning of `$1`, or has an assignment in which rules would not see the value. */
function hidesValue({ words, assignments }: SimpleCommand): boolean {
  const isBuiltIn = /^(set|shift|eval|source|\.|builtin|command)$/.test(words[0] ?? "");
  return isBuiltIn || assignments.some((text) => /\$|^IFS=/.test(text));
}

export function simpleCommand(node: Command, workspace: string, value?: string): SimpleCommand {
  const args = (node.name ? [node.name, ...node.args] : []).flatMap((word): ShellArgument | ShellArgument[] =>
    word.type === "Word" ? argumentsOf(word, value) : { typed: word.text },
  );
  const assignments = node.prefix.flatMap((part) => (part.type === "Assignment" ? part.text : []));
  const documents = node.redirects.filter(isQuotedHereDocument).map(({ body }) => body.text);
  const outputs = filesOf(node.redirects, "output", value);
  return { ...readingsOf(args), assignments, documents, outputs, node, workspace };
}

function readingsOf(args: ShellArgument[]): Pick<SimpleCommand, "args" | "words" | "program" | "texts" | "gitTexts"> {
  const words = args.map(({ text }) => text);
  const program = basename(words[0] ?? "");
  const texts = args.slice(1).map(({ text, typed }) => text ?? typed);
  const isSubcommand = (text: string, index: number): boolean =>
    !text.startsWith("-") && !/^(-[Cc]|--git-dir|--work-tree|--namespace)$/.test(texts[index - 1] ?? "");
  const subcommand = program === "git" ? texts.findIndex(isSubcommand) : -1;
  return { args, words, program, texts, gitTexts: subcommand < 0 ? [] : texts.slice(subcommand) };
}

/** The files that the redirects among these nodes read, or those that they write. */
function filesOf(nodes: readonly SyntaxNode[], direction: "input" | "output", value?: string): ShellArgument[] {
  return nodes.flatMap((node) => {
    if (node.type !== "Redirect" || direction !== (node.operator === "<" ? "input" : "output")) return [];
    const [file = { typed: "" }, second] = node.target ? argumentsOf(node.target, value) : [];
    const name = second ? "" : (file.text ?? "");
    const isDescriptor = node.operator.endsWith("&") && /^(\d+|-)$/.test(name);
    return isDescriptor || /^\/dev\/(null|stdout|stderr)$/.test(name) ? [] : file;
  });
}

/** The command that starts at one of another command's words. */
export function commandFrom(outer: SimpleCommand, start: number, end?: number): SimpleCommand {
  return { ...outer, ...readingsOf(outer.args.slice(start, end)), assignments: [], outputs: [] };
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
  const isWrapper = WRAPPERS.has(command.program) || isRunner(command) || command.program === "find";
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
  return isTimed ? { ...commandFrom(command, 2), assignments: command.assignments } : command;
}

const isRunner = ({ program, words }: SimpleCommand): boolean => RUNNERS.test(`${program} ${words[1]}`);

function wrappedBy(command: SimpleCommand): SimpleCommand[] {
  const { program, words, args } = command;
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
  for (let word = args[start]?.typed; word && /^(-|\w+=)/.test(word); word = args[start]?.typed)
    start += word.length === 2 && valued.includes(word.charAt(1)) ? 2 : 1;
  if (program === "timeout") start++;
  return start < words.length ? [commandFrom(command, start)] : [];
}

function scriptOf({ program, words, documents, workspace, folders }: SimpleCommand, depth: number): SimpleCommand[] {
  if (!SHELLS.has(program) || depth >= MAX_SCRIPT_DEPTH) return [];
  const flag = words.findIndex((word) => /^-[a-z]*c$/.test(word ?? ""));
  const script = program === "eval" ? words.slice(1).join(" ") : flag > 0 ? words[flag + 1] : documents[0];
  return script ? parseLine(script, workspace).commands.map((inner) => ({ ...inner, folders })) : [];
}
