import { type AndOr, forEachChild, type Pipeline, type Statement, type SyntaxNode } from "unbash";
import { type CommandLine, gitArguments, programOf, type SourceEdit, simpleCommand } from "./parse.ts";
import { evidentCommands } from "./unwrap.ts";

/** Stages report to this descriptor. Scripts use the low numbers, and `ulimit -n` may be as low as 64. */
const REPORT_DESCRIPTOR = 29;

/**
 * How a failure at some place in a line affects the line's exit code. With `last`, only the last run at that place
 * counts. With `fatal`, any failure there ends the line. With `none`, it has no effect.
 */
type FailureEffect = "last" | "fatal" | "none";

/** A part of a line that reports its own exit status. */
export interface Stage {
  readonly text: string;
  readonly onFailure: FailureEffect;
  /** This is the last stage, whose status bash uses as the pipeline's. */
  readonly isFinal: boolean;
  /** The statuses that mean "no match" or "they differ". */
  readonly answerCodes: readonly number[];
  /** A later stage, such as `head`, may stop reading early. */
  readonly mayBeCutOff: boolean;
}

interface StageScope {
  readonly onFailure: FailureEffect;
  /**
   * Whether `set -e` can end the line from here. It cannot in a condition, or in a subshell whose status is ignored.
   */
  readonly canEndLine: boolean;
}

const IGNORED: StageScope = { onFailure: "none", canEndLine: false };
/** A stage that uses one of these is not wrapped, because a subshell would change their meaning. */
const NEEDS_SAME_SHELL = /\$\{?[?_](?!\w)|PIPESTATUS|BASH_(SUBSHELL|COMMAND)|^(jobs|trap|times|wait)\b/;

/**
 * Finds the stages whose statuses decide whether a call fails, and the edits that make each one write its number and
 * status to descriptor 3. The edits do not change the line's output, exit code or PIPESTATUS.
 */
export function watchStages(line: CommandLine): { stages: readonly Stage[]; edits: readonly SourceEdit[] } {
  const finder = new StageFinder(line.source);
  if (line.isValid) finder.visit(line.script, { onFailure: "last", canEndLine: true });
  const { stages, edits } = finder;
  const opening: SourceEdit = { from: 0, to: 0, text: `exec ${REPORT_DESCRIPTOR}>&3 3>&-; ` };
  return { stages, edits: stages.length > 0 ? [opening, ...edits] : [] };
}

/** Never edited: a function may be exported to a shell without the descriptor, and the rest run apart from the line. */
const NEVER_WRAPPED = new Set<SyntaxNode["type"]>(["Function", "Coproc", "ProcessSubstitution", "HereDoc"]);

/** Walks one line in the order in which bash runs it. */
class StageFinder {
  readonly stages: Stage[] = [];
  readonly edits: SourceEdit[] = [];
  readonly #source: string;
  /** Whether `set -e` is in force. */
  #exitsOnError = false;

  constructor(source: string) {
    this.#source = source;
  }

  visit(node: SyntaxNode, context: StageScope): void {
    if (NEVER_WRAPPED.has(node.type)) return;
    // Old versions of bash misread a here-document in a substitution, and backticks have quoting of their own.
    if (node.type === "CommandExpansion" && /^`|<</.test(node.text)) return;
    if (node.type === "Script" || node.type === "CompoundList") this.#visitList(node.commands, context);
    else if (node.type === "AndOr") this.#visitChain(node, context);
    else if (node.type === "Pipeline") this.#visitPipeline(node, context);
    else if (node.type === "Command" && context.onFailure === "last" && answerCodesOf(node).length > 0)
      this.#wrap(node, { onFailure: "last", isFinal: true, mayBeCutOff: false }, () =>
        this.#visitChildren(node, context),
      );
    else this.#visitChildren(node, context);
  }

  #visitChildren(node: SyntaxNode, context: StageScope): void {
    const before = this.#exitsOnError;
    forEachChild(node, (child) => this.visit(child, this.#contextOf(child, node, context)));
    const flags = node.type === "Command" && node.name?.text === "set" ? this.#textOf(node) : "";
    if (/ [-+](\w*e|o errexit)/.test(flags)) this.#exitsOnError = / -(\w*e|o errexit)/.test(flags);
    if (node.type === "Subshell" || node.type === "CommandExpansion") this.#exitsOnError = before;
  }

  #contextOf(child: SyntaxNode, parent: SyntaxNode, context: StageScope): StageScope {
    const endsOnError = this.#exitsOnError && context.canEndLine;
    switch (parent.type) {
      case "Command":
        // The status of a substitution counts only if the command has no program, as in `x=$(a | b)`.
        return parent.name ? IGNORED : context;
      case "If":
      case "Elif":
        return child === parent.clause ? IGNORED : context;
      case "While":
      case "For":
      case "ArithmeticFor":
        if (child !== parent.body) return IGNORED;
        return endsOnError ? { onFailure: "fatal", canEndLine: true } : context;
      case "Subshell":
        return { ...context, canEndLine: context.onFailure !== "none" || endsOnError };
      default:
        return context;
    }
  }

  #visitList(statements: readonly Statement[], { onFailure, canEndLine }: StageScope): void {
    for (const [index, { command, background }] of statements.entries()) {
      const next = statements[index + 1];
      const isPassedOn = canEndLine && next && /^exit( "?\$\?"?)?$/.test(this.#textOf(next));
      const own = isPassedOn ? "fatal" : "none";
      if (!background) this.visit(command, { onFailure: next ? own : onFailure, canEndLine });
    }
  }

  #visitChain({ commands, operators }: AndOr, context: StageScope): void {
    for (const [index, command] of commands.entries()) {
      // After a failure, bash skips every `&&` up to the next `||`.
      const or = operators.indexOf("||", index);
      const handled = context.canEndLine && exitsWithFailure(commands[or + 1]) ? "fatal" : "none";
      const inner: StageScope = { onFailure: or < 0 ? context.onFailure : handled, canEndLine: false };
      this.visit(command, index === commands.length - 1 ? context : inner);
    }
  }

  #visitPipeline({ commands, operators, prefixes }: Pipeline, outer: StageScope): void {
    const context = prefixes.some(({ type }) => type === "Negation") ? IGNORED : outer;
    const onFailure =
      context.onFailure === "none" && this.#exitsOnError && context.canEndLine ? "fatal" : context.onFailure;
    const inner: StageScope = { onFailure, canEndLine: onFailure !== "none" };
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
      if (operator) this.#wrap(command, { onFailure, isFinal: false, mayBeCutOff: index < lastCutter }, visitInside);
      else this.visit(command, inner);
    }
  }

  #wrap(node: SyntaxNode, stage: Omit<Stage, "text" | "answerCodes">, visitInside: () => void): void {
    const text = this.#textOf(node);
    const isWrapped = !NEEDS_SAME_SHELL.test(text);
    const insert = (at: number, text: string): void => void (isWrapped && this.edits.push({ from: at, to: at, text }));
    insert(node.pos, ` ( trap 'echo ${this.stages.length} $? >&${REPORT_DESCRIPTOR}' EXIT; ( `);
    if (isWrapped) this.stages.push({ ...stage, text, answerCodes: answerCodesOf(node) });
    visitInside();
    insert(node.end, " ) )");
  }

  #textOf({ pos, end }: SyntaxNode): string {
    return this.#source.slice(pos, end);
  }
}

/** Whether a node ends the line with a failure, as in `|| exit 1` and `|| { echo failed; exit 1; }`. */
function exitsWithFailure(node: SyntaxNode | undefined): boolean {
  if (node?.type === "BraceGroup") return exitsWithFailure(node.body.commands.at(-1)?.command);
  return node?.type === "Command" && node.name?.text === "exit" && node.args[0]?.text !== "0";
}

function answerCodesOf(node: SyntaxNode | undefined): number[] {
  if (node?.type === "Subshell" || node?.type === "BraceGroup")
    return answerCodesOf(node.body.commands.at(-1)?.command);
  if (node?.type === "Pipeline") return answerCodesOf(node.commands.at(-1));
  // In `a && grep x`, status 1 could come from `a`. So it counts as an answer only if `a` is a `cd`.
  if (
    node?.type === "AndOr" &&
    node.commands.slice(0, -1).every((it) => it.type === "Command" && it.name?.text === "cd")
  )
    return answerCodesOf(node.commands.at(-1));
  if (node?.type !== "Command") return [];
  const commands = evidentCommands(simpleCommand(node));
  const [program, innermost] = [commands.map(programOf), commands.at(-1)];
  if (!innermost || !program.slice(0, -1).every((name) => /^(timeout|xargs|find|env|command|nice)$/.test(name)))
    return [];
  const name = gitArguments(innermost)[0] ?? programOf(innermost);
  // `git diff --check` is a linter, whose findings are a failure.
  if (!/^([efz]?grep|rg|diff|cmp)$/.test(name) || innermost.words.includes("--check")) return [];
  return program.includes("xargs") ? [123] : [1];
}
