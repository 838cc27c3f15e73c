import { AsyncLocalStorage } from "node:async_hooks";
import { within } from "../../tools/common/within.ts";
import { respond } from "../../tools/sources/defined/definition.ts";
import { errorResponse } from "../../tools/sources/defined/returned-value.ts";
import { GRACE_MS, type ToolHost } from "../../tools/sources/defined/tool.ts";
import { type Footprint, type Identities, kindOf } from "../contract/footprint.ts";
import type { Fields } from "../contract/json.ts";
import { conflictKeys } from "../schedule/locks.ts";
import { Order } from "../schedule/order.ts";
import { anySignal } from "./shared-options.ts";

/** The running calls of the caller's tools, from all the batches and agents of this process. */
const running = new Order();
const insideTool = new AsyncLocalStorage<true>();

/** Keeps apart the calls whose declared footprints conflict. A tool that declares none runs alone only in its own batch. */
export async function lockInProcess(footprint: Footprint, identities: Identities): Promise<() => void> {
  // A batch that a tool runs is part of that tool's call, and would otherwise wait for it.
  if (kindOf(footprint) === "unknown" || insideTool.getStore()) return () => {};
  const entry = running.join({ locks: conflictKeys(footprint, identities) });
  for (let [blocker] = running.blockers(entry); blocker; [blocker] = running.blockers(entry))
    await running.after(blocker);
  return () => running.leave(entry);
}

/** Runs a definition's functions in the caller's process. Unlike a module's, they cannot be killed. */
export function inProcessHost(definition: Fields): ToolHost {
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
      if (inTime && (inTime.type !== "error" || !context?.signal.aborted)) return inTime;
      timedOut.abort();
      const hasStopped = (await within(GRACE_MS, response)) !== undefined;
      const why = context?.signal.aborted ? "Interrupted while it ran." : `Timed out after ${timeoutS} s.`;
      if (hasStopped) return { type: "error", message: `${why} It may have done part of its work.` };
      return { type: "error", message: `${why} It did not stop, and may still be running.`, stillRunning: response };
    },
  };
}
