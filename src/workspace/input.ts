import { createReadStream, statSync } from "node:fs";
import { codeOf, messageOf, UsageError } from "../contract/errors.ts";
import { codecFor, decodeWhole, EncodingError, withoutBom } from "./text.ts";

const REASONS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission is denied",
};

export const inputName = (path: string): string => (path === "-" ? "stdin" : path);

export interface InputOptions {
  readonly encoding?: string;
  readonly maxBytes: number;
  /** The reason that the error gives if the input is past `maxBytes`. */
  readonly tooLarge: string;
  /** What the error tells the user to do if the input is in another encoding. */
  readonly advice: string;
}

/** Reads a whole UTF-8 file, or stdin for `-`. */
export function readInput(path: string, maxMegabytes: number): Promise<string> {
  const advice = "Save it as UTF-8; Windows tools often write UTF-16 or CP949.";
  return readText(path, {
    maxBytes: maxMegabytes * 1e6,
    tooLarge: `it is past the limit of ${maxMegabytes} MB`,
    advice,
  });
}

/** Reads a file that the user handed over, or stdin for `-`, without its BOM. Every failure is a usage error. */
export async function readText(path: string, { encoding, maxBytes, tooLarge, advice }: InputOptions): Promise<string> {
  try {
    const codec = await codecFor(inputName(path), encoding);
    return withoutBom(decodeWhole(codec, await readBytes(path, maxBytes, tooLarge)));
  } catch (error) {
    throw new UsageError(error instanceof EncodingError ? `${error.fault} ${advice}` : messageOf(error));
  }
}

/** Reads in chunks, so that the limit also holds for a pipe. */
async function readBytes(path: string, maxBytes: number, tooLarge: string): Promise<Buffer> {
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
