import type { Message } from "../contract/model.ts";
import { Batch } from "../dispatch/batch.ts";
import { asToolResult, callsMessage, NOT_BEGUN, ownCall, resultsMessage, userMessage } from "./messages.ts";
import { newDateNote } from "./notes.ts";
import { noRepeats } from "./repeats.ts";
import { today } from "./system.ts";
import type { Attachment, Turn } from "./turn.ts";

/** Moves what the user has said into the history, unless the API allows no user text yet. */
export async function admitUser(turn: Turn): Promise<void> {
  if (turn.history.awaitsServer) return;
  for (let input = turn.inbox.shift(); input; input = turn.inbox.shift()) {
    const { text, parts = [text], data } = input;
    addUnseen(turn, userMessage(...parts), ...(data === undefined ? [] : asToolResult("read_stdin", data)));
    turn.tally.steps = noRepeats();
    turn.emit({ type: "user", text });
    const attachments = input.attachments?.() ?? [];
    if (attachments.length > 0) await attach(turn, attachments);
  }
}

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

function addUnseen({ history, tally }: Turn, ...messages: Message[]): void {
  for (const message of messages) history.add(message);
  tally.unseen.push(...messages);
}

/** Tells the model about jobs that have ended and about a new date, unless the API allows no user text yet. */
export function addNews({ history, inbox, jobs }: Turn): void {
  const isPaused = inbox.length === 0 && history.messages.at(-1)?.role === "assistant";
  if (history.awaitsServer || isPaused) return;
  jobs.reportEnded((note) => history.add(userMessage(note)));
  const date = today();
  if (history.date === undefined || history.date === date) return;
  history.add(userMessage(newDateNote(date)));
  history.record({ type: "date", date });
}

/** Adds one of our notes, unless the user has more to say or the API allows no user text yet. */
export function addNote({ history, inbox }: Turn, note: string): void {
  if (inbox.length === 0 && !history.awaitsServer) history.add(userMessage(note));
}
