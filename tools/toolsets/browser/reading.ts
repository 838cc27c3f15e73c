import type { BetaBrowserReadPageInput } from "@anthropic-ai/sdk/resources/beta";
import type { Page } from "playwright-core";
import { RESULT_LIMIT } from "../../../src/contract/tool.ts";
import { tryWithin } from "./call-timer.ts";
import type { Element } from "./elements.ts";
import { textsOf } from "./in-page.ts";

/** The page as an indented tree, with a last line that says what was left out and how to get it. */
export function outline(page: readonly Element[], { filter, depth, ref }: BetaBrowserReadPageInput): string {
  const roots = ref ? everyElement(page).filter((element) => element.ref === ref) : page;
  if (ref && roots.length === 0) throw new Error(`${ref} is stale, or not from this tab. Call read_page without ref.`);
  const lines: string[] = [];
  const left = { outside: 0, deeper: 0 };
  const visit = (element: Element, level: number): void => {
    const isWrapper = element.role === "generic" && !element.name && !element.text;
    const isWanted = element.isInteractive || (filter !== "interactive" && !isWrapper);
    const isSeen = element.isInView || filter === "all" || Boolean(ref);
    if (isWanted && !isSeen) left.outside++;
    else if (isWanted && level >= (depth ?? 15)) left.deeper++;
    else if (isWanted) lines.push(`${"  ".repeat(level)}${lineOf(element)}`);
    for (const child of element.children) visit(child, isWanted && isSeen ? level + 1 : level);
  };
  for (const root of roots) visit(root, 0);
  if (left.outside > 0) lines.push(`(${left.outside} more outside the viewport: scroll, or use find or filter "all".)`);
  if (left.deeper > 0) lines.push(`(${left.deeper} more lie deeper: raise depth, or pass a ref.)`);
  return lines.join("\n");
}

export function lineOf({ role, name, text, ref, url, states }: Element): string {
  const parts = [role, name && JSON.stringify(name), ref && `[${ref}]`, ...states, url && `href=${url.slice(0, 500)}`];
  return parts.filter(Boolean).join(" ") + (text ? `: ${text}` : "");
}

export function everyElement(elements: readonly Element[], found: Element[] = []): Element[] {
  for (const element of elements) {
    found.push(element);
    everyElement(element.children, found);
  }
  return found;
}

/** All the visible text, frames included. Of a page too long for one result, the main content alone. */
export async function pageText(page: Page): Promise<string> {
  const { whole, main, type } = await page.evaluate(textsOf);
  if (type === "application/pdf") throw new Error("This page is a PDF, whose text the browser cannot read.");
  if (whole.length > RESULT_LIMIT && main.length > whole.length / 2) return `(The main content alone.)\n${main}`;
  const frames = page.frames().filter((frame) => frame !== page.mainFrame());
  const framed = frames.map(async (frame) => {
    const visibility = frame.frameElement().then((element) => element.isVisible());
    const isShown = await tryWithin(2000, visibility);
    const text = isShown && (await tryWithin(2000, frame.evaluate(textsOf)))?.whole.trim();
    return text ? `\n\n(In a frame from ${frame.url().slice(0, 200)})\n${text}` : "";
  });
  return whole + (await Promise.all(framed)).join("");
}
