import type { ReadStream } from "node:tty";
import { Keyboard } from "../input/keyboard.ts";
import type { Key } from "../input/keys.ts";
import type { Display } from "./display.ts";

/** Joins the keyboard to a display. It restores the terminal whenever the process exits, is suspended or lends it. */
export class Terminal {
  readonly keyboard: Keyboard | undefined;
  readonly #display: Display;
  #isClosed = false;

  constructor(display: Display, input: ReadStream | undefined, onKeys: (keys: readonly Key[]) => void) {
    const press = (keys: readonly Key[]): void => {
      display.bell.keyPressed();
      onKeys(keys);
      display.draw();
    };
    this.#display = display;
    this.keyboard = input && new Keyboard(input, display.options.output, press);
    process.prependListener("exit", this.close).on("SIGTSTP", this.#onStop).on("SIGCONT", this.#onContinue);
  }

  /** By default this stops the whole job, as the terminal itself would on Ctrl-Z. */
  suspend(target = 0): void {
    const hadKeys = this.keyboard?.taken;
    this.#stepAside();
    // This call returns when the shell continues the process, or at once if there is no shell to do so.
    process.kill(target, "SIGTSTP");
    this.#comeBack(hadKeys);
  }

  /** Leaves the terminal to another program, such as an editor, until `work` has ended. */
  async lend<T>(work: () => Promise<T>): Promise<T> {
    // Ctrl-C and Ctrl-Z now reach us as signals, but they are meant for the other program.
    const interruptListeners = process.listeners("SIGINT");
    const ignore = (): void => {};
    this.#stepAside();
    process.on("SIGINT", ignore);
    for (const listener of interruptListeners) process.off("SIGINT", listener);
    try {
      return await work();
    } finally {
      for (const listener of interruptListeners) process.on("SIGINT", listener);
      process.off("SIGINT", ignore);
      if (!this.#isClosed) this.#comeBack(true);
    }
  }

  readonly close = (): void => {
    this.#isClosed = true;
    process.off("exit", this.close).off("SIGTSTP", this.#onStop).off("SIGCONT", this.#onContinue);
    this.keyboard?.release();
    this.#display.close();
  };

  readonly #onStop = (): void => this.suspend(process.pid);

  /** SIGSTOP cannot be caught, and the shell resets the terminal's modes after it. So we set ours again. */
  readonly #onContinue = (): void => {
    if (this.keyboard?.taken) {
      this.keyboard.release();
      this.keyboard.take();
    }
    this.#display.show();
  };

  #stepAside(): void {
    this.#display.hide();
    this.keyboard?.release();
    // `#comeBack` takes the keyboard. If `#onContinue` took it again, a key pressed just then would be echoed.
    process.off("SIGTSTP", this.#onStop).off("SIGCONT", this.#onContinue);
  }

  #comeBack(takesKeys = false): void {
    process.on("SIGTSTP", this.#onStop).on("SIGCONT", this.#onContinue);
    if (takesKeys) this.keyboard?.take();
    this.#display.show();
  }
}
