import { type Call, type CallInfo, notExecuted, type Result } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import { kindOf, UNKNOWN } from "../contract/footprint.ts";
import { inputExcess, refusedInput } from "../contract/json-limits.ts";
import type { ChildCall, FanOut, RunnableCall, Tool } from "../contract/tool.ts";
import type { Position } from "../schedule/locks.ts";

export type GivenCall = Call & Pick<CallInfo, "parent" | "rehearsal">;

/** A validated call that has no children. */
export type SingleCall =
  | { readonly kind: "runnable"; readonly call: CallInfo; readonly tool: Tool; readonly runnable: RunnableCall }
  | { readonly kind: "invalid"; readonly call: CallInfo; readonly tool?: Tool; readonly result: Result };

export type Admitted =
  | SingleCall
  | { readonly kind: "fan-out"; readonly call: CallInfo; readonly plan: FanOut; readonly children: Admitted[] };

/** Finds a call's tool, validates its input and expands it into its children. It never rejects. */
export async function admit(
  given: GivenCall,
  tools: readonly Tool[],
  earlier: readonly Call[],
  prepare?: ChildCall["prepare"],
): Promise<Admitted> {
  const excess = inputExcess(given.input);
  const call = excess ? { ...given, input: refusedInput(excess) } : given;
  const { id, name, input, toolset, parent, rehearsal } = call;
  const tool = tools.find(({ name, toolset }) => name === call.name && toolset?.name === call.toolset);
  try {
    if (excess) throw new Error(excess);
    const plan = await (prepare ? prepare() : tool?.prepare(call.input, earlier));
    if (!tool || !plan) {
      const names = tools.filter(({ toolset }) => toolset?.name === call.toolset).map(({ name }) => name);
      throw new Error(`there is no tool named ${call.name}. Available: ${names.join(", ") || "none"}.`);
    }
    const { summary } = plan;
    if (plan.kind === "runnable") {
      const { footprint, supportsDryRun } = plan;
      const undoable = supportsDryRun || footprint.access === "workspace-write" || undefined;
      const info: CallInfo = { id, name, input, toolset, parent, rehearsal, summary, footprint, undoable };
      return { kind: "runnable", call: info, tool, runnable: plan };
    }
    const children = plan.children.map(({ name, input, prepare }, index) =>
      admit({ ...call, id: `${call.id}.${index + 1}`, name, input, parent: call.id }, tools, [], prepare),
    );
    return { kind: "fan-out", call: { ...call, summary }, plan, children: await Promise.all(children) };
  } catch (error) {
    // Later calls may depend on what this one was meant to do, so it counts as an action that runs alone.
    const footprint = tool?.observesOnly ? { reads: [] } : UNKNOWN;
    const summary = (JSON.stringify(call.input) ?? "").slice(0, 200).toWellFormed();
    return { kind: "invalid", call: { ...call, summary, footprint }, tool, result: notExecuted(messageOf(error)) };
  }
}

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
