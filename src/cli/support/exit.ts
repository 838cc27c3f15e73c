import { isatty } from "node:tty";
import { codeOf, messageOf, UsageError } from "../../contract/errors.ts";
import { visible } from "../../terminal/text/visible.ts";

export const EXIT = { ok: 0, failure: 1, usage: 2, denied: 3, unfinished: 4, fault: 5, interrupted: 130 } as const;

const SIGNAL_CODES = { SIGHUP: 129, SIGINT: 130, SIGQUIT: 131, SIGTERM: 143 } as const;
const CLOSED_PIPE = 141;
/** How long the work has to wind up, once it has been told to stop for good. */
const LAST_WAIT_MS = 3000;

let onInterrupt: (() => void) | undefined;
let signalCode: number | undefined;

/** Says why on stderr, and sets the exit code. */
export function complain(message: string, code: number): void {
  // A reader that has left wants to hear no more.
  if (signalCode !== CLOSED_PIPE) process.stderr.write(`parallel-agent: ${visible(message)}\n`);
  process.exitCode = code;
}

export function fail(error: unknown): void {
  complain(messageOf(error), error instanceof UsageError ? EXIT.usage : EXIT.failure);
  if (process.env.PARALLEL_AGENT_DEBUG) console.error(error);
}

/**
 * While a handler is set, a signal interrupts the work, which then winds up and returns. SIGINT calls it once each
 * time; the others, and a closed stdout, twice. Without one, a signal exits at once.
 */
export function handleInterrupts(handler: (() => void) | undefined): void {
  onInterrupt = handler;
}

/** Every way out goes through `process.exit`, whose hooks end children, release locks and restore the terminal. */
export function guardProcess(): void {
  const stop = (code: number): void => {
    const isFinal = code !== SIGNAL_CODES.SIGINT || signalCode !== undefined;
    signalCode ??= code;
    if (!onInterrupt) process.exit(signalCode);
    onInterrupt();
    if (!isFinal) return;
    onInterrupt?.();
    setTimeout(() => process.exit(signalCode), LAST_WAIT_MS);
  };
  // Node forgets at its start that `nohup` told it to ignore a hang-up. But `nohup` also leaves it no terminal to lose.
  const outlivesHangUp = ![0, 1, 2].some(isatty);
  for (const [signal, code] of Object.entries(SIGNAL_CODES))
    process.on(signal, () => (signal === "SIGHUP" && outlivesHangUp) || stop(code));
  process.stdout.on("error", (error) => {
    if (codeOf(error) !== "EPIPE") complain(`Cannot write the output: ${error.message}`, EXIT.failure);
    // A reader that has seen enough is no failure, unless it leaves work undone.
    if (onInterrupt) stop(codeOf(error) === "EPIPE" ? CLOSED_PIPE : EXIT.failure);
  });
  process.stderr.on("error", () => {});
  process.on("uncaughtException", (error) => {
    // Last of the exit hooks, so that the terminal is back to normal first.
    process.on("exit", () => fail(error));
    process.exit(EXIT.failure);
  });
}

/** Waits for slow readers, but not for sockets and timers that libraries have left open. */
export async function exit(): Promise<never> {
  const flushed = (stream: NodeJS.WriteStream): Promise<unknown> => new Promise((resolve) => stream.write("", resolve));
  await Promise.all([process.stdout, process.stderr].filter((stream) => stream.writableLength > 0).map(flushed));
  // A write that failed says so on the next tick.
  await new Promise(setImmediate);
  process.exit(signalCode ?? process.exitCode);
}
