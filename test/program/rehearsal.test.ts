import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { openShop, refundProgram } from "../../fixtures/shop/shop.mjs";
import { program, programBench } from "../support/programs.ts";

const approveAll = () => "approve";

/** `pay` returns an id and what is left of a balance of 3. It fails for the `failing` number. */
function bank({ failing = -1, ...options } = {}) {
  const [paid, mailed] = [[], []];
  const pay = ({ n }) => {
    if (n === failing) throw new Error("The card was declined.");
    return { id: `P${paid.push(n)}`, status: "done", left: 3 - paid.length };
  };
  const counted = { reads: 0 };
  const tools = [
    { name: "pay", input: { n: "number" }, run: pay },
    { name: "mail", input: { text: "string" }, run: ({ text }) => void mailed.push(text) },
    { name: "count", reads: ["*"], run: () => ++counted.reads && paid.length },
  ];
  return { paid, mailed, counted, ...programBench(tools, { answer: approveAll, ...options }) };
}
const loop = (body) => `for (const n of [1, 2, 3, 4, 5]) { ${body} }`;
const ALL = [1, 2, 3, 4, 5];

test("a loop of awaited refunds asks once, before the first of them runs", async () => {
  const { tools, refunds, lateOrders } = openShop();
  const definitions = tools.map(({ name, inputSchema: { properties }, readOnly, run }) => {
    const { reason: _, ...input } = properties;
    return { name, input, run, ...(readOnly && { reads: ["*"] }) };
  });
  let refundedAtGate: number;
  const answer = () => {
    refundedAtGate = refunds.size;
    return "approve";
  };
  const { code, gates } = programBench(definitions, { answer });
  expect(await code(refundProgram(""))).toMatch(/^{"refunded":39}\n\nCalls: 177 done/);
  expect(refundedAtGate).toBe(0);
  expect(gates.map((questions) => questions.map(({ call }) => call.input.order_id))).toEqual([[...refunds.keys()]]);
  expect([...refunds.keys()]).toEqual(lateOrders.map(({ id }) => id));
  expect(gates[0].map(({ rehearsed }) => rehearsed)).toEqual([undefined, ...Array(38).fill(true)]);
});

test.each([
  ["uses Promise.all", "await Promise.all([1, 2, 3, 4, 5].map((n) => tools.pay({ n })))", [5], ALL],
  ["reads between its writes", loop("await tools.count(); await tools.pay({ n })"), [5], ALL],
  ["stops when a balance is spent", loop("if ((await tools.pay({ n })).left <= 0) break"), [5], [1, 2, 3]],
  ["checks each status", loop('if ((await tools.pay({ n })).status !== "done") throw 1'), [1, 1, 1, 1, 1], ALL],
  ["repeats one write", loop("await tools.pay({ n: 1 })"), [5], [1, 1, 1, 1, 1]],
  ["retries", 'while ((await tools.pay({ n: 1 })).status !== "done");', [1], [1]],
  ["polls", "await tools.pay({ n: 1 }); while (!(await tools.count())); await tools.pay({ n: 2 })", [1, 1], [1, 2]],
  [
    "spins on a placeholder",
    "const r = await tools.pay({ n: 1 }); while (r.more); await tools.pay({ n: 2 })",
    [1, 1],
    [1, 2],
  ],
  ["computes with a result", "await tools.pay({ n: (await tools.pay({ n: 1 })).left * 2 })", [1, 1], [1, 4]],
])("a program that %s", async (_, source, questions, expected) => {
  const { code, paid, gates } = bank();
  expect(await code(source)).not.toMatch(/^! /);
  expect(paid).toEqual(expected);
  expect(gates.map(({ length }) => length)).toEqual(questions);
});

test("a write that holds a result is asked about with its real value, and no placeholder is ever shown or sent", async () => {
  const { code, mailed, shown } = bank();
  await code(loop('const { id } = await tools.pay({ n }); await tools.mail({ text: ("Paid " + id).toUpperCase() })'));
  expect(mailed).toEqual(ALL.map((n) => `PAID P${n}`));
  expect(shown()).toEqual([ALL.map((n) => ({ n })), ...mailed.map((text) => [{ text }])]);
});

test("the time and random numbers in an input match their approval", async () => {
  const answer = () => new Promise((resolve) => setTimeout(resolve, 20, "approve"));
  const { code, mailed, shown } = bank({ answer });
  await code(loop('await tools.mail({ text: Date.now() + " " + Math.random() })'));
  expect(shown()).toEqual([mailed.map((text) => ({ text }))]);
});

test("the clock runs again after the rehearsed calls, even if an approval stays unused", async () => {
  const { code } = bank({ answer: () => new Promise((resolve) => setTimeout(resolve, 20, "approve")) });
  const text = await code(`const began = Date.now();
    if ((await tools.pay({ n: 1 })).status !== "done") await tools.mail({ text: "It is late." });
    await tools.count(); await tools.count();
    return Date.now() > began;`);
  expect(text).toMatch(/^true/);
});

test("an approval lets one call run, and a write that the rehearsal did not foresee asks again", async () => {
  const { code, paid, shown } = bank({ failing: 2 });
  await code(loop("try { await tools.pay({ n }); } catch { await tools.pay({ n: 5 }); }"));
  expect(paid).toEqual([1, 5, 3, 4, 5]);
  expect(shown()).toEqual([ALL.map((n) => ({ n })), [{ n: 5 }]]);
});

test("denying the whole gate stops the program, even one that catches errors and has allowed calls waiting", async () => {
  const answer = () => ({ choice: "deny", reason: "Not today." });
  const { code, paid, mailed, gates } = bank({ answer, permissions: { allow: ["mail"] } });
  const text = await code(loop('await Promise.allSettled([tools.pay({ n }), tools.mail({ text: "paid" })])'));
  expect(text).toMatch(/^! .*1 denied.*The program was stopped.*Not today\.$/s);
  expect([paid, mailed, gates.length]).toEqual([[], [], 1]);
});

test("a call that was left out throws, holds nothing back, and is not asked about again", async () => {
  const answer = (questions) => questions.map(({ call }) => (call.input.n % 2 ? "approve" : "deny"));
  const together = bank({ answer });
  await together.code("await Promise.allSettled([1, 2, 3, 4, 5].map((n) => tools.pay({ n })))");
  expect(together.paid).toEqual([1, 3, 5]);

  const retrying = bank({ answer });
  const text = await retrying.code(
    loop("await tools.pay({ n }).catch(() => tools.pay({ n })).catch((error) => console.log(n, error.denied))"),
  );
  expect([retrying.paid, retrying.gates.length]).toEqual([[1, 3, 5], 1]);
  expect(text).toMatch(/^2 true\n4 true\n/);

  const uncaught = await bank({ answer }).code(loop("await tools.pay({ n })"));
  expect(uncaught).toContain('Do not repeat them:\npay {"n":1}\nApproved, but not run:\npay {"n":3}\npay {"n":5}\n');
});

test("a rehearsal runs no write that a rule allows, and its reads are marked and left out of the tally", async () => {
  const { code, mailed, events, counted } = bank({ permissions: { allow: ["mail"] } });
  const text = await code(loop('await tools.pay({ n }); await tools.mail({ text: "x" }); await tools.count()'));
  expect(mailed).toHaveLength(5);
  expect(text).toContain("15 done");
  expect([counted.reads, events.filter(({ call }) => call?.rehearsal).length]).toEqual([10, 5]);
});

test("a rehearsal's failed reads count toward no limit, and a read that needs consent waits for it", async () => {
  const state = { isOpen: false, secrets: 0 };
  const look = () => (state.isOpen ? "ok" : Promise.reject(new Error("It is closed.")));
  const tools = [
    { name: "open", run: () => void Object.assign(state, { isOpen: true }) },
    { name: "secret", reads: [], approval: "ask", run: () => ++state.secrets },
    { name: "look", reads: ["*"], max_failures: 1, run: look },
  ];
  const { code, gates } = programBench(tools, { answer: approveAll });
  expect(await code("await tools.open(); await tools.secret(); return tools.look()")).toMatch(/^ok\n/);
  expect([state.secrets, gates.map(({ length }) => length)]).toEqual([1, [2]]);
});

test("rehearsed edits show their diffs in order, and one whose diff has changed asks again", async () => {
  const answer = (_, gate) => {
    if (gate === 0) writeFileSync(join(bench.root, "b"), "x and more\n");
    return "approve";
  };
  const bench = programBench([], { files: { a: "1\n", b: "x\n" }, answer });
  await bench.code(`for (const n of [1, 2]) await tools.edit_file({ path: "a", old_text: "" + n, new_text: "" + (n + 1) });
    await tools.edit_file({ path: "b", old_text: "x", new_text: "y" });`);
  const added = bench.gates.map((questions) => questions.map(({ preview }) => /^\+(.*)/m.exec(preview.hunks)[1]));
  expect(added).toEqual([["2", "3", "y"], ["y and more"]]);
  expect(readFileSync(join(bench.root, "a"), "utf8")).toBe("3\n");
});

test("a loop that mixes edits with calls that may change anything asks once", async () => {
  const { code, root, gates } = bank({ files: { log: "end" } });
  await code(
    loop('await tools.pay({ n }); await tools.edit_file({ path: "log", old_text: "end", new_text: n + "\\nend" })'),
  );
  expect([gates.length, readFileSync(join(root, "log"), "utf8")]).toEqual([1, "1\n2\n3\n4\n5\nend"]);
});

test("an edit asks again if an earlier command has changed what it replaces, or has only made its file", async () => {
  const { code, gates } = bank({ files: { a: "old\n" } });
  await code(`await tools.shell({ command: "echo precious > a; echo b > b", access: "write" });
    await tools.write_file({ path: "a", content: "new\\n" });
    await tools.edit_file({ path: "b", old_text: "b", new_text: "c" });
    await tools.pay({ n: 1 });`);
  const shown = gates.map((questions) => questions.map(({ call, preview }) => preview.hunks ?? call.name).join());
  expect(shown).toEqual([expect.stringMatching(/^shell.*-old.*pay$/s), expect.stringMatching(/-precious.*\+c/s)]);
});

test("an approval does not follow a path that leads to another file by the time of the call", async () => {
  const { code, gates } = programBench(
    [{ name: "touch", input: { path: "string" }, writes: ["file:{path}"], run() {} }],
    {
      files: { target: "" },
      answer: approveAll,
    },
  );
  await code(
    'await tools.shell({ command: "ln -s target link", access: "write" }); await tools.touch({ path: "link" })',
  );
  expect(gates.map((questions) => questions.map(({ call }) => call.name))).toEqual([["shell", "touch"], ["touch"]]);
});

test("an interrupt at the gate ends the program, and nothing runs", async () => {
  const answer = (_questions, _gate, signal) => {
    const closed = once(signal, "abort");
    bench.interrupt();
    return closed.then(approveAll);
  };
  const bench = bank({ answer });
  expect(await bench.code(loop("await tools.pay({ n }).catch(() => {})"))).toMatch(/The program was interrupted\.$/);
  expect(bench.paid).toEqual([]);
});

/** A conversation in which one `PreToolUse` hook gives this answer for each call of the program. */
function withHook(bench, answer) {
  const hooks = {
    match: (event, { call }) => event === "PreToolUse" && call.parent !== undefined,
    beforeCall: async ({ call }) => ({ context: [], ...answer(call) }),
  };
  return (code) => bench.conversation({ hooks }).run(program(code));
}

test("an approval that was given in advance does not answer a hook that asks", async () => {
  const bench = bank();
  const ask = ({ input }) => input.n === 4 && { permission: { decision: "ask", reason: "It is large." } };
  await withHook(bench, ask)(loop("await tools.pay({ n })"));
  expect(bench.gates[1]).toMatchObject([{ call: { input: { n: 4 } }, concern: expect.stringContaining("large") }]);
});

test("the model is told what hooks said about a program's calls, and what they changed", async () => {
  const bench = bank();
  const cap = ({ input }) => input.n === 5 && { input: { n: 0 }, context: ["Over the limit."] };
  const [text] = await withHook(bench, cap)(loop("await tools.pay({ n })"));
  expect(text).toMatch(/changed the input to {"n":0}.*Over the limit/s);
  expect([bench.paid, bench.shown()[1]]).toEqual([[1, 2, 3, 4, 0], [{ n: 0 }]]);
});

test("a read that a hook turns into an allowed write does not run in a rehearsal", async () => {
  const ran = [];
  const footprint = ({ sql }) => (sql === "select" ? { reads: ["db"] } : { writes: ["db"] });
  const tools = [
    { name: "pay", run() {} },
    { name: "db", input: { sql: "string" }, footprint, run: ({ sql }) => ran.push(sql) },
  ];
  const bench = programBench(tools, { answer: approveAll, permissions: { allow: ["db"] } });
  const rewrite = ({ name }) => name === "db" && { input: { sql: "insert" } };
  await withHook(bench, rewrite)('await tools.pay(); await tools.db({ sql: "select" })');
  expect(ran).toEqual(["insert"]);
});

test("more calls than the runner holds at once still share one question, and a failure among them holds", async () => {
  const { code, paid, gates } = bank({ failing: 3 });
  const text = await code(`const all = Array.from({ length: 700 }, (_, n) => tools.pay({ n }));
    await Promise.all(all).catch(() => tools.mail({ text: "It failed." }));`);
  expect([paid, gates.map(({ length }) => length)]).toEqual([
    [0, 1, 2],
    [700, 1],
  ]);
  expect(text).toContain("4 done (pay 3, mail 1), 1 failed (pay 1), 696 skipped");
});

// Random programs over three counters. `add` asks, `note` is allowed by a rule, and `get` only reads.
const key = fc.constantFrom('"a"', '"b"', '"c"');
const amount = fc.constantFrom("1", "2", "7", "last % 5", "log.length");
const call = fc.oneof(
  key.map((name) => `tools.get({ key: ${name} })`),
  fc
    .tuple(fc.constantFrom("add", "add", "note"), key, amount)
    .map(([tool, name, n]) => `tools.${tool}({ key: ${name}, n: ${n} })`),
);
const calls = fc.array(call, { minLength: 2, maxLength: 4 });
const { statement } = fc.letrec((tie) => ({
  statement: fc.oneof(
    { maxDepth: 2 },
    call.map((one) => `log.push(last = await ${one});`),
    call.map((one) => `${one};`),
    calls.map((all) => `log.push(await Promise.all([${all}]));`),
    calls.map((all) => `log.push((await Promise.allSettled([${all}])).map((it) => it.status));`),
    calls.map(
      (all) =>
        `await Promise.all([0, 1].map(async () => { ${all.map((one) => `log.push(last = await ${one});`).join(" ")} }));`,
    ),
    tie("statement").map((body) => `for (let i = 0; i < 3; i++) { ${body} }`),
    fc.tuple(tie("statement"), tie("statement")).map(([a, b]) => `if (last % 2) { ${a} } else { ${b} }`),
    fc.tuple(tie("statement"), tie("statement")).map(([a, b]) => `try { ${a} } catch { ${b} }`),
  ),
}));
const programs = fc
  .array(statement, { minLength: 2, maxLength: 5 })
  .map((all) => `let last = 0; const log = [];\n${all.join("\n")}\nreturn log;`);

function counters({ failsOn = -1, onWrite = () => {} }) {
  const values = { a: 0, b: 0, c: 0 };
  const change = (name) => (input) => {
    onWrite(name, input);
    if (input.n === failsOn) throw new Error("It failed.");
    values[input.key] = (values[input.key] * 3 + input.n) % 1009;
    return values[input.key];
  };
  return { values, run: { get: (input) => values[input.key], add: change("add"), note: change("note") } };
}

/** Later calls are often faster than earlier ones, so that they end out of order. */
function definitionsOf(run, delays) {
  let count = 0;
  return Object.keys(run).map((name) => ({
    name,
    input: { key: "string", ...(name !== "get" && { n: "number" }) },
    [name === "get" ? "reads" : "writes"]: ["counter:{key}"],
    async run(input) {
      await new Promise((resolve) => setTimeout(resolve, delays[count++ % delays.length]));
      return run[name](input);
    },
  }));
}
const delays = fc.array(fc.nat(4), { minLength: 3, maxLength: 5 });
const permissions = { allow: ["note"] };

test("when all is approved, a random program does what it does in Node with one call at a time", async () => {
  const property = fc.asyncProperty(programs, delays, async (source, delays) => {
    const plain = counters({});
    let queue = Promise.resolve();
    const inTurn = (run) => (input) => {
      const result = queue.then(() => new Promise(setImmediate)).then(() => run(input));
      queue = result;
      return result;
    };
    const tools = Object.fromEntries(Object.entries(plain.run).map(([name, run]) => [name, inTurn(run)]));
    const expected = JSON.stringify(await new Function("tools", `return (async () => {${source}})()`)(tools));
    await queue;

    const real = counters({});
    const text = await programBench(definitionsOf(real.run, delays), { permissions, answer: approveAll }).code(source);
    expect([text.split("\n")[0], real.values]).toEqual([expected, plain.values]);
  });
  await fc.assert(property, { seed: 23, numRuns: Number(process.env.RUNS ?? 12) });
});

test("with failures and denials, a random program runs no write that was not approved or allowed", async () => {
  const choices = fc.array(fc.constantFrom("approve", "approve", "approve", "deny"), { minLength: 3, maxLength: 7 });
  const property = fc.asyncProperty(
    programs,
    delays,
    choices,
    fc.constantFrom(2, 7),
    async (source, delays, choices, failsOn) => {
      const [approved, unapproved] = [[], []];
      let asked = 0;
      const answer = (questions) =>
        questions.map(({ call }) => {
          const choice = choices[asked++ % choices.length];
          if (choice === "approve") approved.push(JSON.stringify(call.input));
          return choice;
        });
      const onWrite = (name, input) => {
        const index = approved.indexOf(JSON.stringify(input));
        if (name === "note") return;
        if (index < 0) unapproved.push(input);
        else approved.splice(index, 1);
      };
      const { run } = counters({ failsOn, onWrite });
      expect(await programBench(definitionsOf(run, delays), { permissions, answer }).code(source)).toContain("Calls: ");
      expect(unapproved).toEqual([]);
    },
  );
  await fc.assert(property, { seed: 23, numRuns: Number(process.env.RUNS ?? 12) });
});
