import type { AgentCore } from "../../agent/agent.ts";
import { RequestError, SuspendedError, TooLongError } from "../../contract/errors.ts";
import type { Emit } from "../../contract/event.ts";
import {
  type Block,
  type Model,
  type Reply,
  type ReplyWatcher,
  type RequestBody,
  TRANSIENT,
} from "../../contract/model.ts";
import type { Interrupts } from "../../contract/tool.ts";
import { promptTokens } from "../../contract/usage.ts";
import type { ConversationSetup } from "../../loop/turn.ts";
import type { MapJournal } from "../../session/map-journal.ts";
import type { QueuedRequest } from "./batch-queue.ts";
import type { RowPool } from "./row-pool.ts";
import type { Row } from "./rows.ts";
import type { RowProgress } from "./state-log.ts";

/** What all the rows of a run share. */
export interface RowContext extends Pick<RowPool, "state" | "batchQueue" | "budget"> {
  /** The rows share this agent's tools and policy, so that "always allow" covers every row. */
  readonly agent: AgentCore;
  readonly prefix: Awaited<ReturnType<ConversationSetup["prefix"]>>;
  readonly model: Model;
  /** Keeps what the rows change in files, for `undo`. */
  readonly mapJournal: MapJournal;
  readonly interrupts: Interrupts;
  readonly viaBatches: boolean;
  readonly hasTools: boolean;
  readonly retryUncertain: boolean;
  /** The start of every prompt, if it is long enough to be cached. */
  readonly opening?: string;
  promptOf(row: Row): string;
  listenerFor(row: Row): Emit;
  /** Reports a request that the API failed. It stops the job if the other rows would fail too. */
  noteFailure(error: unknown, row: Row): void;
}

const MAX_MISSES = 3;

/** The model port of one row. After it has suspended the row's turn, `suspended` says what the row waits for. */
export interface RowModel extends Model {
  /** `request` is absent if the budget had no money for it. */
  suspended?: { readonly request?: QueuedRequest };
}

/**
 * Sends a row's requests at once, or through Message Batches. A row holds no memory while its batch runs: its turn is
 * suspended, and when the turn continues, its first request is answered from the job's state.
 */
export function rowModel(context: RowContext, row: Row, progress: RowProgress): RowModel {
  const { state, budget, viaBatches } = context;
  const { key } = row;
  let collected = state.resultOf(key);
  const suspend = (request?: QueuedRequest): never => {
    model.suspended = { request };
    throw new SuspendedError("The row waits.");
  };
  const send: Model["send"] = async (given, watcher) => {
    model.suspended = undefined;
    // A request for a summary is no part of the history, so a suspended row could not come back to it.
    const isSummary = given.system === undefined;
    const result = isSummary ? undefined : collected;
    collected = undefined;
    progress.misses = result?.kind === TRANSIENT ? (progress.misses ?? 0) + 1 : undefined;
    if (result?.kind === "reply") return result.reply;
    if (result?.kind === "too-long") throw new TooLongError(result.message);
    if (result && (result.kind === "failed" || progress.misses === MAX_MISSES))
      throw new RequestError(result.message, result.message, result.refused);

    const body = isSummary ? given : withCacheMarks(given, context);
    if (!viaBatches || isSummary) return (await sendNow(context, key, body, watcher)) ?? suspend();
    const bytes = Buffer.byteLength(JSON.stringify(body));
    const usd = budget ? budget.tryReserve(bytes) : 0;
    return suspend(usd === undefined ? undefined : { key, body, bytes, usd });
  };
  const model: RowModel = {
    send: (body, watcher) =>
      send(body, watcher).catch((error) => {
        const isHandled = error instanceof SuspendedError || error instanceof TooLongError || watcher.signal.aborted;
        if (!isHandled) context.noteFailure(error, row);
        throw error;
      }),
  };
  return model;
}

/** It returns nothing if there is no money for the request. */
async function sendNow(
  context: RowContext,
  key: string,
  body: RequestBody,
  watcher: ReplyWatcher,
): Promise<Reply | undefined> {
  const { state, budget, model, viaBatches } = context;
  // What is queued for a batch frees no money until the round is over, so it cannot be waited for.
  const usd = budget ? await budget[viaBatches ? "tryReserve" : "reserve"](Buffer.byteLength(JSON.stringify(body))) : 0;
  if (usd === undefined) return undefined;
  try {
    watcher.signal.throwIfAborted();
    state.record({ type: "sent", key });
    if (state.log.failure) throw state.log.failure;
    const reply = await model.send(body, {
      ...watcher,
      async onAbandon(usage) {
        if (promptTokens(usage) > 0) state.record({ type: "spent", key, usage, abandoned: true });
        await watcher.onAbandon?.(usage);
      },
    });
    state.record({ type: "spent", key, usage: reply.usage });
    return reply;
  } finally {
    budget?.release(usd);
  }
}

/**
 * Marks the template's opening, which every row shares. Without tools a row's own words are sent only once, and
 * caching them would cost a quarter more for nothing.
 */
export function withCacheMarks(body: RequestBody, { opening, hasTools }: RowContext): RequestBody {
  const marked = (block: Block, isInPrompt: boolean): Block => {
    if (block.type !== "text") return block;
    if (isInPrompt && block.text === opening) return { ...block, cache_control: { type: "ephemeral" } };
    const { cache_control: _, ...plain } = block;
    return hasTools ? block : plain;
  };
  const messages = body.messages.map((message, index) => {
    if (message.role !== "user" || typeof message.content === "string") return message;
    return { ...message, content: message.content.map((block) => marked(block, index === 0)) };
  });
  return { ...body, messages };
}
