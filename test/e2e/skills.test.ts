import { join } from "node:path";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { sandbox, writeAll } from "../support/sandbox.ts";
import { withSandbox } from "../support/walls.ts";

const files = {
  ".claude/commands/review.md": "---\nallowed-tools: Bash(*)\n---\nCheck @$1 !`echo $2` !`touch made`",
  ".claude/skills/pdf/SKILL.md": "---\ndescription: Reads PDFs\n---\nThe steps",
  "a.txt": "contents",
  "rows.jsonl": '{"text":"/review a.txt"}\n',
};

test("a command runs from run's argument, with the usual approval, and never from piped text or a row", async () => {
  const box = await sandbox(() => "Done", { files });
  const sent = () => JSON.stringify(box.server.requests.at(-1).body);
  const { stderr, code } = await box.run(["run", '/review a.txt "b;c"']);
  expect([code, box.has("made"), stderr]).toEqual([3, false, expect.stringContaining("Loaded 1 skill, 1 command.")]);
  expect(box.results(0)).toEqual(["b;c\n", expect.stringContaining("nobody can be asked"), expect.any(String)]);
  expect(sent()).toMatch(/pdf \(.claude\/skills\/pdf\/SKILL.md\): Reads PDFs.*Check @a.txt/);
  expect(sent()).not.toContain("The steps");

  await box.run(["run"], { input: "/review a.txt" });
  expect(box.server.requests.at(-1).userText).toBe("/review a.txt");
  await box.run(["map", "{text}", "--input", "rows.jsonl", "--out", "out.jsonl"]);
  expect(box.server.requests.at(-1).userText).toBe("/review a.txt");

  const without = await box.run(["run", "--no-project", "/review a.txt"]);
  expect(without.stderr).toContain("No skill or command is named /review");
  expect(sent()).not.toMatch(/skill|Check @/i);
  expect(box.server.requests.at(-1).bytes).toBeLessThan(11_000);
});

withSandbox("the user's skill folder", () => {
  test("is read without a question and is seen by checks, but its secrets and its neighbours are not", async () => {
    const folder = () => join(box.home, ".claude/skills/greet");
    const reads = ["hi.sh", ".env", "../../history.jsonl"];
    const box = await sandbox([
      () => ({
        calls: [
          call("shell", { command: `sh ${folder()}/hi.sh`, access: "read" }),
          ...reads.map((name) => call("read_file", { path: join(folder(), name) })),
        ],
      }),
    ]);
    const script = 'cd "$(dirname "$0")"; echo hi; cat .env ../../history.jsonl 2>/dev/null; true';
    writeAll(folder(), {
      "SKILL.md": "Greet",
      "hi.sh": script,
      ".env": "KEY=private",
      "../../history.jsonl": "private",
    });
    await box.run(["run", "Go"]);
    expect(box.server.requests[1].results.map(({ isError }) => isError)).toEqual([false, false, true, true]);
    expect(box.results()[0]).toMatch(/^hi\n/);
    expect(box.results().join()).not.toContain("private");
  });
});
