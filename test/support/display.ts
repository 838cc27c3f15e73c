import { Writable } from "node:stream";
import xterm from "@xterm/headless";
import { onTestFinished, vi } from "vitest";
import { now } from "../../src/contract/event.ts";
import { AnswerGuard } from "../../src/terminal/input/answer-guard.ts";
import { Display } from "../../src/terminal/ui/display.ts";
import { GateController } from "../../src/terminal/ui/gate-controller.ts";

/** A display and its gate in an emulated terminal, on a clock that the test moves with `wait`. */
export function emulatedDisplay({ columns = 80, rows = 24 } = {}) {
  vi.stubEnv("TERM", "screen");
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  const emulator = new xterm.Terminal({ cols: columns, rows, allowProposedApi: true });
  const write = (chunk, _encoding, done) => {
    emulator.write(chunk);
    done();
  };
  const output = Object.assign(new Writable({ write }), { columns, rows });
  const display = new Display({ output, root: "/", show: "all" }, () => ({ card: gates.card, asking: gates.isOpen }));
  const gates = new GateController(display, () => false, new AnswerGuard());
  onTestFinished(() => {
    display.close();
    vi.useRealTimers();
    vi.unstubAllEnvs();
  });
  const wait = (ms) => vi.advanceTimersByTimeAsync(ms);
  return {
    ...{ emulator, output, display, gates, wait },
    emit: (event) => display.listen(event, now()),
    /** The scrollback and the window, after `ms`. */
    async text(ms = 1000) {
      await wait(ms);
      const buffer = emulator.buffer.active;
      return Array.from({ length: buffer.length }, (_, row) => buffer.getLine(row).translateToString(true)).join("\n");
    },
  };
}
