import { closeSync, openSync, readSync } from "node:fs";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import * as z from "zod";
import { failure, success } from "../../../src/contract/call.ts";
import type { LineRange } from "../../../src/contract/changes.ts";
import { file } from "../../../src/contract/footprint.ts";
import { VALUE_LIMIT } from "../../../src/contract/program.ts";
import { RESULT_LIMIT, type Tool, type ToolOutput } from "../../../src/contract/tool.ts";
import { statFile } from "../../../src/workspace/files.ts";
import { type Codec, codecFor, withoutBom } from "../../../src/workspace/text.ts";
import { builtInTool } from "../../common/built-in-tool.ts";
import { looksLikeImage, readImage } from "../../common/image.ts";
import { encoding, noSuchFile, path } from "./paths.ts";
import { looksLikePdf, readPdf } from "./read-pdf.ts";

/** A model gets `lineNumbers`. A script that calls the tool gets the text as it is. */
export function readFileTool({ lineNumbers = false }): Tool {
  return builtInTool({
    name: "read_file",
    description:
      "Returns a text file, each line after its number and a tab, or shows a PDF or a PNG, JPEG, GIF or WebP image. Use it to look at files whose paths you know. Do not use it to find files or text, which search_files does. A long file comes in parts: offset and limit choose the lines, or a PDF's pages.",
    input: {
      path,
      offset: z.int().min(0).optional().describe("First line, counted from 1"),
      limit: z.int().min(1).optional().describe("Most lines to return"),
      column: z.int().min(1).optional().describe("First character of a long line"),
      encoding,
    },
    touches: "reads file:{path}",
    observesOnly: true,
    readsFiles: true,
    readsSavedOutput: true,
    declare: ({ path, offset }) => ({
      summary: offset ? `${path}:${offset}` : path,
      footprint: { reads: [file(path)] },
    }),
    async run({ path, offset, limit = Infinity, column = 1, encoding }, { resolve, beginRead, signal, wantsValue }) {
      const real = resolve(path);
      const noteRead = beginRead(path);
      const stats = statFile(real, path);
      if (!stats) {
        noteRead();
        throw noSuchFile(path, real);
      }
      const codec = await codecFor(path, encoding);
      const range = { first: offset || 1, limit };
      // Reading a small file takes less time than handing the job to another thread.
      const descriptor = openSync(real, "r");
      try {
        const start = readPiece(descriptor);
        let page: Page;
        if (looksLikeImage(start)) page = { output: await readImage(real, path, stats.size) };
        else if (looksLikePdf(start, path))
          page = { output: await readPdf({ real, name: path, size: stats.size, ...range }, signal) };
        else page = await readPage(descriptor, start, codec, { ...range, column, lineNumbers, wantsValue }, signal);
        noteRead(page.lines);
        return page.output;
      } finally {
        closeSync(descriptor);
      }
    },
  });
}

const scratch = Buffer.allocUnsafe(128 * 1024);
/** Reads the next piece of a file. The next call overwrites the piece, because they share one buffer. */
const readPiece = (descriptor: number): Buffer => scratch.subarray(0, readSync(descriptor, scratch));

interface Page {
  readonly output: ToolOutput;
  /** The lines that it shows. The default is the whole file. */
  readonly lines?: LineRange;
}

interface PageRequest {
  readonly first: number;
  readonly limit: number;
  readonly column: number;
  readonly lineNumbers: boolean;
  /** A program gets exactly the text of the lines that it asked for, and always as text. */
  readonly wantsValue?: boolean;
}

/** Holds no more than a page in memory, however large the file and its lines. */
async function readPage(
  descriptor: number,
  firstPiece: Buffer,
  codec: Codec,
  { first, limit, column, lineNumbers, wantsValue }: PageRequest,
  signal: AbortSignal,
): Promise<Page> {
  const decode = codec.decoder();
  let line = 1;
  let text = "";
  let toSkip = column - 1;
  for (let piece = firstPiece, count = 0; ; piece = readPiece(descriptor), count++) {
    const decoded = decode(piece, piece.length === 0);
    const skipped = skipLines(decoded, first - line);
    line += skipped.lines;
    if (line === first) text += count === 0 && first === 1 ? withoutBom(decoded) : decoded.slice(skipped.end);
    if (toSkip > 0) {
      const cut = Math.min(toSkip, text.search(/\n|$/));
      text = text.slice(cut);
      toSkip -= cut;
    }
    if (piece.length === 0 || text.length > (wantsValue ? VALUE_LIMIT : RESULT_LIMIT)) break;
    if (count > 0) await yieldToEventLoop(undefined, { signal });
  }
  if (line === first && toSkip > 0)
    return {
      output: failure(`Line ${first} ends before column ${column}. Use a smaller column.`),
      lines: [first, first],
    };
  if (text === "" && first > 1)
    return { output: failure(`The file ends before line ${first}. Use a smaller offset.`), lines: [first, null] };
  const asked = skipLines(text, limit);
  const plain = asked.lines === limit ? text.slice(0, asked.end) : text;
  if (wantsValue) return { output: { ...success(plain), value: { text: plain } } };
  if (text.trim() === "" && text.length <= RESULT_LIMIT)
    return {
      output: success(text ? `(only whitespace: ${JSON.stringify(text)})` : "(empty file)"),
      lines: [first, null],
    };

  const wanted = lineNumbers ? withLineNumbers(plain, first) : plain;
  const more = (from: number): string => `[The file goes on: use offset ${from}.]`;
  const keptIn = (maxLength: number): string => startOf(wanted, maxLength - more(first).length - 6);
  const shorten = (maxLength: number): string => {
    const kept = keptIn(maxLength);
    const whole = kept.slice(0, kept.lastIndexOf("\n") + 1);
    if (whole) return whole + more(first + skipLines(whole, Infinity).lines);
    if (maxLength < RESULT_LIMIT) return `${kept}\n[Cut to fit the batch: read it alone.]`;
    const start = startOf(kept, kept.length - 200);
    const next = column + start.length - (lineNumbers ? `${first}\t`.length : 0);
    return `${start}\n[Line ${first} is longer than this: use offset ${first} and column ${next} for the rest, or offset ${first + 1} for the next line.]`;
  };
  const goesOn = plain.length < text.length;
  const page = goesOn ? wanted + more(first + limit) : wanted;
  const isCut = page.length > RESULT_LIMIT;
  const count = isCut ? Math.max(1, skipLines(keptIn(RESULT_LIMIT), Infinity).lines) : limit;
  return { output: { ...success(page), shorten }, lines: [first, isCut || goesOn ? first + count - 1 : null] };
}

function withLineNumbers(text: string, first: number): string {
  let number = first;
  return text.replace(/[^\n]*\n|[^\n]+/g, (line) => `${number++}\t${line}`);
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
