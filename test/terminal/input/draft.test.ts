import { expect, test } from "vitest";
import { Draft } from "../../../src/terminal/input/draft.ts";
import { CARET, caretColumn, span } from "../../../src/terminal/text/line.ts";
import { plainText } from "../../support/lines.ts";

/** `|` marks the caret. */
function draftOf(marked) {
  const draft = new Draft();
  draft.set(marked.replace("|", ""), "all", marked.indexOf("|"));
  return draft;
}

test.each([
  ["one 둘 셋|", "ctrl+w", "one 둘 |"],
  ["src/a.ts|", "alt+backspace", "src/a.|"],
  ["a\nb|c", "ctrl+u", "a\n|c"],
  ["a|b\nc", "ctrl+k ctrl+k", "a|c"],
  ["one two|", "alt+b ctrl+k ctrl+a ctrl+y", "two|one "],
  ["|one two", "alt+f alt+d", "one|"],
  ["가나|", "ctrl+t", "나가|"],
  ["|🇰🇷e\u0301x", "delete right", "e\u0301|x"],
  ["a👨‍👩‍👧|", "backspace", "a|"],
  ["keep|", "ctrl+u ctrl+_", "keep|"],
  ["|", "backspace delete left right ctrl+t ctrl+w ctrl+k", "|"],
])("%j after %s is %j", (before, keys, after) => {
  const draft = draftOf(before);
  for (const name of keys.split(" ")) draft.press({ name });
  expect(`${draft.text.slice(0, draft.caret)}|${draft.text.slice(draft.caret)}`).toBe(after);
});

test("up and down keep the column across wide characters, and stop at the edges", () => {
  const draft = draftOf("가나다\nabcd|");
  expect(draft.moveAcross(1, 20)).toBe(false);
  expect([draft.moveAcross(-1, 20), draft.caret]).toEqual([true, 2]);
});

test("a control character in the draft is spelled out, and the caret counts it so", () => {
  const lines = draftOf("a\x1b|b").lines(span("> "), { width: 20, height: 3 });
  const caret = { row: lines.findIndex((line) => line.includes(CARET)), column: caretColumn(lines[0]) };
  expect([lines.map(plainText), caret]).toEqual([["> a\\x1bb"], { row: 0, column: 7 }]);
});
