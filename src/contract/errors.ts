/** A fault in what the user gave us: a flag, a config, a file, a missing key. Its message is all that they need. */
export class UsageError extends Error {}

/** The request is too large for the model. A shorter history cures it. */
export class TooLongError extends Error {}

/**
 * A model port throws this when it will not answer a request now, for example because the request goes into a Message
 * Batch. The turn ends just ahead of that request, and can be continued from there.
 */
export class SuspendedError extends Error {}

/** Says how the user spells an option, so that a message can name it: `maxTurns` in code, `--max-turns` in a shell. */
export type NameOption = (option: string) => string;

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `ENOENT`-like code of a system error. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
