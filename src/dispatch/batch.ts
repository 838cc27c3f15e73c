import { type Call, type Result, type ResultBlock, textOf } from "../contract/call.ts";
import { isMedia, mediaSizeOf } from "../contract/media.ts";
import { fairShare } from "../contract/text.ts";
import { BATCH_LIMIT, type TurnScope } from "../contract/tool.ts";
import { leavesOf } from "./admit.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { bound } from "./execute.ts";
import { CallRunner, type Outcome } from "./runner.ts";
import { CallQueue, type EndedCall } from "./scheduled-call.ts";

/** An error keeps this many characters in any batch, so that its cause is never cut. */
const MIN_ERROR_LENGTH = 200;
// With more images the API applies a stricter size limit to each, and with more data a request nears its 32 MB.
const MAX_IMAGES = 20;
const MAX_MEDIA_DATA = 16_000_000;
/** At about 3,000 tokens a page, this many still fit the smallest context. */
const MAX_PDF_PAGES = 40;

/** Runs the calls of one reply, from the first that streams in to the last result. */
export class Batch extends CallRunner {
  readonly #calls: Call[] = [];
  readonly #outcomes: Promise<Outcome>[] = [];

  constructor(dispatcher: Dispatcher, turn: TurnScope) {
    super(new CallQueue(dispatcher), turn);
  }

  /** Takes a call while its reply still streams. It starts now only if it observes and needs no consent. */
  add(call: Call): void {
    this.#outcomes.push(this.run(call, this.#calls));
    this.#calls.push(call);
  }

  /** Runs the reply's calls, including those not added yet. Gives one result for each, in order, and never rejects. */
  async finish(calls: readonly Call[]): Promise<Result[]> {
    for (const call of calls.slice(this.#calls.length)) this.add(call);
    await this.allowActions();
    const outcomes = await Promise.all(this.#outcomes);
    this.close();
    return resultsOf(outcomes, this.queue.dispatcher);
  }
}

/** Shares the batch's budget among its outputs, and folds children into their parents. */
export function resultsOf(outcomes: readonly Outcome[], dispatcher: Dispatcher): Result[] {
  const lengths = outcomes.flatMap(leavesOf<EndedCall>).map(({ output }) => textOf(output).length);
  const share = fairShare(lengths, BATCH_LIMIT);
  const limitMedia = mediaLimiter();
  const resultOf = (outcome: Outcome): Result => {
    if (!("children" in outcome)) {
      const { output } = outcome;
      const limit = output.isError ? Math.max(share, MIN_ERROR_LENGTH) : share;
      const { content, isError } = share === Infinity ? output : bound(output, limit, dispatcher);
      return { content: content.map(limitMedia), isError };
    }
    const { id } = outcome.call;
    const { content, isError } = bound(outcome.plan.fold(outcome.children.map(resultOf)), Infinity, dispatcher);
    const ending = { status: isError ? "failed" : "done", result: { content, isError } } as const;
    dispatcher.journal.append({ type: "result", id, ...ending });
    dispatcher.emit({ type: "call_state", id, state: { ...ending, ms: runningMs(leavesOf(outcome)) } });
    return ending.result;
  };
  return outcomes.map(resultOf);
}

/** Measures from the first start to the last end, so that the wait at the gate does not count. */
function runningMs(leaves: readonly EndedCall[]): number {
  const spans = leaves.flatMap(({ span }) => span ?? []);
  const from = spans.reduce((first, span) => Math.min(first, span.from), Infinity);
  return spans.reduce((longest, { to }) => Math.max(longest, to - from), 0);
}

/** Returns a function that passes a batch's images and PDFs until the batch has too many, and replaces the rest. */
function mediaLimiter(): (block: ResultBlock) => ResultBlock {
  let kept = mediaSizeOf([]);
  return (block) => {
    if (!isMedia(block)) return block;
    const size = mediaSizeOf([block], kept);
    if (size.images > MAX_IMAGES || size.pages > MAX_PDF_PAGES || size.data > MAX_MEDIA_DATA) {
      const kind = block.type === "image" ? "Image" : "PDF";
      const text = `[${kind} left out: this batch has too many. Ask for it again in a smaller batch.]`;
      return { type: "text", text };
    }
    kept = size;
    return block;
  };
}
