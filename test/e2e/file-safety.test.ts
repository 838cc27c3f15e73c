import { spawnSync } from "node:child_process";
import { chmodSync, linkSync, readdirSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { edit, meeting, read, search, shell, times, write } from "../support/batch.ts";
import { LINES, promptIn } from "../support/map.ts";
import { BIN, sandbox, scratch } from "../support/sandbox.ts";

const GO = ["run", "--yes", "go"];
const AGAIN = ["run", "--yes", "--continue", "again"];
const works = (command, ...args) => spawnSync(command, args).status === 0;

test.each([
  ["one file", "f"],
  ["two hard links to a file, from two workspaces", "other/f"],
])("two agents that each make 40 edits to %s lose none", async (_, secondPath) => {
  const lines = (word) => ["a", "b"].flatMap((agent) => times(40, (n) => `${word} ${agent}${n};\n`)).join("");
  const box = await sandbox(
    (request) => {
      const agent = promptIn(request);
      if (request.body.messages.length > 1) return "done";
      return meet().then(() => ({ calls: times(40, (n) => edit("f", `todo ${agent}${n};`, `done ${agent}${n};`)) }));
    },
    { files: { f: lines("todo"), "other/x": "" } },
  );
  const meet = meeting(2);
  if (secondPath !== "f") linkSync(join(box.root, "f"), join(box.root, secondPath));
  await Promise.all([
    box.run(["run", "--yes", "a"]),
    box.run(["run", "--yes", "b", "--cwd", join(secondPath, "..")], { env: { HOME: scratch() } }),
  ]);
  expect([box.read("f"), readdirSync(box.root)]).toEqual([lines("done"), ["f", "other"]]);
});

test("a large batch of edits fits a low limit on open files", async () => {
  const names = times(100, (n) => `f${n}`);
  const files = Object.fromEntries(names.map((name) => [name, "one"]));
  const box = await sandbox([{ calls: names.map((name) => edit(name, "one", "two")) }], { files });
  await box.bash("ulimit -n 64; agent run --yes go");
  expect(box.results()).toEqual(names.map((name) => `Edited ${name} at line 1.`));
});

describe("after a resume, write_file", () => {
  test("refuses a file that the user changed in between, and one that a command changed", async () => {
    const script = [
      { calls: [read("f"), read("g"), shell("echo formatted > g")] },
      "done",
      { calls: [write("f", "x"), write("g", "x")] },
    ];
    const box = await sandbox(script, { files: { f: "one", g: "one" } });
    await box.run(GO);
    box.write({ f: "mine" });
    await box.run(AGAIN);
    expect([box.read("f"), box.read("g"), box.results(3)[0]]).toEqual([
      "mine",
      "formatted\n",
      expect.stringMatching(/^Someone else/),
    ]);
  });

  test("in a row of map refuses it too", async () => {
    const script = [{ calls: [read("f"), write("g", "x")] }, { error: { status: 400 } }, { calls: [write("f", "x")] }];
    const box = await sandbox(script, { files: { f: "one", "in.txt": "1\n" } });
    const args = [...LINES, "--tools", "read_file,write_file", "--yes"];
    await box.run(args);
    box.write({ f: "mine" });
    await box.run(args);
    expect([box.read("f"), box.results(3)]).toEqual(["mine", [expect.stringMatching(/^Someone else/)]]);
  });
});

test("a row of map does not overwrite what another row wrote after its read", async () => {
  const meet = meeting(2);
  const box = await sandbox(
    (request) => {
      const steps = [
        () => ({ calls: [read("f")] }),
        () => meet().then(() => ({ calls: [write("f", promptIn(request))] })),
      ];
      return steps[(request.body.messages.length - 1) / 2]?.() ?? request.results[0].text;
    },
    { files: { f: "", "in.txt": "1\n2\n" } },
  );
  await box.run([...LINES, "--tools", "read_file,write_file", "--yes"]);
  expect(
    box
      .read("out.jsonl")
      .match(/Replaced f|Someone else/g)
      .sort(),
  ).toEqual(["Replaced f", "Someone else"]);
});

describe("a write that fails leaves the file whole", () => {
  const grow = `tools call --yes edit_file '${JSON.stringify(edit("disk/f", "start", "x".repeat(50_000)).input)}'`;
  const original = `start ${"text ".repeat(4000)}`;

  test.skipIf(!works("unshare", "-Urm", "mount", "-t", "tmpfs", "disk", "/mnt")).each([
    ["with one name", "true", "f\nfiller\n"],
    ["with a hard link", "ln disk/f disk/g", "f\nfiller\ng\n"],
  ])("on a full disk, %s", async (_, link, listing) => {
    const steps = [
      "mount -t tmpfs -o size=64k disk disk",
      `cp original disk/f; ${link}; head -c 32768 /dev/zero > disk/filler`,
      `"${process.execPath}" "${BIN}" ${grow}`,
      "cmp original disk/f && ls -A disk",
    ];
    const box = await sandbox([], { files: { original, "disk/x": "", steps: steps.join("\n") } });
    const { stdout } = await box.bash("unshare -Urm sh steps");
    expect(stdout).toBe(`Cannot write disk/f (ENOSPC: no space left on device), so it is unchanged.\n${listing}`);
  });

  test("when the old bytes of a hard-linked file had already been overwritten in part", async () => {
    const box = await sandbox([], { files: { f: original } });
    linkSync(join(box.root, "f"), join(box.root, "g"));
    const call = `agent tools call --yes edit_file '${JSON.stringify(edit("f", "start", "").input)}'`;
    const { stdout } = await box.bash(`trap '' XFSZ; ulimit -f 8; ${call}`);
    expect([stdout, box.read("g") === original]).toEqual([expect.stringContaining("EFBIG"), true]);
  });
});

describe("after kill -9 in the middle of an edit", () => {
  // This makes the agent kill itself when it is about to rename its finished copy of .env.
  const preload = `const fs = require("node:fs"), { renameSync } = fs;
    fs.renameSync = (from, to) => (to.endsWith(".env") ? process.kill(process.pid, "SIGKILL") : renameSync(from, to));`;

  async function killed() {
    const change = { calls: [edit("sub/.env", "one", "two")] };
    const box = await sandbox([change], { files: { "sub/.env": "one", "kill.cjs": preload } });
    const { code } = await box.run([...GO, "--no-save"], { env: { NODE_OPTIONS: "--require ./kill.cjs" } });
    const names = () => readdirSync(join(box.root, "sub"));
    expect([code, box.read("sub/.env"), names()]).toEqual([
      "SIGKILL",
      "one",
      [".env", expect.stringMatching(/^\.parallel-agent-/)],
    ]);
    return { box, names };
  }

  test("the next agent to start removes the copy", async () => {
    const { box, names } = await killed();
    await box.run(GO);
    expect(names()).toEqual([".env"]);
  });

  test("a file that is written in place, for its hard link, is not left torn", async () => {
    const dies = `require("node:fs").ftruncateSync = () => process.kill(process.pid, "SIGKILL");`;
    const box = await sandbox([], { files: { f: "a long first line\nend\n", "kill.cjs": dies } });
    linkSync(join(box.root, "f"), join(box.root, "g"));
    const input = JSON.stringify(edit("f", "a long first", "a").input);
    const env = { NODE_OPTIONS: "--require ./kill.cjs" };
    expect((await box.run(["tools", "call", "--yes", "edit_file", input], { env })).code).toBe("SIGKILL");
    await expect.poll(() => box.read("g")).toBe("a line\nend\n");
  });

  test("the file is not locked, and an agent with another home removes the copy when it writes there", async () => {
    const { box, names } = await killed();
    const [fresh, old] = [".parallel-agent-1-1-00000000-fresh", ".parallel-agent-1-1-00000000-old"];
    box.write(Object.fromEntries([fresh, old, ".parallel-agent-2024-notes"].map((name) => [`sub/${name}`, ""])));
    utimesSync(join(box.root, "sub", old), 0, 0);
    const input = JSON.stringify(edit("sub/.env", "one", "three").input);
    await box.run(["tools", "call", "--yes", "edit_file", input], { env: { HOME: scratch() } });
    expect([box.read("sub/.env"), names()]).toEqual(["three", [".env", fresh, ".parallel-agent-2024-notes"]]);
  });
});

test("the output of map keeps its links and its mode, through --restart too", async () => {
  const box = await sandbox(() => "answer", { files: { "in.txt": "1\n" } });
  symlinkSync("real.jsonl", join(box.root, "out.jsonl"));
  await box.run(LINES);
  chmodSync(join(box.root, "real.jsonl"), 0o600);
  linkSync(join(box.root, "real.jsonl"), join(box.root, "hard.jsonl"));
  box.write({ "in.txt": "1\n2\n" });
  await box.run([...LINES, "--restart"]);
  expect([box.read("hard.jsonl").match(/answer/g).length, statSync(join(box.root, "out.jsonl")).mode & 0o777]).toEqual([
    2, 0o600,
  ]);
});

describe("a search says what it did not search", () => {
  const searching = (input) => `tools call search_files '${JSON.stringify(search(input).input)}'`;
  // Root can read anything, unless it gives up its capabilities.
  const asUser = `${process.getuid() === 0 ? "setpriv --bounding-set=-all --inh-caps=-all" : ""} "${process.execPath}" "${BIN}"`;

  test.skipIf(process.getuid() === 0 && !works("setpriv", "--bounding-set=-all", "true"))(
    "when a folder or file cannot be read",
    async () => {
      const box = await sandbox([], {
        files: { "closed/a.ts": "key", "b.md": "key", "c.ts": "key", ".env": "key", "denied/x": "key" },
      });
      const run = async (input) =>
        (
          await box.bash(
            `chmod 0 closed b.md .env denied; ${asUser} ${searching(input)} --deny 'read_file(denied)'; chmod 700 closed denied`,
          )
        ).stdout;
      const note = (names) =>
        `[Not searched, because they could not be read: ${names.map((name) => `${name} (Permission denied)`).join(", ")}.]\n`;
      expect(await run({ pattern: "key" })).toBe(`c.ts:1:key\n${note(["b.md", "closed"])}`);
      expect(await run({ pattern: "other", glob: "**/?.ts" })).toBe(
        `No matches in the part that was searched.\n${note(["closed"])}`,
      );
      expect(await run({ glob: "*.ts" })).toBe(`c.ts\n${note(["closed"])}`);
      for (const path of ["closed", "b.md"])
        expect(await run({ pattern: "key", path })).toMatch(/^Nothing was searched/);
    },
  );

  test("when ripgrep dies", async () => {
    const preload = `const processes = require("node:child_process"), { spawn } = processes;
      processes.spawn = (_, __, options) => spawn("/bin/sh", ["-c", "kill -9 $$"], options);`;
    const box = await sandbox([], { files: { "dying.cjs": preload } });
    expect(await box.bash(`NODE_OPTIONS='--require ./dying.cjs' agent ${searching({ pattern: "key" })}`)).toMatchObject(
      {
        code: 1,
        stdout: expect.stringMatching(/^No matches in the part that was searched.\n.*ripgrep died \(SIGKILL\)/),
      },
    );
  });
});

test.each([
  ["one line", "a", { old_text: "a" }, /more than 1,000 places in f \(lines 1, .* and many more\)/],
  ["short CRLF lines", "a\r\n", { old_text: "a" }, /more than 1,000 places/],
  ["a long text that overlaps itself", "a", { old_text: "a".repeat(50_000) }, /more than 1,000 places/],
  ["replace_all", "a\n", { old_text: "a", replace_all: true }, /and 14999990 more/],
  [
    "a replace_all that would grow it a hundredfold",
    "a",
    { old_text: "a", new_text: "b".repeat(100), replace_all: true },
    /larger than 32 MB/,
  ],
])("an edit with millions of matches in a 30 MB file fits a small heap: %s", async (_, unit, input, expected) => {
  const box = await sandbox([], { files: { f: unit.repeat(30_000_000 / unit.length) } });
  const args = ["tools", "call", "--yes", "edit_file", JSON.stringify({ path: "f", new_text: "b", ...input })];
  expect((await box.run(args, { env: { NODE_OPTIONS: "--max-old-space-size=200" } })).stdout).toMatch(expected);
});
