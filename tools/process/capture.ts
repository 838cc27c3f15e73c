import { closeSync, openSync, writeFileSync } from "node:fs";
import { success } from "../../src/contract/call.ts";
import { keepEnds } from "../../src/contract/shorten.ts";
import { type Output, RESULT_LIMIT, type ToolContext } from "../../src/contract/tool.ts";
import { PRIVATE_FILE } from "../../src/workspace/folders.ts";

/** Enough for a whole result of four-byte characters. */
const HEAD_BYTES = 4 * RESULT_LIMIT;
const TAIL_BYTES = 64 * 1024;
const MOST_SAVED = 64 * 2 ** 20;
const PROGRESS_MS = 80;

/** A process's output in flat memory: its head and tail are held, and the whole goes to a file up to a cap. */
export class Capture {
  readonly #context: Pick<ToolContext, "outputPath" | "progress">;
  readonly #head: Buffer[] = [];
  #tail: Buffer | undefined;
  #total = 0;
  #saved: { path: string; descriptor: number; bytes: number } | undefined;
  #canSave = true;
  #timer: NodeJS.Timeout | undefined;

  constructor(context: Pick<ToolContext, "outputPath" | "progress">) {
    this.#context = context;
  }

  /** Takes at most 64 KB at a time. */
  add(bytes: Buffer): void {
    if (this.#total < HEAD_BYTES) this.#head.push(Buffer.from(bytes));
    else {
      this.#tail ??= Buffer.from(Buffer.concat(this.#head).subarray(-TAIL_BYTES));
      this.#tail.copyWithin(0, bytes.length).set(bytes, TAIL_BYTES - bytes.length);
      this.#save(bytes);
    }
    this.#total += bytes.length;
    this.#timer ??= setTimeout(() => this.#showProgress(), PROGRESS_MS);
  }

  /** `note`, such as the exit code, goes last, where no cut takes it. */
  finish(note?: string): Output {
    clearTimeout(this.#timer);
    if (this.#saved) closeSync(this.#saved.descriptor);
    const withNote = (text: string): string =>
      note ? `${text}${text === "" || text.endsWith("\n") ? "" : "\n"}${note}` : text;
    const head = Buffer.concat(this.#head).toString();
    if (!this.#tail) return success(withNote(head));
    const ends = withNote(head + this.#tail.toString());
    const part = this.#saved?.bytes === this.#total ? "all" : `the first ${this.#saved?.bytes}`;
    const rest = `${this.#total} bytes in all${this.#saved ? `; read_file has ${part} of them at ${this.#saved.path}` : ""}`;
    const shorten = (limit: number): string => keepEnds(ends, limit, rest);
    return { ...success(shorten(RESULT_LIMIT)), shorten };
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
      this.#canSave = this.#saved.bytes < MOST_SAVED;
    } catch {
      // A full disk costs the middle of the output, not the command.
      this.#canSave = false;
    }
  }

  #showProgress(): void {
    this.#timer = undefined;
    const recent = this.#tail ?? Buffer.concat(this.#head.slice(-8));
    const line = recent
      .subarray(-1024)
      .toString()
      .trimEnd()
      .split(/[\r\n]/)
      .at(-1);
    if (line) this.#context.progress(line);
  }
}
