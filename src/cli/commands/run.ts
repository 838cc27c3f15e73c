import { UsageError } from "../../contract/errors.ts";
import type { Outcome } from "../../contract/event.ts";
import { eventLines } from "../../print/events.ts";
import { toJson } from "../../print/json.ts";
import { RunRecord } from "../../print/run-record.ts";
import { visible, visibleLine } from "../../view/visible.ts";
import { type LiveAgent, openAgent } from "../agent.ts";
import type { AgentFlags } from "../arguments/agent.ts";
import { complain, EXIT, handleInterrupts } from "../exit.ts";
import { showStatus } from "../live-status.ts";
import { hasPipedInput, readStdin } from "../stdin.ts";

export async function run(prompt: string | undefined, flags: AgentFlags): Promise<void> {
  const schema =
    flags.schema === undefined ? undefined : await (await import("../schema-file.ts")).readSchema(flags.schema);
  const agent = await openAgent(flags);
  try {
    const { text, data } = await inputOf(prompt, flags, agent);
    const record = new RunRecord();
    const status = await showStatus(agent, { quiet: flags.quiet, theme: agent.runtime.settings.config.theme });
    agent.subscribe((event) => record.take(event));
    if (flags.output === "jsonl") agent.subscribe(eventLines((line) => process.stdout.write(line)));

    handleInterrupts(() => agent.interrupt());
    const outcome = await (schema
      ? (await import("../shaped-answer.ts")).sendShaped(agent, schema, text, data)
      : agent.send(text, data));
    handleInterrupts(undefined);
    await status.close();

    const refusal = agent.session.refusal?.();
    const problem =
      problemOf(outcome, record) ??
      (refusal ? { message: `An action was held back: ${refusal}`, code: EXIT.failure } : undefined);
    if (flags.output === "json" || flags.output === "jsonl") {
      // An answer that is JSON goes in as it was written, since parsing would round its long numbers.
      const shaped = outcome.status === "finished" ? outcome.text : "null";
      const result = schema ? shaped : toJson("text" in outcome ? outcome.text : "");
      const rest = {
        stop_reason: outcome.stopReason,
        session_id: agent.session.stored?.id ?? null,
        usage: agent.spent,
        tool_calls: record.toolCalls,
        sources: outcome.status === "finished" ? outcome.sources : [],
        error: problem?.message,
      };
      const type = flags.output === "jsonl" ? '"type":"result",' : "";
      process.stdout.write(`{${type}"result":${result},${toJson(rest).slice(1)}\n`);
    } else if (outcome.status === "finished") printAnswer(schema ? { ...outcome, sources: [] } : outcome);
    if (problem) complain(visibleLine(problem.message), problem.code);
  } finally {
    await agent.close();
  }
}

async function inputOf(
  prompt: string | undefined,
  flags: AgentFlags,
  agent: LiveAgent,
): Promise<{ text: string; data?: string }> {
  const tell = (text: string): void => void process.stderr.write(`${text}\n`);
  const isPiped = flags.stdin !== false && hasPipedInput();
  const piped = isPiped ? await readStdin(agent.status().contextWindow, flags.encoding, tell) : "";
  const text = prompt ?? piped;
  if (!text.trim())
    throw new UsageError('There is no prompt. Give one, as in `parallel-agent run "fix the tests"`, or pipe one in.');
  if (prompt === undefined) return { text };
  if (isPiped && !piped.trim()) tell("stdin was empty, so the prompt goes without it.");
  return { text, data: piped.trim() ? piped : undefined };
}

function printAnswer({ text, sources }: Extract<Outcome, { status: "finished" }>): void {
  const cited = sources.map(({ title, url }) => visibleLine(`- ${title}: ${url}`));
  const answer = cited.length > 0 ? `${text.trimEnd()}\n\nSources:\n${cited.join("\n")}` : text;
  if (answer)
    process.stdout.write((process.stdout.isTTY ? visible(answer) : answer) + (answer.endsWith("\n") ? "" : "\n"));
}

function problemOf(outcome: Outcome, { unasked }: RunRecord): { message: string; code: number } | undefined {
  switch (outcome.status) {
    case "finished":
      return unasked === undefined ? undefined : { message: unasked, code: EXIT.denied };
    case "unfinished":
      return { message: outcome.message, code: EXIT.unfinished };
    case "failed":
      return { message: outcome.message, code: outcome.fault === "usage" ? EXIT.usage : EXIT.failure };
    case "interrupted":
      return { message: "Interrupted.", code: EXIT.interrupted };
  }
}
