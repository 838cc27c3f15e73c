import { createReadStream, statSync } from "node:fs";
import { codeOf, messageOf, UsageError } from "../contract/errors.ts";
import { type Codec, codecFor, decodeWhole, EncodingError, withoutBom } from "./text.ts";

const REASONS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission is denied",
};

export const inputName = (path: string): string => (path === "-" ? "stdin" : path);

/** The whole of a UTF-8 file, or of stdin for `-`. */
export async function readInput(path: string, mostMegabytes: number): Promise<string> {
  const name = inputName(path);
  const bytes = await readBytes(path, mostMegabytes * 1e6, `it is past the limit of ${mostMegabytes} MB`);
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

/** It reads in pieces, so that a pipe too is held to the limit. `tooLarge` follows "Cannot read it: ". */
export async function readBytes(path: string, most: number, tooLarge: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    if (path !== "-" && statSync(path).size > most) throw new Error(tooLarge);
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > most) throw new Error(tooLarge);
    }
  } catch (error) {
    throw new UsageError(`Cannot read ${inputName(path)}: ${REASONS[codeOf(error) ?? ""] ?? messageOf(error)}.`);
  }
  return Buffer.concat(chunks);
}
