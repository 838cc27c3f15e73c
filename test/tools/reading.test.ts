import { PDFDocument, PDFName, PDFString } from "@cantoo/pdf-lib";
import { expect, test } from "vitest";
import { checkRequest } from "../../fixtures/server/rules/check.ts";
import { Findings } from "../../src/features/check/rules/findings.ts";
import { checkPdfs } from "../../src/features/check/rules/media.ts";
import { readFileTool } from "../../tools/built-in/files/read-file.ts";
import { edit, probe, read, search, times, workbench, write } from "../support/batch.ts";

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

test("a saved output on one long line can be read to its end, as the advice says", async () => {
  const long = times(9000, (index) => `${index}가😀`).join("");
  const bench = workbench({ tools: [{ ...readFileTool({ lineNumbers: true }), name: "numbered" }, probe()] });
  const [cut] = await bench.run({ name: "probe", input: { footprint: { reads: [] }, run: () => `${long}\nend` } });
  const path = /has all of it at (\S+)/.exec(cut)[1];
  let [seen, column] = ["", "1"];
  while (column) {
    const [page] = await bench.run({ name: "numbered", input: { path, column: Number(column) } });
    column = /use offset 1 and column (\d+)/.exec(page)?.[1];
    seen += page.replace(/^1\t|\n\[Line 1 is longer.*/g, "");
  }
  expect(seen).toBe(`${long}\n2\tend`);
  const past = await bench.run({ name: "numbered", input: { path, offset: 2, column: 9 } });
  expect(past).toEqual(["! Line 2 ends before column 9. Use a smaller column."]);
});

const REFUSED = /^! \w+ holds the line numbers that read_file adds, as at line \d, so nothing was written/;
const POINTED_OUT = /^\w+ .*If those are read_file's line numbers, remove them\.$/;

test.each([
  [edit("code", "  b();", "2\t  b();\n3\t  c();"), REFUSED],
  [edit("code", "  b();", "  c();\n     2\t  b();"), REFUSED],
  [write("code", "1\tif (a) {\n2\t  c();\n3\t}\n"), REFUSED],
  [write("table", "1\t1\tx\n2\t2\tz\n"), REFUSED],
  [edit("code", "  b();", "2\t  c();"), POINTED_OUT],
  [write("copy", "1\tif (a) {\n2\t}\n"), POINTED_OUT],
  [edit("table", "2\ty", "2\tz\n3\tw"), /^Edited table at line 2\.$/],
  [write("new.tsv", "1\tx\n2\ty\n"), /^Created new\.tsv\.$/],
])("line numbers that are copied into a file are noticed, and a table's are not: %j", async (call, expected) => {
  const bench = workbench({ files: { code: "\ufeffif (a) {\r\n  b();\r\n}\r\n", table: "1\tx\n2\ty\n" } });
  expect(await bench.run(call)).toEqual([expect.stringMatching(expected)]);
});

test("a PDF's filled fields and comments reach the model, and its form and layers are kept", async () => {
  const document = await PDFDocument.create();
  const [form, page, { context }] = [document.getForm(), document.addPage(), document];
  const filled = (name, options = {}, on = page) => {
    const field = form.createTextField(name);
    field.addToPage(on, options);
    field.setText("김민지");
    return field;
  };
  filled("who.name");
  filled("hidden", { hidden: true });
  filled("password").enablePassword();
  filled("later", {}, document.addPage());
  const size = form.createRadioGroup("size");
  for (const option of ["S", "L"]) size.addOptionToPage(option, page);
  size.select("L");
  form.createCheckBox("unticked").addToPage(page);
  page.node.addAnnot(context.register(context.obj({ Subtype: "Text", Contents: PDFString.of("Wrong total") })));
  document.catalog.set(PDFName.of("OCProperties"), context.obj({ OCGs: [] }));
  const files = { "form.pdf": Buffer.from(await document.save({ updateFieldAppearances: false })) };

  const [{ content }] = await workbench({ files }).results([read("form.pdf", { limit: 1 })]);
  expect(content[0].text.split("\n").slice(1)).toEqual([
    'Page 1, field "who.name": "김민지"',
    'Page 1, field "size": "L"',
    'Page 1, comment: "Wrong total"',
  ]);
  const sent = await PDFDocument.load(content[1].source.data);
  expect(sent.getForm().getTextField("who.name").getText()).toBe("김민지");
  expect([sent.getForm().getFieldMaybe("later"), sent.catalog.has(PDFName.of("OCProperties"))]).toEqual([
    undefined,
    true,
  ]);
});

test.each([
  [edit("f", "b {", "z\n", { through: "\n}\n" }), "Edited f at line 2 through line 4.", "a\r\nz\r\nc {\r\n}\r\n"],
  [edit("f", "a\n", "z\n", { insert: "after" }), "Edited f at line 1.", "a\r\nz\r\nb {\r\n x\r\n}\r\nc {\r\n}\r\n"],
  [edit("f", "c {", "z\n", { insert: "before" }), "Edited f at line 5.", "a\r\nb {\r\n x\r\n}\r\nz\r\nc {\r\n}\r\n"],
  [edit("f", "c {", "", { through: "x" }), "! through is not in f after", "a\r\nb {\r\n x\r\n}\r\nc {\r\n}\r\n"],
])("an edit can name its place by anchors: %j", async (call, result, after) => {
  const bench = workbench({ files: { f: "a\r\nb {\r\n x\r\n}\r\nc {\r\n}\r\n" } });
  expect(await bench.run(call, read("f"))).toEqual([expect.stringContaining(result), after]);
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
