import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { sandbox } from "../support/sandbox.ts";

test.each(["read", "workspace-write", "remote-read", "write"])(
  "a model that labels every command %s gets a quarter of the access suite right",
  async (access) => {
    const { run, server } = await sandbox((sent) => ({
      calls: [call("shell", { command: /`(.+)`/.exec(sent.userText)[1], access })],
    }));
    const { stdout } = await run(["eval", "access", "--repeats", "1", "--output", "json"]);
    expect(JSON.parse(stdout)).toMatchObject({
      about: expect.stringContaining("model-labelled"),
      variants: [{ right: 12, wrong: 36, errors: 0, tags: { [access]: { mean: 1 } } }],
    });
    expect(server.requests[0].body.tools).toMatchObject([{ name: "shell" }]);
  },
);

test("a misspelt name under keep is refused with its line", async () => {
  const files = { "s.yaml": "from: built-in\nkeep: [shell, read_fil]\ncases: [{ prompt: hi, expect: [] }]" };
  const { run } = await sandbox([], { files });
  const { code, stderr } = await run(["eval", "s.yaml"]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/s.yaml:2: .*no tool named read_fil\b.*read_file/)]);
});
