import type { CallInfo } from "../contract/call.ts";
import { kindOf, UNKNOWN } from "../contract/footprint.ts";
import type { FanOut } from "../contract/tool.ts";
import type { Position } from "../schedule/locks.ts";
import type { SingleCall } from "./admit.ts";

/** The call that a child comes from, and the child's index among its children. */
export interface Parent {
  readonly call: CallInfo;
  readonly plan: FanOut;
  readonly index: number;
}

export interface PositionInReply extends Position {
  /** Counted from 1, such as `3`, or `3.2` for a child of the third call. */
  readonly number: string;
  readonly parent?: Parent;
}

let batches = 0;

/** Gives each call of one batch its position. It must be told of the calls in their order, parents first. */
export class Positions {
  readonly #batch = String(++batches);
  #stage = 0;

  addParent({ list }: FanOut): void {
    if (list === "step") this.#stage++;
  }

  next({ call, tool }: SingleCall, number: string, parent: Parent | undefined): PositionInReply {
    const isInStep = parent?.plan.list === "step";
    // After a call that passed a list, even a call that passes one value to a tool that takes lists is the next step.
    const isOwnStep = !isInStep && this.#stage > 0 && tool?.takesList === true;
    if (isOwnStep) this.#stage++;
    const { footprint = UNKNOWN } = call;
    return {
      number,
      parent,
      batch: this.#batch,
      stage: this.#stage,
      isStep: isInStep || isOwnStep,
      isFileRead: tool?.readsFiles === true && kindOf(footprint) === "observation" && footprint.role === undefined,
      group: parent?.plan.list === "group" ? parent.call.id : undefined,
      lane: call.toolset,
    };
  }
}
