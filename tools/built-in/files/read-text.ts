import { readSync } from "node:fs";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { failure, success } from "../../../src/contract/call.ts";
import type { LineRange } from "../../../src/contract/changes.ts";
import { VALUE_LIMIT } from "../../../src/contract/program.ts";
import { RESULT_LIMIT, type ToolOutput } from "../../../src/contract/tool.ts";
import { type Codec, withoutBom } from "../../../src/workspace/text.ts";

const scratch = Buffer.allocUnsafe(128 * 1024);
/** Reads the next piece of a file. The next call overwrites the piece, because they share one buffer. */
export const readPiece = (descriptor: number): Buffer => scratch.subarray(0, readSync(descriptor, scratch));

export interface Page {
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
export async function readPage(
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
