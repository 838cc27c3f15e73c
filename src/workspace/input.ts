import { createReadStream, statSync } from "node:fs";
import { codeOf, messageOf, UsageError } from "../contract/errors.ts";
import { type Codec, codecFor, decodeWhole, EncodingError, withoutBom } from "./text.ts";

const REASONS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission is denied",
};

export const inputName = (path: string): string => (path === "-" ? "stdin" : path);

/** Reads a whole UTF-8 file, or stdin for `-`. */
export async function readInput(path: string, maxMegabytes: number): Promise<string> {
  const name = inputName(path);
  const bytes = await readBytes(path, maxMegabytes * 1e6, `it is past the limit of ${maxMegabytes} MB`);
  return decodeInput(await codecFor(name), bytes, "Save it as UTF-8; Windows tools often write UTF-16 or CP949.");
}

/** The text of a file that the user handed over, without its BOM. `advice` says what to do about a wrong encoding. */
export function decodeInput(codec: Codec, bytes: Buffer, advice: string): string {
  try {
    return withoutBom(decodeWhole(codec, bytes));
  } catch (error) {
    throw new UsageError(error instanceof EncodingError ? `${error.fault} ${advice}` : messageOf(error));
  }
}

/** Reads in chunks, so that the limit also holds for a pipe. `tooLarge` is the reason that the error gives. */
export async function readBytes(path: string, maxBytes: number, tooLarge: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    if (path !== "-" && statSync(path).size > maxBytes) throw new Error(tooLarge);
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > maxBytes) throw new Error(tooLarge);
    }
  } catch (error) {
    throw new UsageError(`Cannot read ${inputName(path)}: ${REASONS[codeOf(error) ?? ""] ?? messageOf(error)}.`);
  }
  return Buffer.concat(chunks);
}
