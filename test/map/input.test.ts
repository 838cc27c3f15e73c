import { join } from "node:path";
import fc from "fast-check";
import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { readTable } from "../../src/map/input.ts";
import { compactJson, membersOf } from "../../src/map/json-text.ts";
import { promptOf } from "../../src/map/rows.ts";
import { parseTemplate } from "../../src/map/template.ts";
import { scratch } from "../support/sandbox.ts";

async function prompts(name, content, text = "{이름}: {Unit price}", encoding = undefined) {
  const template = parseTemplate(text);
  const table = await readTable(join(scratch({ [name]: content }), name), template.names, { encoding, tell() {} });
  return table.records.map((record) => promptOf(table, template, record));
}

const CLEAN = '이름,Unit price\n똠,"1,5"\n배,\n';

test.each([
  ["a clean file", "a.csv", CLEAN],
  ["a BOM and CRLF", "a.csv", `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`],
  ["CR alone", "A.CSV", CLEAN.replaceAll("\n", "\r")],
  ["semicolons with decimal commas", "a.csv", "sep=;\n이름;Unit price\n똠;1,5\n배;\n"],
  ["tabs under any name", "a.txt", "이름\tUnit price\n똠\t1,5\n배\n"],
  ["titles and empty rows", "a.csv", `Prices, 2026\n이름,\n\n${CLEAN},\n\n`],
  [
    "other case, spacing and Hangul",
    "a.csv",
    CLEAN.replace("이름,Unit price", `${"이름".normalize("NFD")}, UNIT  PRICE `),
  ],
  ["a space after each comma", "a.csv", '"이름", "Unit price"\n똠, "1,5"\n배, \n'],
  ["empty columns at the end", "a.csv", CLEAN.replaceAll("\n", ",,\n")],
  ["a repeated header", "a.csv", CLEAN.replace("배", "이름,Unit price\n배")],
  ["JSON Lines", "a.jsonl", '{"이름":"똠","Unit price":"1,5"}\r\n\r\n{"Unit price":null,"이름":"배"}'],
])("%s gives the same prompts", async (_, name, content) => {
  expect(await prompts(name, content)).toEqual(["똠: 1,5", "배: "]);
});

test.each(["cp949", "utf-16le"])("--encoding %s reads what Excel saves", async (encoding) => {
  const bytes = iconv.encode(CLEAN, encoding, { addBOM: encoding !== "cp949" });
  expect(await prompts("a.csv", bytes, undefined, encoding)).toEqual(["똠: 1,5", "배: "]);
});

test("rows without a value for the template are named", async () => {
  const told = [];
  await readTable(join(scratch({ "a.csv": "id,text\n1,x\nTotal\n" }), "a.csv"), ["text"], {
    tell: (it) => told.push(it),
  });
  expect(told).toEqual([expect.stringMatching(/^\{text\} is empty in 1 row of .* \(line 3\)/)]);
});

test("a title that is also a column's name is not the header", async () => {
  expect(await prompts("a.csv", "Review\nid,review\n1,good\n", "{review}")).toEqual(["good"]);
});

test("a lone column may hold commas, and a value that spells its name", async () => {
  expect(await prompts("a.csv", "text\nyes, please\ntext\n", "{text}")).toEqual(["yes, please", "text"]);
  expect(await prompts("a.csv", "text\nfirst\ntext, again\n", "{text}")).toEqual(["first", "text, again"]);
});

test("quotes in a TSV that quotes nothing are plain characters", async () => {
  expect(await prompts("a.tsv", 'a\tb\n"Hi" he said\t1\nx\t2\n', "{a}")).toEqual(['"Hi" he said', "x"]);
});

test("a plain line is one value, whatever it holds", async () => {
  expect(await prompts("a.txt", 'a,"b\n\n {x} \r\n', "<{line}>")).toEqual(['<a,"b>', "< {x}>"]);
});

test.each([
  ["a.csv", 'a,b\n"x\ny",1\n\n1,2,3\n', "line 5: 3 values"],
  ["a.csv", "a,b,a\n1,2,3\n", "both column 1 and column 3"],
  ["a.csv", "a,b\n", "has no rows"],
  ["a.jsonl", '{"a":1}\n{"a":\n', "line 2: not a whole JSON object"],
  ["a.jsonl", '{"a":1}\n{"b":1}\n', 'line 2: no "a"'],
  ["a.json", '[{"a":1}]', "jq -c"],
  ["a.txt", "one\ntwo\n", "write {line}"],
  ["a.xlsx", "PK", "CSV UTF-8"],
])("a malformed %s is refused with its cause: %j", async (name, content, message) => {
  await expect(prompts(name, content, "{a}")).rejects.toThrow(message);
});

test("a template keeps JSON examples and escaped braces, and never reads a value as a placeholder", () => {
  const template = parseTemplate('{a} {{a}} {"x": {"y": 1}} {} {b}{a}');
  expect(template.fill(["{b}", "$&"])).toBe('{b} {a} {"x": {"y": 1}} {} $&{b}');
});

test("JSON that is kept as text means what parsing it would", () => {
  const property = fc.property(fc.dictionary(fc.string(), fc.jsonValue()), (value) => {
    const json = JSON.stringify(value, undefined, 1);
    expect(compactJson(json)).toBe(JSON.stringify(value));
    const cell = (it) => (typeof it === "string" ? it : it === null ? "" : JSON.stringify(it));
    expect([...membersOf(compactJson(json))]).toEqual(Object.entries(value).map(([name, it]) => [name, cell(it)]));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
