import { join } from "node:path";
import { expect, test } from "vitest";
import { noSuchFile } from "../../tools/built-in/files/paths.ts";
import { scratch } from "../support/sandbox.ts";

function errorFor(path) {
  const root = scratch({ "notes.txt": "", "docs/a.md": "", "회의록.md": "", "sales-2025.csv": "" });
  return noSuchFile(path, join(root, path)).message;
}

test.each([
  ["note.txt", "notes.txt"],
  ["doc/a.md", "docs"],
  ["회이록.md", "회의록.md"],
])("the error for %s names %s, which is one typo away", (path, meant) => {
  expect(errorFor(path)).toContain(`the folder has "${meant}". If that is what was meant`);
});

test.each(["sales-2026.csv", "minutes.txt"])("the error for %s offers no other file in its place", (path) => {
  expect(errorFor(path)).toBe(`${path} does not exist. Check the path, or find the file with search_files.`);
});
