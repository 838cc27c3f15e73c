import { toolLabel } from "../contract/call.ts";
import type { TurnOutcome } from "../contract/event.ts";
import { type Block, callsIn, isComplete, type Reply, textIn } from "../contract/model.ts";
import { isThinking, unfinishedServerCalls, userMessage } from "./messages.ts";
import { BATCH_REMINDER, hookNote, REPEATING } from "./notes.ts";
import { countStep, type Step } from "./repeats.ts";
import { INTERRUPTED, type Turn, unfinished } from "./turn.ts";
import { addNote } from "./user-input.ts";

export function limitReached({
  scope,
  tally,
  maxTurns = Infinity,
  overBudget,
  nameOption,
}: Turn): TurnOutcome | undefined {
  if (scope.interrupted.aborted) return INTERRUPTED;
  const [hookStop] = scope.hookStops ?? [];
  if (hookStop) return unfinished("hook", `A hook ended the turn: ${hookStop}`);
  if (tally.replies >= maxTurns) return unfinished("max_turns", `Stopped at ${nameOption("maxTurns")} ${maxTurns}.`);
  const message = overBudget?.();
  return message ? unfinished("max_cost", message) : undefined;
}

/** What the loop does about a reply. */
interface Reaction {
  /** What joins the history. */
  readonly keep: Block[];
  /** Why its calls must not run, if they must not. */
  readonly halt?: string;
  /** The model ended its turn in silence. The same request would get the same reply, so the next one says so. */
  readonly needsReminder?: boolean;
  readonly next: "continue" | "finish" | "compact" | TurnOutcome;
}

const MAX_PAUSES = 10;
const MAX_CUTS = 3;
const MAX_SCHEMA_FAILURES = 3;
const MAX_EMPTY_REPLIES = 3;

/** Our own stop reason for a complete reply that has neither a call to run nor an answer. */
const EMPTY = "empty_reply";
const CUT_OFF =
  "the reply was cut off at max_tokens, so its last call may be incomplete. Send the calls again in smaller pieces, such as a short write_file followed by edits.";

export function reactTo(reply: Reply, { tally, nameOption }: Turn): Reaction {
  const { content } = reply;
  const stopReason = isEmpty(reply) ? EMPTY : reply.stopReason;
  tally.repeats = tally.stopReason === stopReason ? tally.repeats + 1 : 1;
  tally.stopReason = stopReason;
  const hasCalls = callsIn(content).length > 0;
  const halt = `the reply stopped with ${stopReason}, not with tool_use.`;
  /** Runs no call, and ends the turn with `message` once the stop reason has come this many `times` in a row. */
  const stopAfter = (times: number, message: string, keep?: Block[]): Reaction => {
    const ending = unfinished(stopReason, message, keep ? textIn(content) : "");
    return { keep: keep ?? [], halt, next: tally.repeats < times ? "continue" : ending };
  };

  switch (stopReason) {
    case "tool_use":
    case "end_turn":
    case "stop_sequence":
      return { keep: storable(content), next: hasCalls ? "continue" : "finish" };
    case EMPTY: {
      const isSilent = reply.stopReason !== "tool_use";
      const lacked = isSilent ? "held no answer" : "stopped with tool_use but held no call";
      const message = `The model gave no answer in ${MAX_EMPTY_REPLIES} tries: its last reply ${lacked}.`;
      return { ...stopAfter(MAX_EMPTY_REPLIES, message), needsReminder: isSilent && tally.repeats < MAX_EMPTY_REPLIES };
    }
    case "pause_turn": {
      const message = `The server paused the turn ${MAX_PAUSES} times in a row. Send a message to go on.`;
      return stopAfter(MAX_PAUSES, message, storable(content));
    }
    case "max_tokens": {
      const message = `The reply was cut off. Raise ${nameOption("maxTokens")}, or ask for less.`;
      return { ...stopAfter(hasCalls ? MAX_CUTS : 1, message, closed(content)), halt: CUT_OFF };
    }
    case "model_context_window_exceeded":
      return { keep: [], halt, next: "compact" };
    case "schema_enforcement_failed":
      return stopAfter(
        MAX_SCHEMA_FAILURES,
        `The model failed to follow a schema ${MAX_SCHEMA_FAILURES} times in a row.`,
      );
    case "refusal":
      return stopAfter(1, `The model refused${reply.explanation ? `: ${reply.explanation}` : "."}`);
    default:
      return stopAfter(1, `The reply stopped for an unknown reason: ${stopReason}.`, closed(content));
  }
}

/**
 * Whether a complete reply leaves the loop with nothing to run and nothing to show. Text ahead of a call that never
 * came, or of a web search that never ran, is not an answer.
 */
function isEmpty({ stopReason, content }: Reply): boolean {
  if (!isComplete(stopReason) || callsIn(content).length > 0) return false;
  return stopReason === "tool_use" || !textIn(content).trim() || unfinishedServerCalls(content).size > 0;
}

/** Tells the model when it repeats itself or fails to batch, and ends a turn that still makes no progress. */
export function checkProgress(turn: Turn, step: Step): TurnOutcome | undefined {
  const finding = countStep(turn.tally.steps, step);
  if (finding === "warn" && step.calls.length > 0) addNote(turn, REPEATING);
  if (finding === "remind-to-batch" && turn.history.basis?.batching !== "off") addNote(turn, BATCH_REMINDER);
  if (finding !== "stop" || turn.inbox.length > 0) return undefined;
  const names = [...new Set(step.calls.map(toolLabel))].join(", ");
  const what = names ? `the same calls (${names}) and getting the same results` : "replies that could not be used";
  return unfinished("no_progress", `Stopped, because the model kept sending ${what}.`);
}

export const GAVE_WAY = unfinished(
  "message_queued",
  "The turn stopped before its next action, so that the model reads your queued message first.",
);

export function tooLong(detail: string): TurnOutcome {
  const message = `This does not fit the model's context (${detail}). Send less, or use a model with a larger one.`;
  return unfinished("model_context_window_exceeded", message);
}

/**
 * Drops the blocks that the API may send but refuses in a later request: empty text, and thinking at the end. Empty
 * text ahead of a thinking block becomes a space, because a signed block has to keep its place.
 */
function storable(content: readonly Block[]): Block[] {
  const isEmptyText = (block: Block): boolean => block.type === "text" && block.text === "";
  const blocks = content.slice(0, content.findLastIndex((block) => !isThinking(block) && !isEmptyText(block)) + 1);
  const lastThinking = blocks.findLastIndex(isThinking);
  const kept = blocks.flatMap((block, index): Block[] => {
    if (!isEmptyText(block)) return [block];
    return index < lastThinking ? [{ type: "text", text: " " }] : [];
  });
  return kept.every((block) => isThinking(block) || (block.type === "text" && block.text.trim() === "")) ? [] : kept;
}

/** Like `storable`, for a reply that will not be continued. It also drops a server call that has no result. */
function closed(content: readonly Block[]): Block[] {
  const open = unfinishedServerCalls(content);
  const first = content.findIndex((block) => block.type === "server_tool_use" && open.has(block.id));
  return storable(first < 0 ? content : content.slice(0, first));
}

/** How often the model is shown what is wrong with its answer before the turn counts as unfinished. */
const MAX_REPAIRS = 2;

/** Ends the turn with this reply. If the answer breaks the turn's rule, it queues a repair and returns nothing. */
export async function concludeTurn(turn: Turn, { stopReason, content }: Reply): Promise<TurnOutcome | undefined> {
  const { tally, answerRule, maxTurns = Infinity } = turn;
  const text = tally.pausedText + textIn(content);
  const checked = answerRule?.check(turn.history.messages) ?? { text };
  const { sources, repairs = 0, replies } = tally;
  if ("text" in checked) return askStopHooks(turn, { status: "finished", stopReason, text: checked.text, sources });
  if (repairs >= MAX_REPAIRS || replies >= maxTurns) return unfinished("schema_mismatch", checked.mismatch, text);
  tally.repairs = repairs + 1;
  tally.pausedText = "";
  answerRule?.onRepair?.(checked.mismatch);
  turn.inbox.push({ text: checked.repairRequest, isOwn: true });
  return undefined;
}

/** How often Stop hooks may send the model back to work in one turn. */
const MAX_CONTINUATIONS = 8;

/** Returns nothing if a hook wants the turn to go on. */
async function askStopHooks(turn: Turn, finished: TurnOutcome & { text: string }): Promise<TurnOutcome | undefined> {
  const { hooks, tally, scope, history, emit } = turn;
  if (!hooks) return finished;
  const { continuations = 0 } = tally;
  const { block, stop, context } = await hooks.beforeStop(finished.text, continuations > 0, scope.interrupted);
  scope.interrupted.throwIfAborted();
  const feedback = [block, ...context].filter(Boolean).join("\n");
  if (stop) emit({ type: "notice", level: "info", text: `A hook ended the turn: ${stop}` });
  if (stop || !feedback) return finished;
  if (continuations === MAX_CONTINUATIONS) {
    const message = `A Stop hook has kept this turn going ${MAX_CONTINUATIONS} times, which is the limit. It still says: ${feedback}`;
    return unfinished("hook", message, finished.text);
  }
  tally.continuations = continuations + 1;
  tally.pausedText = "";
  emit({ type: "notice", level: "info", text: `A Stop hook keeps the turn going: ${feedback}` });
  history.add(userMessage(hookNote("Stop", feedback)));
  return undefined;
}
