import { closeSync, openSync, readSync } from "node:fs";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import * as z from "zod";
import { failure, success } from "../../../src/contract/call.ts";
import type { LineRange } from "../../../src/contract/file-access.ts";
import { file } from "../../../src/contract/footprint.ts";
import { RESULT_LIMIT, type ToolOutput } from "../../../src/contract/tool.ts";
import { statFile } from "../../../src/workspace/files.ts";
import { type Codec, codecFor, withoutBom } from "../../../src/workspace/text.ts";
import { builtInTool } from "../../common/built-in-tool.ts";
import { looksLikeImage, readImage } from "../../common/image.ts";
import { encoding, path } from "./inputs.ts";
import { noSuchFile } from "./missing-file.ts";

export const readFile = builtInTool({
  name: "read_file",
  description:
    "Returns a text file's contents, or shows a PNG, JPEG, GIF or WebP image. Use it to look at files whose paths you know. Do not use it to find files or text, which search_files does. A long file comes in pages: offset and limit choose the lines.",
  input: {
    path,
    offset: z.int().min(0).optional().describe("First line, counted from 1"),
    limit: z.int().min(1).optional().describe("Most lines to return"),
    encoding,
  },
  touches: "reads file:{path}",
  observesOnly: true,
  readsFiles: true,
  readsSavedOutput: true,
  declare: ({ path, offset }) => ({ summary: offset ? `${path}:${offset}` : path, footprint: { reads: [file(path)] } }),
  async run({ path, offset, limit = Infinity, encoding }, { resolve, beginRead, signal }) {
    const real = resolve(path);
    const noteRead = beginRead(path);
    const stats = statFile(real, path);
    if (!stats) {
      noteRead();
      throw noSuchFile(path, real);
    }
    const codec = await codecFor(path, encoding);
    // Reading a small file takes less time than handing the job to another thread.
    const descriptor = openSync(real, "r");
    try {
      const first = readPiece(descriptor);
      const { output, lines }: Page = looksLikeImage(first)
        ? { output: await readImage(real, path, stats.size) }
        : await readPage(descriptor, first, codec, { first: offset || 1, limit }, signal);
      noteRead(lines);
      return output;
    } finally {
      closeSync(descriptor);
    }
  },
});

const scratch = Buffer.allocUnsafe(128 * 1024);
const readPiece = (descriptor: number): Buffer => scratch.subarray(0, readSync(descriptor, scratch));

interface Page {
  readonly output: ToolOutput;
  /** The lines that it shows. The default is the whole file. */
  readonly lines?: LineRange;
}

/** Holds no more than a page in memory, however large the file and its lines. */
async function readPage(
  descriptor: number,
  firstPiece: Buffer,
  codec: Codec,
  { first, limit }: { first: number; limit: number },
  signal: AbortSignal,
): Promise<Page> {
  const decode = codec.decoder();
  let line = 1;
  let text = "";
  for (let piece = firstPiece, count = 0; ; piece = readPiece(descriptor), count++) {
    const decoded = decode(piece, piece.length === 0);
    const skipped = skipLines(decoded, first - line);
    line += skipped.lines;
    if (line === first) text += count === 0 && first === 1 ? withoutBom(decoded) : decoded.slice(skipped.end);
    if (piece.length === 0 || text.length > RESULT_LIMIT) break;
    if (count > 0) await yieldToEventLoop(undefined, { signal });
  }
  if (text === "" && first > 1)
    return { output: failure(`The file ends before line ${first}. Use a smaller offset.`), lines: [first, null] };
  if (text.trim() === "" && text.length <= RESULT_LIMIT)
    return {
      output: success(text ? `(only whitespace: ${JSON.stringify(text)})` : "(empty file)"),
      lines: [first, null],
    };

  const asked = skipLines(text, limit);
  const wanted = asked.lines === limit ? text.slice(0, asked.end) : text;
  const more = (from: number): string => `[The file goes on: use offset ${from}.]`;
  const keptIn = (most: number): string => startOf(wanted, most - more(first).length - 6);
  const shorten = (most: number): string => {
    const kept = keptIn(most);
    const whole = kept.slice(0, kept.lastIndexOf("\n") + 1);
    if (whole) return whole + more(first + skipLines(whole, Infinity).lines);
    if (most < RESULT_LIMIT) return `${kept}\n[Cut to fit the batch: read it alone.]`;
    return `${startOf(kept, kept.length - 200)}\n[Line ${first} is longer than this. Use offset ${first + 1} for the next one, or shell (cut -c) for the rest of it.]`;
  };
  const goesOn = wanted.length < text.length;
  const page = goesOn ? wanted + more(first + limit) : wanted;
  const isCut = page.length > RESULT_LIMIT;
  const count = isCut ? Math.max(1, skipLines(keptIn(RESULT_LIMIT), Infinity).lines) : limit;
  return { output: { ...success(page), shorten }, lines: [first, isCut || goesOn ? first + count - 1 : null] };
}

/** The first `length` code units of a text, or one fewer where the cut would fall inside a character. */
const startOf = (text: string, length: number): string =>
  text.slice(0, Math.max(0, length)).replace(/[\ud800-\udbff]$/, "");

/** Passes up to `count` line ends. */
function skipLines(text: string, count: number): { lines: number; end: number } {
  let lines = 0;
  let end = 0;
  for (let found = text.indexOf("\n"); lines < count && found >= 0; found = text.indexOf("\n", end)) {
    lines++;
    end = found + 1;
  }
  return { lines, end };
}
