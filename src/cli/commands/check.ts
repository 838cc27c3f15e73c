import { CANNED_TOOLS } from "../../check/canned.ts";
import { probe } from "../../check/probe.ts";
import { History } from "../../loop/history.ts";
import { resultsMessage } from "../../loop/messages.ts";
import { systemPrompt } from "../../loop/system.ts";
import { createClient } from "../../model/client.ts";
import { requestOptions } from "../../model/options.ts";
import { streamingModel } from "../../model/streaming.ts";
import { visibleLine } from "../../view/visible.ts";
import type { CheckFlags } from "../arguments/checks.ts";
import { report } from "../report.ts";
import { loadSettings } from "../settings.ts";

export async function checkLive(flags: CheckFlags): Promise<void> {
  const emit = (): void => {};
  const settings = await loadSettings(flags, emit);
  const { choices, config, root } = settings;
  const basis = { batching: choices.parallel ? "ordered" : "off", instructions: "", project: false } as const;
  const history = new History();
  history.record({ type: "prefix", basis, prefix: { system: systemPrompt(basis, root), tools: CANNED_TOOLS } });
  const { replies, answer } = await probe({
    model: streamingModel(createClient(settings), config.prices),
    watcher: { signal: new AbortController().signal, emit },
    add: (message) => history.add(message),
    body: () => history.body(requestOptions(choices, false)),
    resultsMessage,
  });
  const lines = replies.map(({ calls }, index) => `Reply ${index + 1}: ${calls.map(({ name }) => name).join(", ")}`);
  report(flags, { replies, answer }, () => [...lines, answer].map(visibleLine).join("\n"));
}
