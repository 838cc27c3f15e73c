import { createAgent } from "../../agent/agent.ts";
import type { AgentOptions } from "../../agent/options.ts";
import type { Fields } from "../../contract/json.ts";
import { callsPerReply } from "../../terminal/text/format.ts";
import { audit } from "./audit.ts";
import { CANNED_TOOLS, probe, probeFindings } from "./probe.ts";
import { probeText } from "./text.ts";

/** Probes the model and its server. `data` is what `--output json` prints. */
export async function checkServer(options: AgentOptions): Promise<{ data: Fields & { ok: boolean }; text: string }> {
  const agent = await createAgent({ ...options, exactTools: CANNED_TOOLS });
  const exchange = await probe(agent).finally(() => agent.close());
  const { model, parallel } = agent.status();

  const { replies, answer, usage, sent } = exchange;
  const verdicts = probeFindings(exchange, parallel, audit({ ...sent }, { parallel }).findings);
  const batches = replies.map(({ calls }) => calls.length).filter(Boolean);
  const average = callsPerReply({ calls: batches.reduce((a, b) => a + b, 0), repliesWithCalls: batches.length });
  const ok = verdicts.every((finding) => finding.ok);
  // The rest of a gateway's address may hold a token.
  const server = new URL(agent.runtime.endpoint.client.baseURL).origin;
  const wasParallel = batches.some((calls) => calls > 1);
  return {
    data: { ok, model, server, parallel: wasParallel, calls_per_reply: average, verdicts, replies, answer, usage },
    text: probeText(exchange, verdicts, `${model} at ${server}`, average),
  };
}
