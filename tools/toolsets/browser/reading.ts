import type { BetaScreenshotResult } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import type { BetaBrowserReadPageInput } from "@anthropic-ai/sdk/resources/beta";
import type { Page } from "playwright-core";
import { RESULT_LIMIT } from "../../../src/contract/tool.ts";
import { checkInside } from "../common/inputs.ts";
import { tryWithin } from "./call-timer.ts";
import type { Element } from "./elements.ts";
import { textsOf } from "./in-page.ts";
import { VIEWPORT } from "./launch.ts";
import type { Tab } from "./tab.ts";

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

function lineOf({ role, name, text, ref, url, states }: Element): string {
  const parts = [role, name && JSON.stringify(name), ref && `[${ref}]`, ...states, url && `href=${url.slice(0, 500)}`];
  return parts.filter(Boolean).join(" ") + (text ? `: ${text}` : "");
}

const everyElement = (elements: readonly Element[]): Element[] =>
  elements.flatMap((element) => [element, ...everyElement(element.children)]);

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

const MAX_MATCHES = 20;
const FILLER = new Set("a an the of for to in on at with and or that this".split(" "));
const FIELD = "input field box bar text textarea form 입력 입력란 입력창 칸";

/** What people call each role, besides its own name. */
const ROLE_SYNONYMS = new Map(
  Object.entries({
    textbox: FIELD,
    searchbox: `${FIELD} search 검색 검색창`,
    spinbutton: `${FIELD} number`,
    combobox: `${FIELD} select dropdown menu list 선택`,
    button: "btn submit 버튼",
    link: "anchor 링크",
    checkbox: "check box toggle 체크박스",
    switch: "toggle",
    radio: "option choice",
    heading: "title header headline 제목",
    img: "image picture photo icon logo 이미지",
    navigation: "nav menu 메뉴",
    dialog: "modal popup",
    alert: "error message warning",
  }).map(([role, words]) => [role, words.split(" ")]),
);

/** Ranks elements by the words that they share with a description. No model is asked, so it knows no synonyms but roles. */
export function find(page: readonly Element[], query: string): string {
  const asked = wordsIn(query).filter((word, _, all) => all.length === 1 || !FILLER.has(word));
  const matches = everyElement(page)
    .filter(({ ref }) => ref)
    .map((element) => ({ element, text: ownText(element) }))
    .map((match) => ({ ...match, score: scoreOf(match.element, match.text, asked) }))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score);
  if (matches.length === 0) return "No element matches. Use words that the page shows, or call read_page.";
  const lines = matches
    .slice(0, MAX_MATCHES)
    .map(({ element, text }) => lineOf({ ...element, text: text.slice(0, 200) }));
  if (matches.length > MAX_MATCHES) lines.push(`(${matches.length - MAX_MATCHES} more match less well.)`);
  return lines.join("\n");
}

function scoreOf({ role, name = "", states, url = "", isInteractive }: Element, text: string, asked: string[]): number {
  const shown = wordsIn(`${name} ${text} ${states.join(" ")}`);
  let score = 0;
  for (const word of asked) {
    if (shown.includes(word)) score += 3;
    else if (shown.some((it) => isPartOf(word, it) || isPartOf(it, word))) score += 2;
    else if (word.length > 2 && url.toLowerCase().includes(word)) score += 0.5;
    if (word === role || ROLE_SYNONYMS.get(role)?.includes(word)) score += 1.5;
  }
  // Among equals, a control comes first, and then the shorter text.
  return score && score + (isInteractive ? 1 : 0) + 1 / (2 + shown.length);
}

// Korean joins particles to a word, and Chinese and Japanese join everything.
const isPartOf = (part: string, whole: string): boolean =>
  part.length >= (/^[a-z\d]+$/.test(part) ? 4 : 2) && whole.includes(part);

const ownText = ({ text, children }: Element): string =>
  text ?? children.flatMap((child) => (child.role === "text" ? (child.text ?? []) : [])).join(" ");

const wordsIn = (text: string): string[] =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .match(/[\p{L}\p{N}\p{M}]+|[\p{S}]/gu) ?? [];

// Screenshots are JPEG, because each is sent again with every later request, and a photograph in PNG takes megabytes.
const QUALITY = 80;
const MAX_ZOOM = 8;

/** Captures the viewport, or a region of it enlarged to the viewport's size. */
export async function capture(tab: Tab, region: readonly number[] = []): Promise<BetaScreenshotResult> {
  const [x0 = 0, y0 = 0, x1 = VIEWPORT.width, y1 = VIEWPORT.height] = region;
  checkInside(VIEWPORT, x1, y1);
  const [width, height] = [x1 - x0, y1 - y0];
  const scale = Math.min(VIEWPORT.width / width, VIEWPORT.height / height, MAX_ZOOM);
  const devtools = await tab.devtools;
  const { pageX, pageY } = (await devtools.send("Page.getLayoutMetrics")).cssVisualViewport;
  const clip = { x: pageX + x0, y: pageY + y0, width, height, scale };
  const { data } = await devtools.send("Page.captureScreenshot", { format: "jpeg", quality: QUALITY, clip });
  return { data, mediaType: "image/jpeg" };
}
