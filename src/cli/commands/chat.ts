import { join } from "node:path";
import { createAgent } from "../../agent/agent.ts";
import { UsageError } from "../../contract/errors.ts";
import { chat as repl } from "../../terminal/ui/chat.tsx";
import { stateFolder } from "../../workspace/folders.ts";
import { conversationOptionsFrom } from "../support/agent-options.ts";
import { exit, handleInterrupts } from "../support/exit.ts";
import type { AgentFlags } from "../support/flags.ts";
import { loadedLine } from "../support/loaded.ts";
import { slashCommands } from "../support/slash.ts";

export async function chat(prompt: string | undefined, flags: AgentFlags): Promise<void> {
  if (flags.schema || (flags.output ?? "text") !== "text") {
    throw new UsageError(
      `${flags.schema ? "--schema" : `--output ${flags.output}`} is for a single prompt. Use \`parallel-agent run\`.`,
    );
  }
  const agent = await createAgent({ ...(await conversationOptionsFrom(flags)), showThinking: true });
  // In the REPL Ctrl-C is a key, so a signal comes from outside and means the end.
  handleInterrupts(() => void agent.close().then(exit));
  try {
    const loaded = await loadedLine(agent);
    if (loaded) agent.events.emit({ type: "notice", level: "info", text: loaded });
    await repl(agent, {
      commands: slashCommands(agent),
      historyFile: flags.save === false ? undefined : join(stateFolder(), "prompts.jsonl"),
      listFiles: () => filesIn(agent.status().root),
      firstPrompt: prompt?.trim() ? prompt : undefined,
      theme: agent.runtime.settings.config.theme,
    });
  } finally {
    await agent.close();
  }
  const { stored, history } = agent.session;
  if (stored && history.messages.length > 0) process.stdout.write(`To go on: parallel-agent --resume ${stored.id}\n`);
}

const LIST_TIMEOUT_MS = 10_000;

async function* filesIn(folder: string): AsyncGenerator<string> {
  const { ripgrep } = await import("../../../tools/built-in/files/ripgrep.ts");
  for await (const found of ripgrep({ folder, target: "." }, AbortSignal.timeout(LIST_TIMEOUT_MS)))
    if (found.kind === "file") yield found.path;
}
