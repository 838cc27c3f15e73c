import type { BetaScreenshotResult } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import { checkInside, type PixelSize } from "../common/inputs.ts";
import { sizeOf, type X11Display } from "./display.ts";

// No model shrinks an image of this size, so the pixels that it names are the ones that it was sent.
const MAX_SIDE_PIXELS = 1568;
const MAX_PIXELS = 1_150_000;

/** The screen in its own pixels, and in those of a screenshot, which are all that the model knows. */
export interface ScreenSizes {
  readonly real: PixelSize;
  readonly shown: PixelSize;
}

/** The screen is measured for each call, because a display can be resized. */
export async function screenOf(display: X11Display): Promise<ScreenSizes> {
  const real = await sizeOf(display);
  return { real, shown: scaled(real, Math.min(1, fit(real))) };
}

/** The middle of the real pixels that a screenshot's pixel stands for. */
export function toReal({ real, shown }: ScreenSizes, [x = 0, y = 0]: readonly number[]): [number, number] {
  checkInside(shown, x, y);
  return [convert(x, shown.width, real.width), convert(y, shown.height, real.height)];
}

export function toShown({ real, shown }: ScreenSizes, [x = 0, y = 0]: readonly number[]): { x: number; y: number } {
  return { x: convert(x, real.width, shown.width), y: convert(y, real.height, shown.height) };
}

/** The whole screen, or a region of the screenshot enlarged to a screenshot's size. */
export async function capture(display: X11Display, region?: readonly number[]): Promise<BetaScreenshotResult> {
  const { real, shown } = await screenOf(display);
  const [x0 = 0, y0 = 0, x1 = shown.width, y1 = shown.height] = region ?? [];
  checkInside(shown, x1, y1);
  const across = (x: number): number => Math.round((x * real.width) / shown.width);
  const down = (y: number): number => Math.round((y * real.height) / shown.height);
  const part = { width: across(x1) - across(x0), height: down(y1) - down(y0) };
  const size = region ? scaled(part, fit(part)) : shown;
  const image = await display.run("import", [
    ...["-silent", "-window", "root", "-crop", `${part.width}x${part.height}+${across(x0)}+${down(y0)}`],
    ...["-resize", `${size.width}x${size.height}!`, "-quality", "80", "jpeg:-"],
  ]);
  return { data: image.toString("base64"), mediaType: "image/jpeg" };
}

const convert = (at: number, from: number, to: number): number =>
  Math.min(to - 1, Math.floor(((at + 0.5) * to) / from));

const fit = ({ width, height }: PixelSize): number =>
  Math.min(MAX_SIDE_PIXELS / Math.max(width, height), Math.sqrt(MAX_PIXELS / (width * height)));

const scaled = ({ width, height }: PixelSize, scale: number): PixelSize => ({
  width: Math.max(1, Math.floor(width * scale)),
  height: Math.max(1, Math.floor(height * scale)),
});
