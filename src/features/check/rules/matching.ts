import { addToGroup } from "../../../contract/group-by.ts";
import { isCall, isResult, type MessageRun, type SavedBlock, type SavedMessage } from "./saved-message.ts";

/** A block, with the message that holds it and the index of that message's run. */
export interface BlockPosition {
  readonly block: SavedBlock;
  readonly message: SavedMessage;
  readonly run: number;
}

export interface MatchedCall extends BlockPosition {
  result?: BlockPosition;
  /** Extra results that have this call's id. */
  readonly duplicates: BlockPosition[];
  /** The later results that an async tool may send while its status is `running`. */
  readonly updates: BlockPosition[];
}

/** Finds each result's call, wherever the result is. Ids may repeat, so the nearest unanswered call is chosen. */
export function matchResults(runs: readonly MessageRun[]): { calls: MatchedCall[]; orphans: BlockPosition[] } {
  const calls: MatchedCall[] = [];
  const latest = new Map<unknown, MatchedCall>();
  const waiting = new Map<unknown, MatchedCall[]>();
  const early: BlockPosition[] = [];
  for (const [run, messages] of runs.entries()) {
    const positions = messages.flatMap((message) =>
      message.blocks.map((block): BlockPosition => ({ block, message, run })),
    );
    const made = positions
      .filter(({ block, message }) => isCall(block) && message.role === "assistant")
      .map((position): MatchedCall => ({ ...position, duplicates: [], updates: [] }));
    for (const call of made) calls.push(call);
    // The calls are pushed in reverse, so that the first call of this run is on top of its stack.
    for (const call of made.toReversed()) addToGroup(waiting, call.block.fields.id, call);
    for (const position of positions.filter(({ block }) => isResult(block))) {
      const id = position.block.fields.tool_use_id;
      const [call, answered] = [waiting.get(id)?.pop(), latest.get(id)];
      if (call) {
        call.result = position;
        latest.set(id, call);
      } else if (!answered) early.push(position);
      else if (isRunning(answered) && position.message.role === "user" && run > answered.run + 1)
        answered.updates.push(position);
      else answered.duplicates.push(position);
    }
  }
  const orphans: BlockPosition[] = [];
  for (const position of early) {
    const id = position.block.fields.tool_use_id;
    const call = waiting.get(id)?.pop();
    if (call) {
      call.result = position;
      latest.set(id, call);
    } else (latest.get(id)?.duplicates ?? orphans).push(position);
  }
  return { calls, orphans };
}

const isRunning = ({ result, updates }: MatchedCall): boolean =>
  (updates.at(-1) ?? result)?.block.fields.status === "running";
