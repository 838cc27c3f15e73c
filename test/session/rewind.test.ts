import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { JournalReader } from "../../src/session/format.ts";
import { requestAsSent } from "../../src/session/trace.ts";
import { undo } from "../../src/session/undo.ts";
import { read, shell, write } from "../support/batch.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

async function open(box, options = {}) {
  const agent = await agentIn(box, { save: true, ...options });
  onTestFinished(() => agent.close());
  return agent;
}

const sent = ({ server }) => JSON.stringify(server.requests.at(-1).body.messages);
const prompts = (agent) => agent.prompts().map(({ turn, text }) => `${turn} ${text}`);

test("a rewind goes back across a summary, a new prefix and a resume, and deletes nothing", async () => {
  const box = await sandbox([{ thinking: "hm", text: "A1" }, "A2", "SUMMARY", "A3"]);
  const first = await open(box);
  await first.send("첫째");
  await first.send("second");
  await first.compact();
  first.choose({ parallel: false });
  await first.send("third");
  await first.close();

  const second = await open(box, { continue: true });
  const { journal } = second.session.stored;
  const before = readFileSync(journal, "utf8");
  expect(prompts(second)).toEqual(["1 첫째", "2 second", "3 third"]);
  await second.rewind(2);
  await second.close();

  const third = await open(box, { continue: true });
  await third.send("other");
  expect(sent(box)).toMatch(/첫째.*"hm".*A1.*other/);
  expect(sent(box)).not.toMatch(/second|A2|SUMMARY|third|gone back/);
  expect([prompts(third), readFileSync(journal, "utf8").startsWith(before)]).toEqual([["1 첫째", "4 other"], true]);
  expect(requestAsSent(new JournalReader(journal), "last")).toEqual(box.server.requests.at(-1).body);
  await expect(third.rewind(3)).rejects.toThrow("not one of the prompts");
  await third.rewind(1);
  await third.send("anew");
  expect(box.server.requests.at(-1).body.messages).toHaveLength(1);
});

test.each([false, true])("the model knows files only as it did then, with a resume: %s", async (resumes) => {
  const writes = { calls: [write("new", "2"), write("notes", "from memory")] };
  const script = [{ calls: [read("notes")] }, "ok", { calls: [read("notes"), write("new", "1")] }, "ok", writes];
  const box = await sandbox(script, { files: { notes: "old" } });
  let agent = await open(box);
  await agent.send("one");
  box.write({ notes: "the user's line" });
  await agent.send("two");
  await undo(box.root, { open: agent.session, fromTurn: 2 });
  await agent.rewind(2);
  if (resumes) agent = await agent.close().then(() => open(box, { continue: true }));
  await agent.send("three");
  expect([box.read("new"), box.read("notes")]).toEqual(["2", "the user's line"]);
});

test("later jobs are stopped, and the model is told of an earlier job's end and of effects that remain", async () => {
  const job = shell("sleep 600", { background: true });
  const stop = { name: "job", input: { id: 1, action: "stop" } };
  const box = await sandbox([{ calls: [job] }, "ok", { calls: [stop, job, write("a", "x")] }]);
  const agent = await open(box);
  await agent.send("one");
  await agent.send("two");
  expect(await agent.rewind(2)).toEqual({ stoppedJobs: [2] });
  await agent.send("three");
  expect(box.server.requests.at(-1).userText).toMatch(/effects were reverted.*background job 1 /s);
  expect(sent(box)).not.toContain("background job 2");
});

test("a prompt comes back whole, whatever its paragraphs begin with", async () => {
  const agent = await open(await sandbox(["ok"]));
  await agent.send("Why this error?\n\nundefined is not a function");
  expect(prompts(agent)).toEqual(["1 Why this error?\n\nundefined is not a function"]);
});
