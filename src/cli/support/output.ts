import { createInterface } from "node:readline";
import type { AgentCore } from "../../agent/agent.ts";
import { ownersOf } from "../../agent/options.ts";
import { UsageError } from "../../contract/errors.ts";
import type { Emit, Warn } from "../../contract/event.ts";
import { toJson } from "../../contract/json.ts";
import { namesWithin } from "../../contract/text.ts";
import { statusLines } from "../../terminal/print/status.ts";
import { formatCount, formatDuration } from "../../terminal/text/format.ts";
import { visible, visibleLine } from "../../terminal/text/visible.ts";
import { withTilde } from "../../workspace/identity.ts";

/** Prints a command's report in the format that was asked for. `text` gives what is safe for a terminal. */
export function report({ output }: { output?: string }, data: unknown, text: () => string): void {
  print(output === "json" ? toJson(data, 2) : text());
}

export const print = (line: string): void => void process.stdout.write(`${line}\n`);

/** Prints what a model or a tool has said. A terminal gets its control characters made visible, and a pipe gets it whole. */
export function printText(text: string): void {
  process.stdout.write((process.stdout.isTTY ? visible(text) : text) + (text.endsWith("\n") ? "" : "\n"));
}

export const printWarning: Warn = (text) => void process.stderr.write(`${visibleLine(text)}\n`);

/** Asks a yes-or-no question on the terminal. Anything but a yes is a no. */
export function agrees(question: string): Promise<boolean> {
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise((resolve) => {
    lines.on("close", () => resolve(false));
    // ㅛ is what the y key types in Korean input mode.
    lines.question(question, (answer) => {
      resolve(/^(y|yes|ㅛ|네|예)$/i.test(answer.trim()));
      lines.close();
    });
  });
}

/** Without this check, the model could run the command through the shell tool under --yes. */
export function checkIsPerson(action: string): void {
  if (process.env.PARALLEL_AGENT_CHILD)
    throw new UsageError(`Only a person can ${action}, not a command that the agent runs.`);
}

/** For commands without live status: warnings and waits go to stderr. */
export const printNotices: Emit = (event) => {
  if (event.type === "notice") printWarning(event.text);
  if (event.type === "retry") printWarning(`${event.reason}. Trying again in ${formatDuration(event.waitMs)}.`);
};

/** Shows a headless agent's work on stderr. If that is a terminal, the gate asks there too. */
export async function showStatus(agent: AgentCore, quiet = false): Promise<{ close(): Promise<void> }> {
  const { theme } = agent.runtime.settings.config;
  if (process.stderr.isTTY) {
    const { watch } = await import("../../terminal/ui/watch.ts");
    return watch(agent, { output: process.stderr, show: quiet ? "gate" : "calls", theme });
  }
  // A write to a pipe or a file blocks, so a wave of calls shares one.
  let held = "";
  const flush = (): void => {
    if (held) process.stderr.write(held);
    held = "";
  };
  const write = (text: string): void => {
    if (!held) setImmediate(flush);
    held += text;
  };
  const unsubscribe = agent.subscribe(statusLines(write, { quiet }));
  return {
    async close() {
      unsubscribe();
      flush();
    },
  };
}

const MAX_NAMES = 6;

/** One line that names the instructions, project files and skills in use, or undefined if there are none. */
export async function loadedLine({ dispatcher, runtime, session }: AgentCore): Promise<string | undefined> {
  const { options, config, skills } = runtime.settings;
  // A resumed conversation keeps the instructions that it began with.
  const isNew = session.history.messages.length === 0;
  const notes = isNew ? await runtime.instructions.preload(dispatcher, ownersOf(options)) : [];
  const files = [...(config.projectFiles ?? []), ...notes.map(({ path }) => withTilde(path))];
  const counts = ["skill", "command"].map((kind) => {
    const count = skills.filter((it) => it.kind === kind).length;
    return count > 0 ? formatCount(count, kind) : "";
  });
  const parts = [namesWithin(files, MAX_NAMES), ...counts].filter(Boolean);
  return parts.length > 0 ? `Loaded ${parts.join(", ")}.` : undefined;
}
