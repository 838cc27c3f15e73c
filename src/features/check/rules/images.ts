import { imageSize } from "image-size";
import { fieldsOf } from "../../../contract/json.ts";
import type { Part } from "./entries.ts";
import { type Findings, quoted } from "./findings.ts";

const MAX_ENCODED = 10 * 1024 * 1024;

export function checkImages(parts: readonly Part[], contextWindow: number | undefined, found: Findings): void {
  const images = parts.filter(({ fields }) => fields.type === "image");
  const most = contextWindow !== undefined && contextWindow <= 200_000 ? 100 : 600;
  if (images.length > most)
    found.refuse(
      "image",
      "messages",
      `There are ${images.length} images, and the limit is ${most}.`,
      "Leave the older ones out.",
    );
  const longest = images.length > 20 ? 2000 : 8000;
  for (const { place, fields } of images) {
    const { type, media_type, data } = fieldsOf(fields.source);
    if (type === "url" || type === "file") found.unchecked.add("Images given by URL or file id.");
    else if (type !== "base64" || typeof data !== "string" || !data || data.startsWith("data:"))
      found.refuse(
        "image",
        place,
        "The image has no base64 data.",
        'Use source: {type: "base64", media_type, data}, without a data: prefix.',
      );
    else if (!/^image\/(jpeg|png|gif|webp)$/.test(String(media_type)))
      found.refuse(
        "image",
        place,
        `The media type ${quoted(media_type)} is refused.`,
        "Use image/jpeg, image/png, image/gif or image/webp.",
      );
    else if (data.length > MAX_ENCODED || sideOf(data, found) > longest)
      found.refuse(
        "image",
        place,
        `The image is past 10 MB in base64, or ${longest} pixels a side.`,
        "Send a smaller copy.",
      );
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
