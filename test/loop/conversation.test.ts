import { expect, test } from "vitest";
import { read } from "../support/batch.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

const kinds = ({ body }) => body.messages.at(-1).content.map(({ type }) => type);

/** Types a line while the first reply is on its way. */
async function typingDuring(script, flags?) {
  const [first, ...rest] = script;
  const type = () => {
    conversation.queue("also this");
    return first;
  };
  const box = await sandbox([type, ...rest]);
  const conversation = await agentIn(box, flags);
  return { outcome: await conversation.send("go"), requests: box.server.requests };
}

test("words typed in mid-turn follow the results in the same message", async () => {
  const { requests } = await typingDuring([{ calls: [read("a"), read("b")] }]);
  expect(kinds(requests[1])).toEqual(["tool_result", "tool_result", "text"]);
});

test("words typed during the last reply keep the turn going", async () => {
  const { outcome, requests } = await typingDuring(["first", "second"]);
  expect([outcome.text, requests[1].userText]).toEqual(["second", "also this"]);
});

test("words wait while a server tool is unfinished", async () => {
  const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "x" } };
  const found = { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [] };
  const { requests } = await typingDuring(
    [
      { blocks: [search], calls: [read("a")] },
      { blocks: [found], text: "Found." },
    ],
    { web: true },
  );
  expect(requests.slice(1).map(kinds)).toEqual([["tool_result"], ["text"]]);
});
