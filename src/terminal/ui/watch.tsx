import { openSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { ReadStream } from "node:tty";
import type { Agent } from "../../contract/agent.ts";
import { attempt } from "../../contract/errors.ts";
import type { Approver } from "../../contract/gate.ts";
import { Keyboard } from "../input/keyboard.ts";
import type { Key } from "../input/keys.ts";
import type { ScrollbackItem } from "../view/conversation-view.ts";
import { Display } from "./display.ts";
import { GateController } from "./gate-controller.ts";
import { LiveArea } from "./live-area.tsx";
import { handleTerminalSignals } from "./terminal-signals.ts";
import type { Theme } from "./theme.ts";

export interface WatchOptions {
  readonly output: NodeJS.WriteStream;
  /** `calls` adds calls and notices to the gate, and `all` adds the messages too. The caller reports the outcome. */
  readonly show: "gate" | "calls" | "all";
  readonly theme?: Theme;
}

const KEPT: Record<"gate" | "calls", readonly ScrollbackItem["kind"][]> = {
  gate: ["lines", "warning"],
  calls: ["lines", "batch", "info", "warning"],
};

/** Shows the live rows and the gate, without a prompt. It takes the keyboard only while a gate is open. */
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
  { output, show, theme }: WatchOptions,
): { display: Display; approver?: Approver; close(): Promise<void> } {
  const display: Display = new Display({
    output,
    root,
    theme,
    showsText: show === "all",
    keeps: ({ kind }) => show === "all" || KEPT[show].includes(kind),
    live: (size) => (
      <LiveArea
        size={size}
        activity={(room) => (show === "gate" ? [] : display.activity(room, { asking: gates.isOpen }))}
        activityHeight={display.activityHeight}
        card={gates.card}
      />
    ),
    isAnimated: () =>
      show !== "gate" && (gates.isOpen ? display.callsRunning : display.conversation.phase.kind !== "idle"),
  });
  const gates: GateController = new GateController(display, { root: () => root });
  const press = (keys: readonly Key[]): void => {
    display.bell.keyPressed();
    for (const { name } of gates.offer(keys)) {
      if (name === "ctrl+c" || name === "escape") process.kill(process.pid, "SIGINT");
      if (name === "ctrl+z") signals.suspend();
    }
    display.draw();
  };
  const input = openTerminal();
  const keyboard = input && new Keyboard(input, output, press);
  const signals = handleTerminalSignals(display, keyboard);

  const approver: Approver | undefined = keyboard && {
    async ask(questions, signal) {
      keyboard.take();
      // Earlier keys wait in the terminal's buffer. They are read before the gate opens, so they cannot answer it.
      await setImmediate();
      await setImmediate();
      const answers = await gates.ask(questions, signal);
      keyboard.release();
      return answers;
    },
  };
  const close = async (): Promise<void> => {
    await display.settled();
    signals.close();
    input?.destroy();
  };
  return { display, approver, close };
}

/** Standard input may be a pipe, so keys come from the terminal itself. */
const openTerminal = (): ReadStream | undefined => attempt(() => new ReadStream(openSync("/dev/tty", "r")));
