import { expect, test } from "vitest";
import { readSaved } from "../../../src/features/check/check-history.ts";
import { ASK, request, SOUND } from "./histories.ts";

const jsonLines = (values, end = "\n") => values.map((value) => JSON.stringify(value) + end).join("");

test.each([
  ["array", JSON.stringify(SOUND)],
  ["array", JSON.stringify(SOUND, null, "\t").replaceAll("\n", "\r\n")],
  ["request", JSON.stringify(request(), null, 2)],
  ["lines", jsonLines(SOUND)],
  ["lines", `\n${jsonLines(SOUND, "\r\n\r\n")}`],
])("the same messages are read from the shape %s", (layout, text) => {
  expect(readSaved(text, "h")).toMatchObject({ layout, body: { messages: SOUND } });
});

test.each([
  ["nothing", " \n", "h is empty"],
  ["a trailing comma", '[\n{"role": "user", "content": "a"},\n]\n\n', "h:3: not valid JSON: JSON takes no comma"],
  ["a missing comma", '[\n{"role": "user"\n"content": "a"}\n]', "h:3: not valid JSON"],
  ["a cut file", '[\n{"role": "user", "content": "a', "h:2: not valid JSON: it ends too early"],
  ["a broken line", `${jsonLines([ASK, ASK])}{"role": oops}\n`, "h:3: not valid JSON"],
  ["Python's repr", "[{'role': 'user', 'content': 'a'}]", "json.dump"],
  ["a log of requests", jsonLines([request(), request()]), "holds 2 histories"],
  ["a Markdown fence that is never closed", "```json\n[]\n", "Markdown fence"],
  ["text under another key", '[{"role": "user", "text": "a"}]', "has `text` but no `content`"],
  ["other JSON", '{"name": "x"}', "no list of messages"],
  ["a list of other things", JSON.stringify([ASK, 3]), "messages[1] has no role"],
  [
    "OpenAI's calls",
    JSON.stringify([ASK, { role: "assistant", content: null, tool_calls: [{}] }]),
    "OpenAI format: messages[1] has `tool_calls`",
  ],
  ["OpenAI's results", JSON.stringify([{ role: "tool", tool_call_id: "a", content: "x" }]), "OpenAI format"],
  ["OpenAI's tools", JSON.stringify({ messages: [ASK], tools: [{ type: "function" }] }), "OpenAI format: tools[0]"],
  ["Gemini's parts", JSON.stringify([{ role: "user", parts: [] }]), "Gemini format"],
])("%s gets a message that names the cause", (_, text, message) => {
  expect(() => readSaved(text, "h")).toThrow(message);
});
