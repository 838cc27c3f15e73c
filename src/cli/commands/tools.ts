import { batchTool } from "../../../tools/built-in/batch-tool.ts";
import { runProgramTool } from "../../../tools/built-in/programs.ts";
import { type AgentCore, createAgent } from "../../agent/agent.ts";
import { RunRecord } from "../../agent/run.ts";
import { didYouMean } from "../../config/near-miss.ts";
import { failure, type Result, textOf } from "../../contract/call.ts";
import { messageOf, UsageError } from "../../contract/errors.ts";
import { inputTextExcess, MAX_INPUT_LENGTH, toJson } from "../../contract/json.ts";
import { isMedia } from "../../contract/media.ts";
import { createInterrupts } from "../../contract/waiting.ts";
import { Batch } from "../../dispatch/batch.ts";
import { lintTools } from "../../features/lint/report.ts";
import { listTools } from "../../features/tool-list/tool-list.ts";
import { unapprovedText } from "../../terminal/print/status.ts";
import { visibleLine } from "../../terminal/text/visible.ts";
import { readInput } from "../../workspace/input.ts";
import { complain, EXIT, handleInterrupts } from "../support/exit.ts";
import { conversationOptionsFrom, type Flags, optionsFrom } from "../support/flags.ts";
import { print, printText, printWarning, report, showStatus } from "../support/output.ts";
import { unreadConfigHint } from "../support/unread-config.ts";

export async function list(flags: Flags): Promise<void> {
  const { rows, text } = await listTools(optionsFrom(flags), printWarning);
  report(flags, rows, () => text);
}

export async function lint(file: string | undefined, flags: Flags): Promise<void> {
  const { data, text } = await lintTools(file, optionsFrom(flags));
  report(flags, data, () => text);
  if (data.faults > 0) process.exitCode = EXIT.fault;
}

const CALL_ID = "call";
/** One character of a JavaScript string takes up to three bytes. */
const MAX_STDIN_MB = (3 * MAX_INPUT_LENGTH) / 1e6;

export async function call(name: string, json: string, flags: Flags): Promise<void> {
  const input = parseInput(json === "-" ? await readInput("-", MAX_STDIN_MB) : json);
  const agent = await createAgent({
    ...(await conversationOptionsFrom(flags)),
    batchTool: true,
    delegate: false,
    ...(name === runProgramTool.name && { programs: true }),
    lineNumbers: false,
  });
  try {
    const status = await showStatus(agent, flags.quiet);
    const record = new RunRecord();
    let [hasRun, hasFailed] = [false, false];
    agent.subscribe((event) => {
      record.take(event);
      if (event.type !== "call_state") return;
      hasRun ||= ["running", "denied"].includes(event.state.status);
      hasFailed ||= "result" in event.state && event.state.result.isError;
    });
    const result = await runAlone(agent, name, input).finally(() => status.close());

    const output = result.content
      .map((block) => (isMedia(block) ? `[${block.type}]` : textOf({ content: [block] })))
      .join("\n");
    if (flags.output === "json")
      print(toJson({ output, is_error: result.isError, content: result.content, tool_calls: record.toolCalls }));
    else printText(output);
    const denied = unapprovedText(record.unapproved);
    if (denied) complain(visibleLine(denied), EXIT.denied);
    else if (hasFailed) process.exitCode = hasRun ? EXIT.failure : EXIT.usage;
  } finally {
    await agent.close();
  }
}

function parseInput(json: string): unknown {
  const excess = inputTextExcess(json);
  if (excess) throw new UsageError(`The call is refused: ${excess}`);
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new UsageError(`The input is not valid JSON (${messageOf(error)}). Quote it, as in '{"timezone": "UTC"}'.`);
  }
}

/** Runs the call as a whole turn, so that it is judged, scheduled and journalled like any other. */
async function runAlone({ runtime, dispatcher, jobs }: AgentCore, name: string, input: unknown): Promise<Result> {
  const { registry, emit } = runtime;
  const { signals, interrupt } = createInterrupts();
  const names = (): string[] => registry.tools().map((tool) => tool.name);
  // The tool may belong to an MCP server that is still starting, and so may the tools that it calls.
  const tool = registry.tools().find((it) => it.name === name);
  if (!tool || tool === batchTool || tool === runProgramTool) await registry.definitions(signals.interrupted);
  if (!names().includes(name)) {
    const { root, config, options } = runtime.settings;
    const hints = didYouMean(name, names()) + unreadConfigHint(root, config, options.project);
    throw new UsageError(`There is no tool named ${name}.${hints} \`parallel-agent tools list\` shows them all.`);
  }
  handleInterrupts(interrupt);
  emit({ type: "turn_start" });
  const turn = { ...signals, failures: new Map(), jobs };
  const [result = failure("")] = await new Batch(dispatcher, turn).finish([{ id: CALL_ID, name, input }]);
  emit({ type: "batch_end" });
  emit({ type: "turn_end", outcome: { status: "finished", stopReason: "end_turn", text: "", sources: [] } });
  handleInterrupts(undefined);
  return result;
}
