import type { DocumentBlockParam, ImageBlockParam } from "@anthropic-ai/sdk/resources/messages";

/** An image or a PDF. The API limits these by number and by size, whatever room the context has. */
export type MediaBlock = ImageBlockParam | DocumentBlockParam;

export const isMedia = (block: { readonly type: string }): block is MediaBlock =>
  block.type === "image" || block.type === "document";

export interface MediaSize {
  readonly images: number;
  readonly pages: number;
  /** The length of the data in base64. */
  readonly data: number;
}

/** Measures the blocks, and adds them to an earlier total if there is one. */
export function mediaSizeOf(blocks: readonly MediaBlock[], earlier?: MediaSize): MediaSize {
  const size = { images: 0, pages: 0, data: 0, ...earlier };
  for (const { type, source } of blocks) {
    if (source.type !== "base64") continue;
    size.data += source.data.length;
    if (type === "image") size.images++;
    else size.pages += countPdfPages(Buffer.from(source.data, "base64")) ?? 1;
  }
  return size;
}

/**
 * Reads the number of pages from the root of a PDF's page tree. Returns undefined if that is compressed, which it never
 * is in a document from `read_file`.
 */
export function countPdfPages(bytes: Buffer): number | undefined {
  const text = bytes.toString("latin1");
  let pages: number | undefined;
  for (const { index } of text.matchAll(/\/Type\s*\/Pages\b/g)) {
    const object = text.slice(text.lastIndexOf("obj", index), text.indexOf("endobj", index));
    const count = /\/Count\s+(\d+)\s*[/>]/.exec(object)?.[1];
    // Only the root has no parent. If the file has been updated, the last version of the root counts.
    if (count && !object.includes("/Parent")) pages = Number(count);
  }
  return pages;
}
