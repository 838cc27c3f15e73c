import type { BetaBrowserClickTarget } from "@anthropic-ai/sdk/resources/beta";
import type { Frame, JSHandle } from "playwright-core";
import { BLANK, originOf } from "./address.ts";
import { labelOf, receiverAt } from "./in-page.ts";
import type { Tab } from "./tab.ts";

export interface Receiver {
  /** The origin of the frame that holds the element, which may differ from the page's. */
  readonly origin: string;
  readonly label?: string;
}

/** The element that would get an input now: the target or, for keys, whatever has the focus. */
export async function receiverOf(tab: Tab, target: BetaBrowserClickTarget | undefined): Promise<Receiver> {
  if (target?.type === "ref") return tab.elements.locate(target.ref);
  return receiverIn(tab.page.mainFrame(), target && { x: target.x, y: target.y }, BLANK);
}

async function receiverIn(frame: Frame, point: { x: number; y: number } | undefined, outer: string): Promise<Receiver> {
  const origin = originOf(frame.url()) === BLANK ? outer : originOf(frame.url());
  // A frame's box is measured from the viewport, however deep it lies.
  const box = point && frame.parentFrame() ? await (await frame.frameElement()).boundingBox() : null;
  const handle: JSHandle = await frame.evaluateHandle(
    receiverAt,
    point && box ? { x: point.x - box.x, y: point.y - box.y } : point,
  );
  try {
    const element = handle.asElement();
    const inner = await element?.contentFrame();
    return inner ? await receiverIn(inner, point, origin) : { origin, label: await element?.evaluate(labelOf) };
  } finally {
    await handle.dispose();
  }
}
