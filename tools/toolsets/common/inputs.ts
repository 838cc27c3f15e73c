import * as z from "zod";
import { messageOf } from "../../../src/contract/errors.ts";
import { parseKeys } from "./keys.ts";

export const pixel = z.number().min(0);
export const direction = z.enum(["up", "down", "left", "right"]);
export const repeat = z.int().min(1).max(100).nullish();

export const region = z
  .tuple([pixel, pixel, pixel, pixel])
  .refine(([x0, y0, x1, y1]) => x1 - x0 >= 1 && y1 - y0 >= 1, "Expected [x0, y0, x1, y1] with x0 < x1 and y0 < y1");

export const keys = z.string().superRefine((text, context) => {
  try {
    parseKeys(text);
  } catch (error) {
    context.addIssue(messageOf(error));
  }
});

/** Keys to hold during a click. Models send an empty string for none. */
export const heldKeys = z.preprocess((text) => text || undefined, keys.optional());

export interface PixelSize {
  readonly width: number;
  readonly height: number;
}

export function checkInside({ width, height }: PixelSize, x: number, y: number): void {
  if (x > width || y > height) throw new Error(`(${x}, ${y}) is outside the screenshot, which is ${width}x${height}.`);
}
