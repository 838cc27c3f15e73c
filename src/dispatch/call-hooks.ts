// Makes the user's hooks part of a call: one step before it gets consent, and one before it gives up its locks.
import { isDeepStrictEqual } from "node:util";
import { type Ending, notExecuted, success } from "../contract/call.ts";
import { pathsIn } from "../contract/footprint.ts";
import { keepStart } from "../contract/text.ts";
import type { RunnableCall, ToolContext, ToolOutput, TurnScope } from "../contract/tool.ts";
import { displayPath } from "../workspace/identity.ts";
import { admit } from "./admit.ts";
import type { ScheduledCall } from "./scheduled-call.ts";

const MAX_SHOWN_INPUT = 1000;

/**
 * Runs the `PreToolUse` hooks, and returns the call's ending if they refuse it. Call this when the earlier calls that it
 * conflicts with have ended, so that a guard sees the files as it would in a `for` loop.
 */
export async function runHooksBefore(
  scheduled: ScheduledCall,
  turn: TurnScope,
  signal: AbortSignal,
): Promise<Ending | undefined> {
  const { call, entry, dispatcher } = scheduled;
  const { hooks, slots, tools } = dispatcher;
  const subject = scheduled.subjectOf("PreToolUse");
  if (!hooks || !subject) {
    // The call has moved since it was matched, to a file for which there is no hook.
    scheduled.takeHookAnswer({ notes: [] });
    return undefined;
  }
  // The slot keeps an `each` of 5,000 values from starting 5,000 guards at once.
  const release = await slots.take({ rank: entry.rank, tool: "PreToolUse hooks", signal });
  const { block, stop, permission, input, context } = await hooks.beforeCall(subject, signal);
  release();
  if (stop) turn.hookStops?.push(stop);
  const refusal = block ?? stop;
  if (refusal) {
    const why = [`a hook of the user's refused this call: ${refusal}`, ...context].join("\n");
    return { status: "denied", result: notExecuted(why), by: "hook", rules: [] };
  }

  const notes = context.map(noteOf);
  const isRewritten = input !== undefined && !isDeepStrictEqual(input, call.input);
  // The new input is validated, scheduled and judged like any other, so a hook cannot get it past a rule.
  const rewritten = isRewritten ? await admit({ ...call, input }, tools()) : undefined;
  if (rewritten) {
    notes.unshift(`[A hook of the user's changed the input to ${keepStart(JSON.stringify(input), MAX_SHOWN_INPUT)}]`);
    if ("children" in rewritten || !rewritten.runnable) {
      const { content } = "result" in rewritten ? rewritten.result : notExecuted("it is now several calls.");
      const result = { content: [...content, ...success(notes.join("\n")).content], isError: true };
      return { status: "failed", result, ms: 0 };
    }
  }
  scheduled.takeHookAnswer({ permission, notes }, rewritten);
  return undefined;
}

/** Runs a call and then its `PostToolUse` hooks. The notes go with the call's result. */
export async function runWithHooks(
  scheduled: ScheduledCall,
  runnable: RunnableCall,
  context: ToolContext,
): Promise<{ output: ToolOutput; notes: readonly string[] }> {
  const { hooks } = scheduled.dispatcher;
  const subject = scheduled.subjectOf("PostToolUse");
  const earlier = scheduled.hookAnswer?.notes ?? [];
  if (!hooks || !subject) return { output: await runnable.run(context), notes: earlier };

  const written = runnable.supportsDryRun ? pathsIn(runnable.footprint.writes).map(context.resolve) : [];
  const output = await runnable.run({
    ...context,
    applyChanges(steps) {
      written.push(...steps.flatMap(({ path, after }) => (after?.kind === "file" ? path : [])));
      return context.applyChanges(steps);
    },
  });
  if (output.isError) return { output, notes: earlier };
  // A formatter that is stopped halfway can leave half a file, so only a second interrupt stops these hooks.
  const { interruptedTwice, hookStops } = context.turn;
  const running = () => hooks.afterCall(subject, output, interruptedTwice);
  const { value: answer, changed } = await context.recordOutsideChange(written, running);
  if (answer.stop) hookStops?.push(answer.stop);
  const names = changed.map((real) => displayPath(context.root, real)).join(", ");
  const notes = [
    ...earlier,
    names && `[A hook of the user's then changed ${names}, so the text there may differ from what you wrote.]`,
    ...[answer.block, ...answer.context].flatMap((text) => (text ? noteOf(text) : [])),
  ];
  // The model reads only the failures among a program's calls, so there an objection has to be one.
  const isError = context.wantsValue === true && answer.block !== undefined;
  if (isError) return { output: { ...success("The call ran, but a hook objects to it."), isError }, notes };
  if (answer.output === undefined) return { output, notes };
  return { output: { ...output, ...success(answer.output), shorten: undefined, value: undefined, notes: [] }, notes };
}

/**
 * Keeps a batch in order although a `PreToolUse` hook may move a call to another file. Until its hooks have answered,
 * nobody knows what a call touches, so the later calls wait for that answer.
 */
export class Redirects {
  #answered: Promise<unknown> | undefined;
  /** For each lock key, the latest call that has started with it. */
  readonly #started = new Map<string, { rank: number; group?: string }>();

  /** Call this in the calls' order. The result resolves once no hook can move an earlier call any more. */
  add(scheduled: ScheduledCall): Promise<unknown> | undefined {
    const { pendingHooks, admitted } = scheduled;
    const earlier = this.#answered;
    // The user's tools often run in long chains, one for each host, and waiting here would put those in a single line.
    const isAwaited = pendingHooks && (scheduled.blockers().length === 0 || admitted.tool?.origin === "built-in");
    if (isAwaited) this.#answered = Promise.all([earlier, pendingHooks.promise]).then(() => {});
    return earlier;
  }

  noteStart({ locks: { holds, group }, entry: { rank } }: ScheduledCall): void {
    for (const key of holds) if (rank > (this.#started.get(key)?.rank ?? -1)) this.#started.set(key, { rank, group });
  }

  /** Whether a hook has moved a call that nobody waited for, onto something that a later call has used already. */
  isOvertaken({ locks: { waitsFor, group }, entry: { rank } }: ScheduledCall): boolean {
    return waitsFor.some((key) => {
      const other = this.#started.get(key);
      return other !== undefined && other.rank > rank && (group === undefined || other.group !== group);
    });
  }
}

const noteOf = (text: string): string => `[A hook of the user's says: ${text}]`;
