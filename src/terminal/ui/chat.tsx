import type { Agent, SlashCommand } from "../../contract/agent.ts";
import { Keyboard } from "../input/keyboard.ts";
import { formatCount } from "../text/format.ts";
import { span } from "../text/line.ts";
import { bannerLines } from "../view/help.ts";
import { Display } from "./display.ts";
import { Repl } from "./repl.tsx";
import { handleTerminalSignals } from "./terminal-signals.ts";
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
    const display: Display = new Display({
      output: stdout,
      theme,
      showsText: true,
      live: (size) => repl.view(size),
      isAnimated: () => (repl.gates.isOpen ? display.callsRunning : repl.queue.busy),
    });
    const leave = (): void => {
      stdin.off("end", leave);
      if (repl.queue.busy) repl.queue.interrupt();
      unsubscribe();
      signals.close();
      resolve();
    };
    const repl: Repl = new Repl(agent, display, { commands, historyFile, leave, suspend: () => signals.suspend() });
    const keyboard = new Keyboard(stdin, stdout, (keys) => repl.press(keys));
    const signals = handleTerminalSignals(display, keyboard);

    greet(agent, display);
    agent.setApprover(repl.gates);
    const unsubscribe = agent.subscribe((event, at) => {
      repl.queue.listen(event);
      display.listen(event, at);
    });
    stdin.once("end", leave);
    keyboard.take();
    if (firstPrompt?.trim()) repl.queue.enter({ text: firstPrompt });
    display.draw();
  });
}

function greet(agent: Agent, display: Display): void {
  display.print({ kind: "lines", lines: bannerLines(agent.status(), display.size.width) });
  display.conversation.lastNumber = agent.status().pastCalls;
  const transcript = agent.transcript();
  const omitted = transcript.length - RESUMED_MESSAGES;
  if (omitted > 0)
    display.print({ kind: "lines", lines: [[span(`… ${formatCount(omitted, "earlier message")}`, "dim")]] });
  for (const { role, text } of transcript.slice(-RESUMED_MESSAGES)) {
    display.print(role === "user" ? { kind: "user", text } : { kind: "answer", text, sources: [] });
  }
}
