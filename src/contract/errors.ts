/** A fault in what the user gave us: a flag, a config, a file, a missing key. Its message is all that they need. */
export class UsageError extends Error {}

/** The request is too large for the model. A shorter history cures it. */
export class TooLongError extends Error {}

/** The server answered a request with an error. The message names the request's id, if the server gave one. */
export class RequestError extends Error {
  /** The message without the id, so that requests that failed in the same way can be counted together. */
  readonly withoutRequestId: string;
  /** Set if blocks of the history are, or may be, the cause. */
  readonly refused: RefusedBlocks | undefined;

  constructor(message: string, withoutRequestId = message, refused?: RefusedBlocks) {
    super(message);
    this.withoutRequestId = withoutRequestId;
    this.refused = refused;
  }
}

/** What a server has said about the blocks that it cannot use. */
export interface RefusedBlocks {
  /** `media` is an image or a PDF. With `other` only the position is known, and with `unknown` nothing is. */
  readonly kind: "image" | "document" | "media" | "thinking" | "other" | "unknown";
  readonly positions: readonly BlockPosition[];
  readonly reason: string;
}

/** The indexes of a message, of one of its blocks, and of a part of that block's content. */
export interface BlockPosition {
  readonly message: number;
  readonly block?: number;
  readonly part?: number;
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

/** Returns a system error's reason without its call and path, because the path is often that of a temporary copy. */
export const reasonOf = (error: unknown): string =>
  codeOf(error) ? (messageOf(error).split(", ")[0] ?? "") : messageOf(error);

/** Returns what `action` returns, or undefined if it throws. Use it only where the cause of a failure does not matter. */
export function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/** Whether `action` ends without throwing. */
export function succeeds(action: () => void): boolean {
  try {
    action();
    return true;
  } catch {
    return false;
  }
}

/** Returns the value of JSON text, or undefined if the text is not JSON. */
export const tryParseJson = (text: string): unknown => attempt(() => JSON.parse(text));
