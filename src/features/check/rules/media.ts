import { imageSize } from "image-size";
import { fieldsOf } from "../../../contract/json.ts";
import { countPdfPages } from "../../../contract/media.ts";
import { type Findings, quoted } from "./findings.ts";
import type { SavedBlock } from "./saved-message.ts";

const MAX_ENCODED = 10 * 1024 * 1024;
const USE_BASE64 = 'Use source: {type: "base64", media_type, data}, without a data: prefix.';
const USE_KNOWN_TYPE = "Use image/jpeg, image/png, image/gif or image/webp.";

export function checkImages(blocks: readonly SavedBlock[], contextWindow: number | undefined, found: Findings): void {
  const images = blocks.filter(({ fields }) => fields.type === "image");
  const refuse = found.error.bind(found, "image");
  const maxImages = contextWindow !== undefined && contextWindow <= 200_000 ? 100 : 600;
  if (images.length > maxImages)
    refuse(
      "messages",
      `There are ${images.length} images, and the limit is ${maxImages}.`,
      "Leave the older ones out.",
    );
  const maxSide = images.length > 20 ? 2000 : 8000;
  for (const { place, fields } of images) {
    const { type, media_type, data } = fieldsOf(fields.source);
    if (type === "url" || type === "file") found.unchecked.add("Images given by URL or file id.");
    else if (type !== "base64" || typeof data !== "string" || !data || data.startsWith("data:"))
      refuse(place, "The image has no base64 data.", USE_BASE64);
    else if (!/^image\/(jpeg|png|gif|webp)$/.test(String(media_type)))
      refuse(place, `The media type ${quoted(media_type)} is refused.`, USE_KNOWN_TYPE);
    else if (data.length > MAX_ENCODED || sideOf(data, found) > maxSide)
      refuse(place, `The image is past 10 MB in base64, or ${maxSide} pixels a side.`, "Send a smaller copy.");
  }
}

function sideOf(data: string, found: Findings): number {
  try {
    const { width, height } = imageSize(Buffer.from(data, "base64"));
    return Math.max(width, height);
  } catch {
    found.unchecked.add("Images whose data cannot be read, as when a log has shortened it.");
    return 0;
  }
}

/** Checks each PDF that is given in base64, and the number of pages in all. */
export function checkPdfs(blocks: readonly SavedBlock[], contextWindow: number | undefined, found: Findings): void {
  const refuse = found.error.bind(found, "pdf");
  let pages = 0;
  for (const { place, fields } of blocks.filter(({ fields }) => fields.type === "document")) {
    const { type, media_type, data } = fieldsOf(fields.source);
    if (type === "url" || type === "file") found.unchecked.add("Documents given by URL or file id.");
    if (type !== "base64") continue;
    const bytes = Buffer.from(typeof data === "string" ? data : "", "base64");
    if (media_type !== "application/pdf")
      refuse(
        place,
        `The media type ${quoted(media_type)} is refused.`,
        'Use application/pdf, or a source of type "text".',
      );
    else if (!bytes.subarray(0, 1024).includes("%PDF-"))
      refuse(place, "The document's data is not a PDF.", "Send the file's bytes in base64, without a data: prefix.");
    else if (/\/Encrypt\s*(\d+\s+\d+\s+R|<<)/.test(bytes.toString("latin1")))
      refuse(place, "The PDF is encrypted.", "Send a copy without a password.");
    else {
      const count = countPdfPages(bytes);
      if (count === undefined)
        found.unchecked.add("The pages of PDFs that are compressed, or that a log has shortened.");
      pages += count ?? 0;
    }
  }
  const limit = contextWindow !== undefined && contextWindow < 1_000_000 ? 100 : 600;
  if (pages > limit)
    refuse("messages", `The PDFs have ${pages} pages, and the limit is ${limit}.`, "Send fewer pages.");
}
