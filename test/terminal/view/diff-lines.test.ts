import { applyPatch } from "diff";
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { lineWidth } from "../../../src/terminal/text/line.ts";
import { markdown } from "../../../src/terminal/text/markdown.ts";
import { loadSyntax } from "../../../src/terminal/text/syntax.ts";
import { diffLines } from "../../../src/terminal/view/diff-lines.ts";
import { allLines, Scroll } from "../../../src/terminal/view/scroll.ts";
import { countLines, unifiedHunks } from "../../../src/workspace/diff.ts";
import { plainText } from "../../support/lines.ts";

beforeAll(loadSyntax);

const drawn = (before, after, { path = "a.ts", width = 80 } = {}) =>
  allLines(diffLines({ path, hunks: unifiedHunks(before, after) }, width));
const styled = (lines, style) =>
  lines.map((line) => plainText(line.filter(({ styles }) => styles.includes(style)))).filter(Boolean);

test("the hunks turn the old text into the new one", () => {
  const text = fc.array(fc.constantFrom("a\n", "b\n", "c\n", "\n", "d", "e\n"), { maxLength: 40, size: "max" });
  const applies = ([before, after]) => applyPatch(before, `${unifiedHunks(before, after)}\n`) === after;
  const pairs = fc.tuple(text, text).map((pair) => pair.map((lines) => lines.join("")));
  fc.assert(fc.property(pairs, applies), { seed: 1, numRuns: 300 });
});

test("a change to every other line of 50,000 is counted exactly", () => {
  const file = (word) =>
    Array.from({ length: 50_000 }, (_, index) => `${index % 2 ? word : "same"} ${index}\n`).join("");
  expect(countLines(unifiedHunks(file("old"), file("new")))).toEqual({ added: 25_000, removed: 25_000 });
});

test("changed words are marked, in Hangul too, but not in lines that share little", () => {
  const lines = drawn("sum + item.price;\n합계를 구한다\nalpha beta\n", "sum + item.cost;\n합계를 계산한다\nx = y\n");
  expect([styled(lines, "removedWord"), styled(lines, "addedWord")]).toEqual([
    ["price", "구한다"],
    ["cost", "계산한다"],
  ]);
});

test("code gets the colours of its language, in a diff and in an answer", () => {
  const code = 'const a = "<b>&amp;"; // note';
  for (const lines of [drawn("", `${code}\n`), markdown(`\`\`\`ts\n${code}\n\`\`\``, 80)])
    expect(["keyword", "string", "comment"].flatMap((style) => styled(lines, style))).toEqual([
      "const",
      '"<b>&amp;"',
      "// note",
    ]);
  expect(styled(drawn("", `${code}\n`, { path: "notes.constructor" }), "keyword")).toEqual([]);
});

test("control characters are spelled out, and a line end only where it differs", () => {
  const text = (before, after) => drawn(before, after).map(plainText).join("\n");
  expect(text("", 'a("\x1b]0;x\x07\u202e")\n')).toBe(' 1 │ +a("\\x1b]0;x\\x07\\u{202e}")');
  expect(text("a\r\nb\r\n", "a\r\nc\r\n")).toBe(" 1 │  a\n 2 │ -b\n 2 │ +c");
  expect(text("a\r\n", "a\n")).toBe(" 1 │ -a\\r\n 1 │ +a");
});

test("a very long line is wrapped whole", () => {
  const line = "가나 abc👍".repeat(3000);
  const lines = drawn("", `${line}\n`, { width: 59 });
  expect(Math.max(...lines.map(lineWidth))).toBeLessThanOrEqual(59);
  expect(lines.map((row) => plainText(row).slice(6)).join("")).toBe(line);
});

test.each([
  ["many lines", Array.from({ length: 600 }, (_, n) => `${n} ${"가".repeat(n % 90)}\n`).join("")],
  ["one long line", `${Array.from({ length: 5000 }, (_, n) => `${n}가👍`).join("")}\n`],
])("a diff of %s is laid out as it comes into view, and paging either way skips no row", (_, text) => {
  const size = { width: 60, height: 31 };
  const whole = drawn("", text, size).map(plainText);
  for (const [start, step] of [
    ["home", "pagedown"],
    ["end", "pageup"],
  ]) {
    const [parts, scroll] = [diffLines({ path: "a.ts", hunks: unifiedHunks("", text) }, size.width), new Scroll()];
    const after = (key) => scroll.press(key) && scroll.window(parts, size).slice(0, -1).map(plainText);
    after("home");
    expect(parts.filter((part) => part.parts)).toHaveLength(1);
    for (let seen = 0; seen + 30 <= whole.length; seen += 30) {
      const top = step === "pagedown" ? seen : whole.length - seen - 30;
      expect(after(seen === 0 ? start : step)).toEqual(whole.slice(top, top + 30));
    }
  }
});
