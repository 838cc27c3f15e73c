import { expect, test, vi } from "vitest";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

test("resuming a conversation of another model drops the effort that was chosen for the current one", async () => {
  vi.stubEnv("ANTHROPIC_MODEL", "");
  const agent = await agentIn(await sandbox([]), { save: true, model: undefined });
  agent.choose({ model: "claude-haiku-4-5" });
  await agent.send("first");
  const { id } = agent.session;
  agent.clear();
  agent.choose({ model: "claude-opus-5", effort: "max" });
  agent.resume(id);
  const { status } = await agent.send("second").finally(() => agent.close());
  expect([status, agent.status().model, agent.status().effort]).toEqual(["finished", "claude-haiku-4-5", undefined]);
});

test("resuming does not go back to the model that was named at the start, once another has been chosen", async () => {
  const agent = await agentIn(await sandbox([]), { save: true, model: "claude-opus-5" });
  await agent.send("first");
  const { id } = agent.session;
  agent.clear();
  agent.choose({ model: "claude-haiku-4-5" });
  agent.resume(id);
  await agent.close();
  expect(agent.status().model).toBe("claude-haiku-4-5");
});
