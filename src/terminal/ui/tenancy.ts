import type { Keyboard } from "./keyboard.ts";
import type { Stage } from "./stage.ts";

export interface Tenancy {
  /** Stops the whole job, as the terminal itself would on Ctrl-Z. */
  suspend(): void;
  /** Gives the terminal back for good. */
  end(): void;
}

/** Sees that the terminal is given back on every way out, and taken again after a stop. */
export function holdTerminal(stage: Stage, keyboard: Keyboard | undefined): Tenancy {
  const stop = (target: number): void => {
    const hadKeys = keyboard?.taken;
    stage.hide();
    keyboard?.release();
    process.off("SIGTSTP", onStop);
    // This returns when the job is continued, or at once where no shell is there to continue it.
    process.kill(target, "SIGTSTP");
    process.on("SIGTSTP", onStop);
    if (hadKeys) keyboard?.take();
    stage.show();
  };
  const onStop = (): void => stop(process.pid);
  // After a SIGSTOP, which gives no warning, the shell has put its own modes back.
  const onContinue = (): void => {
    if (keyboard?.taken) {
      keyboard.release();
      keyboard.take();
    }
    stage.show();
  };
  const end = (): void => {
    process.off("exit", end).off("SIGTSTP", onStop).off("SIGCONT", onContinue);
    keyboard?.release();
    stage.close();
  };
  process.prependListener("exit", end).on("SIGTSTP", onStop).on("SIGCONT", onContinue);
  return { suspend: () => stop(0), end };
}
