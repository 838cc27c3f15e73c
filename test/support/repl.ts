import { expect, onTestFinished } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { BIN, sandbox } from "./sandbox.ts";
import { Terminal } from "./terminal.ts";

export const KEY = { esc: "\x1b", up: "\x1b[A", down: "\x1b[B", left: "\x1b[D", end: "\x1b[F", backspace: "\x7f" };
export const ctrl = (letter) => String.fromCharCode(letter.charCodeAt(0) & 31);

/** The prompt when it is empty and nothing runs. */
export const IDLE = "> Ask anything";
/** The gate once it takes keys. */
export const ARMED = "y approve";

/** A command that runs until the test writes the file `go`. */
export const held = (before = "true", more = {}) =>
  call("shell", { command: `${before}; until [ -e go ]; do sleep 0.1; done`, ...more });
export const write = (path, content = "text\n") => call("write_file", { path, content });

/** A sandbox whose programs start in a terminal. */
export async function terminalSandbox(script = [], { columns, rows, ...options } = {}) {
  const box = await sandbox(script, options);
  const start = (command, env = {}) => {
    const terminal = new Terminal(command, { cwd: box.root, env: { ...box.env, ...env }, columns, rows });
    onTestFinished(() => terminal.close());
    return terminal;
  };
  return {
    ...box,
    open: (...args) => start([process.execPath, BIN, ...args]),
    /** An interactive bash, in which `$AGENT` is the built program. */
    async shell() {
      const terminal = start(["bash", "--norc", "-i"], { PS1: "sh$ ", AGENT: `${process.execPath} ${BIN}` });
      await terminal.until("sh$");
      return terminal;
    },
    /** Resolves with a request, once the server has it. */
    async request(index) {
      await expect.poll(() => box.server.requests.length).toBeGreaterThan(index);
      return box.server.requests[index];
    },
  };
}

/** The REPL, at its first prompt. With `say`, that has been sent. */
export async function repl(script = [], { args = [], say, ...options } = {}) {
  const box = await terminalSandbox(script, options);
  const terminal = box.open(...args);
  await terminal.until(IDLE);
  if (say) terminal.type(`${say}\r`);
  return { ...box, terminal };
}
