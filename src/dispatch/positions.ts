import type { CallInfo } from "../contract/call.ts";
import { kindOf, UNKNOWN } from "../contract/footprint.ts";
import type { FanOut } from "../contract/tool.ts";
import type { Position } from "../schedule/claims.ts";
import type { Admitted } from "./admit.ts";

/** The call that a child comes from. */
export interface Parent {
  readonly call: CallInfo;
  readonly plan: FanOut;
}

let batches = 0;

/** Gives each call of one batch its position. It must be told of the calls in their order, parents first. */
export class Positions {
  readonly #batch = ++batches;
  #stage = 0;

  addParent({ plan }: Parent): void {
    if (plan.list === "step") this.#stage++;
  }

  next({ call, tool }: Exclude<Admitted, { kind: "fan-out" }>, parent: Parent | undefined): Position {
    const isInStep = parent?.plan.list === "step";
    // Once the model has said "these together", even a single value for such a tool is the next step.
    const isOwnStep = !isInStep && this.#stage > 0 && tool?.takesList === true;
    if (isOwnStep) this.#stage++;
    const { footprint = UNKNOWN } = call;
    return {
      batch: this.#batch,
      stage: this.#stage,
      isStep: isInStep || isOwnStep,
      isFileRead: tool?.readsFiles === true && kindOf(footprint) === "observation" && footprint.role === undefined,
      group: parent?.plan.list === "group" ? `${this.#batch} ${parent.call.id}` : undefined,
      lane: call.toolset,
    };
  }
}
