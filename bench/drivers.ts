// The ways to run an agent to its end. Each approves whatever the agent asks, and counts the questions.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Terminal } from "../test/support/terminal.ts";

export interface Ending {
  readonly questions: number;
  /** How long the agent waited for its answers, which is no part of its tool time. */
  readonly waitedMs: number;
  /** What the agent printed, to explain a run that went wrong. */
  readonly output: string;
}

export type Driver = (
  argv: readonly string[],
  place: { cwd: string; env: NodeJS.ProcessEnv },
) => { pid: number | undefined; ended: Promise<Ending> };

const LIMIT = { timeout: 120_000, killSignal: "SIGKILL" } as const;

/** For an agent that asks nothing. */
export const piped: Driver = ([program = "", ...args], place) => {
  const child = spawn(program, args, { ...place, ...LIMIT, stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  child.stdout.resume();
  child.stderr.on("data", (text) => {
    output += text;
  });
  return { pid: child.pid, ended: once(child, "exit").then(() => ({ questions: 0, waitedMs: 0, output })) };
};

/** Claude Code's undo is given the id of the prompt to go back to. */
export const PROMPT_ID = "11111111-1111-4111-8111-111111111111";

/** Claude Code sends each permission prompt as a control request, when it is told to ask its host. */
export const overControlRequests =
  (prompt: string): Driver =>
  ([program = "", ...args], place) => {
    const child = spawn(program, args, { ...place, ...LIMIT });
    const send = (message: object): boolean => child.stdin.write(`${JSON.stringify(message)}\n`);
    let [questions, output] = [0, ""];
    child.stdin.on("error", (error) => {
      output += error.message;
    });
    child.stderr.on("data", (text) => {
      output += text;
    });
    createInterface({ input: child.stdout }).on("line", (line) => {
      if (!line.startsWith("{")) return;
      const { type, request, request_id } = JSON.parse(line);
      if (type === "result") child.stdin.end();
      if (type !== "control_request" || request.subtype !== "can_use_tool") return;
      questions++;
      const response = { behavior: "allow", updatedInput: request.input };
      send({ type: "control_response", response: { subtype: "success", request_id, response } });
    });
    send({ type: "user", uuid: PROMPT_ID, message: { role: "user", content: prompt } });
    return { pid: child.pid, ended: once(child, "exit").then(() => ({ questions, waitedMs: 0, output })) };
  };

/** The gate takes a key only after half a second without input. */
const READING_MS = 800;

/** Answers each of our gates in a pseudo-terminal, with `key` if that is on offer and otherwise with `y`. */
export const inTerminal =
  (key: "y" | "e"): Driver =>
  (argv, { cwd, env }) => {
    const terminal = new Terminal([...argv], { cwd, env: { ...env, TERM: "xterm-256color" }, columns: 120, rows: 40 });
    const limit = setTimeout(() => terminal.close(), LIMIT.timeout);
    let isRunning = true;
    terminal.exited.then(() => {
      isRunning = false;
      clearTimeout(limit);
    });
    const isAsking = (): boolean => isRunning && terminal.screen.includes("y approve");

    async function answer(): Promise<Ending> {
      let [questions, waitedMs] = [0, 0];
      while (isRunning) {
        await sleep(20);
        if (!isAsking()) continue;
        const opened = performance.now();
        await sleep(READING_MS);
        // A slow machine may still be showing the gate that has just been answered.
        if (!isAsking()) continue;
        terminal.type(terminal.screen.includes("e accept edits") ? key : "y");
        questions++;
        const answered = performance.now();
        waitedMs += answered - opened;
        while (isAsking() && performance.now() - answered < READING_MS) await sleep(20);
      }
      return { questions, waitedMs, output: terminal.screen };
    }
    return { pid: terminal.pty.pid, ended: answer() };
  };
