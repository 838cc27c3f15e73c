import type { Agent, SlashCommand } from "../../contract/agent.ts";
import { editInEditor } from "../input/editor.ts";
import { Keyboard } from "../input/keyboard.ts";
import { Display } from "./display.ts";
import { showOpening } from "./opening.ts";
import { Repl } from "./repl.tsx";
import { handleTerminalSignals } from "./terminal-signals.ts";
import type { Theme } from "./theme.ts";

export interface ChatOptions {
  readonly commands: readonly SlashCommand[];
  /** Where prompts are remembered across runs. Without it they are not saved. */
  readonly historyFile?: string;
  /** Yields the workspace's files, as paths from its root. */
  listFiles(): AsyncIterable<string>;
  readonly firstPrompt?: string;
  readonly theme?: Theme;
}

/** The REPL. Resolves when the user has left and the terminal is restored. */
export function chat(agent: Agent, { firstPrompt, theme, ...options }: ChatOptions): Promise<void> {
  return new Promise((resolve) => {
    const { stdin, stdout } = process;
    const display: Display = new Display({
      output: stdout,
      theme,
      showsText: true,
      live: (size) => repl.view(size),
      isAnimated: () => (repl.isAsking ? display.callsRunning : repl.queue.busy),
    });
    const leave = (): void => {
      stdin.off("end", leave);
      if (repl.queue.busy) repl.queue.interrupt();
      unsubscribe();
      signals.close();
      resolve();
    };
    const repl: Repl = new Repl(agent, display, {
      ...options,
      leave,
      suspend: () => signals.suspend(),
      edit: (text) => signals.lend(() => editInEditor(text)),
    });
    const keyboard = new Keyboard(stdin, stdout, (keys) => repl.press(keys));
    const signals = handleTerminalSignals(display, keyboard);

    showOpening(agent, display);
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
