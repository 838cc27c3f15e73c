// These tests run the bash examples of the getting-started and CI pages.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { check, edit } from "../support/batch.ts";
import { BIN, sandbox } from "../support/sandbox.ts";
import { withSandbox } from "../support/walls.ts";

const INSTALLED = `parallel-agent() { "${process.execPath}" "${BIN}" "$@"; }\n`;

function scriptOf(page) {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), "utf8");
  return INSTALLED + [...text.matchAll(/^```bash\n(.*?)^```$/gms)].map(([, lines]) => lines).join("");
}

test("the project of the getting-started page has a failing test, which the headless run may fix", async () => {
  const fix = edit("cart.mjs", "item.price", "item.price * item.count");
  const box = await sandbox([{ calls: [fix] }, "Fixed."]);
  const script = `set -e\n${scriptOf("getting-started.md")}node cart.test.mjs; git stash -q; ! node cart.test.mjs`;
  expect(await box.bash(script)).toMatchObject({ code: 0, stdout: "Fixed.\n" });
});

const PROJECT = {
  "package.json": JSON.stringify({ scripts: { test: "grep -q right src/a.txt" } }),
  ".parallel-agent/config.yaml": "model: claude-haiku-4-5\n",
  "src/a.txt": "wrong\n",
  "b.txt": "wrong\n",
};

withSandbox("the step on the CI page", () => {
  const fix = edit("src/a.txt", "wrong", "right");
  test.each([
    ["leaves a patch when the tests pass", [fix, check("npm test")], 0],
    ["fails when a call needs approval, but keeps the fix", [fix, edit("b.txt", "wrong", "right")], 3],
    ["fails when the model finishes without a fix", [check("npm test")], 1],
  ])("%s", async (_, calls, code) => {
    const box = await sandbox([{ calls }], { files: PROJECT });
    const result = await box.bash(`git init -q && git add . && git commit -qm a\n${scriptOf("ci.md")}`);
    expect([result.code, box.server.requests[0].body.model]).toEqual([code, "claude-haiku-4-5"]);
    expect(box.read("fix.patch").includes("+right")).toBe(calls.includes(fix));
  });
});
