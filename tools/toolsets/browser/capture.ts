import type { BetaScreenshotResult } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import { checkInside } from "../common/inputs.ts";
import { VIEWPORT } from "./launch.ts";
import type { Tab } from "./tab.ts";

// Screenshots are JPEG, because each is sent again with every later request, and a photograph in PNG takes megabytes.
const QUALITY = 80;
const MAX_ZOOM = 8;

/** Captures the viewport, or a region of it enlarged to the viewport's size. */
export async function capture(tab: Tab, region: readonly number[] = []): Promise<BetaScreenshotResult> {
  const [x0 = 0, y0 = 0, x1 = VIEWPORT.width, y1 = VIEWPORT.height] = region;
  checkInside(VIEWPORT, x1, y1);
  const [width, height] = [x1 - x0, y1 - y0];
  const scale = Math.min(VIEWPORT.width / width, VIEWPORT.height / height, MAX_ZOOM);
  const devtools = await tab.devtools();
  const { pageX, pageY } = (await devtools.send("Page.getLayoutMetrics")).cssVisualViewport;
  const clip = { x: pageX + x0, y: pageY + y0, width, height, scale };
  const { data } = await devtools.send("Page.captureScreenshot", { format: "jpeg", quality: QUALITY, clip });
  return { data, mediaType: "image/jpeg" };
}
