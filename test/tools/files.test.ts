import { execFileSync } from "node:child_process";
import {
  chmodSync,
  linkSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  truncateSync,
} from "node:fs";
import { join } from "node:path";
import { applyPatch } from "diff";
import fc from "fast-check";
import iconv from "iconv-lite";
import { describe, expect, test } from "vitest";
import { hunksBetween } from "../../src/workspace/diff.ts";
import { identify } from "../../src/workspace/identity.ts";
import { edit, read, search, times, workbench, write } from "../support/batch.ts";

async function after(content, ...calls) {
  const { run, root } = workbench({ files: { f: content } });
  const results = await run(...calls);
  return { result: results.at(-1), bytes: readFileSync(join(root, "f")) };
}

describe("editing", () => {
  test.each([
    ["CRLF", "a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"],
    ["CRLF, within one line", "a\r\nb\r\n", "b", "x\ny", "a\r\nx\r\ny\r\n"],
    ["CRLF, from a line end", "a\r\nb\r\n", "\nb\n", "\n", "a\r\n"],
    ["mixed line ends", "a\nb\r\nc\nd\r\n", "b\nc\n", "B\nC\n", "a\nB\r\nC\nd\r\n"],
    ["a BOM", "\ufeffa\n", "a", "b", "\ufeffb\n"],
    ["tabs and no final newline", "\ta\r\n\tb", "\tb", "\tc\n\td", "\ta\r\n\tc\r\n\td"],
    ["$& and $1", "a", "a", "$& $1 $$", "$& $1 $$"],
    [
      "decomposed Hangul",
      `${"한글".normalize("NFD")} ${"값".normalize("NFD")}`,
      "한글",
      "x",
      `x ${"값".normalize("NFD")}`,
    ],
  ])("with %s changes no other byte", async (_, content, oldText, newText, expected) => {
    expect((await after(content, edit("f", oldText, newText))).bytes.toString()).toBe(expected);
  });

  test("several matches are refused with their lines, or all replaced on request", async () => {
    const content = "x\r\ny\nx\r\n";
    expect((await after(content, edit("f", "x", "1"))).result).toBe(
      "! old_text matches 2 places in f (lines 1, 3). Add surrounding text, or set replace_all.",
    );
    expect((await after(content, edit("f", "x", "1\n2", { replace_all: true }))).bytes.toString()).toBe(
      "1\r\n2\r\ny\n1\r\n2\r\n",
    );
  });

  test("decomposed Hangul is matched as whole syllables, beside composed ones", async () => {
    const { bytes } = await after(
      `${"이사 이상 ".normalize("NFD")}이사`,
      edit("f", "이사", "대표", { replace_all: true }),
    );
    expect(bytes.toString().normalize()).toBe("대표 이상 대표");
  });

  test("an edit that would change nothing is an error", async () => {
    expect((await after("a\r\n", edit("f", "\r\n", "\n"))).result).toMatch(/^! This edit would change nothing/);
  });

  test("a miss by whitespace says where to look", async () => {
    expect((await after("a\n\tif (x)\n", edit("f", "  if (x)", ""))).result).toMatch(/Its first line is at line 2/);
  });

  test("mode, symlink and hard link survive", async () => {
    const { run, root } = workbench({ files: { script: "one", data: "one" } });
    const at = (name) => join(root, name);
    chmodSync(at("script"), 0o751);
    symlinkSync("script", at("soft"));
    linkSync(at("data"), at("hard"));
    await run(edit("soft", "one", "two"), write("hard", "two"));
    expect([statSync(at("script")).mode & 0o777, lstatSync(at("soft")).isSymbolicLink()]).toEqual([0o751, true]);
    expect(await run(read("script"), read("data"))).toEqual(["two", "two"]);
  });

  test("rewriting a file keeps the BOM that the model never saw", async () => {
    const { result, bytes } = await after("\ufeff이름\n", write("f", "값\n"), read("f"));
    expect([result, bytes.toString()]).toEqual(["값\n", "\ufeff값\n"]);
  });

  test("a Hangul name that is stored decomposed is found, and not doubled", async () => {
    const { run, root } = workbench({ files: { ["문서/보고서.txt".normalize("NFD")]: "old" } });
    const results = await run(
      edit("문서/보고서.txt", "old", "new"),
      read("문서/보고서.txt"),
      search({ glob: "보고서*" }),
    );
    expect([results[1], results[2].normalize(), readdirSync(root).length]).toEqual(["new", "문서/보고서.txt\n", 1]);
  });
});

describe.each([
  ["cp949", "똠방각하 한글\r\n", "한글", "햏"],
  ["latin1", "café crème\n", "crème", "thé"],
  ["utf-16le", "\ufeff한글 text\r\n", "text", "글"],
  ["utf-16be", "\ufeff한글 text\r\n", "text", "글"],
])("a %s file", (encoding, text, oldText, newText) => {
  const encode = (content) => iconv.encode(content, encoding, { addBOM: false });

  test("is refused by every file tool, with the cause, unless its encoding is named", async () => {
    for (const call of [read("f"), edit("f", " ", ""), write("f", "x")]) {
      const { result, bytes } = await after(encode(text), call);
      expect(result).toMatch(/^! f is not UTF-8 text.*encoding/);
      expect(bytes).toEqual(encode(text));
    }
  });

  test("is read and edited in its encoding", async () => {
    const { result, bytes } = await after(
      encode(text),
      edit("f", oldText, newText, { encoding }),
      read("f", { encoding }),
    );
    expect(bytes).toEqual(encode(text.replace(oldText, newText)));
    expect(result).toBe(text.replace(oldText, newText).replace("\ufeff", ""));
  });
});

test("UTF-16 without its byte order is refused, since writing might swap it", async () => {
  const before = iconv.encode("\ufeffa", "utf-16be");
  const { result, bytes } = await after(before, write("f", "b", { encoding: "utf-16" }));
  expect([result, bytes]).toEqual([expect.stringContaining("utf-16le or utf-16be"), before]);
});

test("text that the encoding cannot hold is refused, not turned into question marks", async () => {
  const { result, bytes } = await after("a", edit("f", "a", "😀", { encoding: "cp949" }));
  expect([result, bytes.toString()]).toEqual([expect.stringContaining('cp949 cannot hold "😀"'), "a"]);
});

describe("reading", () => {
  test("paging through a long file gives every line once", async () => {
    const content = times(20_000, (n) => `줄 ${n} 😀\n`).join("");
    const { run } = workbench({ files: { f: content } });
    let text = "";
    for (let offset = 1; offset; ) {
      const [page] = await run(read("f", { offset }));
      const [note = "", next] = /\[The file goes on: use offset (\d+)\.\]$/.exec(page) ?? [];
      text += page.slice(0, page.length - note.length);
      offset = Number(next);
    }
    expect(text === content).toBe(true);
  });

  test("awkward files get a clear answer", async () => {
    const { run, root } = workbench({
      files: {
        binary: Buffer.from([1, 0, 2]),
        huge: "text\n".repeat(60_000),
        line: "x".repeat(1e7),
        empty: "",
        "d/f": "",
      },
    });
    truncateSync(join(root, "huge"), 2 ** 31);
    execFileSync("mkfifo", [join(root, "fifo")]);
    const results = await run(
      ...["fifo", "/dev/zero", "binary", "huge", "line", "empty", "d", "none"].map((path) => read(path)),
      read("d/f", { offset: 9 }),
      edit("huge", "a", "b"),
      write("fifo", ""),
    );
    const expected = [
      /pipe, socket or device/,
      /pipe, socket or device/,
      /binary/,
      /use offset \d+/,
      /Line 1 is longer/,
      /empty file/,
      /is a folder/,
      /does not exist/,
      /ends before line 9/,
      /2048 MB/,
      /pipe, socket/,
    ];
    expect(results).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  });

  test("a long line is cut between characters, alone or in a large batch", async () => {
    const { run } = workbench({ files: { even: "😀".repeat(40_000), odd: `a${"😀".repeat(40_000)}` } });
    const results = [
      ...(await run(read("even"), read("odd"))),
      ...(await run(...times(12, (n) => read(n % 2 ? "odd" : "even")))),
    ];
    expect(results.filter((text) => !/^a?(😀)+\n\[/u.test(text))).toEqual([]);
  });

  test("a screenshot is found although its name was typed with a plain space", async () => {
    const [typed, stored] = ["Shot at 9.41.07 PM.txt", "Shot at 9.41.07\u202fPM.txt"];
    const { run } = workbench({ files: { [stored]: "text" } });
    expect(await run(read(typed), search({ glob: "*07 PM*" }))).toEqual(["text", `${stored}\n`]);
  });

  test.each([
    ["a b/f", "a\u00a0b/f", String.raw`"a\u00a0b"`],
    ["Tom's - notes", "Tom’s – notes", String.raw`"Tom\u2019s \u2013 notes"`],
    ["report", "\u200ereport ", String.raw`"\u200ereport "`],
  ])("the error for %s spells out the name that looks the same", async (typed, stored, spelled) => {
    const results = await workbench({ files: { [stored]: "a" } }).run(
      read(typed),
      search({ path: typed }),
      edit(typed, "a", "b"),
    );
    expect(results).toEqual(times(3, () => expect.stringContaining(`the folder has ${spelled}.`)));
  });

  test("a path or a pattern past its limit is refused", async () => {
    const { run } = workbench();
    for (const path of ["a".repeat(4097), "a/".repeat(300), "a/".repeat(500_000)]) {
      for (const call of [read(path), search({ path }), write(path, ""), edit(path, "a", "b")])
        expect(await run(call)).toEqual([expect.stringContaining("at most 4,096 bytes and 256 segments")]);
    }
    expect(await run(search({ pattern: "a".repeat(10_001) }))).toEqual([expect.stringContaining("10000")]);
  });

  test("a path from another tool is identified however long it is", () => {
    expect(identify("/w", `${"a/".repeat(500_000)}${"../".repeat(500_000)}.env`).real).toBe("/w/.env");
  });

  test("a chain of symlinks that is too long to judge is not followed", async () => {
    const { run, root } = workbench({ files: { l45: "private" } });
    for (const n of times(45, (n) => n)) symlinkSync(`l${n + 1}`, join(root, `l${n}`));
    expect(await run(read("l0"), write("l0", ""))).toEqual(
      times(2, () => expect.stringMatching(/^! l0 leads nowhere/)),
    );
  });

  test("an image is sent as one, unless the API would refuse it", async () => {
    const png = Buffer.from(
      "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
      "base64",
    );
    const wide = Buffer.from(png);
    wide.writeUInt32BE(9000, 16);
    const [good, bad] = await workbench({ files: { good: png, wide } }).results([read("good"), read("wide")]);
    expect(good.content).toEqual([
      { type: "image", source: { type: "base64", media_type: "image/png", data: png.toString("base64") } },
    ]);
    expect(bad).toMatchObject({ isError: true, content: [{ text: expect.stringContaining("8000 pixels") }] });
  });
});

describe("searching", () => {
  const files = {
    ".gitignore": "built/\n*.log\n",
    "b.ts": "key\r\n",
    "a/z.ts": "no\nkey 값\n",
    ".hidden.md": "key",
    "built/x.ts": "key",
    "x.log": "key",
    ".env": "key",
    "a/id_rsa": "key",
    ".git/HEAD": "key",
  };

  test("results are sorted, and leave out secrets and ignored files whatever the glob", async () => {
    const results = await workbench({ files }).run(
      search({ pattern: "key" }),
      search({ pattern: "key", glob: "**/*" }),
      search({ pattern: "key", glob: "{.env,*.log}" }),
    );
    const all = ".hidden.md:1:key\na/z.ts:2:key 값\nb.ts:1:key\n";
    expect(results).toEqual([all, all, "No matches."]);
  });

  test("with no pattern it lists files, narrowed by glob or path", async () => {
    const results = await workbench({ files }).run(
      search({ glob: "*.ts" }),
      search({ glob: "a/**" }),
      search({ path: "a", glob: "*.{ts,js}" }),
      search({ path: "b.ts", pattern: "y$" }),
    );
    expect(results).toEqual(["a/z.ts\nb.ts\n", "a/z.ts\n", "a/z.ts\n", "b.ts:1:key\n"]);
  });

  test("a glob may exclude a folder, or be absolute", async () => {
    const { root, run } = workbench({ files: { "src/a.ts": "", "src/lib/b.ts": "" } });
    const globs = ["!lib/**", "!src/lib/**", "!lib", "!b.ts", `${root}/src/*.ts`];
    expect(await run(...globs.map((glob) => search({ path: "src", glob })))).toEqual(globs.map(() => "src/a.ts\n"));
  });

  test("a .gitignore above the repository, parentheses and decomposed Hangul hide nothing", async () => {
    const files = { ".gitignore": "*", "repo/.git/HEAD": "", "repo/(auth)/a.tsx": "이사\n이상\n".normalize("NFD") };
    const [result] = await workbench({ files }).run(search({ path: "repo", glob: "(auth)/*.tsx", pattern: "이사" }));
    expect(result.normalize()).toBe("repo/(auth)/a.tsx:1:이사\n");
  });

  test("a path that is denied to read_file is left out", async () => {
    expect(
      await workbench({ files, permissions: { deny: ["read_file(a)"] } }).run(search({ pattern: "key", glob: "*.ts" })),
    ).toEqual(["b.ts:1:key\n"]);
  });

  test("a pattern stays a pattern, a bad one is explained, and a flood is bounded", async () => {
    const { run } = workbench({ files: { f: "--pre\n".repeat(50_000) } });
    const [flood, bad] = await run(search({ pattern: "--pre" }), search({ pattern: "(" }));
    expect(flood).toMatch(/^f:1:--pre\n.*\n\[There is more\./s);
    expect(flood.length).toBeLessThanOrEqual(30_000);
    expect(bad).toMatch(/^! regex parse error.*unclosed group/s);
  });

  test("the excerpt of a long line is around the match, and cut between characters", async () => {
    const side = "😀".repeat(25_000);
    const files = { end: `${side}key`, middle: `a${side}key${side}\r\nkey`, start: `key${side}` };
    const smiles = (count) => "😀".repeat(count);
    expect(await workbench({ files }).run(search({ pattern: "key" }))).toEqual([
      `end:1:[…] ${smiles(397)}key\nmiddle:1:[…] ${smiles(100)}key${smiles(297)} […]\nmiddle:2:key\nstart:1:key${smiles(397)} […]\n`,
    ]);
  });

  test("a match in a binary file, or after a NUL byte, is reported unless the file is a secret", async () => {
    const files = {
      ".env": "\0key",
      a: "\0key",
      b: "\0other",
      c: `key\n${"text\n".repeat(50_000)}\0key`,
      "d\ne": "key",
    };
    expect(await workbench({ files }).run(search({ pattern: "key" }))).toEqual([
      "a: is binary, and matches\nc:1:key\nc: is binary, and matches\nd\ne:1:key\n",
    ]);
  });

  test("a CP949 file is searched in its encoding, and never garbled in silence", async () => {
    const results = await workbench({ files: { f: iconv.encode("id 똠방\n", "cp949") } }).run(
      search({ pattern: "똠방", encoding: "cp949" }),
      search({ pattern: "똠방" }),
      search({ pattern: "id" }),
    );
    expect(results).toEqual([
      "f:1:id 똠방\n",
      expect.stringContaining("only with encoding"),
      expect.stringContaining("[not UTF-8"),
    ]);
  });
});

test("a diff of a small change in a long file applies at the right lines", async () => {
  const text = (most) =>
    fc.array(fc.constantFrom("a\n", "b\n", "\n", "c"), { maxLength: most, size: "max" }).map((it) => it.join(""));
  const applies = async (head, old, next, tail) => {
    const [before, after] = [head + old + tail, head + next + tail];
    const hunks = await hunksBetween(Buffer.from(before), Buffer.from(after));
    return before === after || applyPatch(before, `${hunks}\n`) === after;
  };
  await fc.assert(fc.asyncProperty(text(20), text(3), text(3), text(20), applies), { seed: 1, numRuns: 500 });
  const long = (word) => Buffer.from(`${times(99, (n) => `${n + 1}\n`).join("")}${word}\n${"x\n".repeat(99)}`);
  expect(await hunksBetween(long("old"), long("new"))).toBe("@@ -97,7 +97,7 @@\n 97\n 98\n 99\n-old\n+new\n x\n x\n x");
});
