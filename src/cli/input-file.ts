import { createReadStream } from "node:fs";
import { codeOf, messageOf, UsageError } from "../contract/errors.ts";
import { codecFor, decodeWhole, withoutBom } from "../workspace/text.ts";

const REASONS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission is denied",
};

export const inputName = (path: string): string => (path === "-" ? "stdin" : path);

/** The whole of a UTF-8 file, or of stdin for `-`. It reads in pieces, so that a pipe too is held to the limit. */
export async function readInput(path: string, mostMegabytes: number): Promise<string> {
  const name = inputName(path);
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > mostMegabytes * 1e6) throw new Error(`it is past the limit of ${mostMegabytes} MB`);
    }
  } catch (error) {
    throw new UsageError(`Cannot read ${name}: ${REASONS[codeOf(error) ?? ""] ?? messageOf(error)}.`);
  }
  try {
    return withoutBom(decodeWhole(await codecFor(name), Buffer.concat(chunks)));
  } catch {
    throw new UsageError(`${name} is not UTF-8 text. Save it as UTF-8; Windows tools often write UTF-16 or CP949.`);
  }
}
