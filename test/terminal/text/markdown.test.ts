import { expect, test } from "vitest";
import { lineWidth } from "../../../src/terminal/text/line.ts";
import { markdown, streamingMarkdown } from "../../../src/terminal/text/markdown.ts";
import { plainText } from "../../support/lines.ts";

const text = (source, width = 40) => markdown(source, width).map((line) => plainText(line).trimEnd());
const styled = (source, style) =>
  markdown(source, 80)
    .flat()
    .filter(({ styles }) => styles.includes(style))
    .map(({ text }) => text)
    .join("");

const TABLE =
  "| 파일 | Note | n |\n|---|---|--:|\n| a.ts | 세 군데의 합계를 반올림하도록 고쳤습니다 | 3 |\n| b.ts | none | 120 |";
const DOCUMENT = `# Title\n\nSome *words* here.\n\n1. one\n\n2. two\n   - inner\n\n${TABLE}\n\n\`\`\`js\na\n\nb\n\`\`\`\n\n> quote\n\nEnd.`;

test.each([
  ['**"a"**는 b', '"a"'],
  ["값은**(b)**이다", "(b)"],
  ["**`x`**를 **y**와", "xy"],
  ["2 ** 3 ** 4", ""],
])("in %s the bold part is %j", (source, bold) => {
  expect(styled(source, "bold")).toBe(bold);
});

test.each(["Edit pkg/__init__.py and src/__tests__/a.ts", "2*3*4 = 24", "**/*.ts and src/**/*.js", "[TODO]: cleanup"])(
  "%s loses no character",
  (source) => expect(text(source, 80)).toEqual([source]),
);

test("a table loses nothing to a bar inside code, or to a cell too many", () => {
  const head = "| type | note |\n|---|---|\n";
  expect(text(`${head}| \`a | b\` | keep |`).at(-1)).toBe("a | b │ keep");
  expect(text(`${head}| a | b | keep |`).at(-1)).toBe("| a | b | keep |");
});

test("a single tilde is a range, and two strike out", () => {
  expect(styled("1~3개, 5~7개 ~~없음~~", "strike")).toBe("없음");
});

test("a table's cells wrap to fit, and become fields where columns cannot", () => {
  expect(text(TABLE, 36).slice(0, 4)).toEqual([
    "파일 │ Note                    │   n",
    "─────┼─────────────────────────┼────",
    "a.ts │ 세 군데의 합계를        │   3",
    "     │ 반올림하도록 고쳤습니다 │",
  ]);
  expect(text(TABLE, 18).slice(-3)).toEqual(["파일: b.ts", "Note: none", "n: 120"]);
});

test("everything fits the width", () => {
  for (let width = 14; width < 70; width++) {
    expect(Math.max(...markdown(DOCUMENT, width).map(lineWidth))).toBeLessThanOrEqual(width);
  }
});

test("a link shows where it leads, and tags and code stay as written", () => {
  expect(text("[bank](https://a.example) <T> `&lt;` &amp;", 80)).toEqual(["bank (https://a.example) <T> &lt; &"]);
});

test("a growing text looks at every step as it would if laid out whole", () => {
  const growing = streamingMarkdown();
  for (let end = 0; end <= DOCUMENT.length; end++) {
    expect(growing(DOCUMENT.slice(0, end), 40)).toEqual(markdown(DOCUMENT.slice(0, end), 40));
  }
});

test("absurd nesting is shown as plain text", () => {
  expect(text(`${">".repeat(9000)} deep`).join("")).toContain("deep");
});

const nestedList = (depth) =>
  Array.from({ length: depth }, (_, level) => `${"  ".repeat(level)}- w${level}`).join("\n");

test.each([20, 40, 79, 300])("a list and a quote nested 70 deep show every word at %i columns", (width) => {
  const quote = Array.from({ length: 70 }, (_, level) => `${">".repeat(level + 1)} w${level}`).join("\n");
  for (const source of [nestedList(70), quote]) {
    const lines = text(source, width);
    expect(lines.length).toBeLessThan(2000);
    expect(lines.join("").replace(/[\s│]/g, "").match(/w\d+/g)).toEqual(source.match(/w\d+/g));
  }
});

test("a list is formatted to a depth of 20, and is plain text below that", () => {
  expect(
    text(nestedList(22), 120)
      .slice(19)
      .map((line) => line.trim()),
  ).toEqual(["• w19", "• w20", "- w21"]);
});

test.each([
  ["too many marks", `**b** ${"*a ".repeat(1000)}`],
  ["too many brackets", `**b** ${"[](".repeat(500)}`],
  ["too many characters", `**b** ${"word ".repeat(4000)}`],
])("a paragraph with %s is plain text, and its neighbours are not", (_, paragraph) => {
  const source = `${paragraph}\n\n**next**`;
  expect(styled(source, "bold")).toBe("next");
  expect(text(source).join("").replaceAll(" ", "")).toBe(`${paragraph.replaceAll(" ", "")}next`);
});

test("emphasis nested beyond the limit keeps its marks", () => {
  expect(text(`${"*a ".repeat(30)}b${" c*".repeat(30)}`, 500)[0]).toContain("*a b c*");
});

test.each([
  ["too many characters", `\`\`\`\n${"x".repeat(500_000)}`],
  ["too many cells", `${"a|".repeat(300)}\n${"-|".repeat(300)}\n${"a\n".repeat(300)}`],
  ["a long address that is used too often", `[a]: http://${"b".repeat(5000)}\n\n${"[a] ".repeat(400)}`],
])("a reply with %s is plain text", (_, rest) => {
  expect(text(`**b**\n\n${rest}`)[0]).toBe("**b**");
});

test("a long header is not repeated for each of many short rows", () => {
  const source = `${`${"h".repeat(200)}|`.repeat(10)}\n${"-|".repeat(10)}\n${"a\n".repeat(500)}`;
  expect(text(source).length).toBeLessThan(600);
});

test("a very long block streams as plain text, and the blocks after it are formatted again", () => {
  const growing = streamingMarkdown();
  const list = "- **item**\n".repeat(5000);
  const streaming = growing(list, 40).map(plainText);
  expect([streaming.length < 2000, streaming.at(-1)]).toEqual([true, "- **item**"]);
  expect(plainText(growing(`${list}\n${"**later**\n\n".repeat(3000)}`, 40).at(-1))).toBe("later");
});

test("a list keeps the numbers that were written, and a link its title", () => {
  expect(text("3. a\n7. b\n12. c")).toEqual([" 3. a", " 7. b", "12. c"]);
  expect(text("1. a\n1. b")).toEqual(["1. a", "2. b"]);
  expect(text('[a](http://b "c")')).toEqual(['a (http://b "c")']);
});
