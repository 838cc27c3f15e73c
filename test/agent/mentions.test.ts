import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { mentionsIn } from "../../src/agent/attachments.ts";
import { scratch } from "../support/sandbox.ts";

const DECOMPOSED = `문서/${"회의록.md".normalize("NFD")}`;
const FILES = [
  "a.ts",
  "b.ts",
  "a b.md",
  "보고서",
  "보고서.md",
  "example.com",
  "types/node/x",
  "app/[id].tsx",
  DECOMPOSED,
];

function mentions(prompt) {
  const root = scratch();
  for (const path of FILES) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), "");
  }
  return mentionsIn(prompt, root);
}

test.each([
  ["@a.ts", ["a.ts"]],
  ["see @a.ts, (@b.ts) and @a.ts.", ["a.ts", "b.ts"]],
  ["@a.ts,@b.ts?", ["a.ts", "b.ts"]],
  ["@a.ts's bug is at @b.ts:12", ["a.ts", "b.ts"]],
  ['@"a b.md"를 읽어', ["a b.md"]],
  ["@a.ts랑 @보고서.md에서는", ["a.ts", "보고서.md"]],
  ["@보고서를 봐", ["보고서"]],
  ["@문서/회의록.md 요약", [DECOMPOSED]],
  ["@app/[id].tsx.", ["app/[id].tsx"]],
])("%j attaches %j", (prompt, files) => {
  expect(mentions(prompt)).toEqual({ files, missing: [] });
});

test.each(["kim@example.com", "홍길동@example.com", "add @types/node", "@Override @", "@보고서최종", "@a\0"])(
  "%j stays text",
  (prompt) => {
    expect(mentions(prompt)).toEqual({ files: [], missing: [] });
  },
);

test("a name that only begins like a file's is reported as missing", () => {
  expect(mentions('@a.ts.bak @보고서가.md를 @"c d"')).toEqual({
    files: [],
    missing: ["a.ts.bak", "보고서가.md", "c d"],
  });
});
