import type { Agent } from "../../contract/agent.ts";
import { deferred } from "../../contract/waiting.ts";
import { Display, showOpening } from "./display.ts";
import { Repl, type ReplOptions } from "./repl.ts";
import { Terminal } from "./terminal.ts";
import type { Theme } from "./theme.ts";

export interface ChatOptions extends Omit<ReplOptions, "leave" | "restart"> {
  readonly firstPrompt?: string;
  readonly theme?: Theme;
  /** Set if this REPL takes over from another, whose conversation is still on the screen. */
  readonly after?: Restart;
}

/** What one REPL hands to the next, when a command has asked for a restart. */
export interface Restart {
  readonly draft: string;
}

/** Runs the REPL. Resolves when the user has left or a restart is due, and the terminal is restored. */
export function chat(agent: Agent, options: ChatOptions): Promise<Restart | undefined> {
  const { historyFile, theme, after, firstPrompt } = options;
  const { stdin, stdout: output } = process;
  const { promise, resolve } = deferred<Restart | undefined>();
  const end = (next: Restart | undefined): void => {
    stdin.off("end", leave);
    if (repl.queue.busy) repl.queue.interrupt();
    unsubscribe();
    terminal.close();
    resolve(next);
  };
  const leave = (): void => end(undefined);
  const restart = (): void => end({ draft: repl.prompt.draft.whole });

  const look = { output, root: agent.status().root, theme, changeHints: historyFile ? ["/diff", "/undo"] : [] };
  const display: Display = new Display({ ...look, show: "all" }, (size) => repl.controls(size));
  const terminal: Terminal = new Terminal(display, stdin, (keys) => repl.press(keys));
  const repl = new Repl(agent, display, terminal, { ...options, leave, restart });

  if (after?.draft) repl.prompt.draft.load(after.draft, "none");
  showOpening(agent, display);
  if (after) display.conversation.take();
  agent.setApprover(repl.gates);
  const unsubscribe = agent.subscribe((event, at) => {
    repl.queue.listen(event);
    display.listen(event, at);
  });
  stdin.once("end", leave);
  terminal.keyboard?.take();
  if (firstPrompt?.trim()) repl.queue.enter({ text: firstPrompt });
  display.draw();
  return promise;
}
