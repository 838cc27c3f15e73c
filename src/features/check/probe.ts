import type { AgentCore } from "../../agent/agent.ts";
import { setupFor } from "../../agent/runtime.ts";
import { type Call, textOf } from "../../contract/call.ts";
import { messageOf, SuspendedError } from "../../contract/errors.ts";
import { callsIn, isComplete, type Model, type Reply, type RequestBody, textIn } from "../../contract/model.ts";
import { addUsage, NO_USAGE, type Usage } from "../../contract/usage.ts";
import { Conversation } from "../../loop/conversation.ts";
import { cannedResult, QUESTION } from "./canned.ts";

/** The question needs four calls, so a model that makes one call at a time needs five replies. */
const MAX_REPLIES = 8;

export interface ProbeReply {
  readonly stop_reason: string;
  readonly calls: readonly (Call & { readonly result: string; readonly is_error: boolean })[];
}

export interface Exchange {
  readonly replies: readonly ProbeReply[];
  readonly answer: string;
  readonly usage: Usage;
  /** The last request, which holds all the earlier ones. */
  readonly sent?: RequestBody;
  /** Why a request that carried results failed. */
  readonly error?: string;
}

/** Asks the question of an agent that has the canned tools, and records the exchange. Rejects if no reply comes. */
export async function probe({ runtime, dispatcher, session }: AgentCore): Promise<Exchange> {
  const replies: Reply[] = [];
  let sent: RequestBody | undefined;
  let failure: unknown;
  // The loop would recover from a cut or empty reply, and hide it. The probe is there to report it, so it stops.
  const model: Model = {
    async send(body, watcher) {
      const last = replies.at(-1);
      if (last && !(isComplete(last.stopReason) && callsIn(last.content).length > 0)) throw new SuspendedError();
      sent = body;
      const reply = await runtime.model.send(body, watcher).catch((error: unknown) => {
        failure = error;
        throw new SuspendedError();
      });
      replies.push(reply);
      return reply;
    },
  };
  // The user's and the project's instructions are left out, so that the probe is the same everywhere.
  const settings = { ...runtime.settings, options: { ...runtime.settings.options, config: false, project: false } };
  const setup = setupFor({ ...runtime, settings, model }, dispatcher, session.history);
  await new Conversation({ ...setup, maxTurns: MAX_REPLIES, contextWindow: () => Infinity }).send({ text: QUESTION });

  const last = replies.at(-1);
  if (!last) throw failure;
  return {
    replies: replies.map(probeReplyOf),
    answer: callsIn(last.content).length === 0 ? textIn(last.content).trim() : "",
    usage: replies.reduce((sum, { usage }) => addUsage(sum, usage), NO_USAGE),
    sent,
    error: failure === undefined ? undefined : messageOf(failure),
  };
}

function probeReplyOf({ stopReason, content }: Reply): ProbeReply {
  const calls = callsIn(content).map((call) => {
    const result = cannedResult(call);
    return { ...call, result: textOf(result), is_error: result.isError };
  });
  return { stop_reason: stopReason, calls };
}
