import { type AndOr, forEachChild, type Pipeline, type Statement, type SyntaxNode } from "unbash";
import { keepStart } from "../../../src/contract/text.ts";
import { type CommandLine, evidentCommands, type SourceEdit, simpleCommand } from "./parse.ts";

/** Stages report to this descriptor. Scripts use the low numbers, and `ulimit -n` may be as low as 64. */
const REPORT_DESCRIPTOR = 29;

/**
 * How a failure at some place in a line affects the line's exit code. With `last`, only the last run at that place
 * counts. With `fatal`, any failure there ends the line. With `none`, it has no effect.
 */
type FailureEffect = "last" | "fatal" | "none";

/** A part of a line that reports its own exit status. */
interface Stage {
  readonly text: string;
  readonly onFailure: FailureEffect;
  /** This is the last stage, whose status bash uses as the pipeline's. */
  readonly isFinal: boolean;
  /** The statuses that mean "no match" or "they differ". */
  readonly answerCodes: readonly number[];
  /** A later stage, such as `head`, may stop reading early. */
  readonly mayBeCutOff: boolean;
  /** Once it has run: the status of its last run, and that of its latest run that failed. */
  last?: number;
  failed?: number;
}

interface StageScope {
  readonly onFailure: FailureEffect;
  /** Whether `set -e` can end the line from here: not in a condition, nor in a subshell whose status is ignored. */
  readonly canEndLine: boolean;
}

interface WatchedStages {
  readonly stages: readonly Stage[];
  readonly edits: readonly SourceEdit[];
  readonly onReport?: (text: string) => void;
}

export interface Verdict {
  readonly isError: boolean;
  readonly notes: readonly string[];
}

const IGNORED: StageScope = { onFailure: "none", canEndLine: false };
/** A stage that uses one of these is not wrapped, because a subshell would change their meaning. */
const NEEDS_SAME_SHELL = /\$\{?[?_](?!\w)|PIPESTATUS|BASH_(SUBSHELL|COMMAND)|^(jobs|trap|times|wait)\b/;
/** Never edited: a function may be exported to a shell without the descriptor, and the rest run apart from the line. */
const NEVER_WRAPPED = new Set<SyntaxNode["type"]>(["Function", "Coproc", "ProcessSubstitution", "HereDoc"]);

/**
 * Finds the stages whose statuses decide whether a call fails, and the edits that make each one write its number and
 * status to descriptor 3. The edits do not change the line's output, exit code or PIPESTATUS.
 */
export function watchStages({ source, script, isValid, workspace }: CommandLine): WatchedStages {
  const stages: Stage[] = [];
  const edits: SourceEdit[] = [];
  /** Whether `set -e` is in force. The line is walked in the order in which bash runs it. */
  let exitsOnError = false;
  const textOf = ({ pos, end }: SyntaxNode): string => source.slice(pos, end);
  const insert = (at: number, text: string): void => void edits.push({ from: at, to: at, text });

  function visit(node: SyntaxNode, scope: StageScope): void {
    if (NEVER_WRAPPED.has(node.type)) return;
    // Old versions of bash misread a here-document in a substitution, and backticks have quoting of their own.
    if (node.type === "CommandExpansion" && /^`|<</.test(node.text)) return;
    if (node.type === "Script" || node.type === "CompoundList") visitList(node.commands, scope);
    else if (node.type === "AndOr") visitChain(node, scope);
    else if (node.type === "Pipeline") visitPipeline(node, scope);
    else if (node.type === "Command" && scope.onFailure === "last" && answerCodesOf(node, workspace).length > 0)
      wrap(node, scope);
    else visitChildren(node, scope);
  }

  function visitChildren(node: SyntaxNode, scope: StageScope): void {
    const before = exitsOnError;
    forEachChild(node, (child) => visit(child, scopeOf(child, node, scope, exitsOnError && scope.canEndLine)));
    const flags = node.type === "Command" && node.name?.text === "set" ? textOf(node) : "";
    if (/ [-+](\w*e|o errexit)/.test(flags)) exitsOnError = / -(\w*e|o errexit)/.test(flags);
    if (node.type === "Subshell" || node.type === "CommandExpansion") exitsOnError = before;
  }

  function visitList(statements: readonly Statement[], { onFailure, canEndLine }: StageScope): void {
    for (const [index, { command, background }] of statements.entries()) {
      const next = statements[index + 1];
      const isPassedOn = canEndLine && next && /^exit( "?\$\?"?)?$/.test(textOf(next));
      const own = isPassedOn ? "fatal" : "none";
      if (!background) visit(command, { onFailure: next ? own : onFailure, canEndLine });
    }
  }

  function visitChain({ commands, operators }: AndOr, scope: StageScope): void {
    for (const [index, command] of commands.entries()) {
      // After a failure, bash skips every `&&` up to the next `||`.
      const or = operators.indexOf("||", index);
      const handled = scope.canEndLine && exitsWithFailure(commands[or + 1]) ? "fatal" : "none";
      const inner: StageScope = { onFailure: or < 0 ? scope.onFailure : handled, canEndLine: false };
      visit(command, index === commands.length - 1 ? scope : inner);
    }
  }

  function visitPipeline({ commands, operators, prefixes }: Pipeline, outer: StageScope): void {
    const scope = prefixes.some(({ type }) => type === "Negation") ? IGNORED : outer;
    const onFailure = scope.onFailure === "none" && exitsOnError && scope.canEndLine ? "fatal" : scope.onFailure;
    const inner: StageScope = { onFailure, canEndLine: onFailure !== "none" };
    const lastCutter = commands.findLastIndex((it) => /^(head|sed .*q|grep .*-\w*[qm]|awk .*exit)/.test(textOf(it)));
    for (const [index, command] of commands.entries()) {
      if (operators[index]) wrap(command, inner, operators[index], index < lastCutter);
      else visit(command, inner);
    }
  }

  /** `pipe` is the operator that follows the stage, unless it is the final one. */
  function wrap(node: SyntaxNode, scope: StageScope, pipe?: string, mayBeCutOff = false): void {
    const text = textOf(node);
    const isWrapped = !NEEDS_SAME_SHELL.test(text);
    if (isWrapped) {
      insert(node.pos, ` ( trap 'echo ${stages.length} $? >&${REPORT_DESCRIPTOR}' EXIT; ( `);
      const answerCodes = answerCodesOf(node, workspace);
      stages.push({ text, onFailure: scope.onFailure, isFinal: !pipe, answerCodes, mayBeCutOff });
    }
    visitChildren(node, scope);
    // `|&` applies after a command's own redirects, so it has to be repeated inside the wrapper.
    if (pipe === "|&") insert(node.end, " 2>&1");
    if (isWrapped) insert(node.end, " ) )");
  }

  insert(0, `exec ${REPORT_DESCRIPTOR}>&3 3>&-; `);
  if (isValid) visit(script, { onFailure: "last", canEndLine: true });
  return stages.length > 0 ? { stages, edits, onReport: reportReader(stages) } : { stages, edits: [] };
}

function scopeOf(child: SyntaxNode, parent: SyntaxNode, scope: StageScope, endsOnError: boolean): StageScope {
  // The status of a substitution counts only if the command has no program, as in `x=$(a | b)`.
  if (parent.type === "Command") return parent.name ? IGNORED : scope;
  if (parent.type === "If" || parent.type === "Elif") return child === parent.clause ? IGNORED : scope;
  if (parent.type === "Subshell") return { ...scope, canEndLine: scope.onFailure !== "none" || endsOnError };
  if (parent.type !== "While" && parent.type !== "For" && parent.type !== "ArithmeticFor") return scope;
  if (child !== parent.body) return IGNORED;
  return endsOnError ? { onFailure: "fatal", canEndLine: true } : scope;
}

/** Whether a node ends the line with a failure, as in `|| exit 1` and `|| { echo failed; exit 1; }`. */
function exitsWithFailure(node: SyntaxNode | undefined): boolean {
  if (node?.type === "BraceGroup") return exitsWithFailure(node.body.commands.at(-1)?.command);
  return node?.type === "Command" && node.name?.text === "exit" && node.args[0]?.text !== "0";
}

function answerCodesOf(node: SyntaxNode | undefined, workspace: string): number[] {
  if (node?.type === "Subshell" || node?.type === "BraceGroup")
    return answerCodesOf(node.body.commands.at(-1)?.command, workspace);
  // In `a && grep x`, status 1 could come from `a`. So it counts as an answer only if `a` is a `cd`.
  const isCd = (it: SyntaxNode): boolean => it.type === "Command" && it.name?.text === "cd";
  if (node?.type === "Pipeline" || (node?.type === "AndOr" && node.commands.slice(0, -1).every(isCd)))
    return answerCodesOf(node.commands.at(-1), workspace);
  const wrappers = node?.type === "Command" ? evidentCommands(simpleCommand(node, workspace)) : [];
  const innermost = wrappers.pop();
  if (!innermost || !wrappers.every(({ program }) => /^(timeout|xargs|find|env|command|nice)$/.test(program)))
    return [];
  const name = innermost.gitTexts[0] ?? innermost.program;
  // `git diff --check` is a linter, whose findings are a failure.
  if (!/^([efz]?grep|rg|diff|cmp)$/.test(name) || innermost.words.includes("--check")) return [];
  return wrappers.some(({ program }) => program === "xargs") ? [123] : [1];
}

const SIGPIPE = 141;
/** When their reader has gone, Node and Python print one of these errors instead of dying of SIGPIPE. */
const BROKEN_PIPE =
  /^(\w*Error: (write EPIPE|EPIPE: broken pipe)|BrokenPipeError: \[Errno 32\]|.*: Broken pipe( \(os error 32\))?$)/m;
/** These programs only print, so nothing is lost when their reader stops them. */
const ONLY_PRINTS =
  /^(yes|seq|cat|echo|printf|ls|find|du|tree|git|e?grep|rg|sed|awk|sort|uniq|cut|tr|jq|xargs|diff|head|tail)\b/;
const CLOSED_PIPE = " (a later stage may have closed its pipe)";
const MAX_NOTES = 5;

function reportReader(stages: readonly Stage[]): (text: string) => void {
  let unfinished = "";
  return (text) => {
    const lines = (unfinished + text).split("\n");
    unfinished = lines.pop()?.slice(-100) ?? "";
    for (const line of lines) {
      const [number = -1, status = 0] = line.split(" ").map(Number);
      const stage = stages[number];
      if (!stage) continue;
      stage.last = status;
      if (status !== 0 && status !== SIGPIPE && !stage.answerCodes.includes(status)) stage.failed = status;
    }
  };
}

/** Decides from the stages' reports whether a call has failed. `code` is the line's, and is absent if it was killed. */
export function judgeStages(stages: readonly Stage[], code: number | undefined, output: () => string): Verdict {
  const isAnswer = ({ last, isFinal, answerCodes }: Stage): boolean =>
    last !== undefined && last === code && (isFinal ? answerCodes.includes(last) : last === SIGPIPE);
  const wasCutOff = ({ mayBeCutOff, last, failed }: Stage): boolean =>
    failed ? mayBeCutOff && BROKEN_PIPE.test(output()) : last === SIGPIPE;
  const isFatal = ({ onFailure, last, failed }: Stage): boolean =>
    onFailure === "fatal" || (onFailure === "last" && last === failed);
  const piped = stages.filter(({ isFinal }) => !isFinal);
  const failures = piped.filter((stage) => stage.failed && !wasCutOff(stage));
  const cutOffNotes = piped
    .filter((stage) => !ONLY_PRINTS.test(stage.text) && wasCutOff(stage))
    .map((stage) => `${nameOf(stage)} was cut off by a later stage, so whether it would have passed is unknown.`);
  const failureNotes = failures
    .sort((a, b) => Number(isFatal(a)) - Number(isFatal(b)))
    .map((it) => `${nameOf(it)} failed with exit code ${it.failed}${it.mayBeCutOff ? CLOSED_PIPE : ""}.`);
  const isError = (code !== 0 && !stages.some(isAnswer)) || failures.some(isFatal);
  return { isError, notes: [...cutOffNotes, ...failureNotes].slice(-MAX_NOTES) };
}

const nameOf = ({ text }: Stage): string => `The pipeline stage \`${keepStart(text, 200)}\``;
