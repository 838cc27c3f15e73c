import { existsSync, fstatSync } from "node:fs";
import { type AgentCore, createAgent } from "../../agent/agent.ts";
import { type RunReport, runPrompt } from "../../agent/run.ts";
import { UsageError } from "../../contract/errors.ts";
import type { TurnOutcome } from "../../contract/event.ts";
import { toJson } from "../../contract/json.ts";
import { MAX_BYTES_PER_TOKEN } from "../../contract/model.ts";
import { eventLines, unapprovedText } from "../../terminal/print/status.ts";
import { visibleLine } from "../../terminal/text/visible.ts";
import { readText } from "../../workspace/input.ts";
import { complain, EXIT, handleInterrupts } from "../support/exit.ts";
import { conversationOptionsFrom, type Flags } from "../support/flags.ts";
import { loadedLine, print, printText, printWarning, showStatus } from "../support/output.ts";

const PATIENCE_MS = 1500;
/** No request holds more than 32 MB. */
const MAX_BYTES = 30_000_000;

export async function run(prompt: string | undefined, flags: Flags): Promise<void> {
  const agent = await createAgent(await conversationOptionsFrom(flags));
  try {
    const { text, data } = await inputOf(prompt, flags, agent);
    const loaded = flags.quiet ? undefined : await loadedLine(agent);
    if (loaded) printWarning(loaded);
    const status = await showStatus(agent, flags.quiet);
    if (flags.output === "jsonl") agent.subscribe(eventLines((line) => process.stdout.write(line)));

    handleInterrupts(() => agent.interrupt());
    const report = await runPrompt(agent, text, data, prompt === undefined ? "program" : "typed");
    handleInterrupts(undefined);
    await status.close();

    const { outcome } = report;
    const problem = problemOf(report);
    if (flags.output === "json" || flags.output === "jsonl") printJson(report, problem?.message, flags);
    else if (outcome.status === "finished") printAnswer(flags.schema ? { ...outcome, sources: [] } : outcome);
    if (problem) complain(visibleLine(problem.message), problem.code);
  } finally {
    await agent.close();
  }
}

function printJson({ outcome, fields }: RunReport, error: string | undefined, flags: Flags): void {
  // An answer that is JSON goes in as it was written, because parsing would round its long numbers.
  const json = outcome.status === "finished" ? outcome.text : "null";
  const result = flags.schema ? json : toJson("text" in outcome ? outcome.text : "");
  const type = flags.output === "jsonl" ? '"type":"result",' : "";
  print(`{${type}"result":${result},${toJson({ ...fields, error }).slice(1)}`);
}

async function inputOf(
  prompt: string | undefined,
  flags: Flags,
  agent: AgentCore,
): Promise<{ text: string; data?: string }> {
  // A terminal and /dev/null are both devices.
  const isPiped = flags.stdin !== false && !fstatSync(0).isCharacterDevice();
  const piped = isPiped ? await readStdin(agent.status().contextWindow, flags.encoding) : "";
  const text = prompt ?? piped;
  if (!text.trim())
    throw new UsageError('There is no prompt. Give one, as in `parallel-agent run "fix the tests"`, or pipe one in.');
  if (prompt === undefined) return { text };
  const [, name] = /^\/([^\s/]+)(?:\s|$)/.exec(prompt) ?? [];
  if (name && !agent.isPromptCommand(name) && !existsSync(`/${name}`))
    printWarning(`No skill or command is named /${name}, so the prompt is sent as it is.`);
  if (isPiped && !piped.trim()) printWarning("stdin was empty, so only the prompt is sent.");
  return { text, data: piped.trim() ? piped : undefined };
}

/** All of stdin, never cut. What cannot fit the context is refused as soon as that is clear. */
function readStdin(contextWindow: number, encoding: string | undefined): Promise<string> {
  const maxBytes = Math.min(MAX_BYTES, contextWindow * MAX_BYTES_PER_TOKEN);
  const tooLarge = `it has more than ${maxBytes / 1e6} MB, which cannot fit the model's context. Save it to a file and name that in the prompt, or use map`;
  const advice = "If it is text, name its encoding, as in --encoding cp949, latin1 or utf-16le.";
  const waiting = "Waiting for stdin to end. If nothing is meant to come from it, pass --no-stdin.";
  const timer = setTimeout(printWarning, PATIENCE_MS, waiting);
  return readText("-", { encoding, maxBytes, tooLarge, advice }).finally(() => clearTimeout(timer));
}

function printAnswer({ text, sources }: Extract<TurnOutcome, { status: "finished" }>): void {
  const cited = sources.map(({ title, url }) => visibleLine(`- ${title}: ${url}`));
  const answer = cited.length > 0 ? `${text.trimEnd()}\n\nSources:\n${cited.join("\n")}` : text;
  if (answer) printText(answer);
}

function problemOf({ outcome, unapproved, journalFailure }: RunReport): { message: string; code: number } | undefined {
  switch (outcome.status) {
    case "finished": {
      const message = unapprovedText(unapproved);
      if (message) return { message, code: EXIT.denied };
      return journalFailure ? { message: `An action was held back: ${journalFailure}`, code: EXIT.failure } : undefined;
    }
    case "unfinished":
      return { message: outcome.message, code: EXIT.unfinished };
    case "failed":
      return { message: outcome.message, code: outcome.fault === "usage" ? EXIT.usage : EXIT.failure };
    case "interrupted":
      return { message: "Interrupted.", code: EXIT.interrupted };
  }
}
