import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { EVERYTHING, file, key, kindOf } from "../../src/contract/footprint.ts";
import { declare, mannerOf } from "../../tools/shell/analyse.ts";
import { read, shell, times, workbench } from "../support/batch.ts";
import { isRunning } from "../support/processes.ts";
import { scratch } from "../support/sandbox.ts";

const kind = (command, statement = {}) => kindOf(declare({ command, ...statement }).footprint);

describe("footprints", () => {
  test.each([
    "ls -la src",
    "cat a | sort -u | head -5",
    "grep -n -e x a b",
    "wc -l 'a b' && pwd",
    "git status --short",
    "git log --oneline -5",
    "git diff --stat HEAD~1",
    "find . -name '*.ts' -type f",
    "ls 2>/dev/null",
    "date +%F",
  ])("%s is proven harmless", (command) => expect(kind(command)).toBe("observation"));

  test.each([
    "sort -o out in",
    "sort -uo out in",
    "sort --out=x in",
    "uniq in out",
    "sed 'w out' in",
    "find . -exec rm {} +",
    "find . -delete",
    "find . -fprint x",
    "rg --pre ./x y",
    "rg --files --pre=x",
    "git diff --output=x --stat",
    "git diff",
    "git show",
    "git log -p",
    "git -c core.pager=x log",
    "git branch new",
    "git status -v",
    "git log --format=%GK",
    "grep -r key .",
    "grep -f list a",
    "cat *",
    "cat .en?",
    "cat {a,.env}",
    "cat $F",
    "cat $'.env'",
    "cat ~/a",
    "cat < .env",
    "echo a > b",
    "ls &",
    "./ls",
    "A=1 ls",
    "tail -f log",
    "date 01010000",
    "ls $(rm x)",
    "ls '",
    "wc --files0-from=list",
    "toString",
  ])("%s is not", (command) => expect(kind(command)).toBe("unknown"));

  test("a statement gives paths and keys, and reads everything unless it says otherwise", () => {
    expect(declare({ command: "npm test", writes: [] }).footprint).toEqual({ reads: [EVERYTHING], writes: [] });
    expect(declare({ command: "sh fit.sh a", reads: ["a"], writes: ["out/*.png", "host:web-3"] }).footprint).toEqual({
      reads: [file("a"), file("fit.sh")],
      writes: [file("out/"), key("host:web-3")],
    });
  });

  test("a bracket glob stands for its folder, and a name with a time of day may be a file", () => {
    const { writes } = declare({ command: "x", writes: ["d/[0-9].txt", "log-10:00.txt"] }).footprint;
    expect(writes).toEqual([file("d/"), key("log-10:00.txt"), file("log-10:00.txt")]);
  });

  test.each(["gzip < a > out/a.gz", "mkdir -p out && cp a ./out/a.gz", "npm run lint", "git diff", "rm -f out/a.gz"])(
    "%s agrees with writes: [out/a.gz]",
    (command) => {
      expect(kind(command, { writes: ["out/a.gz"] })).toBe("action");
    },
  );

  test.each([
    "gzip < a > b",
    "x > $OUT",
    "cd sub && x > out/a.gz",
    "git commit -m x",
    "git -C sub push",
    "mv a out/a.gz",
    "ln -s a b",
    "npm install",
    "sudo apt-get install x",
    "bash -c 'git add .'",
    "echo $(rm b)",
    "sed -i s/a/b/ b",
    "x | tee log",
  ])("%s contradicts it", (command) => expect(kind(command, { writes: ["out/a.gz"] })).toBe("unknown"));

  test("a command that runs unasked does not find its program in the project", () => {
    const root = scratch();
    const { PATH } = process.env;
    process.env.PATH = `${root}/node_modules/.bin:.:/usr/bin`;
    const { env } = mannerOf("ls", root);
    process.env.PATH = PATH;
    expect(env.PATH).toBe("/usr/bin");
  });
});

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

  test("stdout and stderr keep their order, /dev/stderr works, and there is no pipefail", async () => {
    const results = await workbench().run(
      shell("echo 1; echo 2 >&2; echo 3 > /dev/stderr; false | cat"),
      shell("echo out; exit 3"),
    );
    expect(results).toEqual(["1\n2\n3\n", "! out\nExit code 3."]);
  });

  test("four commits in one batch all land", async () => {
    const { run } = repository({ f0: "", f1: "", f2: "", f3: "" });
    const results = await run(
      ...times(4, (n) => shell(`git add f${n} && git commit -qm ${n}`, { writes: [`f${n}`] })),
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
});
