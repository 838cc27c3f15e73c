import { stripVTControlCharacters } from "node:util";
import type { ToolOutput } from "../../src/contract/tool.ts";
import { lastLineOf, OutputCapture } from "./output-capture.ts";

/** How much recent output is kept for a wait that begins after the job has printed its text. */
const MAX_SEARCHED_CHARACTERS = 256 * 1024;
/** A text may arrive in pieces with colour codes between them, so each search also covers this much earlier output. */
const OVERLAP_CHARACTERS = 4096;

/** The output of a background job, in bounded memory: what the model has not read yet, and what a wait may search. */
export class JobOutputBuffer {
  readonly #newCapture: () => OutputCapture;
  readonly #waiters = new Set<{ pattern: RegExp; resolve: () => void }>();
  #unread: OutputCapture;
  /** The first bytes of a character that has not arrived whole. They are held back so that no read splits it. */
  #partial = Buffer.alloc(0);
  #recent = "";
  #searchable = "";

  constructor(outputPath: () => string) {
    this.#newCapture = () => new OutputCapture({ outputPath, progress() {} });
    this.#unread = this.#newCapture();
  }

  get lastLine(): string {
    return lastLineOf(stripVTControlCharacters(this.#recent));
  }

  /** The end of the output, whether or not it has been read. */
  get recent(): string {
    return this.#recent;
  }

  add(bytes: Buffer): void {
    const joined = this.#partial.length > 0 ? Buffer.concat([this.#partial, bytes]) : bytes;
    const end = endOfWholeCharacters(joined);
    this.#partial = Buffer.from(joined.subarray(end));
    this.#unread.add(joined.subarray(0, end));

    const text = joined.toString("utf8", 0, end);
    this.#recent = (this.#recent + text).slice(-OVERLAP_CHARACTERS);
    this.#searchable = (this.#searchable + text).slice(-MAX_SEARCHED_CHARACTERS);
    if (this.#waiters.size === 0) return;
    const searched = this.#searchable.slice(-text.length - OVERLAP_CHARACTERS);
    // The cut may have split a word, whose rest must not count as a word of its own.
    const fresh = (searched.length < this.#searchable.length ? "x" : "") + comparable(searched);
    for (const waiter of this.#waiters) if (waiter.pattern.test(fresh)) waiter.resolve();
  }

  take(notes: readonly string[]): ToolOutput {
    const output = this.#unread.finish(notes);
    this.#unread = this.#newCapture();
    return output;
  }

  /** Resolves when the text has been printed. It stops looking, and never resolves, once the signal aborts. */
  waitFor(wanted: string, signal: AbortSignal): Promise<void> {
    const pattern = asWholeWords(comparable(wanted));
    // Unread output may be so long that its start has left the searchable part.
    const unread = this.#searchable.length === MAX_SEARCHED_CHARACTERS ? this.#unread.text : "";
    if (pattern.test(comparable(unread + this.#searchable))) return Promise.resolve();
    return new Promise((resolve) => {
      const waiter = { pattern, resolve };
      this.#waiters.add(waiter);
      signal.addEventListener("abort", () => this.#waiters.delete(waiter), { once: true });
    });
  }

  forget(): void {
    this.#searchable = "";
  }
}

/** A model cannot know the case, colours or Unicode form in which a server will announce itself, so they are ignored. */
const comparable = (text: string): string => stripVTControlCharacters(text).normalize("NFC").toLowerCase();

/** `ready` is neither in "already in use" nor in "not ready". Korean attaches its endings, so only ASCII words count. */
function asWholeWords(text: string): RegExp {
  const edge = (character = "", look: string): string => {
    const kind = ["[a-z]", "[0-9]"].find((it) => new RegExp(it).test(character));
    return kind ? `(?${look}${kind})` : "";
  };
  const literal = text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
  return new RegExp(`(?<!\\bnot (?:yet )?|n't )${edge(text[0], "<!")}${literal}${edge(text.at(-1), "!")}`);
}

/** The length of the bytes without a UTF-8 character that is cut off at their end. */
function endOfWholeCharacters(bytes: Buffer): number {
  const cutOff = /([\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$/.exec(
    bytes.subarray(-3).toString("latin1"),
  );
  return bytes.length - (cutOff?.[0].length ?? 0);
}
