import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { latch, meeting, read, write } from "../support/batch.ts";
import { program, programBench } from "../support/programs.ts";

/** `put` writes one key and fails for the value "bad". `act` declares nothing. */
function store() {
  const ran = [];
  const run = ({ key, value }) => {
    if (value === "bad") throw new Error(`${key} is locked.`);
    ran.push(`${key}=${value}`);
    return "stored";
  };
  const input = { key: "string", value: "string" };
  return {
    ran,
    tools: [
      { name: "put", input, writes: ["key:{key}"], run },
      { name: "act", input, run },
    ],
  };
}
const giving = (name, value) => ({ name, reads: [], run: () => value });

describe("values", () => {
  test("a program gets what a tool returned, and the model gets its logs, its value and a tally", async () => {
    const { code } = programBench([giving("n", 7), giving("s", '{"a":1}'), giving("o", { a: [1] }), giving("none")]);
    const text = await code(`console.log("got", await tools.o(), new Set([1]));
      return [await tools.n(), await tools.s(), await tools.none()];`);
    expect(text).toBe('got {"a":[1]} [1]\n[7,"{\\"a\\":1}",null]\n\nCalls: 4 done (o 1, n 1, s 1, none 1).');
  });

  test("files, searches and commands come whole, with no line numbers or notes", async () => {
    const long = "한 줄\n".repeat(60_000);
    const { code } = programBench([], { files: { long, empty: "", "a.json": '{"id": 12345678901234567891}' } });
    const text = await code(`const whole = ${JSON.stringify("한 줄\n")}.repeat(60000);
      return [
        (await tools.read_file({ path: "long" })) === whole,
        (await tools.shell({ command: "cat long" })) === whole,
        (await tools.search_files({ pattern: "줄" })).trimEnd().split("\\n").length,
        await tools.read_file({ path: "long", offset: 2, limit: 1 }),
        await tools.read_file({ path: "empty" }),
        await tools.search_files({ pattern: "nowhere" }),
        await tools.shell({ command: "cat a.json" }),
        JSON.parse(await tools.read_file({ path: "a.json" })),
        await tools.shell({ command: 'echo "$1"', each: ["x", "[1]"] }),
      ];`);
    const id = { id: "12345678901234567891" };
    expect(JSON.parse(text.split("\n")[0])).toEqual([true, true, 60_000, "한 줄\n", "", "", id, id, ["x\n", [1]]]);
  });

  test("a search gives long lines whole, and a command's warnings go to the model and not into its value", async () => {
    const { code } = programBench([], { files: { wide: `${"가".repeat(3000)}needle\n` } });
    const text = await code(`return [
      (await tools.search_files({ pattern: "needle" })) === "wide:1:" + "가".repeat(3000) + "needle\\n",
      await tools.shell({ command: "echo [1]; echo deprecated >&2" }),
      await tools.shell({ command: "echo why >&2; exit 3" }).catch((error) => error.message),
    ]`);
    expect(JSON.parse(text.split("\n")[0])).toEqual([true, [1], "shell: why\nExit code 3."]);
    expect(text).toContain('did not get:\n- On stderr: deprecated\n  shell {"command":"echo [1]');
  });

  test.each([
    ['await tools.shell({ command: "seq 99999; echo end", background: true, until: "end" })', "too long to keep whole"],
    ["[1, 2].filter(async (n) => n > 1)", "Line 1: TypeError: filter cannot wait for a promise"],
    ["[1].some(() => tools.get_time({ timezone: 'UTC' }))", "some cannot wait for a promise"],
    ["'Sent at ' + tools.get_time({ timezone: 'UTC' })", "A promise was used as a text"],
    ["await tools.shell({ command: 'echo $1', each: [{}.id] })", "Item 0 of a list in the input is undefined"],
    ["await tools.read_file({ path: 'a', limit: new Date('soon') })", "The input limit is an invalid date"],
    ["await tools.search_files({ pattern: /a/ })", "The input pattern is of the type RegExp"],
    ["await tools.search_files({ glob: 'a'.trim })", "The input glob is of the type Function"],
    ['await tools.read_file({ path: "huge" })', "longer than 5 million characters"],
    ['await tools.shell({ command: "cat huge huge huge" })', "longer than 5 million characters"],
    ['await tools.search_files({ pattern: "x" })', "longer than 5 million characters"],
    [String.raw`await tools.shell({ command: "printf '\\377'" })`, "not UTF-8"],
    ['(1234.5).toLocaleString("de-DE")', "toLocaleString takes no locale"],
    ['new Date().toLocaleDateString(undefined, { month: "long" })', "toLocaleDateString takes no locale"],
    ['"a2".localeCompare("a10", undefined, { numeric: true })', "localeCompare takes no locale"],
    ["await tools.read_file({ path: 'a', limit: undefined * 2 })", "The input limit is NaN"],
    ["await tools.read_file({ path: tools.get_time({ timezone: 'UTC' }) })", "The input path is a promise"],
  ])("%s throws, where it could only be wrong", async (source, message) => {
    const files = message.includes("million") ? { huge: `${"x".repeat(99)}\n`.repeat(51_000) } : {};
    const text = await programBench([], { files }).code(source);
    expect(text).toMatch(/^! /);
    expect(text).toContain(message);
  });

  test("without a locale, localeCompare and toLocaleString give what Node gives", async () => {
    const text = await programBench().code('return ["b", "C", "a"].sort((x, y) => x.localeCompare(y)).join("")');
    expect(text).toMatch(/^abC\n/);
    const source = "[1234567.891.toLocaleString(), new Date(0).toLocaleDateString(), new Date(0).toLocaleString()]";
    expect(await programBench().code(`return ${source}`)).toContain(JSON.stringify(new Function(`return ${source}`)()));
  });

  test("what a program reads does not let the model overwrite someone else's change", async () => {
    const { run, code, root } = programBench([], { files: { a: "one" } });
    await run(read("a"));
    writeFileSync(join(root, "a"), "the user's");
    await code('await tools.read_file({ path: "a" })');
    expect(await run(write("a", "two"))).toEqual([expect.stringContaining("nothing was written")]);
    expect(await code('await tools.write_file({ path: "a", content: "two" })')).toContain("nothing was written");
  });
});

describe("overwriting", () => {
  const changing = (source) => {
    const save = () => writeFileSync(join(bench.root, "a"), "the user's");
    const bench = programBench([{ name: "wait", reads: [], run: save }], { files: { a: "one" } });
    return bench.code(source).then((text) => [text, readFileSync(join(bench.root, "a"), "utf8")]);
  };
  const read = 'await tools.read_file({ path: "a" })';
  const append = 'await tools.write_file({ path: "a", content: text + "!" });';

  test.each([read, 'await tools.shell({ command: "cat a", access: "read" })'])(
    "a program does not overwrite what the user saved after its %s",
    async (reading) => {
      const result = await changing(`const text = ${reading}; await tools.wait(); ${append}`);
      expect(result).toEqual([expect.stringContaining("nothing was written"), "the user's"]);
    },
  );

  test("a program that has read the change may write, again and again", async () => {
    const source = `${read}; await tools.wait(); let text = ${read}; ${append} text += "?"; ${append}`;
    expect((await changing(source))[1]).toBe("the user's?!");
  });
});

describe("order and failures", () => {
  test("independent calls overlap, and the program itself holds no slot", async () => {
    const meet = meeting(2);
    const { code } = programBench([{ name: "meet", reads: [], run: () => meet() }], { concurrency: 2 });
    expect(await code("await Promise.all([tools.meet(), tools.meet()])")).toContain("2 done");
  });

  test("a program runs alone in its batch, and its failure holds back the later calls", async () => {
    const { run } = programBench([], { files: { a: "old" } });
    const copy = program('await tools.write_file({ path: "b", content: await tools.read_file({ path: "a" }) })');
    expect((await run(write("a", "new"), copy, read("b")))[2]).toContain("new");
    expect((await run(program("throw 1"), write("c", "x")))[1]).toContain("the preceding run_program call failed");
  });

  test("a failure holds back conflicting calls that were already made, but not those made after it was seen", async () => {
    const { ran, tools } = store();
    const { run } = programBench(tools);
    const code = `const put = (key, value) => tools.put({ key, value });
      try { await Promise.all([put("a", "bad"), put("a", "1"), put("b", "1")]); } catch { await put("a", "2"); }`;
    const [text, later] = await run(program(code), { name: "put", input: { key: "c", value: "1" } });
    expect(ran.sort()).toEqual(["a=2", "b=1"]);
    expect(text).toContain("Calls: 2 done (put 2), 1 failed (put 1), 1 skipped (put 1).");
    expect(text).toContain('- failed: a is locked.\n  put {"key":"a","value":"bad"}');
    expect(later).toContain("had an action that did not succeed");
  });

  test("a failure that nothing awaited has not been seen, and fails the program", async () => {
    const { ran, tools } = store();
    const text = await programBench(tools).code(`tools.put({ key: "a", value: "bad" });
      await tools.put({ key: "b", value: "1" });
      await tools.put({ key: "a", value: "1" }).catch(() => {});`);
    expect(ran).toEqual(["b=1"]);
    expect(text).toMatch(/^! .*did not await\. Line 1: put: a is locked\.$/s);
  });

  test("forEach with an async function runs to its end", async () => {
    const { ran, tools } = store();
    await programBench(tools).code(`["a", "b"].forEach(async (key) => {
      await tools.put({ key, value: "1" });
      await tools.put({ key, value: "2" });
    }); return "early";`);
    expect(ran.sort()).toEqual(["a=1", "a=2", "b=1", "b=2"]);
  });

  test("a program that fails lists the actions that ran, and saves a long list", async () => {
    const { code } = programBench(store().tools);
    const text = await code(`for (let n = 0; n < 300; n++) await tools.put({ key: "k" + n, value: "1" });\nnull.x;`);
    expect(text).toContain('These actions ran. Do not repeat them:\nput {"key":"k0","value":"1"}');
    expect(text).toMatch(/The program failed\. Line 2: TypeError/);
    expect(readFileSync(/has all of it at (\S+)\]/.exec(text)[1], "utf8")).toContain('"k299"');
  });

  test("the tally lists a repeated call once, with its count", async () => {
    const source = 'for (let n = 0; n < 15; n++) await tools.put({ key: "a", value: "bad" }).catch(() => {})';
    expect(await programBench(store().tools).code(source)).toMatch(/locked\.\n {2}put {[^}]*} \(15 times\)$/);
  });

  test("the user is told once how to declare a footprint, when one failure skips many calls", async () => {
    const { code, events } = programBench(store().tools);
    const notices = () => events.filter(({ type }) => type === "notice").map(({ text }) => text);
    const many = (tool, count) =>
      code(
        `await Promise.all(["bad", ...Array(${count}).fill("1")].map((value) => tools.${tool}({ key: "a", value })))`,
      );
    await many("act", 2);
    await many("put", 9);
    expect(notices()).toEqual([]);
    await many("act", 9);
    await many("act", 9);
    expect(notices()).toEqual([expect.stringContaining('add writes: ["key:{key}"] to its definition')]);
  });

  test("rules and read-only mode judge each call", async () => {
    const { ran, tools } = store();
    const source = `for (const key of "ab") await tools.put({ key, value: "1" }).catch((e) => console.log(key, e.denied))`;
    expect(await programBench(tools, { permissions: { readOnly: true } }).code(source)).toMatch(/^a true\nb true/);
    expect(await programBench(tools, { permissions: {} }).code(source)).toContain("nobody can be asked");
    expect(ran).toEqual([]);
    await programBench(tools, { permissions: { yes: true, deny: ["put(key:a)"] } }).code(source);
    expect(ran).toEqual(["b=1"]);
  });
});

describe("bad code", () => {
  test.each([
    ["const a = 1;\nconst b = ;", /Line 2: SyntaxError/],
    ["\n\nawait tools.read_file({})", /Line 3: read_file: Not executed: invalid input/],
    ["await tools.read({})", /Line 1: TypeError: A program has no tool named read\. Did you mean read_file\?/],
    ["await tools.run_program({ code: '1' })", /no tool named run_program/],
    ["import fs from 'fs'", /Line 1: SyntaxError.*no imports or types/],
    ["JSON.parse('{')", /Line 1: SyntaxError[^.]*$/],
    ["```js\nreturn 1\n```", /without a Markdown fence/],
    ["require('fs')", /require is not defined\. A program has only plain JavaScript and its tools/],
    ["await import('node:fs')", /only plain JavaScript/],
    ["await new Promise(() => {})", /waits for a promise that nothing can resolve/],
    ["const f = () => f() + 1;\nf()", /Line 1: RangeError: Maximum call stack/],
    ["let a = []; for (let n = 0; n < 1e5; n++) a = [a]; return a", /stack/],
    ["for (;;) try { for (;;); } catch {}", /computed for more than 1 s/],
    ["await tools.get_time({ timezone: 'UTC' });\nfor (;;) await null;", /computed for more than 1 s/],
    ["Array(2 ** 32 - 1).includes(1); /(a*)*b/.test('a'.repeat(60))", /computed for more than 1 s/],
    ["const all = []; for (;;) try { all.push(new Uint8Array(1e7)); } catch {}", /more than 64 MB/],
    ["await tools.get_time({ timezone: 'UTC' }); new ArrayBuffer(1e9)", /more than 64 MB/],
    ["for (;;) console.log('x'.repeat(1000))", /logged and returned more than 1 million/],
    ["for (;;) tools.get_time({ timezone: 'UTC' })", /Calls: none.*more than 50 calls/s],
    ["for (;;) await tools.get_time({ timezone: 'UTC' })", /Calls: 50 done.*more than 50 calls/s],
  ])("%j ends with a clear error, and the conversation goes on", async (source, message) => {
    const { code } = programBench([], { programLimits: { computeMs: 1000, calls: 50 } });
    const text = await code(source);
    expect(text).toMatch(/^! /);
    expect(text).toMatch(message);
    expect(text.length).toBeLessThan(20_000);
    expect(await code("return 1")).toMatch(/^1\n/);
  });

  test.each(["for (;;);", "await tools.hang()"])("an interrupt ends %j, and lists what ran", async (rest) => {
    const { ran, tools } = store();
    const began = latch();
    const hang = (_, { signal }) => new Promise((resolve) => signal.addEventListener("abort", resolve));
    const { code, interrupt } = programBench(
      [...tools, { name: "begin", reads: [], run: () => began.open() }, { name: "hang", reads: [], run: hang }],
      { programLimits: { computeMs: 600_000 } },
    );
    const result = code(`await tools.put({ key: "a", value: "1" }); await tools.begin(); ${rest};
      await tools.put({ key: "b", value: "1" });`);
    await began.opened;
    setTimeout(interrupt, 100);
    expect(await result).toMatch(/Do not repeat them:\nput {"key":"a".*The program was interrupted\.$/s);
    expect(ran).toEqual(["a=1"]);
  });
});
