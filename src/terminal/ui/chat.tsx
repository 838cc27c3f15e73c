import type { Agent, SlashCommand } from "../../contract/agent.ts";
import { formatCount } from "../text/format.ts";
import { span } from "../text/line.ts";
import { bannerLines } from "../view/help.ts";
import { Keyboard } from "./keyboard.ts";
import { Repl } from "./repl.tsx";
import { Stage } from "./stage.ts";
import { holdTerminal } from "./tenancy.ts";
import type { Theme } from "./theme.ts";

export interface ChatOptions {
  readonly commands: readonly SlashCommand[];
  /** Where prompts are remembered across runs. Without it they are not saved. */
  readonly historyFile?: string;
  readonly firstPrompt?: string;
  readonly theme?: Theme;
}

const RESUMED_MESSAGES = 20;

/** The REPL. Resolves when the user has left and the terminal is restored. */
export function chat(agent: Agent, { commands, historyFile, firstPrompt, theme }: ChatOptions): Promise<void> {
  return new Promise((resolve) => {
    const { stdin, stdout } = process;
    const stage: Stage = new Stage({
      output: stdout,
      theme,
      words: true,
      live: (size) => repl.view(size),
      moving: () => (repl.gatekeeper.isOpen ? stage.callsRunning : repl.turns.busy),
    });
    const leave = (): void => {
      stdin.off("end", leave);
      if (repl.turns.busy) repl.turns.interrupt();
      unsubscribe();
      tenancy.end();
      resolve();
    };
    const repl: Repl = new Repl(agent, stage, { commands, historyFile, leave, suspend: () => tenancy.suspend() });
    const keyboard = new Keyboard(stdin, stdout, (keys) => repl.press(keys));
    const tenancy = holdTerminal(stage, keyboard);

    greet(agent, stage);
    agent.setApprover(repl.gatekeeper);
    const unsubscribe = agent.subscribe((event, at) => {
      repl.turns.listen(event);
      stage.listen(event, at);
    });
    stdin.once("end", leave);
    keyboard.take();
    if (firstPrompt?.trim()) repl.turns.enter({ text: firstPrompt });
    stage.draw();
  });
}

function greet(agent: Agent, stage: Stage): void {
  stage.print({ kind: "lines", lines: bannerLines(agent.status(), stage.size.width) });
  stage.conversation.lastNumber = agent.status().pastCalls;
  const transcript = agent.transcript();
  const omitted = transcript.length - RESUMED_MESSAGES;
  if (omitted > 0)
    stage.print({ kind: "lines", lines: [[span(`… ${formatCount(omitted, "earlier message")}`, "dim")]] });
  for (const { role, text } of transcript.slice(-RESUMED_MESSAGES)) {
    stage.print(role === "user" ? { kind: "user", text } : { kind: "answer", text, sources: [] });
  }
}
