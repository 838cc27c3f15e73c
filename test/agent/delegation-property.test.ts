import fc from "fast-check";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { EVERY_PATH } from "../../src/contract/footprint.ts";
import { edit, read, write } from "../support/batch.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";
import { conversations, delegate, task } from "../support/tasks.ts";

const FILES = ["f0", "f1"];

/** A tool that is scheduled like a command, and takes a moment. */
const commandLike = (name, footprint) => ({
  ...{ name, description: name, origin: "test", touches: "", inputSchema: { type: "object" } },
  prepare: ({ fails }) => ({
    ...{ kind: "runnable", summary: "", footprint },
    run: () =>
      new Promise((resolve) => setTimeout(resolve, 2, { content: [{ type: "text", text: "ran" }], isError: fails })),
  }),
});
const tools = [commandLike("check", { reads: [EVERY_PATH], role: "check" }), commandLike("command", {})];

const step = fc.record({
  kind: fc.constantFrom("edit", "edit", "edit", "read", "rewrite", "check", "command"),
  file: fc.constantFrom(...FILES),
  fails: fc.nat(5).map((n) => n === 0),
});
const replies = fc.array(fc.array(step, { minLength: 1, maxLength: 4 }), { maxLength: 3 });
const scenario = fc.record({
  tasks: fc.array(fc.record({ access: fc.constantFrom("write", "write", "read"), replies }), {
    minLength: 1,
    maxLength: 8,
  }),
  before: fc.array(step, { maxLength: 2 }),
  after: fc.array(step, { maxLength: 2 }),
  concurrency: fc.constantFrom(1, 2, 32),
  strategy: fc.constantFrom("auto", "auto", "sequential"),
  denyEvery: fc.constantFrom(0, 2, 5),
  interruptAt: fc.option(fc.nat(150), { nil: undefined, freq: 2 }),
});

test.each(fc.sample(scenario, { seed: 14, numRuns: 30 }).map((it, index) => [index, it]))(
  "random tasks end, lose no edit and keep every history valid (%i)",
  async (_, { tasks, before, after, denyEvery, interruptAt, ...options }) => {
    // Every change adds a line of its own. A rewrite starts from the first version, as a stale model's would.
    let lines = 0;
    const callOf = ({ kind, file, fails }) => {
      if (kind === "edit") return edit(file, "END", `line ${++lines}\nEND`);
      if (kind === "rewrite") return write(file, `line ${++lines}\nEND`);
      return kind === "read" ? read(file) : call(kind, { fails });
    };
    // A conversation may rewrite a file that it has seen whole. So each looks first, and rewrites only straight after.
    const callsOf = (steps, mayRewrite) => steps.filter(({ kind }) => mayRewrite || kind !== "rewrite").map(callOf);
    const looking = ({ results }, steps) => ({
      calls: callsOf(steps.slice(0, 1), true)
        .map((it) => {
          if (it.name !== "write_file") return it;
          const seen = results[FILES.indexOf(it.input.path)].text.match(/line \d+/g) ?? [];
          return write(it.input.path, [...seen, it.input.content].join("\n"));
        })
        .concat(callsOf(steps.slice(1), false)),
    });
    const script = (batches) =>
      batches.flatMap((steps) => [{ calls: FILES.map((file) => read(file)) }, (request) => looking(request, steps)]);
    const delegation = delegate(...tasks.map(({ access }, index) => task(`t${index}`, access)));
    const box = await sandbox(
      conversations({
        main: [{ calls: [...callsOf(before, false), delegation, ...callsOf(after, false)] }],
        ...Object.fromEntries(tasks.map((it, index) => [`t${index}`, script(it.replies)])),
      }),
      { files: Object.fromEntries(FILES.map((file) => [file, "END"])) },
    );

    let asked = 0;
    const choice = () => (denyEvery && ++asked % denyEvery === 0 ? "deny" : "approve");
    const approver = { ask: async (questions) => questions.map(({ call }) => ({ id: call.id, choice: choice() })) };
    const agent = await agentIn(box, { ...options, tools, approver, yes: false });
    const [inputs, written] = [new Map(), []];
    let events = 0;
    agent.subscribe((given) => {
      if (events++ === interruptAt) agent.interrupt();
      const { type, call, id, state } = given.type === "task_event" ? given.event : given;
      if (type === "call") inputs.set(call.id, call.input);
      const { new_text, content = new_text } =
        (type === "call_state" && state.status === "done" && inputs.get(id)) || {};
      if (content) written.push({ line: content.match(/line \d+/g).at(-1), task: given.task });
    });
    await agent.send("go");
    // The server refuses an invalid history, and the sandbox then fails the test.
    await agent.send("again");
    await agent.close();

    const kept = FILES.flatMap((file) => box.read(file).match(/line \d+/g) ?? []);
    expect(kept.sort()).toEqual(written.map(({ line }) => line).sort());
    const readers = tasks.flatMap(({ access }, index) => (access === "read" ? `task_${index + 1}` : []));
    expect(written.filter(({ task }) => readers.includes(task))).toEqual([]);
  },
);
