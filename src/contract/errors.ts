/** A fault in what the user gave us: a flag, a config, a file, a missing key. Its message is all that they need. */
export class UsageError extends Error {}

/** The request is too large for the model. A shorter history cures it. */
export class TooLongError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `ENOENT`-like code of a system error. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}
