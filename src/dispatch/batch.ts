import { type Call, type Result, type ResultBlock, textOf } from "../contract/call.ts";
import { isMedia, mediaSizeOf } from "../contract/media.ts";
import { fairShare } from "../contract/text.ts";
import { BATCH_LIMIT, type ToolOutput, type TurnScope } from "../contract/tool.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { bound } from "./execute.ts";
import { Gate } from "./gate.ts";
import { CallRunner, leavesOf, type Outcome } from "./runner.ts";
import type { EndedCall } from "./scheduled-call.ts";

/** An error keeps this many characters in any batch, so that its cause is never cut. */
const MIN_ERROR_LENGTH = 200;
// With more images the API applies a stricter size limit to each, and with more data a request nears its 32 MB.
const MAX_IMAGES = 20;
const MAX_MEDIA_DATA = 16_000_000;
/** At about 3,000 tokens a page, this many still fit the smallest context. */
const MAX_PDF_PAGES = 40;

/** Runs the calls of one reply, from the first that streams in to the last result. */
export class Batch {
  readonly #dispatcher: Dispatcher;
  readonly #runner: CallRunner;
  readonly #calls: Call[] = [];
  readonly #outcomes: Promise<Outcome>[] = [];

  constructor(dispatcher: Dispatcher, turn: TurnScope) {
    this.#dispatcher = dispatcher;
    this.#runner = new CallRunner(dispatcher, turn, (parts) => new Gate(parts));
  }

  /** Takes a call while its reply still streams. It starts now only if it observes and needs no consent. */
  add(call: Call): void {
    this.#outcomes.push(this.#runner.run(call, this.#calls));
    this.#calls.push(call);
  }

  /** Runs the reply's calls, including those not added yet. Gives one result for each, in order, and never rejects. */
  async finish(calls: readonly Call[]): Promise<Result[]> {
    for (const call of calls.slice(this.#calls.length)) this.add(call);
    await this.#runner.allowActions();
    const outcomes = await Promise.all(this.#outcomes);
    this.#runner.close();
    return resultsOf(outcomes, this.#dispatcher);
  }

  /** Skips the waiting calls and stops the running ones. The skipped calls' result is "Not executed: " and `why`. */
  halt(why: string): void {
    this.#runner.halt(why);
  }
}

/** Shares the batch's budget among its outputs, and folds children into their parents. */
export function resultsOf(outcomes: readonly Outcome[], dispatcher: Dispatcher): Result[] {
  const { journal, emit } = dispatcher;
  const ended = outcomes.flatMap(leavesOf).map(({ output }) => output);
  const share = fairShare(
    ended.map((output) => textOf(output).length),
    BATCH_LIMIT,
  );
  const limitMedia = mediaLimiter();
  const results = ended.map((output): Result => {
    const limit = output.isError ? Math.max(share, MIN_ERROR_LENGTH) : share;
    const { content, isError }: ToolOutput = share === Infinity ? output : bound(output, limit, dispatcher);
    return { content: content.map(limitMedia), isError };
  });

  let next = 0;
  const fold = (outcome: Outcome): Result[] => {
    if (!("children" in outcome)) return results.slice(next, ++next);
    const { content, isError } = bound(outcome.plan.fold(outcome.children.flatMap(fold)), Infinity, dispatcher);
    const ending = { status: isError ? "failed" : "done", result: { content, isError } } as const;
    journal.append({ type: "result", id: outcome.call.id, ...ending });
    emit({ type: "call_state", id: outcome.call.id, state: { ...ending, ms: runningMs(leavesOf(outcome)) } });
    return [ending.result];
  };
  return outcomes.flatMap(fold);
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
      return {
        type: "text",
        text: `[${kind} left out: this batch has too many. Ask for it again in a smaller batch.]`,
      };
    }
    kept = size;
    return block;
  };
}
