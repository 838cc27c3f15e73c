import { readFile } from "node:fs/promises";
import type { ResultBlock } from "../../src/contract/call.ts";
import { attempt, messageOf } from "../../src/contract/errors.ts";
import type { MediaBlock } from "../../src/contract/media.ts";
import type { ToolOutput } from "../../src/contract/tool.ts";

// The API's limits. An image past them would make every later request fail.
const MAX_BYTES = 7_500_000;
const MAX_SIDE_PIXELS = 8000;
const MEDIA_TYPES = { png: "image/png", jpg: "image/jpeg", gif: "image/gif", webp: "image/webp" } as const;

export function looksLikeImage(start: Buffer): boolean {
  return /^(\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP)/s.test(start.toString("latin1", 0, 12));
}

export async function readImage(real: string, name: string, size: number): Promise<ToolOutput> {
  if (size > MAX_BYTES) throw tooLarge(name);
  return { content: [await imageBlock(await readFile(real), name)], isError: false };
}

/** For an image that a tool has returned. The tool has done its work, so an image that cannot be shown is no failure. */
export function imageOrNote(base64: string): Promise<ResultBlock> {
  const note = (error: unknown): ResultBlock => ({ type: "text", text: `[Image left out: ${messageOf(error)}]` });
  return imageBlock(Buffer.from(base64, "base64"), "it").catch(note);
}

/** Throws, saying why, unless the API will accept the image. */
export async function imageBlock(bytes: Buffer, name: string): Promise<MediaBlock> {
  const { imageSize } = await import("image-size");
  const found = attempt(() => imageSize(bytes));
  const media_type = Object.entries(MEDIA_TYPES).find(([type]) => type === found?.type)?.[1];
  if (isCutShort(bytes, found?.type) || !found?.width || !found.height || !media_type)
    throw new Error(`${name} is not a whole PNG, JPEG, GIF or WebP image.`);
  if (bytes.length > MAX_BYTES || Math.max(found.width, found.height) > MAX_SIDE_PIXELS) throw tooLarge(name);
  return { type: "image", source: { type: "base64", media_type, data: bytes.toString("base64") } };
}

/** The header of a file that was cut short looks whole, so we look for the end that its format requires. */
function isCutShort(bytes: Buffer, type: string | undefined): boolean {
  if (type === "png") return !bytes.includes("IEND");
  if (type === "gif") return !bytes.subarray(-64).includes("003b", "hex");
  if (type === "webp") return bytes.length < bytes.readUInt32LE(4) + 8;
  return !bytes.includes("ffd9", "hex");
}

function tooLarge(name: string): Error {
  return new Error(
    `${name} is too large to show: the limits are 7.5 MB and ${MAX_SIDE_PIXELS} pixels a side. Make a smaller copy.`,
  );
}
