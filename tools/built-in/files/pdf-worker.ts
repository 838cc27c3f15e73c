// The program that read-pdf.ts starts. It copies some pages of a PDF into a new one, and sends that to its parent.
// The API therefore only ever gets a file that has been parsed and written anew, without encryption or attachments.
import { readFileSync } from "node:fs";
import {
  decodePDFRawStream,
  ParseSpeeds,
  PDFArray,
  PDFDict,
  PDFDocument,
  PDFHexString,
  PDFInvalidObject,
  PDFName,
  PDFNumber,
  type PDFObject,
  PDFObjectCopier,
  PDFPage,
  PDFRawStream,
  PDFString,
} from "@cantoo/pdf-lib";
import type { PdfExtraction } from "./read-pdf.ts";

/** In base64 this still fits the share of a request that one batch may fill. */
const MAX_BYTES = 10_000_000;

const DYNAMIC_FORM =
  "This is a dynamic XFA form. Its pages are only a placeholder, and its real contents cannot be shown.";
/** The flags of an annotation that a viewer does not show, and of a field whose value it masks. */
const [HIDDEN, PASSWORD] = [0b10_0010, 1 << 13];
const MAX_FIELD_DEPTH = 32;

const [path = "", fileName, firstPage, maxPages] = process.argv.slice(2);
const DAMAGED = { fault: `${fileName} is a damaged or incomplete PDF, so it cannot be shown.`, mayHaveText: true };

async function extract(bytes: Buffer, first: number, limit: number): Promise<PdfExtraction> {
  // The parser accepts a file that was cut short, and would silently leave out what is missing.
  const end = bytes.lastIndexOf("%%EOF");
  if (end < 0 || bytes.includes(" obj", end)) return DAMAGED;
  const source = await open(bytes);
  if (!source) return { fault: `${fileName} is protected by a password. Ask the user for a copy without one.` };
  const total = source.getPageCount();
  if (total === 0 || hasInvalidObject(source)) return DAMAGED;
  if (first > total) return { fault: `${fileName} ends at page ${total}. For a PDF, offset counts pages.` };
  removeLinksToPages(source);

  for (let count = Math.min(limit, total - first + 1); count > 0; count = Math.floor(count / 2)) {
    const pages = source.getPages().slice(first - 1, first - 1 + count);
    const part = await documentOf(pages, source);
    // Without object streams, `countPdfPages` can read the number of pages without a parser.
    const saved = await part.save({ useObjectStreams: false, objectsPerTick: Infinity, updateFieldAppearances: false });
    if (saved.length > MAX_BYTES) continue;
    const notes = pages.flatMap((page, index) => notesOn(page).map((note) => `Page ${first + index}, ${note}`));
    if (source.catalog.has(PDFName.of("NeedsRendering"))) notes.push(DYNAMIC_FORM);
    const last = first + count - 1;
    const more = last < total ? ` The PDF goes on: use offset ${last + 1}.` : "";
    const heading = `[${last > first ? `Pages ${first} to ${last}` : `Page ${first}`} of ${total}.${more}]`;
    return { data: Buffer.from(saved).toString("base64"), text: [heading, ...notes].join("\n") };
  }
  return { fault: `Page ${first} of ${fileName} is too large to show: the limit is 10 MB.`, mayHaveText: true };
}

/** A viewer needs the form to draw its fields, and the list of layers to leave out the hidden ones. */
async function documentOf(pages: readonly PDFPage[], source: PDFDocument): Promise<PDFDocument> {
  const part = await PDFDocument.create({ updateMetadata: false });
  const copier = PDFObjectCopier.for(source.context, part.context);
  for (const { node } of pages) {
    const copy = copier.copy(node);
    part.addPage(PDFPage.of(copy, part.context.register(copy), part));
  }
  const layers = source.catalog.get(PDFName.of("OCProperties"));
  if (layers) part.catalog.set(PDFName.of("OCProperties"), copier.copy(layers));
  const form = entry(source.catalog, "AcroForm");
  if (!(form instanceof PDFDict)) return part;

  const shown = new Set<PDFObject | undefined>(pages.flatMap(annotationsOf).flatMap(withParents));
  const fields = itemsOf(entry(form, "Fields")).filter((field) => shown.has(source.context.lookup(field)));
  const smaller = form.clone();
  smaller.set(PDFName.of("Fields"), source.context.obj(fields));
  for (const key of ["XFA", "CO"]) smaller.delete(PDFName.of(key));
  part.catalog.set(PDFName.of("AcroForm"), copier.copy(smaller));
  return part;
}

/** The filled fields and the comments of a page. They are no part of its text, and may have no picture either. */
function notesOn(page: PDFPage): string[] {
  return annotationsOf(page).flatMap((annotation) => {
    const kind = textOf(entry(annotation, "Subtype"));
    if (flagsOf(entry(annotation, "F")) & HIDDEN || kind === "Link" || kind === "Popup") return [];
    if (kind === "Widget") return fieldNote(annotation);
    const comment = textOf(entry(annotation, "Contents"));
    return comment ? [`comment: ${JSON.stringify(comment)}`] : [];
  });
}

function fieldNote(widget: PDFDict): string[] {
  const chain = withParents(widget);
  const inherited = (key: string) => chain.map((field) => entry(field, key)).find(Boolean);
  const names = chain.map((field) => textOf(entry(field, "T"))).filter(Boolean);
  const name = textOf(inherited("TU")) || names.reverse().join(".");
  const isButton = textOf(inherited("FT")) === "Btn";
  // A choice is stored as a code or an index, beside the label that a viewer shows for it.
  const labels = new Map(
    itemsOf(inherited("Opt")).map((item, index): [string, string] => {
      const option = widget.context.lookup(item);
      const [code, label] = itemsOf(option);
      return code ? [textOf(code), textOf(label)] : [isButton ? `${index}` : "", textOf(option)];
    }),
  );
  const stored = inherited("V");
  const values = (stored instanceof PDFArray ? stored.asArray() : [stored]).map(textOf);
  const value = values.map((code) => (code && labels.get(code)) || code).join(", ");
  // All the buttons of a group share one value, and only the chosen one is drawn in another state than Off.
  const isUnchosen = isButton && (textOf(entry(widget, "AS")) || value) === "Off";
  if (!value || isUnchosen || flagsOf(inherited("Ff")) & PASSWORD) return [];
  return [`field ${JSON.stringify(name)}: ${JSON.stringify(value)}`];
}

const entry = (dictionary: PDFDict, key: string): PDFObject | undefined => dictionary.lookup(PDFName.of(key));
const itemsOf = (list: PDFObject | undefined): PDFObject[] => (list instanceof PDFArray ? list.asArray() : []);
const flagsOf = (flags: PDFObject | undefined): number => (flags instanceof PDFNumber ? flags.asNumber() : 0);

function textOf(object: PDFObject | undefined): string {
  if (object instanceof PDFRawStream)
    return textOf(PDFHexString.of(Buffer.from(decodePDFRawStream(object).decode()).toString("hex")));
  return object instanceof PDFString || object instanceof PDFHexString || object instanceof PDFName
    ? object.decodeText()
    : "";
}

function annotationsOf({ node }: PDFPage): PDFDict[] {
  return itemsOf(entry(node, "Annots"))
    .map((it) => node.context.lookup(it))
    .filter((it) => it instanceof PDFDict);
}

function withParents(field: PDFDict): PDFDict[] {
  const chain = [field];
  for (const child of chain) {
    const parent = entry(child, "Parent");
    if (parent instanceof PDFDict && chain.length < MAX_FIELD_DEPTH) chain.push(parent);
  }
  return chain;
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
    for (const annotation of annotationsOf(page)) {
      const action = entry(annotation, "A");
      if (action instanceof PDFDict) action.delete(PDFName.of("D"));
      for (const key of ["Dest", "P"]) annotation.delete(PDFName.of(key));
    }
  }
}

void extract(readFileSync(path), Number(firstPage), Number(maxPages))
  .catch(() => DAMAGED)
  .then((answer) => process.send?.(answer, () => process.disconnect()));
