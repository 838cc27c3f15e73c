import { createAgent } from "../../agent/agent.ts";
import { audit } from "../../features/check/audit.ts";
import { CANNED_TOOLS } from "../../features/check/canned.ts";
import { probe } from "../../features/check/probe.ts";
import { probeFindings } from "../../features/check/probe-findings.ts";
import { probeText } from "../../features/check/text.ts";
import { callsPerReply } from "../../terminal/text/format.ts";
import { optionsFrom } from "../support/agent-options.ts";
import { EXIT } from "../support/exit.ts";
import type { CheckFlags } from "../support/flags.ts";
import { printNotices } from "../support/notices.ts";
import { report } from "../support/report.ts";

export async function checkLive(flags: CheckFlags): Promise<void> {
  const options = { ...optionsFrom(flags), exactTools: CANNED_TOOLS, onEvent: printNotices };
  const agent = await createAgent(options);
  const exchange = await probe(agent).finally(() => agent.close());
  const { model, parallel } = agent.status();

  const { replies, answer, usage, sent } = exchange;
  const verdicts = probeFindings(exchange, parallel, audit({ ...sent }, { parallel }).findings);
  const batches = replies.map(({ calls }) => calls.length).filter(Boolean);
  const average = callsPerReply({ calls: batches.reduce((a, b) => a + b, 0), repliesWithCalls: batches.length });
  const ok = verdicts.every((finding) => finding.ok);
  // The rest of a gateway's address may hold a token.
  const server = new URL(agent.runtime.endpoint.client.baseURL).origin;
  const data = {
    ok,
    model,
    server,
    parallel: batches.some((calls) => calls > 1),
    calls_per_reply: average,
    verdicts,
    replies,
    answer,
    usage,
  };
  report(flags, data, () => probeText(exchange, verdicts, `${model} at ${server}`, average));
  if (!ok) process.exitCode = EXIT.fault;
}
