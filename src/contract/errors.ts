/** A fault in what the user gave us: a flag, a config, a file, a missing key. Its message is all that they need. */
export class UsageError extends Error {}

/** The request is too large for the model. A shorter history cures it. */
export class TooLongError extends Error {}

/** The API cannot use one of the request's images or PDFs. A summary holds none, so it is a cure here too. */
export class RefusedMediaError extends TooLongError {
  /** The indexes of the message and the block that hold it, if the API named them. */
  readonly at: { readonly message: number; readonly block: number } | undefined;

  constructor(reason: string) {
    super(reason);
    const [, message, block] = /messages\.(\d+)\.content\.(\d+)/.exec(reason) ?? [];
    this.at = message && block ? { message: Number(message), block: Number(block) } : undefined;
  }
}

/**
 * A model port throws this when it will not answer a request now, for example because the request goes into a Message
 * Batch. The turn ends just ahead of that request, and can be continued from there.
 */
export class SuspendedError extends Error {}

/** Says how the user spells an option, so that a message can name it: `maxTurns` in code, `--max-turns` in a shell. */
export type NameOption = (option: string) => string;

/** An AggregateError often has no message of its own, as when a host refuses a connection at each of its addresses. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const reasons = error instanceof AggregateError ? [...new Set(error.errors.map(messageOf))] : [];
  return [error.message, reasons.join("; ")].filter(Boolean).join(": ");
}

/** The `ENOENT`-like code of a system error. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
