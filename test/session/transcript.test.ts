import { expect, test } from "vitest";
import { readTimeline } from "../../src/session/store.ts";
import { transcriptOf } from "../../src/session/transcript.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

const savedTranscript = (agent) => transcriptOf(readTimeline(agent.session.stored));

test("a transcript has the output of the user's command, also when the same prompt attached a file", async () => {
  const box = await sandbox([], { files: { "a.txt": "the contents" } });
  const agent = await agentIn(box, { save: true });
  await agent.runCommand("echo the output", () => {});
  await agent.send("See @a.txt", undefined, "typed").finally(() => agent.close());
  expect(savedTranscript(agent).filter(({ kind }) => kind === "call")).toMatchObject([
    { status: "done", result: expect.stringContaining("the output") },
    { status: "done", result: expect.stringContaining("the contents") },
  ]);
});
