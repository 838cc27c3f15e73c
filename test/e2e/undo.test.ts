import { linkSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { edit, shell, write } from "../support/batch.ts";
import { LINES, promptIn } from "../support/map.ts";
import { IDLE, terminalSandbox } from "../support/repl.ts";
import { sandbox } from "../support/sandbox.ts";

const GO = ["run", "--yes", "fix it"];
const EDIT = [{ calls: [edit("a", "one", "two"), write("new/deep/b", "B")] }];
const INIT = "git init -q && git add -A && git commit -qm first";
const COMMIT = "git add a && git commit -qm second";
const json = async (box, ...args) => JSON.parse((await box.run([...args, "--output", "json"])).stdout);

/** A workspace in which one turn has edited `a` and made `new/deep/b`, between two lines of bash. */
async function edited(before, after, { open = sandbox, content = "one\n" } = {}) {
  const box = await open(EDIT, { files: { a: content } });
  expect(await box.bash(`${before} && agent run --yes "fix it" && ${after}`)).toMatchObject({ code: 0 });
  return box;
}

test("--dry-run names the turn and its files and changes nothing, and undo then does just that", async () => {
  const box = await edited("true", "true");
  const heading = String.raw`^Turn 1 of conversation \d{8}-\w+, [\d-]+ [\d:]+: fix it\n`;
  expect(await box.run(["undo", "--dry-run"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(`${heading}would restore a\nwould remove  new/deep/b\n$`),
  });
  expect([box.read("a"), box.has("new")]).toEqual(["two\n", true]);
  expect(await box.run(["undo"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(`${heading}restored a\nremoved  new/deep/b\n$`),
  });
  expect([box.read("a"), box.has("new")]).toEqual(["one\n", false]);
});

test("leaving a file is a failure, and a folder that holds the user's file stays", async () => {
  const box = await edited("true", "echo mine > a && touch new/mine");
  expect([(await box.run(["undo"])).code, box.read("a"), readdirSync(join(box.root, "new"))]).toEqual([
    1,
    "mine\n",
    ["mine"],
  ]);
});

describe("work that git has committed since", () => {
  test.each([
    ["as it is", INIT, COMMIT],
    ["in a new repository", "true", INIT],
    ["with converted line ends", `${INIT} && git config core.autocrlf input`, COMMIT, "one\r\n"],
    ["under an old date", INIT, `export GIT_COMMITTER_DATE=2001-01-01T00:00:00 && ${COMMIT}`],
    ["by amending", INIT, "git commit -qa --amend -m first"],
    ["and packed", INIT, `${COMMIT} && git commit -q --allow-empty -m third && git gc -q`],
    ["or may have, in a repository that git cannot read", INIT, "echo '[' > .git/config"],
  ])("%s is reverted only with --yes when nobody can be asked", async (_, before, after, content = "one\n") => {
    const box = await edited(before, after, { content });
    expect(await box.run(["undo"])).toMatchObject({
      code: 3,
      stdout: expect.stringMatching(/would restore a(, although|\n.*\nFor each file,) git /),
      stderr: expect.stringContaining("--yes"),
    });
    expect([box.read("a"), box.has("new/deep/b")]).toEqual([content.replace("one", "two"), true]);
    expect([(await box.run(["undo", "--yes"])).code, box.read("a")]).toEqual([0, content]);
  });

  test.each([
    ["no commit at all", "git init -q", "git add -A"],
    ["an earlier commit, and changes of the user's", `echo zero > a && ${INIT} && echo one > a`, "true"],
    ["a later commit of other files", INIT, "touch c && git add c && git commit -qm other"],
    [
      "a later commit of what was staged before the turn",
      `echo zero > a && ${INIT} && echo one > a && git add a`,
      "git commit -qm staged",
    ],
  ])("is not suspected with %s", async (_, before, after) => {
    const box = await edited(before, after);
    expect([(await box.run(["undo"])).code, box.read("a")]).toEqual([0, "one\n"]);
  });

  test("is kept by --skip, which moves on", async () => {
    const box = await edited(INIT, COMMIT);
    await box.run(["undo", "--skip"]);
    expect([box.read("a"), box.has("new"), (await box.run(["undo"])).stdout]).toEqual([
      "two\n",
      false,
      expect.stringMatching(/^Nothing/),
    ]);
  });

  test("is found without running any program of the repository", async () => {
    const box = await edited(INIT, COMMIT);
    const program = `#!/bin/sh\ntouch ${box.root}/ran\n`;
    box.write({ "bin/git": program, ".git/hooks/post-index-change": program, ".gitattributes": "* filter=x diff=x" });
    const keys = ["core.fsmonitor", "core.pager", "core.sshCommand", "filter.x.clean", "diff.x.textconv"];
    await box.bash(keys.map((key) => `git config ${key} "$PWD/bin/git"`).join(";"));
    const env = { PATH: `${box.root}/bin:${box.env.PATH}` };
    expect((await box.run(["undo"], { env })).stdout).toContain("git has committed it since");

    // A partial clone fetches what it lacks.
    await box.bash(`git config remote.origin.url . && git config remote.origin.uploadpack "$PWD/bin/git"
      git config remote.origin.promisor true && rm -f .git/objects/$(git rev-parse HEAD^{tree} | sed 's,..,&/,')`);
    expect([(await box.run(["undo"], { env })).stdout, box.has("ran")]).toEqual([
      expect.stringContaining("could not say"),
      false,
    ]);
  });

  test("is asked about on a terminal, and a file that changes before the answer is left", async () => {
    const box = await edited(INIT, COMMIT, { open: terminalSandbox });
    const declined = box.open("undo");
    await declined.until(/would restore a, although git has committed it since[\s\S]*\[y\/N\]/);
    declined.type("\r");
    await declined.until("nothing was reverted");
    expect(box.has("new")).toBe(true);

    const agreed = box.open("undo");
    await agreed.until("[y/N]");
    box.write({ "new/deep/b": "mine" });
    agreed.type("y\r");
    await agreed.until(/left +new\/deep\/b/);
    expect([box.read("a"), box.read("new/deep/b")]).toEqual(["one\n", "mine"]);
  });

  test("is asked about by /undo, even under --yes", async () => {
    const box = await edited(INIT, COMMIT, { open: terminalSandbox });
    const terminal = box.open("--yes", "--continue");
    await terminal.until(IDLE);
    terminal.type("/undo dry-run\r");
    await terminal.until("would restore a");
    for (const [key, said, content] of [
      ["n", "Nothing was reverted", "two\n"],
      ["y", "restored a", "one\n"],
    ]) {
      terminal.type("/undo\r");
      await terminal.until(/Undo turn 1\?[\s\S]*y yes/);
      terminal.type(key);
      await terminal.until(said);
      expect(box.read("a")).toBe(content);
    }
  });
});

describe("a run of map", () => {
  const MAP = [...LINES, "--tools", "edit_file,write_file,shell", "--yes"];
  const model = (request) => {
    const prompt = promptIn(request);
    if (request.results.length > 0 || request.body.messages.length > 1) return "done";
    if (prompt === "fix it") return EDIT[0];
    return {
      calls: [
        write(`row${prompt}`, ""),
        edit("list", `todo ${prompt}`, `done ${prompt}`),
        shell(`touch made${prompt}`),
      ],
    };
  };
  const files = { a: "one\n", list: "todo 1, todo 2", "in.txt": "1\n2\n" };

  test("is undone as a whole, and the committed turn before it is then refused", async () => {
    const box = await sandbox(model, { files });
    await box.bash(`${INIT} && agent run --yes "fix it" && ${COMMIT}`);
    await box.run(MAP);
    expect(box.read("list")).toBe("done 1, done 2");
    const report = await json(box, "undo");
    expect(report).toMatchObject({ map: "out.jsonl", outcome: "done" });
    expect(report.not_reverted.map(({ summary }) => summary).sort()).toEqual(["touch made1", "touch made2"]);
    expect([box.read("list"), box.has("row1"), box.has("row2"), box.read("a")]).toEqual([
      files.list,
      false,
      false,
      "two\n",
    ]);
    expect([(await box.run(["undo"])).code, box.read("a")]).toEqual([3, "two\n"]);
  });

  test("is listed with the conversations if it changed a file, but is never resumed as one", async () => {
    const box = await sandbox(model, { files });
    const { session_id } = await json(box, ...GO);
    await box.run(MAP);
    await box.run([...MAP, "--out", "unchanged.jsonl"]);
    const sessions = await json(box, "sessions");
    expect(sessions.map(({ title }) => title)).toEqual(["map --out out.jsonl", "fix it"]);
    expect((await json(box, ...GO, "--continue")).session_id).toBe(session_id);
    expect(await box.run([...GO, "--resume", sessions[0].id])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("a run of map"),
    });
  });
});

test("a file that was edited under two names is restored", async () => {
  const box = await sandbox([{ calls: [edit("a", "0", "1"), edit("b", "1", "2"), edit("a", "2", "3")] }], {
    files: { a: "0" },
  });
  linkSync(join(box.root, "a"), join(box.root, "b"));
  await box.run(GO);
  expect([box.read("b"), (await box.run(["undo"])).code, box.read("b")]).toEqual(["3", 0, "0"]);
});

test("undo follows a workspace that has been moved", async () => {
  const box = await sandbox(EDIT, { files: { "old/a": "one" } });
  const { session_id } = await json(box, ...GO, "--cwd", "old");
  renameSync(join(box.root, "old"), join(box.root, "moved"));
  await box.run([...GO, "--resume", session_id, "--cwd", "moved"]);
  expect([(await box.run(["undo", "--cwd", "moved"])).code, box.read("moved/a"), box.has("moved/new")]).toEqual([
    0,
    "one",
    false,
  ]);
});

describe("a change that was recorded and not completed", () => {
  async function withJournal(rewrite) {
    const box = await sandbox([{ calls: [edit("a", "one", "two")] }], { files: { a: "one" } });
    const { session_id } = await json(box, ...GO);
    const journal = join(box.home, ".local/state/parallel-agent/conversations", session_id, "journal.jsonl");
    writeFileSync(journal, rewrite(readFileSync(journal, "utf8")));
    box.write({ a: "twe" });
    return box;
  }

  test("is no turn to undo if it came to nothing", async () => {
    const box = await withJournal((text) => text.replace('"applied":true', '"applied":false'));
    expect(await box.run(["undo"])).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Nothing to undo/) });
  });

  test("leads to the saved copy if the agent stopped in the middle of it", async () => {
    const box = await withJournal((text) => text.replace(/(?<="type":"changes".*\n)[\s\S]*/, ""));
    const [, copy] = /earlier contents are in (.*)/.exec((await box.run(["undo"])).stdout);
    expect(readFileSync(copy, "utf8")).toBe("one");
  });
});
