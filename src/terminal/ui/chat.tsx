import type { Agent, SlashCommand } from "../../contract/agent.ts";
import { editInEditor } from "../input/editor.ts";
import { Keyboard } from "../input/keyboard.ts";
import { Display, showOpening } from "./display.ts";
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
  /** Set if this REPL takes over from another, whose conversation is still on the screen. */
  readonly after?: Restart;
}

/** What one REPL hands to the next, when a command has asked for a restart. */
export interface Restart {
  readonly draft: string;
}

/** The REPL. Resolves when the user has left or a restart is due, and the terminal is restored. */
export function chat(
  agent: Agent,
  { firstPrompt, theme, after, ...options }: ChatOptions,
): Promise<Restart | undefined> {
  return new Promise((resolve) => {
    const { stdin, stdout } = process;
    const display: Display = new Display({
      output: stdout,
      root: agent.status().root,
      theme,
      changeHints: () => (options.historyFile ? ["/diff", "/undo"] : []),
      showsText: true,
      live: (size) => repl.view(size),
      isAnimated: () => (repl.isAsking ? display.callsRunning : repl.queue.busy),
    });
    const leave = (): void => end(undefined);
    const end = (restart: Restart | undefined): void => {
      stdin.off("end", leave);
      if (repl.queue.busy) repl.queue.interrupt();
      unsubscribe();
      signals.close();
      resolve(restart);
    };
    const repl: Repl = new Repl(agent, display, {
      ...options,
      leave,
      restart: () => end({ draft: repl.draft }),
      draft: after?.draft,
      suspend: () => signals.suspend(),
      edit: (text) => signals.lend(() => editInEditor(text)),
    });
    const keyboard = new Keyboard(stdin, stdout, (keys) => repl.press(keys));
    const signals = handleTerminalSignals(display, keyboard);

    showOpening(agent, display);
    if (after) display.conversation.take();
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
