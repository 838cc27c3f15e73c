import { type CallInfo, type Result, type ResultBlock, textOf } from "../contract/call.ts";
import { isMedia, mediaSizeOf } from "../contract/media.ts";
import { fairShare } from "../contract/shorten.ts";
import { BATCH_LIMIT, type FanOut, type ToolOutput } from "../contract/tool.ts";
import { bound } from "./bound.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { ScheduledCall } from "./scheduled-call.ts";

/** One of the model's calls. A call that fans out is a tree, whose leaves are scheduled. */
export type Branch =
  ScheduledCall | { readonly call: CallInfo; readonly plan: FanOut; readonly children: readonly Branch[] };

/** An error keeps this many characters in any batch, so that its cause is never cut. */
const MIN_ERROR_LENGTH = 200;
// With more images the API applies a stricter size limit to each, and with more data a request nears its 32 MB.
const MAX_IMAGES = 20;
const MAX_MEDIA_DATA = 16_000_000;
/** At about 3,000 tokens a page, this many still fit the smallest context. */
const MAX_PDF_PAGES = 40;

/** Waits for a batch's outputs, shares the batch's budget among them, and folds children into their parents. */
export async function gather(branches: readonly Branch[], dispatcher: Dispatcher): Promise<Result[]> {
  const { journal, emit } = dispatcher;
  const leaves = branches.flatMap(leavesOf);
  const ended = await Promise.all(leaves.map(({ output }) => output));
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
  const fold = (branch: Branch): Result[] => {
    if (branch instanceof ScheduledCall) return results.slice(next, ++next);
    const { content, isError } = bound(branch.plan.fold(branch.children.flatMap(fold)), Infinity, dispatcher);
    const ending = { status: isError ? "failed" : "done", result: { content, isError } } as const;
    journal.append({ type: "result", id: branch.call.id, ...ending });
    emit({ type: "call_state", id: branch.call.id, state: { ...ending, ms: runningMs(leavesOf(branch)) } });
    return [ending.result];
  };
  return branches.flatMap(fold);
}

const leavesOf = (branch: Branch): ScheduledCall[] =>
  branch instanceof ScheduledCall ? [branch] : branch.children.flatMap(leavesOf);

/** Measures from the first start to the last end, so that the wait at the gate does not count. */
function runningMs(leaves: readonly ScheduledCall[]): number {
  const spans = leaves.flatMap(({ state }) => (state.status === "ended" && state.span) || []);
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
