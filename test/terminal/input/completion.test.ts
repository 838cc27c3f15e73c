import { expect, test } from "vitest";
import { completePath } from "../../../src/terminal/input/completion.ts";
import { scratch } from "../../support/sandbox.ts";

const FILES = {
  "docs/my notes.md": "",
  [`docs/${"한글".normalize("NFD")}.md`]: "",
  "docs/.hidden": "",
  "README.md": "",
};

test.each([
  ["see @do", ["see @docs/"]],
  ["open docs/my n", ["open docs/my notes.md "]],
  ["docs/한", ["docs/한글.md "]],
  ["`read", ["`README.md "]],
  ["docs/", ["docs/my notes.md ", "docs/한글.md "]],
  ["missing/a", []],
])("%j completes to %j", (typed, completed) => {
  const { start, choices } = completePath(typed, scratch(FILES));
  expect(choices.map(({ text }) => typed.slice(0, start) + text)).toEqual(completed);
});
