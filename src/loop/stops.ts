import { toolLabel } from "../contract/call.ts";
import type { TurnOutcome } from "../contract/event.ts";
import { type Block, callsIn, isComplete, type Reply, textIn } from "../contract/model.ts";
import { isThinking, unfinishedServerCalls, userMessage } from "./messages.ts";
import { BATCH_REMINDER, hookNote, REPEATING } from "./notes.ts";
import { countStep, type Step } from "./repeats.ts";
import { endedByHook, type Turn } from "./turn.ts";
import { addNote } from "./user-input.ts";

/** What the loop does about a reply. */
export interface Reaction {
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

export function reactTo(reply: Reply, { tally, nameOption }: Turn): Reaction {
  const { content } = reply;
  const stopReason = isEmpty(reply) ? EMPTY : reply.stopReason;
  tally.repeats = tally.stopReason === stopReason ? tally.repeats + 1 : 1;
  tally.stopReason = stopReason;
  const hasCalls = callsIn(content).length > 0;
  const halt = `the reply stopped with ${stopReason}, not with tool_use.`;
  const unfinished = (message: string, text = textIn(content)): TurnOutcome => ({
    status: "unfinished",
    stopReason,
    text,
    message,
  });

  switch (stopReason) {
    case "tool_use":
    case "end_turn":
    case "stop_sequence":
      return { keep: storable(content), next: hasCalls ? "continue" : "finish" };
    case EMPTY: {
      const lacked = reply.stopReason === "tool_use" ? "stopped with tool_use but held no call" : "held no answer";
      const message = `The model gave no answer in ${MAX_EMPTY_REPLIES} tries: its last reply ${lacked}.`;
      if (tally.repeats >= MAX_EMPTY_REPLIES) return { keep: [], halt, next: unfinished(message, "") };
      return { keep: [], halt, needsReminder: reply.stopReason !== "tool_use", next: "continue" };
    }
    case "pause_turn": {
      const message = `The server paused the turn ${MAX_PAUSES} times in a row. Send a message to go on.`;
      return { keep: storable(content), halt, next: tally.repeats < MAX_PAUSES ? "continue" : unfinished(message) };
    }
    case "max_tokens":
      return {
        keep: closed(content),
        halt: "the reply was cut off at max_tokens, so its last call may be incomplete. Send the calls again in smaller pieces, such as a short write_file followed by edits.",
        next:
          hasCalls && tally.repeats < MAX_CUTS
            ? "continue"
            : unfinished(`The reply was cut off. Raise ${nameOption("maxTokens")}, or ask for less.`),
      };
    case "model_context_window_exceeded":
      return { keep: [], halt, next: "compact" };
    case "schema_enforcement_failed": {
      const message = `The model failed to follow a schema ${MAX_SCHEMA_FAILURES} times in a row.`;
      return { keep: [], halt, next: tally.repeats < MAX_SCHEMA_FAILURES ? "continue" : unfinished(message, "") };
    }
    case "refusal":
      return {
        keep: [],
        halt,
        next: unfinished(`The model refused${reply.explanation ? `: ${reply.explanation}` : "."}`, ""),
      };
    default:
      return {
        keep: closed(content),
        halt,
        next: unfinished(`The reply stopped for an unknown reason: ${stopReason}.`),
      };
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
  const message = `Stopped, because the model kept sending ${what}.`;
  return { status: "unfinished", stopReason: "no_progress", text: "", message };
}

export const GAVE_WAY: TurnOutcome = {
  status: "unfinished",
  stopReason: "message_queued",
  text: "",
  message: "The turn stopped before its next action, so that the model reads your queued message first.",
};

export const tooLong = (detail: string): TurnOutcome => ({
  status: "unfinished",
  stopReason: "model_context_window_exceeded",
  text: "",
  message: `This does not fit the model's context (${detail}). Send less, or use a model with a larger one.`,
});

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
  if ("text" in checked) {
    const sources = [...tally.sources.values()];
    return askStopHooks(turn, { status: "finished", stopReason, text: checked.text, sources });
  }
  if (tally.repairs >= MAX_REPAIRS || tally.replies >= maxTurns) {
    return { status: "unfinished", stopReason: "schema_mismatch", text, message: checked.mismatch };
  }
  tally.repairs++;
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
    return endedByHook(message, finished.text);
  }
  tally.continuations = continuations + 1;
  tally.pausedText = "";
  emit({ type: "notice", level: "info", text: `A Stop hook keeps the turn going: ${feedback}` });
  history.add(userMessage(hookNote("Stop", feedback)));
  return undefined;
}
