import { type AndOr, forEachChild, type Pipeline, type Statement, type SyntaxNode } from "unbash";
import { keepStart } from "../../../src/contract/text.ts";
import { type CommandLine, evidentCommands, gitArguments, programOf, type SourceEdit, simpleCommand } from "./parse.ts";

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

const SIGPIPE = 141;
/** When their reader has gone, Node and Python print one of these errors instead of dying of SIGPIPE. */
const BROKEN_PIPE =
  /^(\w*Error: (write EPIPE|EPIPE: broken pipe)|BrokenPipeError: \[Errno 32\]|.*: Broken pipe( \(os error 32\))?$)/m;
/** These programs only print, so nothing is lost when their reader stops them. */
const ONLY_PRINTS =
  /^(yes|seq|cat|echo|printf|ls|find|du|tree|git|e?grep|rg|sed|awk|sort|uniq|cut|tr|jq|xargs|diff|head|tail)\b/;
const MAX_NOTES = 5;

/** Gathers the statuses that a line's stages report, and decides from them whether the call has failed. */
export class StageReports {
  readonly #stages: readonly Stage[];
  /** For each stage that has run: the status of its last run, and that of its latest run that failed. */
  readonly #statuses = new Map<Stage, { last: number; failed?: number }>();
  #unfinished = "";

  constructor(stages: readonly Stage[]) {
    this.#stages = stages;
  }

  readonly take = (text: string): void => {
    const lines = (this.#unfinished + text).split("\n");
    this.#unfinished = lines.pop()?.slice(-100) ?? "";
    for (const line of lines) {
      const [number = -1, status = 0] = line.split(" ").map(Number);
      const stage = this.#stages[number];
      if (!stage) continue;
      const isFailure = status !== 0 && status !== SIGPIPE && !stage.answerCodes.includes(status);
      this.#statuses.set(stage, { last: status, failed: isFailure ? status : this.#statuses.get(stage)?.failed });
    }
  };

  /** `code` is the line's exit code, which is absent if it was killed. */
  exitResult(code: number | undefined, output: () => string): { isError: boolean; notes: string[] } {
    const reports = this.#stages.flatMap((stage) => {
      const status = this.#statuses.get(stage);
      return status ? { stage, ...status } : [];
    });
    const isAnswer = reports.some(
      ({ stage, last }) => last === code && (stage.isFinal ? stage.answerCodes.includes(last) : last === SIGPIPE),
    );
    const wasCutOff = ({ stage, last, failed }: (typeof reports)[number]): boolean =>
      failed ? stage.mayBeCutOff && BROKEN_PIPE.test(output()) : last === SIGPIPE;
    const cutOff = reports
      .filter((report) => !report.stage.isFinal && !ONLY_PRINTS.test(report.stage.text) && wasCutOff(report))
      .map(({ stage }) => `${nameOf(stage)} was cut off by a later stage, so whether it would have passed is unknown.`);
    const failures = reports
      .filter((report) => report.failed && !report.stage.isFinal && !wasCutOff(report))
      .map(({ stage, last, failed }) => ({
        isFatal: stage.onFailure === "fatal" || (stage.onFailure === "last" && last === failed),
        note: `${nameOf(stage)} failed with exit code ${failed}${stage.mayBeCutOff ? " (a later stage may have closed its pipe)" : ""}.`,
      }))
      .sort((a, b) => Number(a.isFatal) - Number(b.isFatal));
    return {
      isError: (code !== 0 && !isAnswer) || failures.some(({ isFatal }) => isFatal),
      notes: [...cutOff, ...failures.map(({ note }) => note)].slice(-MAX_NOTES),
    };
  }
}

const nameOf = ({ text }: Stage): string => `The pipeline stage \`${keepStart(text, 200)}\``;
