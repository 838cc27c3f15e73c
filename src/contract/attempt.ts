/** Returns what `action` returns, or undefined if it throws. Use it only where the cause of a failure does not matter. */
export function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/** Returns the value of JSON text, or undefined if the text is not JSON. */
export const tryParseJson = (text: string): unknown => attempt(() => JSON.parse(text));
