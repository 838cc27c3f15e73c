import { setMaxListeners } from "node:events";
import { type Ending, failure, notExecuted, type ResultBlock, success, textOf } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import { now } from "../contract/event.ts";
import { isMedia } from "../contract/media.ts";
import { type ToolValue, VALUE_IS_MEDIA, VALUE_LIMIT, VALUE_TOO_LONG, valueOfText } from "../contract/program.ts";
import { keepEnds, namesWithin } from "../contract/text.ts";
import {
  RESULT_LIMIT,
  type RunnableCall,
  type ToolContext,
  type ToolOutput,
  type TurnScope,
} from "../contract/tool.ts";
import { letsEditsPass } from "../schedule/locks.ts";
import { displayPath } from "../workspace/identity.ts";
import { saveOutput } from "../workspace/outputs.ts";
import { runWithHooks } from "./call-hooks.ts";
import { consentAtGate, type Denial, namesOf } from "./consent.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { DryRun } from "./dry-run.ts";
import { fileAccess } from "./file-access.ts";
import type { ScheduledCall } from "./scheduled-call.ts";

export const skipped = (why: string): Ending => ({ status: "skipped", result: notExecuted(why) });

/** Runs one call that nothing holds back any more. It never rejects. `halted` aborts when its batch is to stop. */
export async function execute(
  scheduled: ScheduledCall,
  runnable: RunnableCall,
  shown: DryRun["shown"],
  turn: TurnScope,
  halted: AbortSignal,
): Promise<{ ending: Ending; output?: ToolOutput }> {
  const { call, dispatcher } = scheduled;
  const { root, journal, policy, emit, program, runProgram } = dispatcher;
  journal.append({ type: "intent", id: call.id });
  if (!scheduled.isObservation) {
    const problem = await journal.commit().then(() => undefined, messageOf);
    if (problem) return { ending: { status: "failed", result: notExecuted(problem), ms: 0 } };
    if (halted.aborted) return { ending: skipped(halted.reason) };
  }

  let denial: Denial | undefined;
  const stop = scheduled.outlastsInterrupt ? turn.interruptedTwice : halted;
  setMaxListeners(0, stop);
  const watch =
    letsEditsPass(scheduled.footprint) && !runnable.onlySupervises ? dispatcher.others.watchEdits() : undefined;
  const context: ToolContext = {
    callId: call.id,
    turn,
    agent: dispatcher.activity,
    root,
    signal: stop,
    editedByOthers: watch?.edited,
    ...fileAccess(scheduled, shown),
    maySearch: (real) => policy.maySearch(real),
    outputPath() {
      if (dispatcher.tools().some((tool) => tool.readsSavedOutput)) return dispatcher.outputPath();
      throw new Error("The model has no tool that could read a saved output.");
    },
    wantsValue: program !== undefined,
    runProgram: (code) => runProgram(code, context, dispatcher),
    progress: (line) => {
      if (!scheduled.hasEnded) emit({ type: "call_progress", id: call.id, line });
    },
    approvals: policy.approvals,
    async confirm(text, detail, member = call.name) {
      const names = namesOf({ ...call, name: member });
      const target = { allow: [{ text }], deny: [text] };
      const consent = await consentAtGate(dispatcher, call, detail, stop, { names, target, approval: "ask" });
      if (consent.kind !== "deny") return;
      denial = consent;
      throw new Error(`Stopped at ${text}: ${consent.why}`);
    },
  };

  const since = now();
  scheduled.beginRunning(since);
  const ran = await runWithHooks(scheduled, runnable, context).catch((error) => {
    const why = stop.aborted ? "Interrupted while it ran. It may have done part of its work." : messageOf(error);
    return { output: failure(why), notes: [] };
  });
  watch?.stop();
  const output: ToolOutput = ran.output;
  const { holdsBack, stillRunning, dropped } = output;
  const edited = fileNames([...(watch?.edited ?? [])], root);
  const outdated = fileNames(dispatcher.dropped.readBy(scheduled, output), root);
  dispatcher.dropped.add(dropped);
  const bounded = program ? recordOf(output, dispatcher) : bound(output, RESULT_LIMIT, dispatcher);
  const ownNotes = [
    ...ran.notes,
    edited && `[While this ran, other conversations edited ${edited}. The result may be out of date for those files.]`,
    outdated &&
      `[An earlier check wrote a newer version of ${outdated}, which the sandbox dropped, so this call did not see it. To see it, print it in the same command as that check, or send the check with access "write".]`,
  ].filter(Boolean);
  const { content, isError, shorten } = withNotes(bounded, ownNotes);
  const result = { content, isError };
  if (denial && isError) return { ending: { status: "denied", result, by: denial.by, rules: denial.rules } };
  const value = program && !isError ? programValueOf(output, outdated) : undefined;
  const notes = program && [...(output.notes ?? []), ...ownNotes];
  return {
    ending: { status: isError ? "failed" : "done", result, ms: now() - since },
    output: { content, isError, shorten, value, notes, holdsBack, stillRunning, dropped },
  };
}

/** The model does not read the results of a program's calls, so the journal and the screen keep only this much. */
const PROGRAM_RECORD_LIMIT = 2000;

function recordOf(output: ToolOutput, dispatcher: Dispatcher): ToolOutput {
  const text = keepEnds(textOf(output), PROGRAM_RECORD_LIMIT, "only this much of a program's call is kept");
  // A slice of a string would keep the whole string in memory.
  return bound({ ...success(structuredClone(text)), isError: output.isError }, Infinity, dispatcher);
}

function programValueOf(output: ToolOutput, outdated: string): ToolValue {
  if (outdated) return { missing: `an earlier check wrote a newer version of ${outdated}, which the sandbox dropped` };
  const { value } = output;
  if (!value && output.content.some(isMedia)) return VALUE_IS_MEDIA;
  if (!value)
    return output.shorten ? { missing: "its output was too long to keep whole" } : valueOfText(textOf(output));
  if ("missing" in value) return value;
  return ("json" in value ? value.json : value.text).length > VALUE_LIMIT ? VALUE_TOO_LONG : value;
}

const MAX_NAMED_FILES = 20;

function fileNames(paths: readonly string[], root: string): string {
  const names = paths.map((real) => displayPath(root, real));
  return namesWithin(names, MAX_NAMED_FILES);
}

/** Adds the notes in such a way that they survive when the result is cut. */
function withNotes(output: ToolOutput, notes: readonly string[]): ToolOutput {
  const text = notes.join("\n");
  if (text === "") return output;
  const { content, isError, shorten } = output;
  return {
    content: [...content, { type: "text", text }],
    isError,
    shorten: shorten && ((limit) => `${shorten(limit)}\n${text}`),
  };
}

/** Cuts an output to `limit`, and removes what the API refuses: lone surrogates, empty blocks, images in an error. */
export function bound(output: ToolOutput, limit: number, dispatcher: Dispatcher): ToolOutput {
  const whole = textOf(output);
  const isCut = whole.length > limit;
  const shorten = output.shorten ?? (isCut ? saveAndShorten(whole, dispatcher) : undefined);
  const blocks: readonly ResultBlock[] =
    isCut && shorten
      ? [{ type: "text", text: shorten(limit) }, ...output.content.filter(({ type }) => type !== "text")]
      : output.content;
  const content = blocks.flatMap((block): ResultBlock[] => {
    if (block.type !== "text") return output.isError ? [] : [block];
    return block.text.trim() === "" ? [] : [{ type: "text", text: block.text.toWellFormed() }];
  });
  if (content.length === 0)
    content.push({ type: "text", text: output.isError ? "It failed with no message." : "(no output)" });
  return { content, isError: output.isError, shorten };
}

function saveAndShorten(text: string, dispatcher: Dispatcher): (limit: number) => string {
  const rest = outputSaver(dispatcher)?.(text) ?? "the output was too long, so ask for less at a time";
  return (limit) => keepEnds(text, limit, rest);
}

/** A function that saves a text and says where it is. It is undefined if the model has no tool to read it with. */
export function outputSaver({ outputPath, tools }: Dispatcher): ((text: string) => string) | undefined {
  const reader = tools().find((tool) => tool.readsSavedOutput);
  return reader && ((text) => saveOutput(text, outputPath, reader.name));
}
