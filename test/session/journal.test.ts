import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { checkRequest } from "../../fixtures/server/index.ts";
import { success } from "../../src/contract/call.ts";
import { History } from "../../src/loop/history.ts";
import { callsMessage, userMessage } from "../../src/loop/messages.ts";
import { JournalReader } from "../../src/session/format.ts";
import { LatestRound, recover } from "../../src/session/recover.ts";
import { resumeSession } from "../../src/session/session.ts";
import { storedAs } from "../../src/session/store.ts";
import { Timeline } from "../../src/session/timeline.ts";
import { requestAsSent, traceOf } from "../../src/session/trace.ts";
import { digestOf } from "../../src/workspace/digest.ts";
import { IN_MEMORY, sandbox, scratch, writeAll } from "../support/sandbox.ts";

// Written by the first release. Every later one has to open it, so it is never regenerated.
const V1 = readFileSync(new URL("../../fixtures/journals/v1.jsonl", import.meta.url));
const V1_REQUESTS = readFileSync(new URL("../../fixtures/journals/v1-requests.jsonl", import.meta.url), "utf8")
  .trimEnd()
  .split("\n");

afterEach(() => vi.unstubAllEnvs());

function storeIn(stateHome) {
  vi.stubEnv("XDG_STATE_HOME", stateHome);
  const stored = storedAs("fixture");
  mkdirSync(stored.folder, { recursive: true });
  return stored;
}

const entriesIn = (bytes) => [...new JournalReader(join(scratch({ j: bytes }), "j"))];

test("a version 1 journal gives back every request, call and result", () => {
  const entries = entriesIn(V1);
  expect(V1_REQUESTS.map((_, index) => JSON.stringify(requestAsSent(entries, index + 1)))).toEqual(V1_REQUESTS);
  const { turns, requests } = traceOf("v1", new Timeline().takeAll(entries));
  expect(turns.map(({ prompt }) => prompt)).toEqual(["a.txt를 고쳐 줘", "Is it undone?"]);
  expect(requests[0].calls.map(({ status }) => status)).toEqual(["done", "done", "failed", "skipped"]);
});

test("the built program goes on from a version 1 journal, even one saved again with a BOM and CRLF", async () => {
  const box = await sandbox();
  const { journal } = storeIn(join(box.home, ".local/state"));
  writeFileSync(journal, `\ufeff${V1.toString().trimEnd().replaceAll("\n", "\r\n")}`);
  for (const prompt of ["one", "two"])
    expect((await box.run(["run", "--resume", "fixture", prompt])).stdout).toBe("done\n");
  expect(JSON.stringify(box.server.requests[1].body.messages)).toMatch(/고쳐 줘.*Summary: a\.txt.*Yes\..*one.*two/);
});

test("a journal that 0.2.0 wrote resumes, and its edits are shown and undone", async () => {
  const box = await sandbox([], { files: { "a.txt": "new\n", "d/n.txt": "n" } });
  const { folder, journal } = storeIn(join(box.home, ".local/state"));
  const V2 = readFileSync(new URL("../../fixtures/journals/v2.jsonl", import.meta.url), "utf8");
  writeFileSync(journal, V2.replaceAll("/tmp/example-project", box.root));
  writeAll(folder, { [`undo/${digestOf("old\n")}`]: "old\n" });
  expect((await box.run(["diff", "fixture"])).stdout).toContain("-old\n+new\n");
  await box.run(["run", "--resume", "fixture", "go on"]);
  expect(JSON.stringify(box.server.requests[0].body.messages)).toMatch(/Edited a\.txt.*Created d\/n\.txt.*go on/);
  expect([(await box.run(["undo"])).code, box.read("a.txt"), box.has("d")]).toEqual([0, "old\n", false]);
});

test("a journal cut at every byte resumes into a valid request, and stays a valid journal", () => {
  const stored = storeIn(scratch({}, IN_MEMORY));
  const outcomes = new Set();
  for (let length = 0; length <= V1.length; length++) {
    writeFileSync(stored.journal, V1.subarray(0, length));
    const session = resumeSession(stored, "/tmp/example-project", () => {});
    session.history.add(userMessage("go on"));
    const body = session.history.body({ model: "claude-opus-5-6", max_tokens: 100 });
    session.close();
    const text = JSON.stringify(body);
    const problem =
      checkRequest(JSON.parse(text)) ??
      ([...new JournalReader(stored.journal)].at(-1).type === "message" ? undefined : "lost");
    if (problem) throw new Error(`Cut at byte ${length}: ${problem}`);
    for (const outcome of ["Possibly run", "the agent stopped before", "Edited a.txt"])
      if (text.includes(outcome)) outcomes.add(outcome);
  }
  expect(outcomes.size).toBe(3);
}, 300_000);

test("a journal in which 0.1.0 skipped the number of a reply that it could not write still opens", () => {
  const journal = (last) =>
    Buffer.from(
      [
        { format: "parallel-agent-journal", version: 1, root: "/w" },
        { n: 1, at: 0, type: "turn" },
        { n: 2, at: 0, type: "reply", stopReason: "tool_use", usage: {}, calls: 1 },
        { n: 4, at: 0, type: "turn_end", stopReason: last },
        { n: 5, at: 0, type: "turn" },
      ]
        .map((line) => `${JSON.stringify(line)}\n`)
        .join(""),
    );
  expect(entriesIn(journal("error")).map(({ n }) => n)).toEqual([1, 2, 3, 4, 5]);
  expect(() => entriesIn(journal("end_turn"))).toThrow("is record 4 where 3 belongs");
});

test("a call that ended before a conversation's first request keeps its result after a crash", () => {
  const call = { id: "attached", name: "read_file", input: {} };
  const history = new History();
  history.add(callsMessage([call]));
  const records = [
    { type: "call", call },
    { type: "intent", id: call.id },
    { type: "result", id: call.id, status: "done", result: success("the contents") },
  ];
  recover(history, new LatestRound(records), "/w");
  expect(history.messages.at(-1).content).toMatchObject([{ content: "the contents" }]);
});
