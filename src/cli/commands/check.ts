import { audit } from "../../check/audit.ts";
import { CANNED_TOOLS } from "../../check/canned.ts";
import { probe } from "../../check/probe.ts";
import { probeText } from "../../check/text.ts";
import { verdictsOn } from "../../check/verdicts.ts";
import { History } from "../../loop/history.ts";
import { resultsMessage } from "../../loop/messages.ts";
import { systemPrompt } from "../../loop/system.ts";
import { createClient } from "../../model/client.ts";
import { factsOf } from "../../model/models.ts";
import { requestOptions } from "../../model/options.ts";
import { streamingModel } from "../../model/streaming.ts";
import { callsPerReply } from "../../view/format.ts";
import type { CheckFlags } from "../arguments/checks.ts";
import { EXIT } from "../exit.ts";
import { printNotices } from "../notices.ts";
import { report } from "../report.ts";
import { loadSettings } from "../settings.ts";

export async function checkLive(flags: CheckFlags): Promise<void> {
  const settings = await loadSettings(flags, printNotices);
  const { choices, config, root } = settings;
  const { model, parallel } = choices;
  const client = createClient(settings);
  const basis = { batching: parallel ? "ordered" : "off", instructions: "", project: false } as const;
  const history = new History();
  history.record({ type: "prefix", basis, prefix: { system: systemPrompt(basis, root), tools: CANNED_TOOLS } });

  const exchange = await probe({
    model: streamingModel(client, config.prices),
    watcher: { signal: new AbortController().signal, emit: printNotices },
    add: (message) => history.add(message),
    body: () => history.body(requestOptions(choices, false)),
    resultsMessage,
  });

  const { replies, answer, usage, sent } = exchange;
  const verdicts = verdictsOn(exchange, parallel, audit(sent, { parallel, factsOf }).findings);
  const batches = replies.map(({ calls }) => calls.length).filter(Boolean);
  const average = callsPerReply({ calls: batches.reduce((a, b) => a + b, 0), repliesWithCalls: batches.length });
  const ok = verdicts.every((verdict) => verdict.ok);
  // The rest of a gateway's address may hold a token.
  const server = new URL(client.baseURL).origin;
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
