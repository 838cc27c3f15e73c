import { closeSync, openSync, readSync } from "node:fs";

const CHUNK = 2 ** 16;

/** Yields a file's bytes in chunks, so that the whole file is never in memory. */
export function* chunksOf(path: string | Buffer): Generator<Buffer> {
  const descriptor = openSync(path, "r");
  try {
    while (true) {
      const chunk = Buffer.allocUnsafe(CHUNK);
      const length = readSync(descriptor, chunk);
      if (length === 0) return;
      yield chunk.subarray(0, length);
    }
  } finally {
    closeSync(descriptor);
  }
}

/** Yields each line with its line feed, so that a last line that a crash cut short can be recognised. */
export function* linesOf(path: string): Generator<Buffer> {
  const pieces: Buffer[] = [];
  for (const chunk of chunksOf(path)) {
    let start = 0;
    for (let end = chunk.indexOf(0x0a); end >= 0; end = chunk.indexOf(0x0a, start)) {
      const last = chunk.subarray(start, end + 1);
      yield pieces.length === 0 ? last : Buffer.concat([...pieces.splice(0), last]);
      start = end + 1;
    }
    if (start < chunk.length) pieces.push(chunk.subarray(start));
  }
  if (pieces.length > 0) yield Buffer.concat(pieces);
}
