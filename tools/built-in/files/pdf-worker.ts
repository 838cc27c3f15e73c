// The program that read-pdf.ts starts. It copies some pages of a PDF into a new one, and sends that to its parent.
// The API therefore only ever gets a file that has been parsed and written anew, without encryption or attachments.
import { readFileSync } from "node:fs";
import { ParseSpeeds, PDFDict, PDFDocument, PDFInvalidObject, PDFName } from "@cantoo/pdf-lib";
import type { PdfExtraction } from "./read-pdf.ts";

/** In base64 this still fits the share of a request that one batch may fill. */
const MAX_BYTES = 10_000_000;

async function extract(bytes: Buffer, first: number, limit: number): Promise<PdfExtraction> {
  // The parser accepts a file that was cut short, and would silently leave out what is missing.
  const end = bytes.lastIndexOf("%%EOF");
  if (end < 0 || bytes.includes(" obj", end)) return { kind: "damaged" };
  const source = await open(bytes);
  if (!source) return { kind: "encrypted" };
  const total = source.getPageCount();
  if (total === 0 || hasInvalidObject(source)) return { kind: "damaged" };
  if (first > total) return { kind: "past-end", total };
  removeLinksToPages(source);

  for (let count = Math.min(limit, total - first + 1); count > 0; count = Math.floor(count / 2)) {
    const part = await PDFDocument.create({ updateMetadata: false });
    const indexes = Array.from({ length: count }, (_, index) => first - 1 + index);
    for (const page of await part.copyPages(source, indexes)) part.addPage(page);
    // Without object streams, `countPdfPages` can read the number of pages without a parser.
    const saved = await part.save({ useObjectStreams: false, objectsPerTick: Infinity });
    if (saved.length <= MAX_BYTES) return { kind: "pages", data: Buffer.from(saved).toString("base64"), count, total };
  }
  return { kind: "too-large" };
}

/** Returns undefined if the file needs a password. Many PDFs are encrypted with an empty one, and open in any viewer. */
async function open(bytes: Buffer): Promise<PDFDocument | undefined> {
  try {
    return await PDFDocument.load(bytes, { parseSpeed: ParseSpeeds.Fastest, updateMetadata: false, password: "" });
  } catch (error) {
    if (/\/Encrypt\s*(\d|<<)/.test(bytes.toString("latin1"))) return undefined;
    throw error;
  }
}

/**
 * Whether the parser had to skip an object, which could be a page's contents. In an encrypted file it also skips the
 * cross-reference stream, which it does not need. That is why the option `throwOnInvalidObject` will not do.
 */
function hasInvalidObject({ context }: PDFDocument): boolean {
  return context.enumerateIndirectObjects().some(([, object]) => {
    if (!(object instanceof PDFInvalidObject)) return false;
    const bytes = Buffer.alloc(object.sizeInBytes());
    object.copyBytesInto(bytes, 0);
    return !bytes.includes("/XRef");
  });
}

/** Copying a page copies all that it refers to, so a table of contents would otherwise bring the whole book along. */
function removeLinksToPages(document: PDFDocument): void {
  for (const page of document.getPages()) {
    page.node.delete(PDFName.of("B"));
    for (const reference of page.node.Annots()?.asArray() ?? []) {
      const annotation = document.context.lookup(reference);
      if (!(annotation instanceof PDFDict)) continue;
      const action = annotation.lookup(PDFName.of("A"));
      if (action instanceof PDFDict) action.delete(PDFName.of("D"));
      for (const key of ["Dest", "P"]) annotation.delete(PDFName.of(key));
    }
  }
}

const [path = "", first, limit] = process.argv.slice(2);
const answer = await extract(readFileSync(path), Number(first), Number(limit)).catch(
  (): PdfExtraction => ({ kind: "damaged" }),
);
process.send?.(answer, () => process.disconnect());
