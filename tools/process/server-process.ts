import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { codeOf } from "../../src/contract/errors.ts";
import { childEnvironment } from "./environment.ts";
import { adoptGroup, forgetIfEnded, signalGroup } from "./groups.ts";
import { whyNotStarted } from "./start-failure.ts";

const KEPT_CHARACTERS = 2000;
/** For the last of its output to be read. Its pipes may never close, if a child of its own holds them. */
const LAST_OUTPUT_MS = 100;
const PATIENCE_MS = { SIGTERM: 200, SIGKILL: 1000 } as const;

/** A process that serves many calls: in a group of its own, with no credentials, and its stderr off the screen. */
export class ServerProcess {
  readonly child: ChildProcess;
  /** Resolves to how it ended, with the last that it said. */
  readonly ended: Promise<string>;
  #said = "";

  constructor(file: string, args: readonly string[], options: { cwd: string; env?: object; stdio: StdioOptions }) {
    const { cwd, stdio } = options;
    const env = { ...childEnvironment(), PWD: cwd, ...options.env };
    const child = spawn(file, args, { cwd, env, stdio, detached: true });
    const { pid } = child;
    this.child = child;
    if (pid) adoptGroup(pid);
    child.stdin?.on("error", () => {});
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      this.#said = (this.#said + text).slice(-KEPT_CHARACTERS);
    });
    this.ended = new Promise((resolve) => {
      child.on("error", (error) => {
        const why = whyNotStarted(error, file, cwd);
        if (!pid) resolve(`its program could not be started: ${why ?? codeOf(error)}`);
      });
      child.on("exit", (code, signal) => {
        if (pid) signalGroup(pid, "SIGKILL");
        if (pid) forgetIfEnded(pid);
        const report = (): void =>
          resolve(`${signal ? `it was killed by ${signal}` : `it exited with code ${code}`}${this.#lastWords()}`);
        child.on("close", report);
        setTimeout(report, LAST_OUTPUT_MS);
      });
    });
  }

  /** Closes its input, then asks it to end, then makes it. */
  async stop(): Promise<void> {
    this.child.stdin?.end();
    if (this.child.connected) this.child.disconnect();
    const timers = [
      setTimeout(() => this.kill("SIGTERM"), PATIENCE_MS.SIGTERM),
      setTimeout(() => this.kill("SIGKILL"), PATIENCE_MS.SIGKILL),
    ];
    await this.ended;
    for (const timer of timers) clearTimeout(timer);
  }

  kill(signal: NodeJS.Signals): void {
    const { pid, exitCode, signalCode } = this.child;
    if (pid && exitCode === null && signalCode === null) signalGroup(pid, signal);
  }

  #lastWords(): string {
    // A stack trace's frames would crowd out its message.
    const lines = this.#said.split("\n").filter((line) => /\w/.test(line) && !/^\s+at |^Node\.js v/.test(line));
    const words = lines
      .slice(-4)
      .map((line) => line.trim())
      .join(" | ");
    return words && `; its stderr ends: ${words.slice(-400).toWellFormed()}`;
  }
}
