import { TooLongError } from "../../contract/errors.ts";
import type { Block, Model, Reply, ReplyWatcher, RequestBody } from "../../contract/model.ts";
import { promptTokens } from "../../contract/usage.ts";
import type { Queued } from "../../map/rounds.ts";
import type { Progress } from "../../map/state-records.ts";
import type { RowContext } from "./context.ts";

const MOST_MISSES = 3;

/** Ends a row's turn just ahead of a request: it goes into a batch, or there is no money for it. */
export class Parked extends Error {
  readonly request: Queued | undefined;

  constructor(request?: Queued) {
    super("The row is parked.");
    this.request = request;
  }
}

/**
 * The model as one row sees it. A row holds no memory while its batch runs: it is parked, and when it is taken up
 * again, its first request is answered from the ledger.
 */
export function rowModel(context: RowContext, key: string, progress: Progress): Model {
  const { ledger, budget, viaBatches } = context;
  let collected = ledger.resultOf(key);
  return {
    async send(given, watcher) {
      // A request for a summary is no part of the history, so a parked row could not come back to it.
      const isSummary = given.system === undefined;
      const result = isSummary ? undefined : collected;
      collected = undefined;
      progress.misses = result?.kind === "passing" ? (progress.misses ?? 0) + 1 : undefined;
      if (result?.kind === "reply") return result.reply;
      if (result?.kind === "too-long") throw new TooLongError(result.message);
      if (result && (result.kind === "failed" || progress.misses === MOST_MISSES)) throw new Error(result.message);

      const body = isSummary ? given : withCacheMarks(given, context);
      if (!viaBatches || isSummary) return sendNow(context, key, body, watcher);
      const bytes = Buffer.byteLength(JSON.stringify(body));
      const usd = budget ? budget.tryReserve(bytes) : 0;
      throw new Parked(usd === undefined ? undefined : { key, body, bytes, usd });
    },
  };
}

async function sendNow(context: RowContext, key: string, body: RequestBody, watcher: ReplyWatcher): Promise<Reply> {
  const { ledger, budget, model, viaBatches } = context;
  // What is queued for a batch frees no money until the round is over, so it cannot be waited for.
  const usd = budget ? await budget[viaBatches ? "tryReserve" : "reserve"](Buffer.byteLength(JSON.stringify(body))) : 0;
  if (usd === undefined) throw new Parked();
  try {
    watcher.signal.throwIfAborted();
    ledger.record({ type: "sent", key });
    if (ledger.log.failure) throw ledger.log.failure;
    const reply = await model.send(body, {
      ...watcher,
      async onAbandon(usage) {
        if (promptTokens(usage) > 0) ledger.record({ type: "spent", key, usage, abandoned: true });
        await watcher.onAbandon?.(usage);
      },
    });
    ledger.record({ type: "spent", key, usage: reply.usage });
    return reply;
  } finally {
    budget?.release(usd);
  }
}

/**
 * Marks the template's opening, which every row shares. Without tools a row's own words are sent only once, and
 * caching them would cost a quarter more for nothing.
 */
function withCacheMarks(body: RequestBody, { opening, hasTools }: RowContext): RequestBody {
  const marked = (block: Block): Block => {
    if (block.type !== "text") return block;
    const { cache_control: _, ...plain } = block;
    return hasTools ? block : plain;
  };
  const messages = body.messages.map((message, index) => {
    if (message.role !== "user" || typeof message.content === "string") return message;
    const content = message.content.map(marked);
    const [first] = content;
    if (index === 0 && first?.type === "text" && first.text === opening)
      content[0] = { ...first, cache_control: { type: "ephemeral" } };
    return { ...message, content };
  });
  return { ...body, messages };
}
