import type { Element } from "./elements.ts";
import { everyElement, lineOf } from "./reading.ts";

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
