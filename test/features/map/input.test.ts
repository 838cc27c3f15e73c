import { join } from "node:path";
import fc from "fast-check";
import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { readTable } from "../../../src/features/map/input.ts";
import { parseTemplate } from "../../../src/features/map/plan.ts";
import { compactJson, membersOf } from "../../../src/schema/json-text.ts";
import { scratch } from "../../support/sandbox.ts";

async function prompts(name, content, text = "{이름}: {Unit price}", encoding = undefined) {
  const template = parseTemplate(text);
  const table = await readTable(join(scratch({ [name]: content }), name), template.names, { encoding, notify() {} });
  return table.records.map((record) => template.fill(table, record));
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
  await readTable(join(scratch({ "a.csv": "id,text\n1,x\n2\n" }), "a.csv"), ["text"], {
    notify: (it) => told.push(it),
  });
  expect(told).toEqual([expect.stringMatching(/^\{text\} is empty in 1 row of .* \(line 3\)/)]);
});

test("a title that is also a column's name is not the header", async () => {
  expect(await prompts("a.csv", "Review\nid,review\n1,good\n", "{review}")).toEqual(["good"]);
});

test("a lone column may hold commas, and a value that resembles its name", async () => {
  expect(await prompts("a.csv", "Text\nyes, please\ntext\n", "{text}")).toEqual(["yes, please", "text"]);
  expect(await prompts("a.csv", "text\nfirst\ntext, again\n", "{text}")).toEqual(["first", "text, again"]);
});

test.each([
  ["a padded filter block", "a.csv", "Review,All,\nPeriod,March,\n,,\nid,review,note\n1,a,x\n2,b,y\n"],
  ["a filter block that is spelled like the template", "a.csv", "review,All,\n,,\nid,Review,note\n1,a,x\n2,b,y\n"],
  ["a filter block as wide as the table", "a.csv", "Review,All\n\nid,review\n1,a\n2,b\n"],
  ["a filter above a lone column", "a.csv", "Review,All\n\nreview\na\nb\n"],
  ["a column's name among numbered rows", "a.csv", "id,kind,review\n1,review,a\n2,note,b\n"],
  ["joined files in another order", "a.csv", "id,review\n1,a\nReview,ID\nb,2\n"],
  ["joined files in another letter case", "a.csv", "ID,Review\n1,a\n\nid,review\n2,b\n"],
  ["joined files with BOMs", "a.csv", '\ufeff"id","review"\r\n1,a\r\n\ufeff"id","review"\r\n2,b\r\n'],
  ["joined lone columns with BOMs", "a.csv", "\ufeffreview\na\n\ufeffreview\nb\n"],
  ["a Markdown fence", "a.csv", "```csv\nid,review\n1,a\n2,b\n```\n"],
  ["a title above a lone column", "a.csv", "Review\n\nreview\na\nb\n"],
])("%s gives the table's own rows", async (_, name, content) => {
  expect(await prompts(name, content, "{review}")).toEqual(["a", "b"]);
});

test.each([
  ["a.csv", "상품,전체\n기간,3월\n\n번호,상품\n1,사과\n2,배\n", "{상품}", "both line 1 and line 4"],
  ["a.csv", "Name,Type\nname,string\nage,int\n", "{name}", "both line 1 and line 2"],
  ["a.csv", "key,text,note\nopen,Open\ntab,Text\nquit,Quit\nhelp,Help\n", "{text}", "both line 1 and line 3"],
  ["a.csv", "Filter,status,open\nid,status,title\nA,open,x\nB,shut,y\n", "{status}", "both line 1 and line 2"],
  ["a.csv", "a,b,c\nx,y\nz,a\nv,w\nt,u\n", "{a}", "both line 1 and line 3"],
  ["a.csv", "id,a\n1,x\nid,b,a\n2,y,z\n3,y,z\n", "{a}", "line 3: a header with other columns"],
  ["a.csv", "id,a,\n1,good, but slow\n2,fine,\n", "{a}", "line 2: 3 values"],
  ["a.csv", "a\nx\na\ny\n", "{a}", 'line 3: "a" could be the header again'],
  ["a.tsv", 'id\ta\n1\t"Best ever\n2\tok\n3\tscreen is 5"\n', "{a}", "line 2: a quote opens here"],
])("an ambiguous %s is refused with its line: %j", async (name, content, template, message) => {
  await expect(prompts(name, content, template)).rejects.toThrow(message);
});

test("a value that spells its own column's name in another case stays a value", async () => {
  expect(await prompts("a.csv", "key,text\nsave,Save\ntab,Text\nquit,Quit\n", "{text}")).toEqual([
    "Save",
    "Text",
    "Quit",
  ]);
});

test("a space ahead of a quoted value does not hide its quotes", async () => {
  const content = 'id,a,b\n1, "good, but slow"\n2,"x, ""y"", z",\n3, "so" so,\n';
  expect(await prompts("a.csv", content, "{a}")).toEqual(["good, but slow", 'x, "y", z', ' "so" so']);
});

test("a TSV may hold both quoted values and plain quotes", async () => {
  const content = 'id\ta\n1\t"two\nlines"\n2\t"Great" movie\n3\t"a\tb"\n';
  expect(await prompts("a.tsv", content, "{a}")).toEqual(["two\nlines", '"Great" movie', "a\tb"]);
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
  expect(template.fill({ used: [0, 1] }, { cells: ["{b}", "$&"] })).toBe('{b} {a} {"x": {"y": 1}} {} $&{b}');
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

const tableOf = (content, names) => readTable(join(scratch({ "a.csv": content }), "a.csv"), names, { notify() {} });

test("a last column that has values and no name is kept, and is pointed out if the template lacks a column", async () => {
  const content = "name,review,\nKim,a,check\nLee,b,\n";
  expect(await tableOf(content, ["review"])).toMatchObject({
    columns: ["name", "review", "column_3"],
    records: [{ cells: ["Kim", "a", "check"] }, { cells: ["Lee", "b", ""] }],
  });
  await expect(tableOf(content, ["note"])).rejects.toThrow("Column 3 has no name");
  await expect(tableOf("id,review,\n1,good,but slow\n2,fine\n", ["review"])).rejects.toThrow("line 2: 3 values");
});

const MERGED = "id,Review,,note\n,text,stars,\n1,a,5,x\n2,b,4,y\n";

test.each([
  ["names in the lower row", MERGED, "{text}", ["a", "b"]],
  ["names in the upper row", MERGED, "{note}", ["x", "y"]],
  ["names in both rows", MERGED, "{id}{text}{stars}", ["1a5", "2b4"]],
  ["a group at the end", "id,Review,\n,text,stars\n1,a,5\n2,b,4\n", "{id}", ["1", "2"]],
  ["names that are repeated below", "id,text,Stars,\nid,text,food,service\n1,a,5,4\n", "{text}", ["a"]],
  ["groups above a full row", "Who,,What,\nid,name,text,stars\n1,K,a,5\n2,L,b,4\n", "{text}", ["a", "b"]],
  ["a row of units", "text,price\n,(USD)\na,5\nb,4.5\n", "{text}", ["a", "b"]],
])("a header of two rows with %s gives the table's own rows", async (_, content, template, expected) => {
  expect(await prompts("a.csv", content, template)).toEqual(expected);
});

test.each([
  [MERGED, "{Review}"],
  ["id,review,stars\n번호,리뷰,별점\n1,a,5\n2,b,4\n", "{review}"],
])("the header of two rows in %j is named as the cause when %s is unclear", async (content, template) => {
  await expect(prompts("a.csv", content, template)).rejects.toThrow("lines 1 and 2 look like a header of two rows");
});

test.each([
  ["a missing number", "text,x,y\na,N/A,-\nb,1,2\nc,3,4\n", ["a", "b", "c"]],
  ["one word among numbers", "text,stars\na,five\nb,1\nc,3\n", ["a", "b", "c"]],
  ["an empty value", "name,text,stars\nKim,,\nLee,b,1\nPark,c,3\n", ["", "b", "c"]],
])("a first row with %s is not taken for part of the header", async (_, content, expected) => {
  expect(await prompts("a.csv", content, "{text}")).toEqual(expected);
});

test("a total is left out only if it has no value for the template", async () => {
  const content = "id,text,price\n1,a,5\n2,total,4\nTotal,,9\n";
  expect(await prompts("a.csv", content, "{text}")).toEqual(["a", "total"]);
  expect(await prompts("a.csv", content, "{price}")).toEqual(["5", "4", "9"]);
});

test.each([
  ["a.jsonl", '```jsonl\n{"line":"a"}\n```\n'],
  ["a.jsonl", '// exported\n# today\n{"line":"a"}\n'],
  ["a.txt", "```\na\n```"],
])("the wrapping of %s is no row: %j", async (name, content) => {
  expect(await prompts(name, content, "{line}")).toEqual(["a"]);
});

test.each([
  ["a.csv", "a\nx\ny\0z\n", undefined, "a NUL byte (0x00) on line 3"],
  ["a.csv", Buffer.from("a\n\xe9\0\n", "latin1"), "windows-1252", "a NUL byte (0x00) on line 2"],
  ["a.csv", Buffer.from("a,b\nx,y\n", "utf16le"), undefined, "is not UTF-8 text. Name its encoding"],
  ["a.csv", Buffer.from("a\nx\ncaf\xe9\n", "latin1"), undefined, "is not UTF-8 text on line 3"],
  ["a.csv", "a\ncafé\n", "windows-1252", "is UTF-8 text, which reading it as windows-1252 would garble"],
  ["a.csv", "a\ncafé\n", "cp949", "is UTF-8 text"],
  ["a.csv", "a\nxyz\n", "utf-16le", "is UTF-8 text"],
  ["a.jsonl", '{"a":1,}', undefined, "no comma after the last item"],
])("the fault in %s is named: %j as %s", async (name, content, encoding, message) => {
  await expect(prompts(name, content, "{a}", encoding)).rejects.toThrow(message);
});

test("a legacy encoding still reads its own files, and plain ASCII", async () => {
  expect(await prompts("a.csv", Buffer.from("a\ncaf\xe9\n", "latin1"), "{a}", "windows-1252")).toEqual(["café"]);
  expect(await prompts("a.csv", "a\nx\n", "{a}", "windows-1252")).toEqual(["x"]);
});
