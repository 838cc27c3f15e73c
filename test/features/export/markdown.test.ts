import { expect, test } from "vitest";
import { markdownOf } from "../../../src/features/export/markdown.ts";
import { readTimeline } from "../../../src/session/store.ts";
import { sandbox } from "../../support/sandbox.ts";
import { agentIn } from "../../support/talk.ts";

test("an export has the output of the user's command, also when the same prompt attached a file", async () => {
  const box = await sandbox([], { files: { "a.txt": "the contents" } });
  const agent = await agentIn(box, { save: true });
  await agent.runCommand("echo the output", () => {});
  await agent.send("See @a.txt", undefined, "typed").finally(() => agent.close());
  const [, ...calls] = markdownOf("id", readTimeline(agent.session.stored)).split("### Call ");
  expect(calls).toEqual([
    expect.stringMatching(/^`\w+`: done\n[\s\S]*```text\n[^`]*the output/),
    expect.stringMatching(/^`\w+`: done\n[\s\S]*```text\n[^`]*the contents/),
  ]);
});
