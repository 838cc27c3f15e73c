import { basename } from "node:path";
import * as z from "zod";
import type { ToolOutput } from "../../../src/contract/tool.ts";
import { childEnvironment } from "../../process/environment.ts";

const MAX_FILE_BYTES = 100_000_000;
/** A page costs about 3,000 tokens, because the model gets both its text and its picture. */
const MAX_PAGES_PER_READ = 20;
const TIMEOUT_MS = 30_000;

const extraction = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("pages"),
    data: z.string(),
    count: z.number(),
    total: z.number(),
    notes: z.array(z.string()),
  }),
  z.object({ kind: z.literal("past-end"), total: z.number() }),
  z.object({ kind: z.enum(["encrypted", "damaged", "too-large"]) }),
]);

/**
 * What the process in pdf-worker.ts answers. `data` is a new PDF, in base64, with `count` of the `total` pages.
 * `notes` are the values of their form fields, and their comments.
 */
export type PdfExtraction = z.output<typeof extraction>;

interface PdfRequest {
  readonly real: string;
  readonly name: string;
  readonly first: number;
  readonly limit: number;
}

/** Readers accept some junk ahead of the header. We do only if the name agrees, since a text may mention the header. */
export function looksLikePdf(start: Buffer, name: string): boolean {
  const at = start.subarray(0, 1024).indexOf("%PDF-");
  return at === 0 || (at > 0 && /\.pdf$/i.test(name));
}

/** Returns some pages of a PDF as a document. It throws, saying why, unless the API can be expected to accept them. */
export async function readPdf(request: PdfRequest, size: number, signal: AbortSignal): Promise<ToolOutput> {
  const { name, first } = request;
  const instead = "To get its text, try pdftotext with shell.";
  if (size > MAX_FILE_BYTES) throw new Error(`${name} is too large to show: the limit for a PDF is 100 MB. ${instead}`);
  const found = await extractPages(request, signal);
  switch (found?.kind) {
    case undefined:
      throw new Error(`${name} could not be parsed within 30 seconds and 1 GB of memory. ${instead}`);
    case "encrypted":
      throw new Error(`${name} is protected by a password. Ask the user for a copy without one.`);
    case "damaged":
      throw new Error(`${name} is a damaged or incomplete PDF, so it cannot be shown. ${instead}`);
    case "too-large":
      throw new Error(`Page ${first} of ${name} is too large to show: the limit is 10 MB. ${instead}`);
    case "past-end":
      throw new Error(`${name} ends at page ${found.total}. For a PDF, offset counts pages.`);
    case "pages": {
      const last = first + found.count - 1;
      const more = last < found.total ? ` The PDF goes on: use offset ${last + 1}.` : "";
      const pages = `[${last > first ? `Pages ${first} to ${last}` : `Page ${first}`} of ${found.total}.${more}]`;
      const source = { type: "base64", media_type: "application/pdf", data: found.data } as const;
      return {
        content: [
          { type: "text", text: [pages, ...found.notes].join("\n") },
          { type: "document", source, title: basename(name).toWellFormed() },
        ],
        isError: false,
      };
    }
  }
}

/** The parser runs in a process of its own, because a malformed file can make it hang, print or exhaust memory. */
async function extractPages(
  { real, first, limit }: PdfRequest,
  signal: AbortSignal,
): Promise<PdfExtraction | undefined> {
  const { execa } = await import("../../process/execa.ts");
  const { default: script } = await import("#embedded/pdf-worker");
  const args = ["--max-old-space-size=1024", "-", real, `${first}`, `${Math.min(limit, MAX_PAGES_PER_READ)}`];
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
  return extraction.safeParse(ipcOutput[0]).data;
}
