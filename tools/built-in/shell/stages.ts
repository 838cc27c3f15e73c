import { type AndOr, forEachChild, type Pipeline, type Statement, type SyntaxNode } from "unbash";
import { argumentTexts, type Edit, fromGitSubcommand, type Line, programOf, simpleCommand } from "./parse.ts";
import { evidentCommands } from "./unwrap.ts";

/** The descriptor for the reports. Scripts use the low ones, and `ulimit -n` may be as low as 64. */
const REPORTS = 29;

/**
 * What a failure at some place in a line does to the line's exit code.
 * `last`: the exit code is that failure's, if it is the last run there. `fatal`: any failure ends the line. `none`: nothing.
 */
type Weight = "last" | "fatal" | "none";

/** A part of a line that reports its own exit status. */
export interface Stage {
  readonly text: string;
  readonly weight: Weight;
  /** Its status is its pipeline's, so bash does not lose it. */
  readonly isFinal: boolean;
  /** The statuses that mean "no match" or "they differ". */
  readonly answers: readonly number[];
  /** A later stage, such as `head`, may stop reading early. */
  readonly mayBeCutOff: boolean;
}

interface Context {
  readonly weight: Weight;
  /** False in a condition, where bash ignores `set -e`, and in a subshell whose failure does not matter. */
  readonly canEndLine: boolean;
}

const FREE: Context = { weight: "none", canEndLine: false };
/** A subshell would change what these mean. */
const NEEDS_SAME_SHELL = /\$\{?[?_](?!\w)|PIPESTATUS|BASH_(SUBSHELL|COMMAND)|^(jobs|trap|times|wait)\b/;

/**
 * Finds the stages whose statuses decide a call, and the edits that have each write its number and status to descriptor 3.
 * The wrappers leave the line's output, exit code and PIPESTATUS as they were.
 */
export function watchStages(line: Line): { stages: readonly Stage[]; edits: readonly Edit[] } {
  const finder = new StageFinder(line.source);
  if (line.isValid) finder.visit(line.script, { weight: "last", canEndLine: true });
  const { stages, edits } = finder;
  const opening: Edit = { from: 0, to: 0, text: `exec ${REPORTS}>&3 3>&-; ` };
  return { stages, edits: stages.length > 0 ? [opening, ...edits] : [] };
}

/** A function may be exported to a shell that lacks the descriptor. The others run apart from the line. */
const LEFT_ALONE = new Set<SyntaxNode["type"]>(["Function", "Coproc", "ProcessSubstitution", "HereDoc"]);

/** Walks one line in the order in which bash runs it. */
class StageFinder {
  readonly stages: Stage[] = [];
  readonly edits: Edit[] = [];
  readonly #source: string;
  /** Whether `set -e` is in force. */
  #exitsOnError = false;

  constructor(source: string) {
    this.#source = source;
  }

  visit(node: SyntaxNode, context: Context): void {
    if (LEFT_ALONE.has(node.type)) return;
    // Old versions of bash misread a here-document in a substitution, and backticks have quoting of their own.
    if (node.type === "CommandExpansion" && /^`|<</.test(node.text)) return;
    if (node.type === "Script" || node.type === "CompoundList") this.#visitList(node.commands, context);
    else if (node.type === "AndOr") this.#visitChain(node, context);
    else if (node.type === "Pipeline") this.#visitPipeline(node, context);
    else if (node.type === "Command" && context.weight === "last" && answersOf(node).length > 0)
      this.#wrap(node, { weight: "last", isFinal: true, mayBeCutOff: false }, () => this.#visitChildren(node, context));
    else this.#visitChildren(node, context);
  }

  #visitChildren(node: SyntaxNode, context: Context): void {
    const before = this.#exitsOnError;
    forEachChild(node, (child) => this.visit(child, this.#contextOf(child, node, context)));
    const flags = node.type === "Command" && node.name?.text === "set" ? this.#textOf(node) : "";
    if (/ [-+](\w*e|o errexit)/.test(flags)) this.#exitsOnError = / -(\w*e|o errexit)/.test(flags);
    if (node.type === "Subshell" || node.type === "CommandExpansion") this.#exitsOnError = before;
  }

  #contextOf(child: SyntaxNode, parent: SyntaxNode, context: Context): Context {
    const endsOnError = this.#exitsOnError && context.canEndLine;
    switch (parent.type) {
      case "Command":
        // Only where there is no program does the status of a substitution count, as in `x=$(a | b)`.
        return parent.name ? FREE : context;
      case "If":
      case "Elif":
        return child === parent.clause ? FREE : context;
      case "While":
      case "For":
      case "ArithmeticFor":
        if (child !== parent.body) return FREE;
        return endsOnError ? { weight: "fatal", canEndLine: true } : context;
      case "Subshell":
        return { ...context, canEndLine: context.weight !== "none" || endsOnError };
      default:
        return context;
    }
  }

  #visitList(statements: readonly Statement[], { weight, canEndLine }: Context): void {
    for (const [index, { command, background }] of statements.entries()) {
      const next = statements[index + 1];
      const isPassedOn = canEndLine && next && /^exit( "?\$\?"?)?$/.test(this.#textOf(next));
      const own = isPassedOn ? "fatal" : "none";
      if (!background) this.visit(command, { weight: next ? own : weight, canEndLine });
    }
  }

  #visitChain({ commands, operators }: AndOr, context: Context): void {
    for (const [index, command] of commands.entries()) {
      // A failure passes over every `&&` up to the next `||`.
      const or = operators.indexOf("||", index);
      const handled = context.canEndLine && exitsWithFailure(commands[or + 1]) ? "fatal" : "none";
      const inner: Context = { weight: or < 0 ? context.weight : handled, canEndLine: false };
      this.visit(command, index === commands.length - 1 ? context : inner);
    }
  }

  #visitPipeline({ commands, operators, prefixes }: Pipeline, outer: Context): void {
    const context = prefixes.some(({ type }) => type === "Negation") ? FREE : outer;
    const weight = context.weight === "none" && this.#exitsOnError && context.canEndLine ? "fatal" : context.weight;
    const inner: Context = { weight, canEndLine: weight !== "none" };
    const lastCutter = commands.findLastIndex((it) =>
      /^(head|sed .*q|grep .*-\w*[qm]|awk .*exit)/.test(this.#textOf(it)),
    );
    for (const [index, command] of commands.entries()) {
      const operator = operators[index];
      // `|&` applies after a command's own redirects, so it has to be repeated inside the wrapper.
      const visitInside = (): void => {
        this.#visitChildren(command, inner);
        if (operator === "|&") this.edits.push({ from: command.end, to: command.end, text: " 2>&1" });
      };
      if (operator) this.#wrap(command, { weight, isFinal: false, mayBeCutOff: index < lastCutter }, visitInside);
      else this.visit(command, inner);
    }
  }

  #wrap(node: SyntaxNode, stage: Omit<Stage, "text" | "answers">, visitInside: () => void): void {
    const text = this.#textOf(node);
    const isWrapped = !NEEDS_SAME_SHELL.test(text);
    const insert = (at: number, text: string): void => void (isWrapped && this.edits.push({ from: at, to: at, text }));
    insert(node.pos, ` ( trap 'echo ${this.stages.length} $? >&${REPORTS}' EXIT; ( `);
    if (isWrapped) this.stages.push({ ...stage, text, answers: answersOf(node) });
    visitInside();
    insert(node.end, " ) )");
  }

  #textOf({ pos, end }: SyntaxNode): string {
    return this.#source.slice(pos, end);
  }
}

/** As in `|| exit 1` and `|| { echo failed; exit 1; }`. */
function exitsWithFailure(node: SyntaxNode | undefined): boolean {
  if (node?.type === "BraceGroup") return exitsWithFailure(node.body.commands.at(-1)?.command);
  return node?.type === "Command" && node.name?.text === "exit" && node.args[0]?.text !== "0";
}

function answersOf(node: SyntaxNode | undefined): number[] {
  if (node?.type === "Subshell" || node?.type === "BraceGroup") return answersOf(node.body.commands.at(-1)?.command);
  if (node?.type === "Pipeline") return answersOf(node.commands.at(-1));
  // After anything but a `cd`, the status could be that of the earlier command.
  if (
    node?.type === "AndOr" &&
    node.commands.slice(0, -1).every((it) => it.type === "Command" && it.name?.text === "cd")
  )
    return answersOf(node.commands.at(-1));
  if (node?.type !== "Command") return [];
  const commands = evidentCommands(simpleCommand(node));
  const [program, innermost] = [commands.map(programOf), commands.at(-1)];
  if (!innermost || !program.slice(0, -1).every((name) => /^(timeout|xargs|find|env|command|nice)$/.test(name)))
    return [];
  const name = programOf(innermost) === "git" ? fromGitSubcommand(argumentTexts(innermost))[0] : programOf(innermost);
  // `git diff --check` is a linter, whose findings are a failure.
  if (!/^([efz]?grep|rg|diff|cmp)$/.test(name ?? "") || innermost.words.includes("--check")) return [];
  return program.includes("xargs") ? [123] : [1];
}
