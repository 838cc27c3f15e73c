import { fstatSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Warn } from "../../contract/event.ts";
import { MAX_BYTES_PER_TOKEN } from "../../contract/model.ts";
import { readText } from "../../workspace/input.ts";

const PATIENCE_MS = 1500;
/** No request holds more than 32 MB. */
const MAX_BYTES = 30_000_000;

/** Whether anything was piped or redirected in. A terminal and /dev/null are both devices. */
export function hasPipedInput(): boolean {
  return !fstatSync(0).isCharacterDevice();
}

/** All of stdin, never cut. What cannot fit the context is refused as soon as that is clear. */
export function readStdin(contextWindow: number, encoding: string | undefined, warn: Warn): Promise<string> {
  const maxBytes = Math.min(MAX_BYTES, contextWindow * MAX_BYTES_PER_TOKEN);
  const tooLarge = `it has more than ${maxBytes / 1e6} MB, which cannot fit the model's context. Save it to a file and name that in the prompt, or use map`;
  const advice = "If it is text, name its encoding, as in --encoding cp949, latin1 or utf-16le.";
  const waiting = "Waiting for stdin to end. If nothing is meant to come from it, pass --no-stdin.";
  const timer = setTimeout(warn, PATIENCE_MS, waiting);
  return readText("-", { encoding, maxBytes, tooLarge, advice }).finally(() => clearTimeout(timer));
}

/** Asks a yes-or-no question on the terminal. Anything but a yes is a no. */
export function agrees(question: string): Promise<boolean> {
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise((resolve) => {
    lines.on("close", () => resolve(false));
    // ㅛ is what the y key types in Korean input mode.
    lines.question(question, (answer) => {
      resolve(/^(y|yes|ㅛ|네|예)$/i.test(answer.trim()));
      lines.close();
    });
  });
}
