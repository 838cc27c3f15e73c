import { type Call, type CallInfo, notExecuted, type Result } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import { UNKNOWN } from "../contract/footprint.ts";
import { inputExcess, refusedInput } from "../contract/json-limits.ts";
import type { ChildCall, FanOut, RunnableCall, Tool } from "../contract/tool.ts";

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
      const info: CallInfo = {
        ...call,
        summary,
        footprint: plan.footprint,
        ...((plan.supportsDryRun || plan.footprint.access === "workspace-write") && { undoable: true }),
      };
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
