import { PDFDocument } from "@cantoo/pdf-lib";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { sandbox } from "../support/sandbox.ts";

const read = (path, more = {}) => call("read_file", { path, ...more });

/** Each page is as many points wide as its number, so that a test can tell which pages it got. */
async function pdf(pages, encryption?) {
  const document = await PDFDocument.create();
  for (let page = 1; page <= pages; page++) document.addPage([page, 100]).drawText("text");
  if (encryption) document.encrypt({ ownerPassword: "owner", ...encryption });
  return Buffer.from(await document.save());
}

const documentIn = ({ block }) => [block.content].flat().find(({ type }) => type === "document");
const pagesIn = async (result) =>
  (await PDFDocument.load(documentIn(result).source.data)).getPages().map((page) => page.getWidth());
const refusal = (message) => ({ error: { status: 400, message } });

test("a PDF is sent as a document, in parts that offset and limit choose", async () => {
  const calls = [read("보고서.pdf"), read("보고서.pdf", { offset: 149, limit: 5 }), read("open.pdf")];
  const files = { "보고서.pdf": await pdf(150), "open.pdf": await pdf(1, { userPassword: "" }) };
  const box = await sandbox([{ calls }], { files });
  expect((await box.run(["run", "go"])).code).toBe(0);
  expect(box.results()).toEqual([
    "[Pages 1 to 20 of 150. The PDF goes on: use offset 21.]",
    "[Pages 149 to 150 of 150.]",
    "[Page 1 of 1.]",
  ]);
  const [first, last] = box.server.requests[1].results;
  expect([(await pagesIn(first)).length, await pagesIn(last)]).toEqual([20, [149, 150]]);
});

test("a PDF or an image that the API would refuse gets an error that names the cause", async () => {
  const whole = await pdf(3);
  const files = {
    "cut.pdf": whole.subarray(0, whole.length - 100),
    "junk.pdf": "%PDF-1.7\nnothing here\n%%EOF\n",
    "garbled.pdf": Buffer.from(whole.toString("latin1").replace("/Length", "((( <<<"), "latin1"),
    "locked.pdf": await pdf(1, { userPassword: "secret" }),
    "short.pdf": whole,
    "cut.gif": Buffer.from("R0lGODlhAQABAAAAACwAAAAAAQABAAA=", "base64"),
  };
  const calls = Object.keys(files).map((path) => read(path, { offset: path === "short.pdf" ? 4 : 1 }));
  const box = await sandbox([{ calls }], { files });
  expect(await box.run(["run", "--quiet", "go"])).toMatchObject({ code: 0, stdout: "done\n" });
  expect(box.results()).toEqual(
    ["damaged", "damaged", "damaged", "protected by a password", "ends at page 3", "not a whole"].map((it) =>
      expect.stringContaining(it),
    ),
  );
});

test("a batch has at most 40 pages, and the history is summarised before it has too many", async () => {
  const parts = (count) => ({ calls: Array.from({ length: count }, () => read("a.pdf")) });
  const box = await sandbox([parts(3), parts(2), parts(2), "the summary"], { files: { "a.pdf": await pdf(20) } });
  expect((await box.run(["run", "--model", "claude-haiku-4-5", "go"])).code).toBe(0);
  expect(box.server.requests[1].results.map((result) => !!documentIn(result))).toEqual([true, true, false]);
  expect(box.results()[2]).toContain("Ask for it again in a smaller batch");
  expect(box.results(4)).toEqual(["the summary"]);
});

test.each([
  ["names it", "messages.2.content.1.pdf.source.base64.data: The PDF specified was not valid.", [true, false]],
  ["does not say which", "Could not process PDF", [false, false]],
])("a PDF is dropped for good if the API refuses it and %s", async (_, message, kept) => {
  const script = [{ thinking: "hm", calls: [read("a.pdf"), read("a.pdf")] }, refusal(message)];
  const box = await sandbox(script, { files: { "a.pdf": await pdf(1) } });
  expect(await box.run(["run", "go"])).toMatchObject({ code: 0, stderr: expect.stringContaining("is left out") });
  const { results } = box.server.requests[2];
  expect(results.map((result) => !!documentIn(result))).toEqual(kept);
  expect(results[1].text).toContain("Left out, because the API refused");

  await box.run(["run", "--continue", "more"]);
  expect(JSON.stringify(box.server.requests[3].body).split("application/pdf")).toHaveLength(kept[0] ? 2 : 1);
});

test("the model gets numbered lines, and tools call prints the plain text", async () => {
  const box = await sandbox([{ calls: [read("a.txt"), read("a.txt", { offset: 2, limit: 2 })] }], {
    files: { "a.txt": "하나\r\n\r\n\tthree\r\nfour" },
  });
  await box.run(["run", "go"]);
  expect(box.results()).toEqual([
    "1\t하나\r\n2\t\r\n3\t\tthree\r\n4\tfour",
    "2\t\r\n3\t\tthree\r\n[The file goes on: use offset 4.]",
  ]);
  const { stdout } = await box.run(["tools", "call", "read_file", '{"path": "a.txt"}']);
  expect(stdout).toBe("하나\r\n\r\n\tthree\r\nfour\n");
});
