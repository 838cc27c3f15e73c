import { expect, test } from "vitest";
import { failure, success } from "../../../src/contract/call.ts";
import { plainTextLines } from "../../../src/terminal/text/layout.ts";
import { lineWidth } from "../../../src/terminal/text/line.ts";
import { liveBatch } from "../../../src/terminal/view/batch-lines.ts";
import { scrollbackLines } from "../../../src/terminal/view/conversation-lines.ts";
import { ConversationView } from "../../../src/terminal/view/conversation-view.ts";
import { plainText } from "../../support/lines.ts";

const known = (id, more = {}) => ({ type: "call", call: { id, name: "tool", input: {}, summary: id, ...more } });
const state = (id, status, more = {}) => ({ type: "call_state", id, state: { status, ...more } });
const done = (id, ms) => state(id, "done", { ms, result: success("ok") });
const reply = (more = {}) => ({ type: "reply", stopReason: "tool_use", text: "", sources: [], kept: true, ...more });
const REQUEST = { type: "request", model: "m" };
const END = { type: "batch_end" };

/** A number among the events sets the clock. */
function fold(...events) {
  const conversation = new ConversationView();
  let at = 0;
  for (const event of [{ type: "turn_start" }, REQUEST, ...events]) {
    if (typeof event === "number") at = event;
    else conversation.apply(event, at);
  }
  return conversation;
}
const printed = (conversation) =>
  conversation
    .take()
    .flatMap((entry) => scrollbackLines(entry, 60, plainTextLines).map((line) => plainText(line).trimEnd()));

test("bars share one time axis, which leaves out the wait for a person", () => {
  const asked = [known("a"), known("b"), known("c"), reply(), state("a", "asking")];
  const ran = [state("a", "running"), state("b", "running"), 61_000, done("a", 1000), state("c", "running")];
  const [head, a, b, c] = printed(fold(...asked, 60_000, ...ran, 62_000, done("b", 2000), done("c", 1000), END));
  expect(head).toBe("3 calls in 2.0s · 4.0s summed · 2.0× overlap");
  expect([a, b, c].map((row) => /[·━]+/.exec(row)[0])).toEqual([
    "━".repeat(18),
    "━".repeat(36),
    "·".repeat(18) + "━".repeat(18),
  ]);
});

test("a parent is in neither the count nor the sum", () => {
  const calls = [known("p"), state("p", "running"), known("a", { parent: "p" }), known("b", { parent: "p" }), reply()];
  const ran = [state("a", "running"), state("b", "running"), 500, done("a", 500), done("b", 500), done("p", 500)];
  const lines = printed(fold(...calls, ...ran, END));
  expect(lines[0]).toBe("2 calls in 500ms · 1.0s summed · 2.0× overlap");
  expect(lines[2]).toMatch(/^✓ #2 └ tool/);
});

test("a reply that is not kept leaves neither words nor calls", () => {
  const conversation = fold({ type: "text", text: "cut" }, known("a"), reply({ kept: false, text: "cut" }), END);
  expect([printed(conversation), conversation.calls]).toEqual([[], []]);
});

test("a server call outlasts its batch, and stands before the answer and its sources", () => {
  const sources = [{ title: "Page", url: "https://example.com/a" }];
  const first = [known("search"), state("search", "running"), known("a"), reply(), done("a", 1), END];
  const second = [REQUEST, 900, done("search", 900), reply({ stopReason: "end_turn", text: "Found.", sources })];
  expect(printed(fold(...first, ...second)).join("\n")).toMatch(
    /^✓ #2 tool a.*\n✓ #1 tool search.*\nFound.\n\n\[1\] Page\n {4}https:\/\/example.com\/a$/,
  );
});

test("5,000 calls fold into any window, with running and failed rows both in view", () => {
  const ids = Array.from({ length: 5000 }, (_, index) => `호스트-${index}`);
  const course = (id, index) =>
    index < 100 ? state(id, "running") : state(id, "failed", { ms: 1, result: failure("no") });
  const { batch } = fold(...ids.map((id) => known(id)), reply(), ...ids.slice(0, 200).map(course));
  for (const size of [
    { width: 39, height: 6 },
    { width: 79, height: 12 },
    { width: 119, height: 30 },
  ]) {
    const lines = liveBatch(batch, size, 0);
    expect(lines).toHaveLength(size.height);
    expect(Math.max(...lines.map(lineWidth))).toBeLessThanOrEqual(size.width);
    expect(lines.map(plainText).join("\n")).toMatch(/^5,000 calls · 100 running.*#1 .*✗ #101.*… 4,9\d\d more$/s);
  }
});

const READS = { footprint: { reads: [] } };
const WRITES = { footprint: { writes: [] } };
const many = (name, count, more) => Array.from({ length: count }, (_, index) => known(`${name}-${index}`, more));
const recordOf = (calls, ending = (id) => done(id, 1)) =>
  printed(fold(...calls, reply(), ...calls.map(({ call }) => ending(call.id)), END));

test("a folded batch names every change, whether it is an edit, a child or a call of unknown footprint", () => {
  const lines = recordOf([
    ...many("read", 60, READS),
    known("edit", WRITES),
    known("command", { footprint: {} }),
    known("parent"),
    known("child", { ...WRITES, parent: "parent" }),
  ]);
  expect(lines.slice(-4).join("\n")).toMatch(/#61 .*edit.*\n.*#62 .*command.*\n.*#64 .*child.*\n… 48 more, read-only$/);
});

test("changes beyond the record's height are all named, and so is a read that failed", () => {
  const ending = (id) => (id === "read-59" ? state(id, "failed", { ms: 1, result: failure("no") }) : done(id, 1));
  const lines = recordOf([...many("read", 60, READS), ...many("edit", 300, WRITES)], ending);
  expect(lines.filter((line) => line.includes("edit-"))).toHaveLength(300);
  expect([lines[1], lines.at(-1)]).toEqual([expect.stringMatching(/^✗ #60 /), "… 59 more, read-only"]);
});

test("a path that is too long for its row keeps its file name", () => {
  const [row] = recordOf([known(`packages/${"deep/".repeat(200)}cart.ts`, WRITES)]);
  expect(row).toMatch(/packages.*….*\/cart\.ts /);
});

test("a record says how many calls had not ended when the turn was stopped", () => {
  const conversation = fold(known("a", WRITES), known("b", WRITES), reply(), done("a", 1), state("b", "running"));
  conversation.end(0);
  expect(printed(conversation)[0]).toContain("1 unfinished");
});

test("a program's edit counts as shown only if the gate showed that very edit from the rehearsal", () => {
  const edit = (id, path) => known(id, { parent: "p", undoable: true, input: { path } });
  const conversation = fold(known("p", { footprint: { role: "program" } }));
  conversation.notePreviews([{ call: edit("next", "a").call, preview: { kind: "diff" }, rehearsed: true }]);
  for (const event of [edit("1", "b"), edit("2", "a")]) conversation.apply(event, 0);
  expect(conversation.calls.slice(1).map(({ wasPreviewed }) => wasPreviewed)).toEqual([false, true]);
});
