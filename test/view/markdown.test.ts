import { expect, test } from "vitest";
import { lineWidth } from "../../src/view/line.ts";
import { growingMarkdown, markdown } from "../../src/view/markdown.ts";
import { plainText } from "../support/lines.ts";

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
  const growing = growingMarkdown();
  for (let end = 0; end <= DOCUMENT.length; end++) {
    expect(growing(DOCUMENT.slice(0, end), 40)).toEqual(markdown(DOCUMENT.slice(0, end), 40));
  }
});

test("absurd nesting is shown as plain text", () => {
  expect(text(`${">".repeat(9000)} deep`).join("")).toContain("deep");
});
