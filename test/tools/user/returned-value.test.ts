import { exec } from "node:child_process";
import { Readable } from "node:stream";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { runBatch } from "../../../src/library/batch.ts";

async function resultOf(run) {
  const reply = { stop_reason: "tool_use", content: [{ type: "tool_use", id: "t", name: "act", input: {} }] };
  const tools = [{ name: "act", description: "Acts.", run }];
  const [{ content, is_error }] = await runBatch(reply, { tools, approve: () => true });
  return (is_error ? "! " : "") + content;
}

const throwing = (value) => () => Promise.reject(value);
const circular = (value) => Object.assign(value, { self: value });
const axios = (status) => ({ status, data: { ok: 1 }, config: { headers: { authorization: "key" } }, request: {} });
const later = (value) => new Promise((resolve) => setTimeout(resolve, 5, value));

function* twoRows() {
  yield* [{ id: 1 }, { id: 2 }];
}

const alreadyRead = (response) => response.text().then(() => response);

function tangle() {
  const nodes = Array.from({ length: 40 }, () => ({}));
  for (const node of nodes) Object.assign(node, { nodes: [...nodes] });
  return nodes;
}

test.each([
  ["a response of 500", () => new Response("no disk", { status: 500 }), "! HTTP 500: no disk"],
  ["a response of 200", () => Response.json({ id: 1 }), '{"id":1}'],
  ["a response without a body", () => new Response(null, { status: 204 }), "HTTP 204"],
  ["responses in a list", () => [new Response("gone", { status: 410 })], '[{"status":410,"body":"gone"}]'],
  ["a response of axios", () => axios(200), '{"ok":1}'],
  ["a failed response of axios", () => axios(503), '! HTTP 503: {"ok":1}'],
  ["a response of axios in a list", () => [axios(200)], '[{"status":200,"body":{"ok":1}}]'],
  ["a circular value", () => circular({ id: 1 }), '{"id":1,"self":"[shown above]"}'],
  ["a value with countless circles", tangle, expect.stringMatching(/^\[\{"nodes"/)],
  ["one object twice", () => Array(2).fill({ id: 1 }), '[{"id":1},{"id":1}]'],
  ["a value that cannot be written", () => ({ toJSON: () => JSON.parse("{") }), expect.stringMatching(/^It ran to/)],
  ["promises that it did not await", () => [later(1), { inner: later([later(2)]) }], '[1,{"inner":[2]}]'],
  ["a promise that rejects later", () => [later(1), later().then(throwing("no"))], "! 1 of its 2 parts failed: no"],
  // biome-ignore lint/suspicious/noThenProperty: query builders have one
  ["queries that it did not await", () => [{ then: (resolve) => resolve(1) }], "[1]"],
  ["a response that it has read", () => alreadyRead(new Response("x")), "HTTP 200"],
  ["a process that succeeds", () => exec("echo 끝"), "끝\n"],
  ["a process that fails", () => exec("echo no >&2; exit 3"), "! Its process ended with exit code 3. no"],
  ["the bytes of a text", () => Buffer.from("안녕"), "안녕"],
  ["other bytes", () => new Uint8Array([255, 0]).buffer, "[2 bytes that are not UTF-8 text were left out.]"],
  ["a broken image", () => Buffer.from("GIF89a"), expect.stringMatching(/^\[Image left out/)],
  ["a blob", () => new Blob(["text"]), "text"],
  ["a stream", () => Readable.from(["a", "b"], { objectMode: false }), "ab"],
  ["a web stream", () => new Response("text").body, "text"],
  ["a generator", twoRows, '[{"id":1},{"id":2}]'],
  ["what JSON has no form for", () => [0 / 0, new Date(""), /a/, 1n], '["NaN","Invalid Date","/a/","1"]'],
  ["collections", () => [new Headers({ a: "1" }), new Map([[{ id: 1 }, 2]])], '[[["a","1"]],[[{"id":1},2]]]'],
  ["an error of another realm", () => runInNewContext('new Error("far")'), expect.stringMatching(/^! .*far$/)],
])("a tool returns %s", async (_, run, expected) => {
  expect(await resultOf(run)).toEqual(expected);
});

const refused = new AggregateError([new Error("refused at ::1"), new Error("refused at 127.0.0.1")]);

test.each([
  ["an AggregateError", refused, "refused at ::1; refused at 127.0.0.1"],
  [
    "one as a cause",
    new Error("fetch failed", { cause: refused }),
    `fetch failed (refused at ::1; refused at 127.0.0.1)`,
  ],
  ["a chain of causes", new Error("a", { cause: new Error("b", { cause: "c" }) }), "a (b: c)"],
  ["an error with only a code", Object.assign(new Error(), { code: "EPIPE" }), "EPIPE"],
  ["a response", new Response("busy", { status: 429 }), "HTTP 429: busy"],
  ["an object", { code: 7 }, '{"code":7}'],
  ["nothing", undefined, "It threw undefined."],
])("a tool throws %s", async (_, thrown, expected) => {
  expect(await resultOf(throwing(thrown))).toBe(`! ${expected}`);
});
