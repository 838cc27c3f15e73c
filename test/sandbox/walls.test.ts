import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { findProgram } from "../../tools/process/find-program.ts";
import { check, read, search, write } from "../support/batch.ts";
import { sh } from "../support/git.ts";
import { canBeOtherUsers } from "../support/processes.ts";
import { scratch, writeAll } from "../support/sandbox.ts";
import { hidden, inside, OLD_BWRAP, PRIVATE_KEY, sandboxed, withSandbox } from "../support/walls.ts";

const STAND_IN = "# This file is hidden in the sandbox.\n";

const hasOverlayOptions = /--overlay/.test(spawnSync("bwrap", ["--help"]).stdout);

async function listen(...address) {
  const server = createServer((socket) => socket.end("host"));
  await once(server.listen(...address), "listening");
  onTestFinished(() => server.close());
  return server.address();
}
const connecting = (address) =>
  inside(
    `node -e 'require("net").connect(${address}).on("connect", () => console.log("open")).on("error", () => console.log("closed")).resume()'`,
  );

withSandbox("the sandbox", () => {
  describe.each(["mount", "bubblewrap, where unshare is refused"])("with overlays made by %s", (version) => {
    let home = "";
    beforeEach(() => {
      home = scratch({
        "notes.txt": "TOPSECRET",
        ".cargo/credentials.toml": "TOPSECRET",
        "bin/tool": "#!/bin/sh\necho tool\n",
        "bin/.env": "TOPSECRET",
        "bin/deploy/key.txt": PRIVATE_KEY,
      });
      const refusing = version !== "mount" && hasOverlayOptions;
      const first = scratch(refusing ? { unshare: "#!/bin/sh\nexit 1\n" } : { bwrap: OLD_BWRAP });
      vi.stubEnv("HOME", home);
      vi.stubEnv("PATH", `${first}:${home}/bin:${process.env.PATH}`);
    });
    afterEach(() => vi.unstubAllEnvs());

    test("no write lasts, and the call fails with its output and the files' names", async () => {
      const files = { a: "A", b: "B", mode: "", "d/e": "", "remade/kept": "", "remade/lost": "", same: "S" };
      const { run, root } = sandboxed({ files });
      const changes =
        "echo x > a; rm b; chmod +x mode; rm -r d; echo n > new; ln -s a link; rm -r remade; mkdir remade; touch remade/kept";
      const [result] = await run(inside(`${changes}; touch same; printf S > same; echo done`));
      expect(result).toMatch(
        /^! done\n.*: link, new\..*\n.*dropped: a, b, d\/, mode, remade\/lost\. .*access "workspace-write"/,
      );
      expect(readdirSync(root, { recursive: true }).sort()).toEqual([...Object.keys(files), "d", "remade"].sort());
      expect(readFileSync(join(root, "a"), "utf8")).toBe("A");
    });

    test("nor does a write to HOME, a toolchain, /tmp or the system", async () => {
      const { run } = sandboxed();
      const [left, tool, system] = await run(
        inside("echo x > ~/.profile; echo x > /tmp/out.txt; mktemp -d >/dev/null"),
        inside("echo x > ~/bin/tool"),
        inside("touch /usr/x || touch /etc/x || touch /x"),
      );
      expect(left).toContain(`outside the workspace: /tmp/out.txt, ${home}/.profile.]`);
      expect([tool, system]).toEqual([
        expect.stringMatching(/^! .*dropped: .*bin\/tool/),
        expect.stringMatching(/^! .*Read-only/),
      ]);
      expect([existsSync(join(home, ".profile")), readFileSync(join(home, "bin/tool"), "utf8")]).toEqual([
        false,
        "#!/bin/sh\necho tool\n",
      ]);
    });

    test("it sees the toolchains, and no secret, denied path or other part of HOME", async () => {
      const files = {
        ".env": "TOPSECRET",
        "app/credentials.json.bak": "TOPSECRET",
        "app/innocent.txt": PRIVATE_KEY,
        ".ssh/config": "TOPSECRET",
        "data/deep/customers.csv": "TOPSECRET",
        "a, b:c/report.xls": "TOPSECRET",
        "node_modules/p/ca.pem": "needed",
      };
      const { run, root } = sandboxed({ files, permissions: { deny: ["read_file(data/)", "read_file(*.xls)"] } });
      symlinkSync(join(home, "notes.txt"), join(root, "link"));
      const results = await run(
        inside("grep -Rs TOPSECRET . ~; cat link 2>/dev/null; tool"),
        inside("cat .env node_modules/p/ca.pem; umount data 2>/dev/null; ls data"),
      );
      expect(results).toEqual(["tool\n", `${STAND_IN}needed`]);
    });

    test("it reaches no listener and no process of the host, and has a loopback of its own", async () => {
      const { run, root } = sandboxed();
      const { port } = await listen(0, "127.0.0.1");
      const abstract = `\0pa-test-${port}`;
      const sockets = [join(root, "s"), join(home, "bin/s"), join(scratch(), "s"), abstract];
      for (const path of sockets) await listen(path);
      const results = await run(
        ...[`${port}, "127.0.0.1"`, ...sockets.map((path) => JSON.stringify(path))].map(connecting),
        inside(`grep -qs node /proc/${process.pid}/cmdline && echo open || echo closed`),
      );
      expect(new Set(results)).toEqual(new Set(["closed\n"]));
      const serve = inside(
        `node -e 'const net = require("net"), s = net.createServer((c) => c.end("own")).listen(${port}, () => net.connect(${port}).on("data", (d) => setTimeout(() => { console.log(String(d)); s.close() }, 200)))'`,
      );
      expect(await run(serve, serve)).toEqual(["own\n", "own\n"]);
    });
  });

  test("a secret that appears, moves or is written between two checks is hidden too", async () => {
    const { run, root } = sandboxed({ files: { "a/plain": "", "old/x": "" } });
    const leaks = async () => (await run(inside("grep -rl TOPSECRET . | sort")))[0].replace(/^! /, "");
    const steps = [
      () => {},
      () => writeAll(root, { ".env": "TOPSECRET", "new/deep/id_rsa": "TOPSECRET" }),
      () => writeAll(root, { "a/plain": PRIVATE_KEY }),
      () => renameSync(join(root, "new"), join(root, "moved")),
      () => writeAll(root, { "moved/deep/x.pem": "TOPSECRET" }),
      () => [rmSync(join(root, "old"), { recursive: true }), mkdirSync(join(root, "old"))],
      () => writeAll(root, { "old/.env": "TOPSECRET" }),
      () =>
        writeAll(
          root,
          Object.fromEntries(Array.from({ length: 1500 }, (_, n) => [`a/${n}`, n === 1499 ? PRIVATE_KEY : ""])),
        ),
    ];
    for (const step of steps) {
      step();
      expect(await leaks(), String(step)).toBe("(no output)");
    }
    writeAll(root, { "a/plain": "TOPSECRET no more" });
    expect(await leaks()).toBe("./a/plain\n");
  });

  test("a check sees the edit before it, and later calls do not see what it wrote", async () => {
    const { run } = sandboxed({ files: { a: "old" }, permissions: { allow: ["write_file"] } });
    const results = await run(
      write("a", "new"),
      inside("cat a; echo x > a"),
      read("a"),
      write("b", ""),
      inside("true"),
    );
    expect(results.map((text) => text.slice(0, 14))).toEqual([
      "Replaced a.",
      "! new\n[It ran ",
      "new",
      "! Not executed",
      "! Not executed",
    ]);
  });

  test("a failure says that it ran in the sandbox, and how to run it for real", async () => {
    const [result] = await sandboxed().run(inside("echo broken; exit 4"));
    expect(result).toMatch(/^! broken\n\[This ran in the sandbox.*access "write".*\]\nExit code 4\.$/);
  });

  test("the loader's variables reach the command, and not bubblewrap, which starts outside the walls", async () => {
    const folder = scratch({
      bwrap: `#!/bin/sh\n[ "$1" = --version ] || echo "<$LD_LIBRARY_PATH>" >> $0.log\nexec ${findProgram("bwrap")} "$@"\n`,
    });
    vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
    vi.stubEnv("LD_LIBRARY_PATH", "./lib");
    const results = await sandboxed().run(inside("echo $LD_LIBRARY_PATH"));
    vi.unstubAllEnvs();
    expect([results, readFileSync(join(folder, "bwrap.log"), "utf8")]).toEqual([["./lib\n"], "<>\n<>\n"]);
  });

  test.runIf(canBeOtherUsers)("root cannot read what /etc keeps from other users", async () => {
    expect(await sandboxed().run(inside("find /etc -type f ! -perm -o=r -readable; cat /etc/shadow"))).toEqual([
      STAND_IN,
    ]);
  });

  test("a .git file that points at some other folder does not bring it into view", async () => {
    const other = scratch({ notes: "TOPSECRET" });
    const { run } = sandboxed({ files: { ".git": `gitdir: ${other}\n` } });
    expect(await run(inside(`cat ${other}/notes 2>/dev/null; true`))).toEqual(["(no output)"]);
  });

  test("names that are not UTF-8 escape neither the masks nor the search for changes", async () => {
    const { run, root } = sandboxed({ files: { key: PRIVATE_KEY } });
    sh(root, "n=$'\\xc7\\xd1'; mkdir $n; echo TOPSECRET | tee $n/.env $n.pem; mv key $n/$n");
    const results = await run(
      inside("grep -ra TOPSECRET .; true"),
      search({ pattern: "TOPSECRET" }),
      inside("echo x > $'\\xc7\\xd1.txt'"),
    );
    expect(results).toEqual([
      "(no output)",
      expect.stringMatching(/^No matches/),
      expect.stringMatching(/seen them: .*\.txt/),
    ]);
  });

  test("a result names a source file that was hidden, since its tests did not run", async () => {
    const { run } = sandboxed({ files: { "test_jwt.py": `KEY = """${PRIVATE_KEY}"""` } });
    expect((await run(inside("true")))[0]).toMatch(/hid these source files.*: test_jwt\.py/);
  });

  test("sandbox.read shows a folder without its secrets, and a secret only if it names it", async () => {
    const other = scratch({ "lib/a": "A", "lib/.env": "TOPSECRET", "unlisted/b": "TOPSECRET" });
    const top = scratch({ ".env.test": "T", ".env": "TOPSECRET" });
    const { run } = sandboxed({ top, sandbox: { read: [join(other, "lib"), join(top, ".env.test")] } });
    expect(await run(inside(`cat ${other}/lib/a .env.test; grep -rs TOPSECRET . ${other}; true`))).toEqual(["AT"]);
  });

  test("a command has a session of its own, so that it cannot type into the agent's terminal", async () => {
    // A session whose leader is outside the sandbox has the number 0 there.
    expect(await sandboxed().run(inside("cut -d' ' -f6 /proc/self/stat"))).toEqual([expect.stringMatching(/^[1-9]/)]);
  });

  test("a denied folder stays hidden although sandbox.read names it, and a hidden folder takes no write", async () => {
    const other = scratch({ notes: "TOPSECRET" });
    const permissions = { deny: [`read_file(/${other}/**)`] };
    const { run } = sandboxed({ files: { ".aws/config": "" }, sandbox: { read: [other] }, permissions });
    expect(await run(inside(`grep -rs TOPSECRET ${other}; touch .aws/new 2>&1; true`))).toEqual([
      expect.stringMatching(/^touch: .*Read-only/),
    ]);
  });

  test("a call fails if the folders that it may have removed and made again cannot be looked at", async () => {
    const bwrap = `#!/bin/sh\ncase "$*" in *"read -r -d"*) exit 1;; esac\nexec ${findProgram("bwrap")} "$@"\n`;
    vi.stubEnv("PATH", `${scratch({ bwrap })}:${process.env.PATH}`);
    const results = await sandboxed({ files: { "d/a": "" } }).run(inside("rm -r d; mkdir d"));
    vi.unstubAllEnvs();
    expect(results).toEqual([expect.stringMatching(/^! .*could not be listed/)]);
  });

  test("a time-out ends the command with its background children", async () => {
    const marker = `sleep 600.${process.pid}`;
    const [result] = await sandboxed().run(check(hidden(`setsid ${marker} & echo started; wait`), { timeout_s: 1 }));
    expect(result).toMatch(/^! started\n.*Timed out/s);
    await expect.poll(() => sh("/", `pgrep -fx '${marker}' || true`)).toBe("");
  });
});
