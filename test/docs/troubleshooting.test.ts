import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const REPO = fileURLToPath(new URL("../..", import.meta.url));
const read = (...path) => readFileSync(join(REPO, ...path), "utf8");

test("every message that the troubleshooting page quotes is still in the source", () => {
  const source = ["src", "tools"]
    .flatMap((folder) => readdirSync(join(REPO, folder), { recursive: true }).map((name) => join(folder, name)))
    .filter((path) => /\.tsx?$/.test(path))
    .map((path) => read(path))
    .join("\n");
  // A message is the code at the start of a row. An ellipsis stands for a part that varies.
  const messages = [...read("docs/troubleshooting.md").matchAll(/^\| `([^`]* [^`]*)`/gm)].map(([, text]) => text);
  const parts = messages.flatMap((message) => message.split("…").map((part) => part.trim()));
  expect(messages.length).toBeGreaterThan(30);
  expect(parts.filter((part) => !source.includes(part))).toEqual([]);
});
