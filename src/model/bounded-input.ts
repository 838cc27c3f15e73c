import { inputExcess, refusedInput } from "../contract/json-limits.ts";
import type { Block } from "../contract/model.ts";

/** Replaces a call's input if it passes a limit, so that the block can be saved and sent back to the API. */
export function withBoundedInput(block: Block): Block {
  if (!("input" in block)) return block;
  const excess = inputExcess(block.input);
  return excess ? { ...block, input: refusedInput(excess) } : block;
}
