import { AsyncLocalStorage } from "node:async_hooks";
import { within } from "../../tools/common/deadline.ts";
import { inToolFolder } from "../../tools/sources/common/footprint.ts";
import { type UserTool, withEach } from "../../tools/sources/common/source.ts";
import { describeDefinition, isDefinition, respond } from "../../tools/sources/defined/definition.ts";
import { errorResponse } from "../../tools/sources/defined/returned-value.ts";
import { definedTool, GRACE_MS, type ToolHost } from "../../tools/sources/defined/tool.ts";
import { failure } from "../contract/call.ts";
import { messageOf, UsageError } from "../contract/errors.ts";
import { type Footprint, type Identities, kindOf } from "../contract/footprint.ts";
import type { Fields } from "../contract/json.ts";
import type { Tool } from "../contract/tool.ts";
import { conflictKeys } from "../schedule/locks.ts";
import { Order } from "../schedule/order.ts";
import { strictExcess, strictFaults, withStrictEnums } from "../schema/strict.ts";
import { anySignal } from "./shared-options.ts";

/** Each definition becomes a tool once, so that its limits hold across all the batches and agents that use it. */
const converted = new WeakMap<object, UserTool>();

/** Makes tools of the caller's definitions. It throws if one is malformed, or if the API would refuse them together. */
export function toolsFrom(definitions: readonly unknown[], root: string, { each } = { each: true }): Tool[] {
  const tools = definitions.map((definition, index) => {
    const tool = inToolFolder(convert(definition, index), { workspace: root, root });
    return each ? withEach(tool) : tool;
  });
  const repeated = tools.find(({ name }, index) => tools.findIndex((other) => other.name === name) < index);
  if (repeated) throw new UsageError(`Two tools are named ${repeated.name}. Rename one of them.`);
  for (const { name, strict, inputSchema } of tools) {
    const faults = strict ? strictFaults(inputSchema).join(", ") : "";
    if (faults)
      throw new UsageError(`The tool ${name} cannot be strict, because its input has ${faults}. Remove strict.`);
  }
  return tools.map((tool) => (tool.strict ? { ...tool, inputSchema: withStrictEnums(tool.inputSchema) } : tool));
}

/** Throws if these tools pass one of the limits that the API sets on a request's strict tools. */
export function checkStrictLimits(tools: readonly Tool[]): void {
  const excess = strictExcess(tools.flatMap(({ strict, inputSchema }) => (strict ? inputSchema : [])));
  if (excess) throw new UsageError(`A request would have ${excess}. Remove strict from some of your tools.`);
}

function convert(definition: unknown, index: number): UserTool {
  if (!isDefinition(definition)) throw new UsageError(`tools[${index}] must be made with defineTool({ …, run }).`);
  const known = converted.get(definition);
  if (known) return known;
  try {
    const plain = definedTool(JSON.parse(describeDefinition(definition)), inProcessHost(definition));
    // The library has one signal where the REPL has two interrupts, so an action is told of the first one.
    const tool = { ...plain, outlastsInterrupt: false, lock: lockInProcess };
    converted.set(definition, tool);
    return tool;
  } catch (error) {
    throw new UsageError(`The tool ${definition.name ?? `tools[${index}]`} is invalid. ${messageOf(error)}`);
  }
}

/** The running calls of the caller's tools, from all the batches and agents of this process. */
const running = new Order();
const insideTool = new AsyncLocalStorage<true>();

/** Keeps apart the calls whose declared footprints conflict. A tool that declares none runs alone only in its own batch. */
async function lockInProcess(footprint: Footprint, identities: Identities): Promise<() => void> {
  // A batch that a tool runs is part of that tool's call, and would otherwise wait for it.
  if (kindOf(footprint) === "unknown" || insideTool.getStore()) return () => {};
  const entry = running.join({ locks: conflictKeys(footprint, identities) });
  await running.waitForTurn(entry);
  return () => running.leave(entry);
}

/** Runs a definition's functions in the caller's process. Unlike a module's, they cannot be killed. */
function inProcessHost(definition: Fields): ToolHost {
  return {
    origin: "library",
    files: [],
    async send(request, { timeoutS, context, isAction }) {
      const timedOut = new AbortController();
      const response = insideTool
        .run(
          true,
          respond,
          definition,
          // The input is part of the caller's history, which must stay as the model wrote it.
          { ...request, input: structuredClone(request.input) },
          {
            signal: anySignal(context?.signal, timedOut.signal),
            workspace: context?.root ?? "",
            progress: (line) => context?.progress(String(line)),
          },
        )
        .catch(errorResponse);

      // After an interrupt an action keeps the rest of its time, so that its result can say what really happened.
      const inTime = await within(timeoutS * 1000, response, isAction ? undefined : context?.signal);
      if (inTime && (!inTime.isError || !context?.signal.aborted)) return inTime;
      timedOut.abort();
      const hasStopped = (await within(GRACE_MS, response)) !== undefined;
      const why = context?.signal.aborted ? "Interrupted while it ran." : `Timed out after ${timeoutS} s.`;
      if (hasStopped) return failure(`${why} It may have done part of its work.`);
      return { ...failure(`${why} It did not stop, and may still be running.`), stillRunning: response };
    },
  };
}
