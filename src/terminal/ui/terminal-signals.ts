import type { Keyboard } from "../input/keyboard.ts";
import type { Display } from "./display.ts";

export interface TerminalSignals {
  /** Stops the whole job, as the terminal itself would on Ctrl-Z. */
  suspend(): void;
  /** Leaves the terminal to another program, such as an editor, until `work` has ended. */
  lend<T>(work: () => Promise<T>): Promise<T>;
  /** Restores the terminal and removes the signal handlers. */
  close(): void;
}

/** Restores the terminal whenever the process exits or is suspended, and takes it again when the process continues. */
export function handleTerminalSignals(display: Display, keyboard: Keyboard | undefined): TerminalSignals {
  const stop = (target: number): void => {
    const hadKeys = keyboard?.taken;
    display.hide();
    keyboard?.release();
    process.off("SIGTSTP", onStop);
    // This call returns when the shell continues the process, or at once if there is no shell to do so.
    process.kill(target, "SIGTSTP");
    process.on("SIGTSTP", onStop);
    if (hadKeys) keyboard?.take();
    display.show();
  };
  const onStop = (): void => stop(process.pid);
  // SIGSTOP cannot be caught, and the shell resets the terminal's modes after it. So we set ours again.
  const onContinue = (): void => {
    if (keyboard?.taken) {
      keyboard.release();
      keyboard.take();
    }
    display.show();
  };
  let isClosed = false;
  const lend: TerminalSignals["lend"] = async (work) => {
    // Ctrl-C and Ctrl-Z now reach us as signals, but they are meant for the other program.
    const interruptListeners = process.listeners("SIGINT");
    const ignore = (): void => {};
    display.hide();
    keyboard?.release();
    process.on("SIGINT", ignore).off("SIGTSTP", onStop).off("SIGCONT", onContinue);
    for (const listener of interruptListeners) process.off("SIGINT", listener);
    try {
      return await work();
    } finally {
      for (const listener of interruptListeners) process.on("SIGINT", listener);
      process.off("SIGINT", ignore);
      if (!isClosed) {
        process.on("SIGTSTP", onStop).on("SIGCONT", onContinue);
        keyboard?.take();
        display.show();
      }
    }
  };
  const close = (): void => {
    isClosed = true;
    process.off("exit", close).off("SIGTSTP", onStop).off("SIGCONT", onContinue);
    keyboard?.release();
    display.close();
  };
  process.prependListener("exit", close).on("SIGTSTP", onStop).on("SIGCONT", onContinue);
  return { suspend: () => stop(0), lend, close };
}
