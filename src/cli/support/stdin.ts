import { fstatSync } from "node:fs";
import { messageOf, UsageError } from "../../contract/errors.ts";
import { MAX_BYTES_PER_TOKEN } from "../../contract/model.ts";
import { decodeInput, readBytes } from "../../workspace/input.ts";
import { codecFor } from "../../workspace/text.ts";

const PATIENCE_MS = 1500;
/** No request holds more than 32 MB. */
const MAX_BYTES = 30_000_000;

/** Whether anything was piped or redirected in. A terminal and /dev/null are both devices. */
export function hasPipedInput(): boolean {
  return !fstatSync(0).isCharacterDevice();
}

/** All of stdin, never cut. What cannot fit the context is refused as soon as that is clear. */
export async function readStdin(
  contextWindow: number,
  encoding: string | undefined,
  tell: (text: string) => void,
): Promise<string> {
  const most = Math.min(MAX_BYTES, contextWindow * MAX_BYTES_PER_TOKEN);
  const codec = await codecFor("stdin", encoding).catch((error) => {
    throw new UsageError(messageOf(error));
  });
  const timer = setTimeout(
    tell,
    PATIENCE_MS,
    "Waiting for stdin to end. If nothing is meant to come from it, pass --no-stdin.",
  );
  const tooLarge = `it has more than ${most / 1e6} MB, which cannot fit the model's context. Save it to a file and name that in the prompt, or use map`;
  const bytes = await readBytes("-", most, tooLarge);
  clearTimeout(timer);
  return decodeInput(codec, bytes, "If it is text, name its encoding, as in --encoding cp949, latin1 or utf-16le.");
}
