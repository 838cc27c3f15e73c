import { type Call, type CallInfo, notExecuted, type Result } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import { UNKNOWN } from "../contract/footprint.ts";
import { inputExcess, refusedInput } from "../contract/json.ts";
import type { FanOut, RunnableCall, Tool } from "../contract/tool.ts";

export type GivenCall = Call & Pick<CallInfo, "parent" | "rehearsal">;

/** A single call, or a call that fans out into children. */
export type CallTree<Leaf> =
  Leaf | { readonly call: CallInfo; readonly plan: FanOut; readonly children: readonly CallTree<Leaf>[] };

export function leavesOf<Leaf extends object>(tree: CallTree<Leaf>): Leaf[] {
  return "children" in tree ? tree.children.flatMap((child) => leavesOf(child)) : [tree];
}

/** The call that a child comes from, and the child's index among its children. */
export interface Parent {
  readonly call: CallInfo;
  readonly plan: FanOut;
  readonly index: number;
}

/** A validated call that has no children. An invalid one has a `result` in place of a `runnable`. */
export type SingleCall = { readonly call: CallInfo; readonly parent?: Parent } & (
  | { readonly tool: Tool; readonly runnable: RunnableCall }
  | { readonly tool?: Tool; readonly runnable?: undefined; readonly result: Result }
);

export type Admitted = CallTree<SingleCall>;

/** Finds a call's tool, validates its input and expands it into its children. It never rejects. */
export async function admit(
  given: GivenCall,
  tools: readonly Tool[],
  earlier: readonly Call[] = [],
  parent?: Parent,
): Promise<Admitted> {
  const excess = inputExcess(given.input);
  const call = excess ? { ...given, input: refusedInput(excess) } : given;
  const { id, name, input, toolset, rehearsal } = call;
  const tool = tools.find((it) => it.name === name && it.toolset?.name === toolset);
  try {
    if (excess) throw new Error(excess);
    const prepare = parent?.plan.children[parent.index]?.prepare;
    const plan = await (prepare ? prepare() : tool?.prepare(input, earlier));
    if (!tool || !plan) {
      const names = tools.filter((it) => it.toolset?.name === toolset).map((it) => it.name);
      throw new Error(`there is no tool named ${name}. Available: ${names.join(", ") || "none"}.`);
    }
    const { summary } = plan;
    if (plan.kind === "runnable") {
      const { footprint, supportsDryRun } = plan;
      const undoable = supportsDryRun || footprint.access === "workspace-write" || undefined;
      const info: CallInfo = { id, name, input, toolset, parent: call.parent, rehearsal, summary, footprint, undoable };
      return { call: info, parent, tool, runnable: plan };
    }
    const info = { ...call, summary };
    const children = plan.children.map(({ name, input }, index) =>
      admit({ ...call, id: `${id}.${index + 1}`, name, input, parent: id }, tools, [], { call: info, plan, index }),
    );
    return { call: info, plan, children: await Promise.all(children) };
  } catch (error) {
    // Later calls may depend on what this one was meant to do, so it counts as an action that runs alone.
    const footprint = tool?.observesOnly ? { reads: [] } : UNKNOWN;
    const summary = (JSON.stringify(input) ?? "").slice(0, 200).toWellFormed();
    return { call: { ...call, summary, footprint }, parent, tool, result: notExecuted(messageOf(error)) };
  }
}
