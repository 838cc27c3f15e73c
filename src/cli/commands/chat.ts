import { join } from "node:path";
import { type AgentCore, createAgent } from "../../agent/agent.ts";
import type { AgentOptions } from "../../agent/options.ts";
import { UsageError } from "../../contract/errors.ts";
import { type ChatOptions, type Restart, chat as repl } from "../../terminal/ui/chat.ts";
import { stateFolder } from "../../workspace/folders.ts";
import { exit, handleInterrupts } from "../support/exit.ts";
import { conversationOptionsFrom, type Flags } from "../support/flags.ts";
import { loadedLine, print } from "../support/output.ts";
import { slashCommands } from "./slash.ts";

export async function chat(prompt: string | undefined, flags: Flags): Promise<void> {
  if (flags.schema || (flags.output ?? "text") !== "text") {
    throw new UsageError(
      `${flags.schema ? "--schema" : `--output ${flags.output}`} is for a single prompt. Use \`parallel-agent run\`.`,
    );
  }
  const open = async (more: AgentOptions): Promise<AgentCore> =>
    createAgent({
      ...(await conversationOptionsFrom(flags)),
      showThinking: true,
      keepsConsent: true,
      trustCommand: "/trust",
      ...more,
    });
  let agent = await open({}).catch((error) => {
    // Without a REPL there is no /trust.
    if (error instanceof UsageError) error.message = error.message.replaceAll("`/trust`", "`parallel-agent trust`");
    throw error;
  });
  // In the REPL Ctrl-C is a key, so a signal comes from outside and means the end.
  handleInterrupts(() => void agent.close().then(exit));
  try {
    let after = await talk(agent, flags, { firstPrompt: prompt });
    while (after) {
      const { mode } = agent.status();
      agent = await open(carriedOver(agent));
      // A conversation that has no message yet is not saved, and nor is its mode.
      if (mode !== "ask") agent.setMode(mode);
      after = await talk(agent, flags, { after });
    }
  } finally {
    const id = savedId(agent);
    if (id) print(`To go on: parallel-agent --resume ${id}`);
  }
}

/** Runs the REPL until it ends, and closes the agent. */
async function talk(
  agent: AgentCore,
  flags: Flags,
  start: Pick<ChatOptions, "firstPrompt" | "after">,
): Promise<Restart | undefined> {
  try {
    const loaded = await loadedLine(agent);
    if (loaded) agent.events.emit({ type: "notice", level: "info", text: loaded });
    return await repl(agent, {
      ...start,
      commands: slashCommands(agent),
      historyFile: flags.save === false ? undefined : join(stateFolder(), "prompts.jsonl"),
      listFiles: () => filesIn(agent.status().root),
      theme: agent.runtime.settings.config.theme,
    });
  } finally {
    await agent.close();
  }
}

/** The conversation, and what the user has chosen in it. What they have not chosen is left to the config. */
function carriedOver(agent: AgentCore): AgentOptions {
  const { model, effort, fast, parallel } = agent.runtime.choices();
  const { choices, options } = agent.runtime.settings;
  return {
    continue: false,
    resume: savedId(agent),
    model: model === choices.model ? options.model : model,
    effort: effort === choices.effort ? options.effort : effort,
    fast: fast === choices.fast ? options.fast : fast,
    disableParallel: !parallel,
  };
}

function savedId({ session: { stored, history } }: AgentCore): string | undefined {
  return history.messages.length > 0 ? stored?.id : undefined;
}

const LIST_TIMEOUT_MS = 10_000;

async function* filesIn(folder: string): AsyncGenerator<string> {
  const { ripgrep } = await import("../../../tools/built-in/files/ripgrep.ts");
  for await (const found of ripgrep({ folder, target: "." }, AbortSignal.timeout(LIST_TIMEOUT_MS)))
    if (found.kind === "file") yield found.path;
}
