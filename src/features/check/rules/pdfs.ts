import { fieldsOf } from "../../../contract/json.ts";
import { countPdfPages } from "../../../contract/media.ts";
import { type Findings, quoted } from "./findings.ts";
import type { SavedBlock } from "./saved-message.ts";

/** Checks each PDF that is given in base64, and the number of pages in all. */
export function checkPdfs(blocks: readonly SavedBlock[], contextWindow: number | undefined, found: Findings): void {
  let pages = 0;
  for (const { place, fields } of blocks.filter(({ fields }) => fields.type === "document")) {
    const { type, media_type, data } = fieldsOf(fields.source);
    if (type === "url" || type === "file") found.unchecked.add("Documents given by URL or file id.");
    if (type !== "base64") continue;
    const bytes = Buffer.from(typeof data === "string" ? data : "", "base64");
    if (media_type !== "application/pdf")
      found.error(
        "pdf",
        place,
        `The media type ${quoted(media_type)} is refused.`,
        'Use application/pdf, or a source of type "text".',
      );
    else if (!bytes.subarray(0, 1024).includes("%PDF-"))
      found.error(
        "pdf",
        place,
        "The document's data is not a PDF.",
        "Send the file's bytes in base64, without a data: prefix.",
      );
    else if (/\/Encrypt\s*(\d+\s+\d+\s+R|<<)/.test(bytes.toString("latin1")))
      found.error("pdf", place, "The PDF is encrypted.", "Send a copy without a password.");
    else {
      const count = countPdfPages(bytes);
      if (count === undefined)
        found.unchecked.add("The pages of PDFs that are compressed, or that a log has shortened.");
      pages += count ?? 0;
    }
  }
  const limit = contextWindow !== undefined && contextWindow < 1_000_000 ? 100 : 600;
  if (pages > limit)
    found.error("pdf", "messages", `The PDFs have ${pages} pages, and the limit is ${limit}.`, "Send fewer pages.");
}
