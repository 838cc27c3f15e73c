// The screen of a command that has no prompt. It takes the keyboard only while a gate is open.

import { openSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { ReadStream } from "node:tty";
import type { Agent } from "../../contract/agent.ts";
import { attempt } from "../../contract/errors.ts";
import type { Approver } from "../../contract/gate.ts";
import { Display, type DisplayOptions } from "./display.ts";
import { GateController } from "./gate-controller.ts";
import { Terminal } from "./terminal.ts";

type WatchOptions = Pick<DisplayOptions, "output" | "show" | "theme">;

/** Shows the live rows and the gate. The caller reports the outcome. */
export function watch(agent: Agent, options: WatchOptions): { close(): Promise<void> } {
  const { display, approver, close } = openView(agent.status().root, options);
  if (approver) agent.setApprover(approver);
  const unsubscribe = agent.subscribe((event, at) => {
    if (event.type !== "turn_end") return display.listen(event, at);
    display.conversation.end(at);
    // The caller may write to the terminal as soon as the turn has ended.
    display.flush();
  });
  return {
    close() {
      unsubscribe();
      return close();
    },
  };
}

/** An approver that uses the terminal only while it asks, for a command that draws its own progress. */
export function standaloneGate(root: string, options: Omit<WatchOptions, "show">): Approver {
  return {
    async ask(questions, signal) {
      const { approver, close } = openView(root, { ...options, show: "gate" });
      try {
        return (await approver?.ask(questions, signal)) ?? [];
      } finally {
        await close();
      }
    },
  };
}

/** There is no approver if the process has no terminal to read keys from. */
function openView(
  root: string,
  options: WatchOptions,
): { display: Display; approver?: Approver; close(): Promise<void> } {
  const display: Display = new Display({ ...options, root }, () => ({ card: gates.card, asking: gates.isOpen }));
  const gates = new GateController(display);
  // Standard input may be a pipe, so keys come from the terminal itself.
  const input = attempt(() => new ReadStream(openSync("/dev/tty", "r")));
  const terminal = new Terminal(display, input, (keys) => {
    for (const { name } of gates.offer(keys)) {
      if (name === "ctrl+c" || name === "escape") process.kill(process.pid, "SIGINT");
      if (name === "ctrl+z") terminal.suspend();
    }
  });
  const ask: Approver["ask"] = async (questions, signal) => {
    terminal.keyboard?.take();
    // Earlier keys wait in the terminal's buffer. They are read before the gate opens, so they cannot answer it.
    await setImmediate();
    await setImmediate();
    return gates.ask(questions, signal).finally(() => terminal.keyboard?.release());
  };
  const close = async (): Promise<void> => {
    await display.settled();
    terminal.close();
    input?.destroy();
  };
  return { display, approver: input && { ask }, close };
}
