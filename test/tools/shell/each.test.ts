import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { read, shell, times, workbench, write } from "../../support/batch.ts";

const rows = (text) => JSON.parse(text.replace(/^! /, ""));

test("the runs overlap with each other, and with nothing else", async () => {
  const each = times(6, (n) => `v${n}`);
  const meet = 'cat before; touch "$1.here"; until [ $(ls *.here | wc -l) = 6 ]; do sleep 0.01; done; echo "$1" >> log';
  const results = await workbench().run(write("before", "B"), shell(meet, { each }), shell("wc -l < log"));
  expect(rows(results[1])).toEqual(each.map((value) => ({ value, output: "B" })));
  expect(results[2].trim()).toBe("6");
});

test("a value stays text, whatever it holds", async () => {
  const { run, root } = workbench();
  const each = ["a b", "$(touch ran)", "'; touch ran; '", "-n", "*", "한\n글"];
  const [result] = await run(shell('printf "<%s>" "$1" | tee /dev/null', { each }));
  expect(rows(result).map(({ output }) => output)).toEqual(each.map((value) => `<${value}>`));
  expect(readdirSync(root)).toEqual([]);
});

test("a failed run stops no other run, and holds back the next action", async () => {
  const { run } = workbench({ concurrency: 1 });
  const results = await run(
    shell('touch "f$1"; exit "$1"', { each: ["0", "1", "00"] }),
    write("after", ""),
    read("f00"),
  );
  expect(rows(results[0]).map(({ is_error }) => is_error)).toEqual([undefined, true, undefined]);
  expect(results[1]).toMatch(/^! Not executed: the preceding shell call failed \(call 1\.2: 1: touch/);
  expect(results[2]).toBe("(empty file)");
});

test("the runs are one question, which says that they overlap", async () => {
  const { run, gates, root } = workbench({ answer: () => "approve" });
  await run(shell('touch "$1"', { each: ["a", "b c"] }));
  expect(gates).toMatchObject([
    [
      {
        call: { id: "c0" },
        preview: { text: `touch "$1"\n# Its 2 runs overlap with each other. $1 is each of: a 'b c'` },
        rules: ["shell(touch a)", "shell(touch 'b c')"],
      },
    ],
  ]);
  expect(readdirSync(root)).toEqual(["a", "b c"]);
});

test.each([
  ['touch "$1"', ["ok-1", "other", "ok-no"], [true, false, false]],
  ["touch $1", ["ok-1", "no"], [true, false]],
  [`touch "\${1}.txt"`, ["ok-1", "no"], [true, false]],
  ['set -- other; touch "$1"', ["ok-1"], [false]],
  [`touch "\${1#ok-}"`, ["ok-1"], [false]],
  ["touch $1", ["ok-*"], [false]],
])("rules judge each run of %s with its value filled in", async (command, each, allowed) => {
  const permissions = { allow: ["shell(touch ok-*)", "shell(set *)"], deny: ["shell(touch ok-no)"] };
  const [result] = await workbench({ permissions }).run(shell(command, { each }));
  expect(rows(result).map(({ is_error }) => !is_error)).toEqual(allowed);
});

test("a value cannot bring a denied command or a secret past the gate", async () => {
  const files = { ".env": "secret", a: "A" };
  const denied = await workbench({ files, permissions: { yes: true, deny: ["shell(rm *)"] } }).run(
    shell("$1", { each: ["rm a"] }),
  );
  const [secret] = await workbench({ files, permissions: {} }).run(shell('cat "$1"', { each: ["a", ".env"] }));
  expect(denied[0]).toContain("denied by the user's rule");
  expect(rows(secret).map(({ output }) => output)).toEqual(["A", expect.stringContaining("reads a secret")]);
});

test("an empty list is refused, since $1 would be empty", async () => {
  expect((await workbench().run(shell('rm -r "./$1"', { each: [] })))[0]).toMatch(/invalid input.*the list is empty/);
});

test("a command that does not use $1 is not repeated for its values", async () => {
  const { run } = workbench();
  const [several] = await run(shell("echo x >> log", { each: ["a", "b"] }));
  const [one] = await run(shell("echo y >> log; cat log", { each: ["a"] }));
  expect([several, one]).toEqual([expect.stringMatching(/Not executed: the command does not use "\$1"/), "y\n"]);
});
