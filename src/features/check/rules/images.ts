import { imageSize } from "image-size";
import { fieldsOf } from "../../../contract/json.ts";
import { type Findings, quoted } from "./findings.ts";
import type { SavedBlock } from "./saved-message.ts";

const MAX_ENCODED = 10 * 1024 * 1024;
const USE_BASE64 = 'Use source: {type: "base64", media_type, data}, without a data: prefix.';
const USE_KNOWN_TYPE = "Use image/jpeg, image/png, image/gif or image/webp.";

export function checkImages(blocks: readonly SavedBlock[], contextWindow: number | undefined, found: Findings): void {
  const images = blocks.filter(({ fields }) => fields.type === "image");
  const refuse = (place: string, problem: string, repair: string): void => found.error("image", place, problem, repair);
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
