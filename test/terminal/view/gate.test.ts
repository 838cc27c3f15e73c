import { expect, test } from "vitest";
import { lineWidth } from "../../../src/terminal/text/line.ts";
import { Gate } from "../../../src/terminal/view/gate.ts";
import { questionLines } from "../../../src/terminal/view/question-lines.ts";
import { plainText } from "../../support/lines.ts";

const question = (id, rules = [], text = id) => ({
  call: { id, name: "shell", input: {}, summary: text, footprint: {} },
  preview: { kind: "text", text },
  rules,
});

function answersTo(questions, letters) {
  const gate = new Gate(questions, "/");
  for (const text of letters) gate.press({ name: "text", text });
  return gate.answers?.map(({ id, choice }) => `${id} ${choice}`);
}

test('"always" approves once a shown call that no rule can cover, and means nothing without any rule', () => {
  expect(answersTo([question("a", ["r"]), question("b")], "a")).toEqual(["a always", "b approve"]);
  expect(answersTo([question("b")], "a")).toBeUndefined();
});

test('call by call, "always" passes over the calls that it covers and leaves them to the policy', () => {
  const questions = [question("a", ["r"]), question("b", ["r"]), question("c", ["r", "q"])];
  expect(answersTo(questions, "ㄴㅁㅜ")).toEqual(["a always", "c deny"]);
});

test("in any window the keys stay in view, and scrolling reaches every command and rule", () => {
  const questions = Array.from({ length: 30 }, (_, n) => question(`${n}`, [`rule${n};`], `run${n};`));
  for (const size of [
    { width: 37, height: 8 },
    { width: 77, height: 22 },
  ]) {
    const gate = new Gate(questions, "/");
    let seen = "";
    for (let page = 0; page < 150; page++) {
      const lines = gate.lines(size);
      expect(lines.length).toBeLessThanOrEqual(size.height);
      expect(Math.max(...lines.map(lineWidth))).toBeLessThanOrEqual(size.width);
      expect(lines.map(plainText).join("\n")).toContain("y approve all");
      seen += lines.map(plainText).join("\n");
      gate.navigate({ name: "pagedown" });
    }
    expect(
      questions.flatMap(({ rules, preview }) => [...rules, preview.text]).filter((text) => !seen.includes(text)),
    ).toEqual([]);
  }
});

test("a diff shows a change of nothing but blanks", () => {
  const preview = { kind: "diff", path: "Makefile", hunks: "@@ -1 +1 @@\n-\tcc a.c\n+    cc a.c  " };
  const [, ...rows] = questionLines({ ...question("a"), preview }, "/", 80).map(plainText);
  expect(rows).toEqual([" 1 │ -→   cc a.c", " 1 │ +    cc a.c··"]);
});
