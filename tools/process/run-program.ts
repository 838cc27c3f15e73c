import { closeSync } from "node:fs";
import { messageOf } from "../../src/contract/errors.ts";
import type { ToolContext, ToolOutput } from "../../src/contract/tool.ts";
import { openUnlinked } from "../../src/workspace/replace-file.ts";
import { within } from "../common/deadline.ts";
import { childEnvironment } from "./environment.ts";
import { whyNotStarted } from "./find-program.ts";
import { adoptGroup, endGroup, signalGroup } from "./groups.ts";
import { OutputCapture } from "./output-capture.ts";
import { credentialFilter } from "./own-credentials.ts";
import { openPipe, prepareSparePipes } from "./pipes.ts";

const DETACHED = { detached: true, extendEnv: false, reject: false, buffer: false } as const;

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

export interface StartOptions extends Omit<RunOptions, "timeoutS"> {
  readonly root: string;
  /** What the program leaves running ends when this agent closes. */
  readonly agent?: object;
  /** Receives stdout and stderr together. The buffer is reused, so this must copy what it keeps. */
  readonly onOutput: (bytes: Buffer) => void;
  /** If this is set, it receives stderr, and `onOutput` only stdout. Their lines may then arrive out of order. */
  readonly onStderr?: (bytes: Buffer) => void;
  /** Leaves stdin open and empty. Many watchers and dev servers exit as soon as their stdin ends. */
  readonly keepsStdinOpen?: boolean;
}

export interface StartedProgram {
  readonly pid: number;
  /** Resolves once the program has exited and its output has been delivered. Background children are not awaited. */
  readonly ended: Promise<ProgramEnding>;
  /** Ends the program's process group. `why` becomes the ending's note. */
  stop(why: string): void;
}

export interface ProgramExit extends ProgramEnding {
  readonly capture: OutputCapture;
}

export interface ProgramEnding {
  readonly signal?: string;
  /** Absent if the program was stopped or killed. */
  readonly code?: number;
  /** A sentence on how the program ended. It is absent after exit code 0. */
  readonly note?: string;
}

export type RunContext = Pick<ToolContext, "root" | "signal" | "outputPath" | "progress" | "agent" | "wantsValue">;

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

/** Runs a program until it exits, its time is up or the call is interrupted. */
export async function runProgram(program: Program, options: RunOptions, context: RunContext): Promise<ProgramExit> {
  const { root, agent, signal } = context;
  await import("execa");
  signal.throwIfAborted();
  const capture = new OutputCapture(context);
  const onOutput = (bytes: Buffer): void => capture.add(bytes);
  const onStderr = context.wantsValue ? (bytes: Buffer) => capture.add(bytes, "stderr") : undefined;
  const started = await startProgram(program, { ...options, root, agent, onOutput, onStderr });
  const timeoutNote = `Timed out after ${options.timeoutS} s, and was killed. Raise timeout_s if it needs longer.`;
  return { capture, ...(await endingOf(started, options.timeoutS, signal, timeoutNote)) };
}

/** Waits for a program, and stops it when its time is up or the signal aborts. */
export async function endingOf(
  { ended, stop }: StartedProgram,
  timeoutS: number,
  signal: AbortSignal,
  timeoutNote: string,
): Promise<ProgramEnding> {
  const ending = await within(timeoutS * 1000, ended, signal);
  if (!ending) stop(signal.aborted ? "Interrupted while it ran. It may have done part of its work." : timeoutNote);
  return ended;
}

/** Starts a program in the workspace, in its own process group and with no terminal. It throws if that fails. */
export async function startProgram({ file, args, env }: Program, options: StartOptions): Promise<StartedProgram> {
  const { execa } = await import("execa");
  const { root, onReport, keepsStdinOpen } = options;
  // Stdin is a file, because `cat /dev/stdin` would fail on a socket, and block on a FIFO.
  const input = options.input === undefined ? undefined : openUnlinked(options.input);
  const filters = [options.onOutput, options.onStderr].flatMap((take) => (take ? credentialFilter(env, take) : []));
  const outputs = filters.map(({ add }) => openPipe(add));
  const reports = onReport ? [openPipe((bytes) => onReport(bytes.toString()))] : [];
  // Where stdout and stderr share one pipe, their lines stay in order.
  const ends = [outputs.at(0), outputs.at(-1), ...reports].map((pipe) => pipe?.childEnd);
  // execa takes any descriptor, though its types know only the first few.
  const stdio = [input ?? (keepsStdinOpen ? "pipe" : "ignore"), ...ends] as [0, 1, 2];
  const start = () => execa(file, args, { cwd: root, env, stdio, ...DETACHED });
  let child: ReturnType<typeof start>;
  try {
    child = start();
  } finally {
    for (const descriptor of new Set([input, ...ends])) if (descriptor !== undefined) closeSync(descriptor);
  }
  const { pid } = child;
  if (!pid) {
    const result = await child;
    throw new Error(`${file} could not be started: ${whyNotStarted(result, file, root) ?? messageOf(result.cause)}.`);
  }

  adoptGroup(pid, options.agent);
  let stopped: string | undefined;
  const ended = child.then(({ signal, exitCode: code }): ProgramEnding => {
    // The children of a stopped program must not go on changing files while later calls run.
    if (stopped) signalGroup(pid, "SIGKILL");
    for (const pipe of [...outputs, ...reports]) pipe.drain();
    for (const filter of filters) filter.flush();
    if (stopped || signal) return { signal, note: stopped ?? `Killed by ${signal}.` };
    return { code, note: code === 0 ? undefined : `Exit code ${code}.` };
  });
  const stop = (why: string): void => {
    stopped ??= why;
    endGroup(pid);
  };
  return { pid, ended, stop };
}
