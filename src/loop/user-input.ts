import type { TurnOutcome } from "../contract/event.ts";
import { MODES, type Mode } from "../contract/gate.ts";
import type { Message } from "../contract/model.ts";
import { Batch } from "../dispatch/batch.ts";
import { asToolResult, callsMessage, NOT_BEGUN, ownCall, resultsMessage, userMessage } from "./messages.ts";
import { hookNote, MODE_NOTES, newDateNote } from "./notes.ts";
import { noRepeats } from "./repeats.ts";
import { today } from "./system.ts";
import { type Attachment, type Turn, unfinished } from "./turn.ts";

/**
 * Moves what the user has said into the history, unless the API allows no user text yet. It returns an outcome if a hook
 * has refused a prompt and the model has nothing else to answer.
 */
export async function admitUser(turn: Turn): Promise<TurnOutcome | undefined> {
  const { history, inbox, hooks, scope, tally } = turn;
  if (history.awaitsServer || isPaused(turn)) return undefined;
  const started = hooks ? await hooks.atSessionStart(scope.interrupted) : [];
  const pending = started.map((text) => hookNote("SessionStart", text));
  let refusal: string | undefined;
  // A prompt stays in the inbox while its hooks run, so that an interrupt can give it back to the user.
  for (let input = inbox[0]; input; input = inbox[0]) {
    const { text, parts = [text], data } = input;
    const answer = hooks && !input.isOwn ? await hooks.beforePrompt(text, scope.interrupted) : undefined;
    if (answer) scope.interrupted.throwIfAborted();
    if (inbox[0] !== input) continue;
    inbox.shift();
    const reason = answer?.stop ?? answer?.block;
    if (reason) {
      refusal = `A hook refused the prompt: ${reason}`;
      continue;
    }
    const context = answer?.context.map((it) => hookNote("UserPromptSubmit", it)) ?? [];
    const message = userMessage(...parts, ...(input.notes?.() ?? []), ...pending.splice(0), ...context);
    message.content.unshift(...(input.images ?? []));
    addUnseen(turn, message, ...(data === undefined ? [] : asToolResult("read_stdin", data)));
    turn.tally.steps = noRepeats();
    turn.emit({ type: "user", text });
    const attachments = input.attachments?.() ?? [];
    if (attachments.length > 0) await attach(turn, attachments);
  }
  const isAnswerDue = turn.unseen.length > 0 || (tally.replies > 0 && !isPaused(turn));
  if (pending.length > 0) history.add(userMessage(...pending));
  if (refusal && !isAnswerDue) return unfinished("hook", refusal);
  if (refusal) turn.emit({ type: "notice", level: "warning", text: refusal });
  return undefined;
}

/** The next request continues the model's own reply, so nothing may come between them. */
const isPaused = ({ inbox, history }: Turn): boolean =>
  inbox.length === 0 && history.messages.at(-1)?.role === "assistant";

/** Attachments enter the history as tool results, so that their content is never taken for the user's words. */
async function attach(turn: Turn, attachments: readonly Attachment[]): Promise<void> {
  const calls = attachments.map(({ name, input, result }) => ({ call: ownCall(name, input), result }));
  const all = calls.map(({ call }) => call);
  const toRun = calls.flatMap(({ call, result }) => (result ? [] : call));
  addUnseen(turn, callsMessage(all));
  const ran = await new Batch(turn.dispatcher, turn.scope).finish(toRun);
  const results = calls.map(({ result }) => result ?? ran.shift() ?? NOT_BEGUN);
  addUnseen(turn, resultsMessage(all, results));
  if (toRun.length > 0) turn.emit({ type: "batch_end" });
}

function addUnseen({ history, unseen }: Turn, ...messages: Message[]): void {
  for (const message of messages) history.add(message);
  unseen.push(...messages);
}

/** Tells the model about jobs that have ended, a new mode and a new date, unless the API allows no user text yet. */
export function addNews(turn: Turn): void {
  const { history, jobs } = turn;
  if (history.awaitsServer || isPaused(turn)) return;
  jobs.reportEnded((note) => history.add(userMessage(note)));
  const { mode } = turn.dispatcher.policy;
  if (mode !== modeKnownToModel(turn)) history.add(userMessage(MODE_NOTES[mode]));
  const date = today();
  if (history.date === undefined || history.date === date) return;
  history.add(userMessage(newDateNote(date)));
  history.record({ type: "date", date });
}

/** The mode of the latest note about one, or else the mode in which the conversation began. */
function modeKnownToModel({ history, dispatcher }: Turn): Mode {
  for (const { role, content } of history.messages.toReversed()) {
    for (const block of role === "user" ? content.toReversed() : []) {
      const told = block.type === "text" && MODES.find((mode) => MODE_NOTES[mode] === block.text);
      if (told) return told;
    }
  }
  if (history.basis?.readOnly) return "read-only";
  return dispatcher.policy.startingMode === "accept-edits" ? "accept-edits" : "ask";
}

/** Adds one of our notes, unless the user has more to say or the API allows no user text yet. */
export function addNote({ history, inbox }: Turn, note: string): void {
  if (inbox.length === 0 && !history.awaitsServer) history.add(userMessage(note));
}
