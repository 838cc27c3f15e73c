import { expect, test } from "vitest";
import { KeyDecoder } from "../../../src/terminal/input/keys.ts";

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

const kitty = (codes, modifiers = "") => codes.map((code) => `\x1b[${code}${modifiers}u`).join("");
const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);

test.each(["", ";129", ";65", ";193"])("the kitty keypad works with the lock modifiers %j", (locks) => {
  expect(names(kitty([...range(57399, 57413), 57415, 57416], locks)).join("")).toBe("0123456789./*-+=,");
  expect(names(kitty([57414, ...range(57417, 57424), 57426], locks)).join(" ")).toBe(
    "enter left right up down pageup pagedown home end delete",
  );
});

test.each([
  ["Shift with the keypad's Enter", "\x1b[57414;130u", ["shift+enter"]],
  ["Ctrl with the keypad's arrow and digit", "\x1b[57417;5u\x1b[57400;5u", ["ctrl+left", "ctrl+1"]],
  ["shortcuts under both locks", "\x1b[99;197u\x1b[1;193A\x1b[3;129~\x1b[27;65u", ["ctrl+c", "up", "delete", "escape"]],
  ["letters under Shift and Caps Lock", "\x1b[97;2u\x1b[97;65u\x1b[97;66u\x1b[49:33;2u", ["A", "A", "a", "!"]],
  ["Command with a letter, which types nothing", "\x1b[121;9u\x1b[13;9u", ["super+y", "super+enter"]],
  ["a press, a repeat and a release", "\x1b[57400;1:1u\x1b[57400;1:2u\x1b[57400;1:3u", ["1", "1"]],
  ["the keypad in application mode", "\x1bOp\x1bOy\x1bOk\x1bOn\x1bOX\x1bOM", ["0", "9", "+", ".", "=", "enter"]],
  ["function keys in the older forms", "\x1bOP\x1bO2Q\x1b[[A\x1b[15~\x1b[E\x1b[57427~", []],
])("the decoder reads %s", (_, chunk, keys) => {
  expect(names(chunk)).toEqual(keys);
});

test("no other function key types a character or acts as a key", () => {
  const codes = [...range(57344, 57398), ...range(57427, 63743)];
  for (const modifiers of ["", ";2", ";129"]) expect(names(kitty(codes, modifiers))).toEqual([]);
});
