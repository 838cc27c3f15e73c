import { expect, test } from "vitest";
import { KeyDecoder } from "../../src/view/keys.ts";

const names = (chunk) => new KeyDecoder().push(chunk).map(({ name, text }) => text ?? name);

test.each([
  ["\x7f\x1b[3~", ["backspace", "delete"]],
  ["\x1b[1;5D\x1bOA\x1b\x1b[C\x1bb", ["ctrl+left", "up", "alt+right", "alt+b"]],
  ["\x1b[99;5u\x1b[12618;5u\x1b[27u", ["ctrl+c", "ctrl+c", "escape"]],
  ["\x1b[27;2;65~\x1b[27;5;99~", ["A", "ctrl+c"]],
  ["요\r", ["요", "enter"]],
  ["line\n", ["line", "enter"]],
  ["\n", ["ctrl+j"]],
])("%j is read as %j", (chunk, keys) => {
  expect(names(chunk)).toEqual(keys);
});

test("a paste is one key wherever the chunks are cut, and its control characters are only text", () => {
  const input = "\x1b[200~y\r\n\x03\x1b[A끝\x1b[201~\r";
  for (let cut = 1; cut < input.length; cut++) {
    const decoder = new KeyDecoder();
    expect([...decoder.push(input.slice(0, cut)), ...decoder.push(input.slice(cut))]).toEqual([
      { name: "paste", text: "y\n\x03\x1b[A끝" },
      { name: "enter" },
    ]);
  }
});

test("a lone escape is the Esc key once nothing follows", () => {
  const decoder = new KeyDecoder();
  expect([decoder.push("\x1b"), decoder.undecided, decoder.flush()]).toEqual([[], true, [{ name: "escape" }]]);
});
