import { describe, expect, test } from "vitest";
import { failure, success } from "../../src/contract/call.ts";
import { BATCH_REMINDER, REPEATING } from "../../src/loop/notes.ts";
import { countStep, noRepeats } from "../../src/loop/repeats.ts";
import { read, shell, times, write } from "../support/batch.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

const withNote = ({ server }, note) =>
  server.requests.flatMap(({ userText }, index) => (userText === note ? index : []));

test.each([
  ["failing", read("missing"), {}],
  ["denied", write("a", "x"), { yes: false }],
])("a model that repeats one %s call is told, and then stopped", async (_, call, options) => {
  const box = await sandbox(() => ({ calls: [call] }));
  const agent = await agentIn(box, options);
  expect(await agent.send("go")).toMatchObject({ status: "unfinished", stopReason: "no_progress" });
  expect([box.server.requests.length, withNote(box, REPEATING)]).toEqual([10, [4]]);
  await agent.send("try again");
  expect(box.server.requests).toHaveLength(20);
});

test("a task that repeats itself ends as unfinished, and its parent goes on", async () => {
  const tasks = [{ title: "t", prompt: "loop", access: "read" }];
  const box = await sandbox(({ body, results }) => {
    if (body.messages[0].content[0].text === "loop") return { calls: [read("missing")] };
    return results[0]?.text ?? { calls: [{ name: "delegate", input: { tasks } }] };
  });
  const { text } = await (await agentIn(box)).send("go");
  expect(JSON.parse(text)).toMatchObject([{ status: "unfinished", error: expect.stringContaining("same calls") }]);
});

test("replies that are unusable in alternating ways end the turn", async () => {
  const box = await sandbox((_, index) =>
    index % 2 ? { blocks: [] } : { text: "x", stop: "schema_enforcement_failed" },
  );
  expect((await (await agentIn(box)).send("go")).stopReason).toBe("no_progress");
});

test.each([
  [{}, [5, 10]],
  [{ disableParallel: true }, []],
])("with %j, single calls get a reminder to batch in requests %j", async (options, expected) => {
  const box = await sandbox(times(11, (index) => ({ calls: [read(`f${index}`)] })));
  await (await agentIn(box, options)).send("go");
  expect(withNote(box, BATCH_REMINDER)).toEqual(expected);
});

describe("the number of steps until the stop", () => {
  const step = (call, result, ms = 0) => ({
    stopReason: "tool_use",
    calls: [{ id: "c", ...call }],
    results: [result],
    ms,
  });
  const tests = shell("npm test");
  const saved = (index) => `read_file has all of it at /o/m${1000000 + index}-${index}.txt`;

  test.each([
    ["a cycle of three calls", 14, (index) => step(read(`f${index % 3}`), success("x"))],
    [
      "keys in another order",
      10,
      (index) => step({ name: "t", input: index % 2 ? { a: 1, b: 2 } : { b: 2, a: 1 } }, success("x")),
    ],
    ["a slow failure with new timings", 10, (index) => step(tests, failure(`1 failed in ${index}.2s`), 9000)],
    ["a job that fails anew", 10, (index) => step(tests, failure(`[Job ${index} ended with exit code 1.]`))],
    [
      "a failure with new ids and temporary names",
      10,
      (index) => step(tests, failure(`req_01a${1e9 + index} /tmp/t.a${index}/x pid ${index}, real 0m0.${index}s`)),
    ],
    ["a failure that counts its progress", 0, (index) => step(tests, failure(`not ready: ${index} of 300`))],
    ["long output that is saved anew", 10, (index) => step(tests, success(saved(index)))],
    ["a sleep that was denied", 10, () => step(shell("sleep 9; curl x"), failure("Denied"))],
    ["polling that sleeps", 202, () => step(shell("sleep 9; curl x"), failure("refused"), 9000)],
    ["waiting for a silent job", 202, () => step({ name: "job", input: { action: "wait" } }, success("running"), 9000)],
    ["polling whose result changes", 0, (index) => step(shell("status"), success(`up for ${index}s`))],
    [
      "the same test after each new edit",
      0,
      (index) => step(index % 2 ? tests : write("a", `${index}`), success("ok")),
    ],
  ])("for %s is %i", (_, expected, stepAt) => {
    const repeats = noRepeats();
    expect(times(300, stepAt).findIndex((it) => countStep(repeats, it) === "stop") + 1).toBe(expected);
  });
});
