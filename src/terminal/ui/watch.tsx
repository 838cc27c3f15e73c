import { openSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { ReadStream } from "node:tty";
import type { Agent } from "../../contract/agent.ts";
import type { Key } from "../input/keys.ts";
import type { Entry } from "../view/conversation.ts";
import { Gatekeeper } from "./gatekeeper.ts";
import { Keyboard } from "./keyboard.ts";
import { LiveArea } from "./live-area.tsx";
import { Stage } from "./stage.ts";
import { holdTerminal } from "./tenancy.ts";
import type { Theme } from "./theme.ts";

export interface WatchOptions {
  readonly output: NodeJS.WriteStream;
  /** Only the gate; also calls and notices; also the words exchanged. How a turn ended is the caller's to report. */
  readonly show: "gate" | "calls" | "all";
  readonly theme?: Theme;
}

const KEPT: Record<"gate" | "calls", readonly Entry["kind"][]> = {
  gate: ["lines", "warning"],
  calls: ["lines", "batch", "info", "warning"],
};

/** The live rows and the gate, without a prompt. It takes the keyboard only while a gate is open. */
export function watch(
  agent: Pick<Agent, "setApprover" | "subscribe"> & { status(): { root: string } },
  { output, show, theme }: WatchOptions,
): { close(): Promise<void> } {
  const stage: Stage = new Stage({
    output,
    theme,
    words: show === "all",
    keeps: ({ kind }) => show === "all" || KEPT[show].includes(kind),
    live: (size) => (
      <LiveArea
        size={size}
        activity={(room) => (show === "gate" ? [] : stage.activity(room, { asking: gatekeeper.isOpen }))}
        callsRunning={stage.callsRunning}
        card={gatekeeper.card}
      />
    ),
    moving: () =>
      show !== "gate" && (gatekeeper.isOpen ? stage.callsRunning : stage.conversation.phase.kind !== "idle"),
  });
  const gatekeeper: Gatekeeper = new Gatekeeper(stage, () => agent.status().root);
  const press = (keys: readonly Key[]): void => {
    for (const { name } of gatekeeper.offer(keys)) {
      if (name === "ctrl+c" || name === "escape") process.kill(process.pid, "SIGINT");
      if (name === "ctrl+z") tenancy.suspend();
    }
    stage.draw();
  };
  const input = openTerminal();
  const keyboard = input && new Keyboard(input, output, press);
  const tenancy = holdTerminal(stage, keyboard);

  if (keyboard) {
    agent.setApprover({
      async ask(questions, signal) {
        keyboard.take();
        // What was typed earlier is in the terminal's buffer. A whole turn of the event loop reads it, so it answers nothing.
        await setImmediate();
        await setImmediate();
        const answers = await gatekeeper.ask(questions, signal);
        keyboard.release();
        return answers;
      },
    });
  }
  const unsubscribe = agent.subscribe((event, at) => {
    if (event.type !== "turn_end") return stage.listen(event, at);
    stage.conversation.end(at);
    // Whoever ran the turn may write to the terminal next.
    stage.flush();
  });
  return {
    async close() {
      unsubscribe();
      await stage.settled();
      tenancy.end();
      input?.destroy();
    },
  };
}

/** Standard input may be a pipe, so keys come from the terminal itself. */
function openTerminal(): ReadStream | undefined {
  try {
    return new ReadStream(openSync("/dev/tty", "r"));
  } catch {
    return undefined;
  }
}
