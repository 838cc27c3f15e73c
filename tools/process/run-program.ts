import { closeSync } from "node:fs";
import { messageOf } from "../../src/contract/errors.ts";
import type { ToolContext, ToolOutput } from "../../src/contract/tool.ts";
import { deadline } from "../common/deadline.ts";
import { childEnvironment } from "./environment.ts";
import { adoptGroup, endGroup, signalGroup } from "./groups.ts";
import { OutputCapture } from "./output-capture.ts";
import { openInput, openPipe, prepareSparePipes } from "./pipes.ts";
import { whyNotStarted } from "./start-failure.ts";

export interface Program {
  readonly file: string;
  readonly args: readonly string[];
  /** The whole environment. Nothing is inherited. */
  readonly env: Readonly<Record<string, string>>;
}

export interface RunOptions {
  readonly timeoutS: number;
  /** The text for stdin. By default stdin is closed. */
  readonly input?: string;
  /** If this is set, the program gets a pipe on descriptor 3, and this function receives what is written there. */
  readonly onReport?: (text: string) => void;
}

export interface ProgramExit {
  readonly capture: OutputCapture;
  /** Absent if the program was stopped or killed. */
  readonly code?: number;
  /** A sentence on how the program ended. It is absent after exit code 0. */
  readonly note?: string;
}

export type RunContext = Pick<ToolContext, "root" | "signal" | "outputPath" | "progress">;

/** Does the slow part of a first run ahead of time, while the reply that asks for it is still streaming. */
export async function warmUp(): Promise<void> {
  await import("execa");
  prepareSparePipes();
}

/** A program with the usual environment, to which `env` is added. */
export function programWith(file: string, args: readonly string[], root: string, env: Program["env"] = {}): Program {
  return { file, args, env: { ...childEnvironment(), PWD: root, ...env } };
}

/** The result of a program that fails exactly when its exit code is not 0. */
export function outputOf({ capture, code, note }: ProgramExit): ToolOutput {
  return { ...capture.finish(note ? [note] : []), isError: code !== 0 };
}

/**
 * Runs a program in the workspace, in its own process group and with no terminal. Background children are not awaited.
 */
export async function runProgram(program: Program, options: RunOptions, context: RunContext): Promise<ProgramExit> {
  const { execa } = await import("execa");
  const { root, signal } = context;
  const { timeoutS, onReport } = options;
  signal.throwIfAborted();
  const capture = new OutputCapture(context);
  const input = options.input === undefined ? undefined : openInput(options.input);
  const output = openPipe((bytes) => capture.add(bytes));
  const reports = onReport ? [openPipe((bytes) => onReport(bytes.toString()))] : [];
  const start = () =>
    execa(program.file, program.args, {
      cwd: root,
      env: program.env,
      extendEnv: false,
      detached: true,
      reject: false,
      buffer: false,
      // execa takes any descriptor, though its types know only the first few.
      stdio: [
        (input ?? "ignore") as 0,
        output.childEnd as 1,
        output.childEnd as 2,
        ...reports.map(({ childEnd }) => childEnd as 3),
      ],
    });
  let child: ReturnType<typeof start>;
  try {
    child = start();
  } finally {
    for (const pipe of [output, ...reports]) pipe.handedOver();
    if (input !== undefined) closeSync(input);
  }

  const { pid } = child;
  let stopped: string | undefined;
  const stop = (why: string): void => {
    stopped ??= why;
    if (pid) endGroup(pid);
  };
  const onAbort = (): void => stop("Interrupted while it ran. It may have done part of its work.");
  const cancelDeadline = deadline(timeoutS * 1000, () =>
    stop(`Timed out after ${timeoutS} s, and was killed. Raise timeout_s if it needs longer.`),
  );
  signal.addEventListener("abort", onAbort);
  if (pid) adoptGroup(pid);

  const result = await child;
  cancelDeadline();
  signal.removeEventListener("abort", onAbort);
  // The children of a stopped program must not go on changing files while later calls run.
  if (pid && stopped) signalGroup(pid, "SIGKILL");
  for (const pipe of [output, ...reports]) pipe.drain();

  if (!pid) {
    const why = whyNotStarted(result, program.file, root);
    throw new Error(`${program.file} could not be started: ${why ?? messageOf(result.cause)}.`);
  }
  if (stopped || result.signal) return { capture, note: stopped ?? `Killed by ${result.signal}.` };
  const code = result.exitCode;
  return { capture, code, note: code === 0 ? undefined : `Exit code ${code}.` };
}
