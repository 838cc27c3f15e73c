import type { Emit } from "../../contract/event.ts";
import { History } from "../../loop/history.ts";
import { userMessage } from "../../loop/messages.ts";
import { ServerCalls } from "../../loop/server-calls.ts";
import { newTally, type Turn } from "../../loop/turn.ts";
import type { Row } from "../../map/rows.ts";
import type { Progress } from "../../map/state-records.ts";
import { RunRecord } from "../../print/run-record.ts";
import { recover } from "../../session/recover.ts";
import { setupFor } from "../runtime.ts";
import type { RowContext } from "./context.ts";
import { isAction, type RowJournal } from "./row-journal.ts";
import { rowModel } from "./row-model.ts";

const GO_ON =
  "The work above was cut short or did not succeed. Finish it now, and give the final answer. Do not repeat an action that succeeded; a call that was denied or not executed may be made again.";

/** A row's turn: from its prompt, or from what its journal has saved. */
export function openTurn(context: RowContext, row: Row, prompt: string, journal: RowJournal): Turn {
  const { past, progress } = journal;
  const history = new History(journal, past);
  const emit = withDenials(context.listenerFor(row), progress);
  const dispatcher = { ...context.dispatcher, journal, emit };
  const { sources = [], failures = [], ...counts } = progress.tally ?? {};
  const setup = setupFor(context.runtime, dispatcher, history);
  const turn: Turn = {
    ...setup,
    model: rowModel(context, row.key, progress),
    // A tool that is forced again when the row is taken up would act twice.
    options: (isFirst) => setup.options(isFirst && !progress.acted),
    // The model's thinking is signed together with the prefix, so a row keeps the one that it began with.
    prefix: async () => (history.basis ? { prefix: history.prefix, basis: history.basis } : context.prefix),
    scope: { ...context.signals, failures: new Map(failures) },
    emit,
    inbox: [],
    serverCalls: new ServerCalls(journal, emit),
    tally: { ...newTally(history), ...counts, sources: new Map(sources.map((source) => [source.url, source])) },
  };

  if (past.length === 0) history.add(userMessage(...partsOf(prompt, context.opening)));
  else if (!progress.parked) {
    const entries = past.map((record, index) => ({ ...record, n: index + 1, at: 1 }));
    journal.doubt(recover(history, entries).filter(isAction));
    turn.inbox.push({ text: GO_ON });
  }
  progress.parked = undefined;
  return turn;
}

export function tallyOf({ tally, scope }: Turn): Progress["tally"] {
  const { replies, repeats, stopReason, mayCompact, pausedText, sources } = tally;
  return {
    replies,
    repeats,
    stopReason,
    mayCompact,
    pausedText,
    sources: [...sources.values()],
    failures: [...scope.failures],
  };
}

/** A cache entry can end only where a block does. The line end between the two is dropped. */
function partsOf(prompt: string, opening: string | undefined): string[] {
  const rest = opening ? prompt.slice(opening.length + 1) : "";
  return opening && rest.trim() ? [opening, rest] : [prompt];
}

/** A rule's refusal is what the user asked for. Any other denial leaves the row's work undone. */
function withDenials(listen: Emit, progress: Progress): Emit {
  const record = new RunRecord();
  return (event) => {
    record.take(event);
    if (event.type === "call_state" && event.state.status === "denied") {
      if (event.state.by === "nobody") progress.denied = record.unasked;
      if (event.state.by === "user") progress.denied ??= "You denied one of this row's calls.";
    }
    listen(event);
  };
}
