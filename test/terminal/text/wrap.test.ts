import fc from "fast-check";
import stringWidth from "string-width";
import { expect, test } from "vitest";
import { clip, wrapCells, wrapWords } from "../../../src/terminal/text/layout.ts";
import { graphemes, lineWidth, span, widthOf } from "../../../src/terminal/text/line.ts";
import { plainText } from "../../support/lines.ts";

const PIECES = [
  "a",
  " ",
  "word",
  "한",
  "한".normalize("NFD"),
  "漢",
  "😀",
  "👨‍👩‍👧",
  "🇰🇷",
  "e\u0301",
  "━",
  "…",
  "✓",
  "⠋",
];
const texts = fc.array(fc.constantFrom(...PIECES), { maxLength: 300, size: "max" }).map((parts) => parts.join(""));
const check = (property) =>
  fc.assert(fc.property(texts, fc.integer({ min: 2, max: 50 }), property), { seed: 1, numRuns: 60 });

test("widths and graphemes agree with the libraries that the short cuts stand in for", () => {
  check((text) => {
    expect(widthOf(text)).toBe(stringWidth(text));
    expect([...graphemes(text)]).toEqual(Array.from(new Intl.Segmenter().segment(text), ({ segment }) => segment));
  });
});

test("wrapped and clipped lines fit, and wrapping loses nothing but the spaces between words", () => {
  check((text, width) => {
    const line = [span(text)];
    const [cells, words] = [wrapCells(line, width), wrapWords(line, width)];
    expect(Math.max(...[...cells, ...words, clip(line, width)].map(lineWidth))).toBeLessThanOrEqual(width);
    expect(cells.map(plainText).join("")).toBe(text);
    expect(words.map(plainText).join("").replaceAll(" ", "")).toBe(text.replaceAll(" ", ""));
  });
});

test("every character has the width that string-width gives it", () => {
  const characters = Array.from({ length: 0xd7a4 - 0x20 }, (_, index) => String.fromCharCode(0x20 + index));
  expect(characters.filter((character) => widthOf(character) !== stringWidth(character))).toEqual([]);
});
