import { PDFDocument } from "@cantoo/pdf-lib";
import { expect, test } from "vitest";
import { checkRequest } from "../../fixtures/server/rules/check.ts";
import { Findings } from "../../src/features/check/rules/findings.ts";
import { checkPdfs } from "../../src/features/check/rules/media.ts";
import { readFileTool } from "../../tools/built-in/files/read-file.ts";
import { edit, search, times, workbench } from "../support/batch.ts";

test("paging through a long file with line numbers gives every line once, under its own number", async () => {
  const lines = times(9000, (index) => `줄 ${index + 1}\n`);
  const tool = { ...readFileTool({ lineNumbers: true }), name: "numbered" };
  const bench = workbench({ files: { long: lines.join("") }, tools: [tool] });
  let [seen, offset] = ["", "1"];
  while (offset) {
    const [page] = await bench.run({ name: "numbered", input: { path: "long", offset: Number(offset) } });
    expect(page.length).toBeLessThanOrEqual(30_000);
    offset = /use offset (\d+)\.\]$/.exec(page)?.[1];
    seen += page.replace(/\[The file goes on.*/, "");
  }
  expect(seen).toBe(lines.map((line, index) => `${index + 1}\t${line}`).join(""));
});

test("an edit that quotes line numbers is told so, unless the file's own lines start with numbers", async () => {
  const bench = workbench({ files: { code: "if (a) {\n  b();\n}\n", tsv: "1\tx\n2\ty\n" } });
  const results = await bench.run(edit("code", "1\tif (a) {\n2\t  b();", "c"), edit("tsv", "1\ty", "z"));
  expect(results.map((text) => text.includes("line numbers that read_file adds"))).toEqual([true, false]);
});

test("a search with context shows the lines around each match in groups, and none from a secret", async () => {
  const files = { "a.txt": "1\n2:3:x\nhit\n4\n5\n6\nhit\nhit\n", "b.txt": "hit\r\n끝\r\n", ".env": "hit\nKEY=1\n" };
  expect(await workbench({ files }).run(search({ pattern: "hit", context: 1 }))).toEqual([
    "a.txt-2-2:3:x\na.txt:3:hit\na.txt-4-4\n--\na.txt-6-6\na.txt:7:hit\na.txt:8:hit\n--\nb.txt:1:hit\nb.txt-2-끝\n",
  ]);
});

async function pdf(pages, { userPassword = "" } = {}) {
  const document = await PDFDocument.create();
  times(pages, () => document.addPage());
  if (userPassword) document.encrypt({ userPassword, ownerPassword: userPassword });
  return Buffer.from(await document.save({ useObjectStreams: false })).toString("base64");
}

test.each([
  ["100 pages", () => pdf(100), undefined],
  ["101 pages", () => pdf(101), /100/],
  ["a password", () => pdf(1, { userPassword: "x" }), /password|encrypted/],
  ["other data", () => btoa("hello"), /not (valid|a PDF)/],
])("check and the scripted server agree on a PDF with %s", async (_, data, problem) => {
  const fields = { type: "document", source: { type: "base64", media_type: "application/pdf", data: await data() } };
  const found = new Findings();
  checkPdfs([{ place: "here", fields }], 200_000, found);
  const refusal = checkRequest({
    model: "claude-haiku-4-5",
    max_tokens: 9,
    messages: [{ role: "user", content: [fields] }],
  });
  const expected = problem && expect.stringMatching(problem);
  expect([found.all[0]?.problem, refusal]).toEqual([expected, expected]);
});
