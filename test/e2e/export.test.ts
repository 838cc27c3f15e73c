import { marked } from "marked";
import { expect, test } from "vitest";
import { read } from "../support/batch.ts";
import { sandbox } from "../support/sandbox.ts";
import { conversations, delegate, task } from "../support/tasks.ts";

test("an export has the prompts, piped data, calls, tasks and answers in order, and trace has clock times", async () => {
  const main = ["skipped", { text: "Looking.", calls: [read("a"), delegate(task("검토", "read"))] }, "**Fine.**"];
  const box = await sandbox(conversations({ main }), { files: { a: "the contents" }, env: { TZ: "Asia/Seoul" } });
  await box.run(["run", "봐 줘"], { input: "piped" });
  const { stdout, code } = await box.run(["sessions", "export"]);
  expect(code).toBe(0);
  expect(stdout).toMatch(
    /## You, .*봐 줘.*piped.*> Looking.*`read_file`: done.*the contents.*Task `검토`.*> 검토 done.*> \*\*Fine/s,
  );

  const [{ started_at }] = JSON.parse((await box.run(["trace", "--output", "json"])).stdout).turns;
  const inSeoul = new Date(Date.parse(started_at) + 9 * 3_600_000).toISOString().slice(0, 19).replace("T", " ");
  expect((await box.run(["trace"])).stdout).toContain(`Turn 1 (${inSeoul}, `);
});

test("no text in an export can leave its section, run as HTML or load an image", async () => {
  const hostile = "```\n# Heading\n<script>x</script> ![i](http://127.0.0.1/i) \x1b[2J";
  const box = await sandbox(
    [
      { text: "```\nan open fence", calls: [read("a")] },
      { text: "![i][r]", calls: [read("a")] },
      { text: "[r]: http://127.0.0.1/i", calls: [read("a")] },
      hostile.slice(4),
    ],
    { files: { a: hostile } },
  );
  await box.run(["run", hostile]);
  const { stdout } = await box.run(["sessions", "export"]);
  const html = marked.parse(stdout);
  expect([html.match(/<h1>/g).length, html.match(/<h2>Agent/g).length]).toEqual([1, 4]);
  expect([/<script|<img/.test(html), stdout.includes("\x1b")]).toEqual([false, false]);
});
