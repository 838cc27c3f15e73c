import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { codeOf } from "../../src/contract/errors.ts";
import { within } from "../common/deadline.ts";
import { childEnvironment } from "./environment.ts";
import { whyNotStarted } from "./find-program.ts";
import { adoptGroup, forgetIfEnded, signalGroup } from "./groups.ts";

const KEPT_CHARACTERS = 2000;
/** How long to wait for output after an exit. The pipes may never close, if a grandchild holds them. */
const LAST_OUTPUT_MS = 100;
const WAIT_BEFORE_MS = { SIGTERM: 200, SIGKILL: 800 } as const;

/**
 * A process that serves many calls. It has its own process group, gets no credentials, and never prints to the screen.
 */
export class ServerProcess {
  readonly child: ChildProcess;
  /** Resolves to a description of how the process ended, with the end of its stderr. */
  readonly ended: Promise<string>;
  #stderr = "";

  constructor(file: string, args: readonly string[], options: { cwd: string; env?: object; stdio: StdioOptions }) {
    const { cwd, stdio } = options;
    const env = { ...childEnvironment(), PWD: cwd, ...options.env };
    const child = spawn(file, args, { cwd, env, stdio, detached: true });
    const { pid } = child;
    this.child = child;
    if (pid) adoptGroup(pid);
    child.stdin?.on("error", () => {});
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-KEPT_CHARACTERS);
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
          resolve(`${signal ? `it was killed by ${signal}` : `it exited with code ${code}`}${this.#stderrEnding()}`);
        child.on("close", report);
        setTimeout(report, LAST_OUTPUT_MS);
      });
    });
  }

  /** Closes the process's input, then sends SIGTERM, and finally SIGKILL. */
  async stop(): Promise<void> {
    this.child.stdin?.end();
    if (this.child.connected) this.child.disconnect();
    for (const signal of ["SIGTERM", "SIGKILL"] as const)
      if (!(await within(WAIT_BEFORE_MS[signal], this.ended))) this.kill(signal);
    await this.ended;
  }

  kill(signal: NodeJS.Signals): void {
    const { pid, exitCode, signalCode } = this.child;
    if (pid && exitCode === null && signalCode === null) signalGroup(pid, signal);
  }

  #stderrEnding(): string {
    // A stack trace's frames would crowd out its message.
    const lines = this.#stderr.split("\n").filter((line) => /\w/.test(line) && !/^\s+at |^Node\.js v/.test(line));
    const lastLines = lines.slice(-4).map((line) => line.trim());
    const words = lastLines.join(" | ");
    return words && `; its stderr ends: ${words.slice(-400).toWellFormed()}`;
  }
}
