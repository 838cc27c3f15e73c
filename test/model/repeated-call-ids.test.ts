import { expect, test } from "vitest";
import { runPrompt } from "../../src/agent/run.ts";
import { undo } from "../../src/session/undo.ts";
import { edit, write } from "../support/batch.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

const withSameId = (call) => ({ ...call, id: "call_0" });

test("an approval is not taken for a denied call to which the server gave the same id", async () => {
  const box = await sandbox([{ calls: [write("denied", ""), write("approved", "")].map(withSameId) }]);
  const ask = async (questions) =>
    questions.map(({ call }) => ({ id: call.id, choice: call.summary === "denied" ? "deny" : "approve" }));
  const agent = await agentIn(box, { yes: false, approver: { ask } });
  const { outcome } = await runPrompt(agent, "go").finally(() => agent.close());
  expect([box.has("denied"), box.has("approved"), outcome.status]).toEqual([false, true, "finished"]);
});

test("calls of different replies that share an id are all reported, and undo reverts the one that succeeded", async () => {
  const replies = [edit("f", "1", "2"), edit("f", "absent", "3")].map((call) => ({ calls: [withSameId(call)] }));
  const box = await sandbox(replies, { files: { f: "1" } });
  const agent = await agentIn(box, { save: true });
  const { fields } = await runPrompt(agent, "go").finally(() => agent.close());
  expect(fields.tool_calls.map(({ id, status }) => `${id} ${status}`)).toEqual(["call_0 done", "call_0_2 failed"]);
  await undo(box.root);
  expect(box.read("f")).toBe("1");
});
