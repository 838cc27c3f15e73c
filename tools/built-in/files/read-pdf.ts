import { basename } from "node:path";
import * as z from "zod";
import type { ToolOutput } from "../../../src/contract/tool.ts";
import { childEnvironment } from "../../process/environment.ts";

const MAX_FILE_BYTES = 100_000_000;
/** A page costs about 3,000 tokens, because the model gets both its text and its picture. */
const MAX_PAGES_PER_READ = 20;
const TIMEOUT_MS = 30_000;

const extraction = z.union([
  z.object({ data: z.string(), text: z.string() }),
  z.object({ fault: z.string(), mayHaveText: z.boolean().optional() }),
]);

/** What the process in pdf-worker.ts answers: a new PDF in base64 and the text to go with it, or why there is none. */
export type PdfExtraction = z.output<typeof extraction>;

interface PdfRequest {
  readonly real: string;
  readonly name: string;
  readonly size: number;
  readonly first: number;
  readonly limit: number;
}

/** Readers accept some junk ahead of the header. We do only if the name agrees, since a text may mention the header. */
export function looksLikePdf(start: Buffer, name: string): boolean {
  const at = start.subarray(0, 1024).indexOf("%PDF-");
  return at === 0 || (at > 0 && /\.pdf$/i.test(name));
}

/** Returns some pages of a PDF as a document. It throws, saying why, unless the API can be expected to accept them. */
export async function readPdf(request: PdfRequest, signal: AbortSignal): Promise<ToolOutput> {
  const found = await extractPages(request, signal);
  if ("fault" in found)
    throw new Error(found.fault + (found.mayHaveText ? " To get its text, try pdftotext with shell." : ""));
  const source = { type: "base64", media_type: "application/pdf", data: found.data } as const;
  const title = basename(request.name).toWellFormed();
  return {
    content: [
      { type: "text", text: found.text },
      { type: "document", source, title },
    ],
    isError: false,
  };
}

/** The parser runs in a process of its own, because a malformed file can make it hang, print or exhaust memory. */
async function extractPages(request: PdfRequest, signal: AbortSignal): Promise<PdfExtraction> {
  const { real, name, size, first, limit } = request;
  if (size > MAX_FILE_BYTES)
    return { fault: `${name} is too large to show: the limit for a PDF is 100 MB.`, mayHaveText: true };
  const { execa } = await import("../../process/execa.ts");
  const { default: script } = await import("#embedded/pdf-worker");
  const args = ["--max-old-space-size=1024", "-", real, name, `${first}`, `${Math.min(limit, MAX_PAGES_PER_READ)}`];
  const { ipcOutput } = await execa(process.execPath, args, {
    env: childEnvironment(),
    extendEnv: false,
    input: script,
    stdout: "ignore",
    stderr: "ignore",
    ipc: true,
    timeout: TIMEOUT_MS,
    cancelSignal: signal,
    killSignal: "SIGKILL",
    reject: false,
  });
  signal.throwIfAborted();
  const fault = `${name} could not be parsed within 30 seconds and 1 GB of memory.`;
  return extraction.safeParse(ipcOutput[0]).data ?? { fault, mayHaveText: true };
}
