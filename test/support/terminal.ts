import { spawn } from "@lydell/node-pty";
import xterm from "@xterm/headless";

const PATIENCE_MS = 30_000;

/** A program in a real pseudo-terminal, with an emulator that shows what a person would see. */
export class Terminal {
  /** Everything that the program wrote. */
  raw = "";
  readonly emulator;
  readonly pty;
  readonly exited: Promise<number>;
  #watchers = new Set<() => void>();
  #ended = false;

  constructor([file, ...args]: string[], { cwd, env, columns = 80, rows = 24 }) {
    this.emulator = new xterm.Terminal({ cols: columns, rows, scrollback: 100_000, allowProposedApi: true });
    this.pty = spawn(file, args, { cwd, env, cols: columns, rows, name: env.TERM ?? "xterm-256color" });
    this.pty.onData((data) => {
      this.raw += data;
      this.emulator.write(data, () => {
        // A frame may come in several pieces, and a terminal shows it only once it is whole.
        if (!this.emulator.modes.synchronizedOutputMode) for (const watcher of this.#watchers) watcher();
      });
    });
    this.exited = new Promise((resolve) =>
      this.pty.onExit(({ exitCode, signal }) => {
        this.#ended = true;
        this.emulator.write("", () => resolve(signal ? 128 + signal : exitCode));
      }),
    );
  }

  /** The rows of the window. */
  get rows(): string[] {
    return this.#rowsFrom(this.emulator.buffer.active.baseY);
  }

  get screen(): string {
    return this.rows.join("\n").trimEnd();
  }

  /** The scrollback and the window. */
  get all(): string {
    return this.#rowsFrom(0).join("\n").trimEnd();
  }

  /** The cursor's cell, and the text of its row. */
  get cursor(): { column: number; row: number; text: string } {
    const { cursorX, cursorY } = this.emulator.buffer.active;
    return { column: cursorX, row: cursorY, text: this.rows[cursorY] };
  }

  get cursorShown(): boolean {
    return this.raw.lastIndexOf("\x1b[?25h") >= this.raw.lastIndexOf("\x1b[?25l");
  }

  /** How often a text stands in the scrollback and the window together. */
  count(text: string): number {
    return this.all.split(text).length - 1;
  }

  /** The cell where an ASCII text begins, on a row with nothing wide before it. */
  cellOf(text: string) {
    const row = this.rows.findIndex((line) => line.includes(text));
    const buffer = this.emulator.buffer.active;
    return buffer.getLine(buffer.baseY + row).getCell(this.rows[row].indexOf(text));
  }

  type(keys: string): void {
    this.pty.write(keys);
  }

  paste(text: string): void {
    this.type(`\x1b[200~${text.replaceAll("\n", "\r")}\x1b[201~`);
  }

  resize(columns: number, rows: number): void {
    this.emulator.resize(columns, rows);
    this.pty.resize(columns, rows);
  }

  /** Resolves once the window shows a text or a pattern, or a function holds. */
  until(wanted: string | RegExp | (() => boolean)): Promise<void> {
    const holds =
      typeof wanted === "function"
        ? wanted
        : () => (typeof wanted === "string" ? this.screen.includes(wanted) : wanted.test(this.screen));
    return new Promise((resolve, reject) => {
      const finish = (settle: () => void) => {
        this.#watchers.delete(watcher);
        clearTimeout(timer);
        settle();
      };
      const watcher = () => holds() && finish(resolve);
      const giveUp = () => reject(new Error(`Waited in vain for ${wanted}. The window:\n${this.screen}`));
      const timer = setTimeout(finish, PATIENCE_MS, giveUp);
      this.#watchers.add(watcher);
      if (!this.emulator.modes.synchronizedOutputMode) watcher();
    });
  }

  /** Hangs up, as closing the window does. */
  async close(): Promise<void> {
    if (!this.#ended) this.pty.kill("SIGHUP");
    // bash can miss a hang-up that comes just as it shows its prompt.
    const timer = setTimeout(() => this.pty.kill("SIGKILL"), 5000);
    await this.exited;
    clearTimeout(timer);
  }

  #rowsFrom(first: number): string[] {
    const buffer = this.emulator.buffer.active;
    return Array.from({ length: buffer.length - first }, (_, index) =>
      buffer
        .getLine(first + index)
        .translateToString(true)
        .trimEnd(),
    );
  }
}
