import { expect, test } from "vitest";
import { addressOf, originOf } from "../../../tools/toolsets/browser/address.ts";

test.each([
  [" Example.com/a b ", "https://example.com/a%20b"],
  ["example.com:8443", "https://example.com:8443/"],
  ["localhost:3000/x", "http://localhost:3000/x"],
  ["localhost.example.com", "https://localhost.example.com/"],
  ["한국.example", "https://xn--3e0b707e.example/"],
])("%j is read as %s", (typed, address) => {
  expect(addressOf(typed)).toBe(address);
});

test.each([
  ...[
    "FILE:///a",
    " file:a",
    "fi\nle:///a",
    "/tmp/a.html",
    "./a.html",
    "C:\\a.html",
    "view-source:https://example.com",
  ],
  ...["javascript:alert(1)", "data:text/html,a", "chrome://version", "about:version", "ftp://example.com", ""],
])("%j is refused", (typed) => {
  expect(() => addressOf(typed)).toThrow(/refused|not a web address/);
});

test("an origin has one spelling", () => {
  const spellings = [
    "https://EXAMPLE.com:443/a",
    "https://example.com./",
    "https://b.example@example.com",
    "blob:https://example.com/1",
  ];
  expect(new Set(spellings.map(originOf))).toEqual(new Set(["https://example.com"]));
});
