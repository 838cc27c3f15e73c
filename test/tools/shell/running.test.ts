import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { OutputCapture } from "../../../tools/process/output-capture.ts";
import { read, shell, times, workbench } from "../../support/batch.ts";
import { isRunning } from "../../support/processes.ts";

describe("running", () => {
  const repository = (files = {}) => {
    const bench = workbench({ files });
    execFileSync("sh", ["-c", "git init -q && git config user.name Test && git config user.email test@example.com"], {
      cwd: bench.root,
    });
    return bench;
  };

  test("each command has a fresh shell at the root", async () => {
    const { run, root } = workbench({ files: { "sub/x": "" } });
    expect((await run(shell("cd sub; export A=1"), shell("pwd; echo a=$A")))[1]).toBe(`${root}\na=\n`);
  });

  test("stdout and stderr keep their order, and /dev/stderr works", async () => {
    const results = await workbench().run(shell("echo 1; echo 2 >&2; echo 3 > /dev/stderr"), shell("echo out; exit 3"));
    expect(results).toEqual(["1\n2\n3\n", "! out\nExit code 3."]);
  });

  test("four commits in one batch all land", async () => {
    const { run } = repository({ f0: "", f1: "", f2: "", f3: "" });
    const results = await run(
      ...times(4, (n) => shell(`git add f${n} && git commit -qm ${n}`)),
      shell("git log --format=%s"),
    );
    expect(results[4]).toBe("3\n2\n1\n0\n");
  });

  test("no editor, pager or prompt ever waits", async () => {
    const { run } = repository({ f: "" });
    const results = [];
    for (const command of ["git add f; git commit", "git commit -qm x; git -p log", "cat", "read -r x < /dev/tty"])
      results.push(...(await run(shell(command))));
    expect(results.map((text) => /empty commit message|Author|no output|\/dev\/tty/.exec(text)?.[0])).toEqual([
      "empty commit message",
      "Author",
      "no output",
      "/dev/tty",
    ]);
  });

  test("a command gets the user's own settings for colour, and its result has no colour codes", async () => {
    vi.stubEnv("TERM", "xterm");
    vi.stubEnv("NO_COLOR", undefined);
    onTestFinished(() => vi.unstubAllEnvs());
    expect(await repository({}).run(shell('printf "\\e[31m%s\\e[0m" "$TERM$NO_COLOR"'))).toEqual(["xterm"]);
  });

  test("git status does not start a repository's fsmonitor", async () => {
    const { run, root } = repository({ hook: "#!/bin/sh\ntouch ran\n" });
    execFileSync("git", ["config", "core.fsmonitor", "./hook"], { cwd: root });
    expect((await run(shell("git status --short")))[0]).toBe("?? hook\n");
    expect(existsSync(join(root, "ran"))).toBe(false);
  });

  test("a command that ignores TERM is killed at its timeout, children too, and its output is kept", async () => {
    const { run, root } = workbench();
    const [result] = await run(shell("trap '' TERM; sleep 600 & echo $! > pid; echo so far; wait", { timeout_s: 2 }));
    expect(result).toMatch(/^! so far\nTimed out after 2 s/);
    await expect.poll(() => isRunning(readFileSync(join(root, "pid"), "utf8"))).toBe(false);
  });

  test.runIf(process.platform === "linux")("a child that has left the process group is stopped too", async () => {
    const { run, root, interrupt } = workbench();
    const results = run(shell("timeout 600 sh -c 'echo $$ > tmp; mv tmp pid; exec sleep 600' | tail"));
    await expect.poll(() => existsSync(join(root, "pid"))).toBe(true);
    interrupt();
    await results;
    await expect.poll(() => isRunning(readFileSync(join(root, "pid"), "utf8"))).toBe(false);
  });

  test("git diff does not list a file that was only touched", async () => {
    const { run } = repository({ f: "x" });
    expect(
      (await run(shell("git add f; git commit -qm x; touch -t 200101010000 f"), shell("git diff --name-only")))[1],
    ).toBe("(no output)");
  });

  test("long output keeps its head and tail, and is saved whole", async () => {
    const { run } = workbench();
    const [result] = await run(shell("seq 1 300000; exit 2"));
    expect(result).toMatch(/^! 1\n2\n.*\n300000\nExit code 2\.$/s);
    expect(result.length).toBeLessThan(30_010);
    expect(await run(read(/ at (\S+) /.exec(result)[1], { offset: 150_000, limit: 1 }))).toEqual([
      "150000\n[The file goes on: use offset 150001.]",
    ]);
  });

  test("what is saved of a flood has a cap", async () => {
    const [result] = await workbench().run(shell("yes | head -c 100M; echo end"));
    expect(result).toMatch(/104857604 bytes in all; read_file has the first .*end\n$/s);
    expect(statSync(/ at (\S+) /.exec(result)[1]).size).toBeLessThan(65 * 2 ** 20);
  });

  test("a running command reports its latest line", async () => {
    const { run, events, interrupt } = workbench();
    const results = run(shell("echo one; echo two; sleep 600"));
    await expect.poll(() => events.findLast(({ type }) => type === "call_progress")?.line).toBe("two");
    interrupt();
    expect((await results)[0]).toMatch(/^! one\ntwo\nInterrupted/);
  });

  test.each([
    ["in one piece", "printf '\\307\\321\\261\\333\\n'"],
    ["at the end of a flood", "seq 1 100000; printf '\\307\\321\\261\\333\\n'"],
  ])("output that is not UTF-8 gets a note: %s", async (_, command) => {
    expect((await workbench().run(shell(command)))[0]).toMatch(/not UTF-8.*iconv/);
  });

  test.each(["😀", "👨‍👩‍👧", "🇰🇷", "한".normalize("NFD")])(
    "output is cut between whole %s, at any offset",
    async (character) => {
      const flood = (pad, count) =>
        shell(
          `printf ${"x".repeat(pad)}; yes ${character} | head -n ${count} | tr -d '\\n'; printf ${"x".repeat(pad)}`,
        );
      for (const count of [16_000, 90_000]) {
        for (const text of await workbench().run(...times(4, (n) => flood(n + 1, count))))
          expect(text.replace(/\n\[… cut here.*…\]\n/, "").replaceAll(character, "")).toMatch(/^x+$/);
      }
    },
  );

  test("a here-document that is used as text reaches the program as it was written", async () => {
    const text = 'It\'s "quoted") $(touch ran) `touch ran` \\n 한글\n\nEOF)';
    const { run, root } = workbench();
    expect(await run(shell(`printf %s "$(cat <<'END'\n${text}\n\nEND\n)"`))).toEqual([text]);
    expect(existsSync(join(root, "ran"))).toBe(false);
  });

  test("the old inputs are refused, and a call without access is a write", async () => {
    const { run, gates } = workbench({ answer: () => "approve" });
    expect((await run(shell("touch a", { writes: [] })))[0]).toMatch(
      /^! Not executed: invalid input for shell.*writes/,
    );
    await run(shell("touch a"));
    expect(gates.flat().map(({ call }) => call.footprint)).toEqual([{ access: "write" }]);
  });
});

test.each([
  ["$(".repeat(50_000)],
  ["cd x && ".repeat(10_000)],
  [`ls ${"a ".repeat(6000)}`],
  [`ls ${"*/* ".repeat(300)}`],
  [`echo $1 ${"x".repeat(100_000)}`, { each: times(100, String) }],
])("a line past a limit is refused, and the model is told to use a script (%#)", async (command, more = {}) => {
  expect((await workbench().run(shell(command, more)))[0]).toMatch(/^! Not executed: .*Write it to a script/);
});

test("long output takes a piece that is longer than its tail, as when the start of a credential was held back", () => {
  const capture = new OutputCapture({ outputPath: () => "/dev/null", progress() {} });
  for (const piece of ["a".repeat(2 ** 20), `${"b".repeat(2 ** 16)}end`]) capture.add(Buffer.from(piece));
  expect(JSON.stringify(capture.finish())).toMatch(/aaa.*cut here.*bbbend/);
});
