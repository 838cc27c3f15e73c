import { closeSync, openSync, readSync } from "node:fs";

const CHUNK = 2 ** 16;

/** A file's bytes, without holding all of them at once. */
export function* chunksOf(path: string): Generator<Buffer> {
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

/** Each line with its line feed, so that a torn last line can be told from a whole one. */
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
