import { within } from "../../tools/common/within.ts";
import { respond } from "../../tools/sources/defined/definition.ts";
import { errorResponse } from "../../tools/sources/defined/returned-value.ts";
import { GRACE_MS, type ToolHost } from "../../tools/sources/defined/tool.ts";
import type { Fields } from "../contract/json.ts";
import { anySignal } from "./shared-options.ts";

/** Runs a definition's functions in the caller's process. Unlike a module's, they cannot be killed. */
export function inProcessHost(definition: Fields): ToolHost {
  return {
    origin: "library",
    files: [],
    async send(request, { timeoutS, context, isAction }) {
      const timedOut = new AbortController();
      const response = respond(
        definition,
        // The input is part of the caller's history, which must stay as the model wrote it.
        { ...request, input: structuredClone(request.input) },
        {
          signal: anySignal(context?.signal, timedOut.signal),
          workspace: context?.root ?? "",
          progress: (line) => context?.progress(String(line)),
        },
      ).catch(errorResponse);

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
