import { closeSync } from "node:fs";
import { messageOf } from "../../src/contract/errors.ts";
import type { Output, ToolContext } from "../../src/contract/tool.ts";
import { deadline } from "../deadline.ts";
import { Capture } from "./capture.ts";
import { childEnvironment } from "./environment.ts";
import { adoptGroup, endGroup, signalGroup } from "./groups.ts";
import { openInput, openPipe, stockUp } from "./pipes.ts";
import { whyNotStarted } from "./start-failure.ts";

export interface Program {
  readonly file: string;
  readonly args: readonly string[];
  readonly timeoutS: number;
  /** Without it, stdin is closed. */
  readonly input?: string;
  /** Added to the usual environment. */
  readonly env?: Readonly<Record<string, string>>;
  /** Exit codes besides 0 that count as success. */
  readonly alsoSucceeds?: readonly number[];
}

/** Does the slow part of a first run ahead of time, while the reply that asks for it is still streaming. */
export async function warmUp(): Promise<void> {
  await import("execa");
  stockUp();
}

/** Runs a program in the workspace, in a process group of its own with no terminal. It does not wait for background children. */
export async function runProgram(program: Program, context: ToolContext): Promise<Output> {
  const { execa } = await import("execa");
  const { root, signal } = context;
  signal.throwIfAborted();
  const capture = new Capture(context);
  const input = program.input === undefined ? undefined : openInput(program.input);
  const pipe = openPipe((bytes) => capture.add(bytes));
  const start = () =>
    execa(program.file, program.args, {
      cwd: root,
      env: { ...childEnvironment(), PWD: root, ...program.env },
      extendEnv: false,
      detached: true,
      reject: false,
      buffer: false,
      // execa takes any descriptor, though its types know only the first few.
      stdio: [(input ?? "ignore") as 0, pipe.childEnd as 1, pipe.childEnd as 2],
    });
  let child: ReturnType<typeof start>;
  try {
    child = start();
  } finally {
    pipe.handedOver();
    if (input !== undefined) closeSync(input);
  }

  const { pid } = child;
  let stopped: string | undefined;
  const stop = (why: string): void => {
    stopped ??= why;
    if (pid) endGroup(pid);
  };
  const onAbort = (): void => stop("Interrupted while it ran. It may have done part of its work.");
  const cancelDeadline = deadline(program.timeoutS * 1000, () =>
    stop(`Timed out after ${program.timeoutS} s, and was killed. Raise timeout_s if it needs longer.`),
  );
  signal.addEventListener("abort", onAbort);
  if (pid) adoptGroup(pid);

  const result = await child;
  cancelDeadline();
  signal.removeEventListener("abort", onAbort);
  // Its children must not go on changing things behind the calls that waited for it.
  if (pid && stopped) signalGroup(pid, "SIGKILL");
  pipe.drain();

  if (!pid) {
    const why = whyNotStarted(result, program.file, root);
    throw new Error(`${program.file} could not be started: ${why ?? messageOf(result.cause)}.`);
  }
  const { exitCode = -1 } = result;
  const note =
    stopped ?? (result.signal ? `Killed by ${result.signal}.` : exitCode === 0 ? undefined : `Exit code ${exitCode}.`);
  const isError = stopped !== undefined || (exitCode !== 0 && !program.alsoSucceeds?.includes(exitCode));
  return { ...capture.finish(note), isError };
}
