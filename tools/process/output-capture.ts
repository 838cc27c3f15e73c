import { isUtf8 } from "node:buffer";
import { closeSync, openSync, writeFileSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { success } from "../../src/contract/call.ts";
import { VALUE_LIMIT, VALUE_TOO_LONG, valueOfText } from "../../src/contract/program.ts";
import { keepEnds } from "../../src/contract/text.ts";
import { RESULT_LIMIT, type ToolContext, type ToolOutput } from "../../src/contract/tool.ts";
import { PRIVATE_FILE } from "../../src/workspace/folders.ts";

/** The head is large enough for a whole result, even if every character takes four bytes. */
const HEAD_BYTES = 4 * RESULT_LIMIT;
const TAIL_BYTES = 64 * 1024;
const MAX_SAVED_BYTES = 64 * 2 ** 20;
/** No character takes more than three bytes for each of its code units. */
const MAX_VALUE_BYTES = 3 * VALUE_LIMIT;
const PROGRESS_MS = 80;
const COLOUR = new RegExp(`${"\x1b"}\\[[\\d;:]*m`, "g");
const LINE_END = /[\r\n]/;
const NOT_UTF8 =
  "[This output is not UTF-8, so parts of it are garbled. If it is text, pipe it through iconv, as in `| iconv -f cp949 -t utf-8`, or read the file with read_file and its encoding.]";

/** Codes for colours would cost the model tokens, and tell it nothing. */
const withoutColours = (text: string): string => text.replace(COLOUR, "");

/** The first offset, from this one on, at which a UTF-8 character can start. */
function characterStart(bytes: Buffer, from: number): number {
  let offset = from;
  while (offset < from + 3 && ((bytes[offset] ?? 0) & 0xc0) === 0x80) offset++;
  return offset;
}

export const lastLineOf = (text: string): string => text.trimEnd().split(LINE_END).at(-1) ?? "";

type Stream = "stdout" | "stderr";
type CaptureContext = Pick<ToolContext, "outputPath" | "progress" | "wantsValue">;

/** Collects a process's output in bounded memory. It keeps the head and the tail, and saves long output to a file. */
export class OutputCapture {
  readonly #context: CaptureContext;
  readonly #head: Buffer[] = [];
  /** For a program, each stream by itself. They are cut once they cannot be a value any more. */
  readonly #streams: Record<Stream, { pieces: Buffer[]; length: number }> | undefined;
  #tail: Buffer | undefined;
  #total = 0;
  #saved: { path: string; descriptor: number; bytes: number } | undefined;
  #canSave = true;
  #timer: NodeJS.Timeout | undefined;

  constructor(context: CaptureContext) {
    this.#context = context;
    if (!context.wantsValue) return;
    this.#streams = { stdout: { pieces: [], length: 0 }, stderr: { pieces: [], length: 0 } };
    this.#canSave = false;
  }

  add(bytes: Buffer, from: Stream = "stdout"): void {
    const stream = this.#streams?.[from];
    if (stream && stream.length <= MAX_VALUE_BYTES) {
      stream.pieces.push(Buffer.from(bytes));
      stream.length += bytes.length;
    }
    if (this.#total < HEAD_BYTES) this.#head.push(Buffer.from(bytes));
    else {
      this.#tail ??= Buffer.from(Buffer.concat(this.#head).subarray(-TAIL_BYTES));
      const last = bytes.subarray(-TAIL_BYTES);
      this.#tail.copyWithin(0, last.length).set(last, TAIL_BYTES - last.length);
      this.#save(bytes);
    }
    this.#total += bytes.length;
    this.#timer ??= setTimeout(() => this.#showProgress(), PROGRESS_MS);
  }

  /** The output that is in memory. The middle of long output is missing. */
  get text(): string {
    return this.#pieces().join("");
  }

  /** Builds the result. The `notes`, such as the exit code, go last so that they survive when the result is cut. */
  finish(notes: readonly string[] = []): ToolOutput {
    clearTimeout(this.#timer);
    if (this.#saved) closeSync(this.#saved.descriptor);
    const pieces = this.#pieces();
    const text = withoutColours(pieces.join(""));
    const isText = pieces.every((piece) => isUtf8(piece));
    const forProgram = this.#forProgram(notes);
    const note = [...(isText ? [] : [NOT_UTF8]), ...notes].join("\n");
    const ends = note ? `${text}${text === "" || text.endsWith("\n") ? "" : "\n"}${note}` : text;
    if (!this.#tail) return { ...success(ends), ...forProgram };
    const part = this.#saved?.bytes === this.#total ? "all" : `the first ${this.#saved?.bytes}`;
    const rest = `${this.#total} bytes in all${this.#saved ? `; read_file has ${part} of them at ${this.#saved.path}` : ""}`;
    const shorten = (limit: number): string => keepEnds(ends, limit, rest);
    return { ...success(shorten(RESULT_LIMIT)), shorten, ...forProgram };
  }

  /** The value is stdout alone, so that a warning cannot turn JSON into text, or pass for a line of data. */
  #forProgram(notes: readonly string[]): Pick<ToolOutput, "value" | "notes"> {
    if (!this.#streams) return {};
    const stdout = Buffer.concat(this.#streams.stdout.pieces);
    const stderr = withoutColours(Buffer.concat(this.#streams.stderr.pieces).toString()).trim();
    if (stdout.length > MAX_VALUE_BYTES) return { value: VALUE_TOO_LONG };
    if (!isUtf8(stdout)) return { value: { missing: "its output is not UTF-8" } };
    const value = valueOfText(withoutColours(stdout.toString()));
    return { value, notes: stderr ? [`On stderr: ${stderr}`, ...notes] : notes };
  }

  /** The head and, if the output is long, the tail, each without the part of a character at its cut end. */
  #pieces(): Buffer[] {
    const head = Buffer.concat(this.#head);
    if (!this.#tail) return [head];
    return [
      head.subarray(0, characterStart(head, head.length - 4)),
      this.#tail.subarray(characterStart(this.#tail, 0)),
    ];
  }

  #save(bytes: Buffer): void {
    if (!this.#canSave) return;
    try {
      const pending = this.#saved ? bytes : Buffer.concat([...this.#head, bytes]);
      if (!this.#saved) {
        const path = this.#context.outputPath();
        this.#saved = { path, descriptor: openSync(path, "w", PRIVATE_FILE), bytes: 0 };
      }
      writeFileSync(this.#saved.descriptor, pending);
      this.#saved.bytes += pending.length;
      this.#canSave = this.#saved.bytes < MAX_SAVED_BYTES;
    } catch {
      // If the disk is full, the middle of the output is lost but the command goes on.
      this.#canSave = false;
    }
  }

  #showProgress(): void {
    this.#timer = undefined;
    const recent = this.#tail ?? Buffer.concat(this.#head.slice(-8));
    const start = characterStart(recent, Math.max(0, recent.length - 1024));
    const line = lastLineOf(new StringDecoder().write(recent.subarray(start)));
    if (line) this.#context.progress(line);
  }
}
