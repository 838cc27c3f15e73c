import { spawn } from "node:child_process";
import { cpSync, existsSync, readdirSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { findProgram } from "../../tools/process/find-program.ts";
import { check, edit, shell, times } from "../support/batch.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { canBeOtherUsers } from "../support/processes.ts";
import { IDLE, repl } from "../support/repl.ts";
import { BIN, sandbox, scratch } from "../support/sandbox.ts";
import { needing } from "../support/toolsets.ts";
import { hidden, OLD_BWRAP, withSandbox } from "../support/walls.ts";

const PROJECT = {
  "package.json": JSON.stringify({
    scripts: { test: "node --test", lint: "node --check sum.js", fix: "echo '// fixed' >> sum.js" },
  }),
  "sum.js": "exports.sum = (a, b) => a - b;\n",
  "sum.test.js": 'require("node:test")("sum", () => require("node:assert").equal(require("./sum.js").sum(1, 2), 3));\n',
};
const FIX = [
  edit("sum.js", "a - b", "a + b"),
  check("npm test 2>&1 | tail -20"),
  check("npm run lint"),
  check("git diff"),
];

const GOCACHE = join(homedir(), ".cache/go-build");

/** The toolchains are those of the real HOME. The agent's own folders stay in the scratch one. */
const withRealToolchains = ({ home }) => ({
  HOME: homedir(),
  XDG_CONFIG_HOME: home,
  XDG_STATE_HOME: home,
  XDG_CACHE_HOME: join(home, "cache"),
  ...(existsSync(GOCACHE) && { GOCACHE }),
});

withSandbox("commands that only read", () => {
  test("an edit with its tests, lint and diff asks once, and the checks are marked on their rows", async () => {
    const { terminal, root, request } = await repl([{ calls: FIX }], { files: PROJECT, columns: 100 });
    sh(root, COMMIT_ALL);
    terminal.type("go\r");
    await terminal.until(/Approve this call\?[\s\S]*y approve/);
    terminal.type("y");
    expect((await request(1)).results.map(({ isError }) => isError)).toEqual([false, false, false, false]);
    await terminal.until(IDLE);
    expect(terminal.screen).toMatch(/✓ #4 shell \[sandbox\] git diff/);
  });

  test("--read-only runs them, and JSON output, the status and the trace mark them", async () => {
    const calls = [
      check("npm run lint"),
      shell("ls"),
      check("npm run fix"),
      shell("curl x", { access: "remote-read" }),
    ];
    const box = await sandbox([{ calls }], { files: PROJECT });
    const { stdout, stderr } = await box.run(["run", "--read-only", "--output", "json", "go"]);
    expect(JSON.parse(stdout).tool_calls.map(({ status, sandboxed }) => [status, sandboxed])).toEqual([
      ["done", true],
      ["done", undefined],
      ["failed", true],
      ["skipped", undefined],
    ]);
    expect([box.results()[2], box.read("sum.js")]).toEqual([
      expect.stringContaining("dropped: sum.js"),
      PROJECT["sum.js"],
    ]);
    expect(stderr).toContain("done    shell npm run lint [sandbox]");
    expect((await box.run(["trace"])).stdout).toContain("1 shell [sandbox] npm");
  });

  test("the demo does not ask about its checks, and shows a command landing whole or not at all", async () => {
    const { stdout } = await (await sandbox()).run(["demo"]);
    expect(/asks for approval of:(.*?)approves them/s.exec(stdout)[1]).not.toContain("checks/");
    expect(stdout).toMatch(/checks\/tax.mjs \[sandbox\].*false +changed nothing.*changed src\/cart.mjs\n/s);
  });

  test("its temporary files go at the exit, and those that kill -9 leaves go with the next agent", async () => {
    const TMPDIR = scratch();
    const box = await sandbox([{ calls: [check(hidden("echo started; sleep 600"))] }], { env: { TMPDIR } });
    const { child, output, done } = box.start(["run", "go"]);
    await expect.poll(() => output.stderr).toContain("running");
    child.kill("SIGKILL");
    await done;
    expect(readdirSync(TMPDIR).filter((name) => name.includes("-run-"))).toHaveLength(1);
    await box.run(["sandbox", "--", "true"]);
    await expect.poll(() => readdirSync(TMPDIR).filter((name) => name.includes("-run-"))).toEqual([]);
  });

  test("only listed variables get in, and sandbox.env lists more", async () => {
    const env = { GITHUB_TOKEN: "TOPSECRET", APP_MODE: "shown", "BASH_FUNC_f%%": "() { echo TOPSECRET; }" };
    const calls = [check(hidden("env; cat /proc/*/environ; f 2>&1; true"))];
    const box = await sandbox([{ calls }], { env, config: { sandbox: { env: ["APP_*", "A*"] } } });
    await box.run(["run", "go"]);
    expect(box.results()[0]).toContain("APP_MODE=shown");
    expect(box.results()[0]).not.toMatch(/TOPSECRET|ANTHROPIC/);
  });

  test("the agent's own folders are hidden even inside the workspace", async () => {
    const box = await sandbox([{ calls: [check(hidden("grep -rl 'private words' .; true"))] }]);
    await box.run(["run", "private words"], { env: { XDG_STATE_HOME: join(box.root, "state") } });
    expect([box.has("state/parallel-agent"), box.results()]).toEqual([true, ["(no output)"]]);
  });

  test("`sandbox` says what is shown and hidden, and `sandbox --` runs a command with its exit code", async () => {
    const box = await sandbox([], { files: { ".env": "TOPSECRET", a: "A" } });
    expect(await box.run(["sandbox"])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/works here.*nor:\n {2}\.env\n/s),
    });
    expect(await box.run(["sandbox", "--", "printf", "%s", "a b; $x"])).toMatchObject({ code: 0, stdout: "a b; $x" });
    expect(await box.run(["sandbox", "--", "cat - a; exit 7"], { input: "in" })).toMatchObject({
      code: 7,
      stdout: "inA",
    });
    expect(await box.run(["sandbox", "--", "rm", "a"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("dropped: a."),
    });
  });

  test("`sandbox --compare` warns first, and names just the files and variables that make the verdicts differ", async () => {
    const script =
      '#!/bin/sh\ncat .env > ~/.cache/copy; grep -q KEY .env && test -n "$DB_URL" && cat ../shared/a # $UNUSED\n';
    const files = {
      ".env": "KEY=TOPSECRET",
      ".env.other": "",
      "t.sh": script,
      "../shared/a": "",
      "../home/.cache/a": "",
    };
    const box = await sandbox([], { files, env: { DB_URL: "TOPSECRET", UNUSED: "1" } });
    const { code, stdout, stderr } = await box.run(["sandbox", "--compare", "--", "./t.sh"]);
    expect([code, stderr.split("\n")[0]]).toEqual([
      1,
      expect.stringContaining("outside the sandbox, with your rights"),
    ]);
    expect(stdout).toContain(
      `sandbox:\n    read: [".env", "${dirname(box.root)}/shared/a"]\n    env: ["DB_URL"]\nWith them`,
    );
    expect(stdout + (await box.run(["sandbox", "--", "cat ~/.cache/copy"])).stdout).not.toContain("TOPSECRET");

    const same = await box.run(["sandbox", "--compare", "--output", "json", "--", "echo out; exit 3"]);
    expect([same.code, JSON.parse(same.stdout)]).toEqual([0, { agree: true, inside: 3, outside: 3 }]);
    expect((await box.run(["sandbox", "--compare", "--", "echo >> t.sh"])).stdout).toContain("changed source files");
    expect((await box.run(["sandbox", "--compare"])).code).toBe(2);
  });

  test("`sandbox --compare` does not suggest a secret that only the project's files mention", async () => {
    const files = {
      README: "Put your key in ~/.ssh, and the rest in ~/data.",
      "../home/.ssh/a": "",
      "../home/data": "",
    };
    const box = await sandbox([], { files });
    const { stdout } = await box.run(["sandbox", "--compare", "--output", "json", "--", "cd; test -e .ssh"]);
    expect(JSON.parse(stdout)).toMatchObject({ read: ["~/data"], confirmed: false });
  });

  test.runIf(canBeOtherUsers && findProgram("setpriv")).each(["installed", "old"])(
    "they work for an ordinary user, with the %s bubblewrap",
    async (version) => {
      const calls = [check(hidden("id -u; cat .env; git diff --name-only; mkdir -m 0 closed; echo x > a"))];
      const box = await sandbox([{ calls }], { files: { ".env": "TOPSECRET", a: "A" } });
      // The checkout, and Node itself, may lie where only root can reach them.
      const copy = scratch(version === "old" ? { "path/bwrap": OLD_BWRAP } : {});
      for (const name of ["bin", "dist", "package.json"])
        cpSync(join(dirname(BIN), "..", name), join(copy, name), { recursive: true });
      cpSync(process.execPath, join(copy, "path/node"));
      sh(box.root, `${COMMIT_ALL}; chown -R 1234:1234 .. ${copy}`);
      const command = [
        "setpriv",
        "--reuid=1234",
        "--regid=1234",
        "--clear-groups",
        join(copy, "path/node"),
        join(copy, "bin/parallel-agent.js"),
      ];
      await box.run(["run", "go"], { command, env: { PATH: `${copy}/path:/usr/bin:/bin` } });
      expect([box.results()[0], box.read("a")]).toEqual([
        expect.stringMatching(/^1234\n# This file is hidden.*closed\/.*dropped: a\./s),
        "A",
      ]);
    },
  );

  test.runIf(findProgram("unshare"))(
    "with a mount below the project, secrets and sockets are still covered",
    async () => {
      const connect = `node -e 'for (const path of ["s", "node_modules/s"]) require("net").connect(path).on("connect", () => console.log("open")).on("error", () => console.log("closed")).resume()'`;
      const calls = [check(hidden(`grep -rs TOPSECRET .; ${connect}; touch a volume/b 2>&1 | wc -l`))];
      const box = await sandbox([{ calls }], { files: { ".env": "TOPSECRET", "volume/x": "", "node_modules/x": "" } });
      // A socket that is bound by a relative name is not listed with its path by the kernel.
      // One among the packages is found only in that list.
      const listen =
        'for (const path of process.argv.slice(1)) require("net").createServer((c) => c.end()).listen(path)';
      const listener = spawn(process.execPath, ["-e", listen, join(box.root, "node_modules/s"), "s"], {
        cwd: box.root,
      });
      onTestFinished(() => listener.kill());
      await expect.poll(() => box.has("s")).toBe(true);
      const line = `mount -t tmpfs none volume; echo TOPSECRET > volume/id_rsa; exec "${process.execPath}" "${BIN}" run go`;
      await box.run([], { command: ["unshare", "-Urm", "sh", "-ec", line] });
      expect(box.results()[0]).toMatch(/^closed\nclosed\n1\n\[.*seen them: volume\/b\./);
    },
  );

  const suites = {
    pytest: {
      files: { "test_a.py": "def test_a():\n    assert 1 + 1 == 2\n" },
      command: "pytest -q",
      passed: /1 passed/,
    },
    go: {
      files: {
        "go.mod": "module a\n\ngo 1.19\n",
        "a_test.go": 'package a\n\nimport "testing"\n\nfunc TestA(t *testing.T) {}\n',
      },
      command: "go test ./...",
      passed: /^ok/,
      warm: /\(cached\)/,
    },
    cargo: {
      files: {
        "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n',
        ".gitignore": "Cargo.lock\n",
        "src/lib.rs": "#[test]\nfn a() {}\n",
      },
      command: "cargo test",
      passed: /Compiling.*1 passed/s,
      warm: /^(?!.*Compiling).*1 passed/s,
    },
  };
  needing(["cargo"])("cargo's cache", () => {
    const crate = (folder, value) => ({
      [`${folder}/Cargo.toml`]: '[package]\nname = "app"\nversion = "0.1.0"\n',
      [`${folder}/src/main.rs`]: `fn main() { println!("value={}", ${value}); }\n`,
    });
    test("never stands in for a build of other sources", async () => {
      const replies = [
        [check("cd a && cargo build -q && target/debug/app"), shell("cp a/target/debug/app shipped")],
        [check("cd b && cargo run -q")],
        [check(hidden("cd b; cp src/main.rs /tmp/m; sed -i s/2/9/ src/main.rs; cargo run -q; cp /tmp/m src/main.rs"))],
        [check("cd b && cargo run -q")],
      ];
      const files = { ...crate("a", 1), ...crate("b", 2), ".gitignore": "target\nCargo.lock\n" };
      const box = await sandbox(
        replies.map((calls) => ({ calls })),
        { files },
      );
      sh(box.root, COMMIT_ALL);
      await box.run(["run", "--yes", "go"], { env: withRealToolchains(box) });
      expect([1, 2, 3, 4].map((index) => /value=(\d)/.exec(box.results(index)[0])?.[1])).toEqual(["1", "2", "9", "2"]);
      expect(box.results(1)[1]).toMatch(/^Not executed: .*sandbox dropped/);
    }, 240_000);
  });

  for (const [program, { files, command, passed, warm = passed }] of Object.entries(suites)) {
    needing([program])(`a real suite with ${program}`, () => {
      test("passes unasked, and a second run finds the cache warm", async () => {
        const box = await sandbox(
          times(2, () => ({ calls: [check(command)] })),
          { files },
        );
        sh(box.root, COMMIT_ALL);
        await box.run(["run", "go"], { env: withRealToolchains(box) });
        expect([1, 2].map((index) => box.server.requests[index].results[0])).toMatchObject([
          { isError: false, text: expect.stringMatching(passed) },
          { isError: false, text: expect.stringMatching(warm) },
        ]);
      }, 240_000);
    });
  }
});

describe.runIf(process.platform === "linux")("without bubblewrap", () => {
  const withoutBwrap = () => {
    const PATH = scratch();
    for (const name of ["bash", "git", "node", "sh", "awk"]) symlinkSync(findProgram(name), join(PATH, name));
    return { PATH };
  };

  test("checks ask, and the user is told once what to install", async () => {
    const box = await sandbox(
      times(2, () => ({ calls: [check("awk 1 a")] })),
      { env: withoutBwrap() },
    );
    const { code, stderr } = await box.run(["run", "go"]);
    expect([
      code,
      stderr.match(/There is no sandbox, because bubblewrap is not installed.*bubblewrap/g).length,
    ]).toEqual([3, 1]);
  });

  test("the demo's checks still overlap", async () => {
    const { stdout } = await (await sandbox([], { env: withoutBwrap() })).run(["demo"]);
    expect(stdout).toMatch(/no sandbox here.*(running shell[^\n]*\n\s*){4}done.*auto .*right/s);
  });

  test("`sandbox` names the remedy, and runs nothing", async () => {
    const box = await sandbox([], { env: withoutBwrap() });
    expect(await box.run(["sandbox"])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/not installed\.\n.*bubblewrap/),
    });
    expect([(await box.run(["sandbox", "--", "echo > a"])).code, box.has("a")]).toEqual([2, false]);
  });
});

test("a bwrap that the project brings is never run", async () => {
  const box = await sandbox([{ calls: [check("awk 1 /dev/null")] }], {
    files: { "bin/bwrap": "#!/bin/sh\n: > ran\n" },
  });
  await box.run(["run", "go"], { env: { PATH: `${box.root}/bin:${process.env.PATH}` } });
  expect(box.has("ran")).toBe(false);
});
