import { execSync } from "node:child_process";
import { existsSync, linkSync, readdirSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { sandboxCacheOf } from "../../src/workspace/folders.ts";
import { findProgram } from "../../tools/process/find-program.ts";
import { withoutCredentials } from "../../tools/process/sandbox/credentials.ts";
import { check } from "../support/batch.ts";
import { script } from "../support/changes.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { scratch, writeAll } from "../support/sandbox.ts";
import { needing } from "../support/toolsets.ts";
import { inside, sandboxed, withSandbox } from "../support/walls.ts";

afterEach(() => vi.unstubAllEnvs());

/** Makes a HOME with these files. `onPath` lists folders below it, or absolute ones. */
function homeWith(files, onPath = []) {
  const home = scratch({ "notes.txt": "TOPSECRET", ...files });
  vi.stubEnv("HOME", home);
  for (const name of ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "PYENV_ROOT"]) vi.stubEnv(name, undefined);
  const folders = onPath.map((folder) => (folder.startsWith("/") ? folder : join(home, folder)));
  vi.stubEnv("PATH", [...folders, dirname(process.execPath), "/usr/bin", "/bin"].join(":"));
  return home;
}
const printing = (path) => `#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/${path}"\n`;
const LEAKS = inside("grep -Rsl TOPSECRET ~ . ; env | grep TOPSECRET; true");

withSandbox("a program on PATH", () => {
  test("starts, whichever installer put it there, and the rest of HOME stays hidden", async () => {
    const elsewhere = scratch({
      "manager/libexec/manager": printing("../versions/1/text"),
      "manager/versions/1/text": "shim",
    });
    writeAll(elsewhere, {
      "manager/shims/shimmed": `#!/bin/sh\nexport MANAGER_ROOT="${elsewhere}/manager"\nexec "${elsewhere}/manager/libexec/manager" "$@"\n`,
      "private.txt": "TOPSECRET",
    });
    const home = homeWith(
      {
        ".local/share/poet/venv/pyvenv.cfg": "",
        ".local/share/poet/venv/lib/text": "venv",
        ".local/share/poet/auth.toml": "TOPSECRET",
        ".local/share/other/history": "TOPSECRET",
        "runtimes/lang-1/bin/lang": printing("../lib/text"),
        "runtimes/lang-1/lib/text": "shebang",
        "apps/tool-2/bin/tool": printing("../data/text"),
        "apps/tool-2/data/text": "chain",
        "apps/tool-2/.env": "TOPSECRET",
        ".vm/versions/3/bin/managed": "#!/bin/sh\nprintf %s $VM_DIR | grep -q vm && printf variable\n",
        ".vm/shims/managed": `#!/bin/sh\nv=$(echo 3)\nexec "\${VM_DIR:-$HOME/.vm}/versions/$v/bin/managed" "$@"\n`,
        ".vm/config.yml": "access_token: TOPSECRET",
        ".local/bin/wrapper":
          '#!/bin/sh\nTOKEN=$(cat ~/notes.txt 2>/dev/null)\nexec sh ~/Downloads/app.sh "$@" ~/notes.txt\n',
        "Downloads/app.sh": "printf wrapper",
        "Downloads/tax.txt": "TOPSECRET",
        "code/cli/package.json": "{}",
        "code/cli/text": "linked",
        "code/cli/out/main.js": printing("../text"),
        "code/private/a": "TOPSECRET",
      },
      [".local/bin", ".vm/shims", `${elsewhere}/manager/shims`],
    );
    vi.stubEnv("VM_DIR", `${home}/.vm`);
    writeAll(home, {
      ".local/share/poet/venv/bin/poet": printing("../lib/text"),
      ".local/bin/script": `#!/usr/bin/env ${home}/runtimes/lang-1/bin/lang\n`,
    });
    sh(
      home,
      "ln -s tool-2 apps/current; cd .local/bin; ln -s ../share/poet/venv/bin/poet ~/apps/current/bin/tool ~/notes.txt .; ln -s ~/code/cli/out/main.js cli".replaceAll(
        "~",
        home,
      ),
    );
    const programs = ["poet", "script", "tool", "managed", "wrapper", "cli", "shimmed"];
    expect(
      await sandboxed().run(...programs.map(inside), LEAKS, inside(`grep -rs TOPSECRET ${elsewhere}; true`)),
    ).toEqual([
      ...["venv", "shebang", "chain", "variable", "wrapper", "linked", "shim"],
      ...["(no output)", "(no output)"],
    ]);
  });

  test("finds a version that is linked into its manager, and the sources of an editable install", async () => {
    const home = homeWith(
      {
        ".pyenv/versions/.keep": "",
        "builds/python/include/.keep": "",
        "builds/python/bin/python": "#!/bin/sh\nprintf linked",
        "venvs/mine/pyvenv.cfg": "",
        "venvs/mine/bin/mine": "#!/bin/sh\ncat $(cat ~/venvs/mine/lib/*/*/*.pth)/main.py",
        "code/mine/main.py": "editable",
        "bin/backup": "#!/bin/sh\nWORK_DIR=~/work\ncd ../work; cat $(dirname $0)/../work/plan.sh",
        "work/notes": "TOPSECRET",
        "work/plan.sh": "TOPSECRET",
      },
      ["venvs/mine/bin", "bin"],
    );
    writeAll(home, { "venvs/mine/lib/python3/site-packages/mine.pth": `${home}/code/mine\n` });
    sh(home, `ln -s ${home}/builds/python .pyenv/versions/3`);
    const results = await sandboxed().run(inside("~/.pyenv/versions/3/bin/python"), inside("mine"), LEAKS);
    expect(results).toEqual(["linked", "editable", "(no output)"]);
  });

  test("also starts if it was installed after the first check", async () => {
    const home = homeWith({ ".local/bin/.keep": "" }, [".local/bin"]);
    const { run } = sandboxed();
    expect((await run(inside("late")))[0]).toMatch(/not found/);
    writeAll(home, { "apps/late/bin/late": "#!/bin/sh\nprintf late" });
    sh(home, `ln -s ${home}/apps/late/bin/late .local/bin`);
    writeAll(home, { "apps/late/bin/.env": "TOPSECRET" });
    expect(await run(inside("late"), LEAKS)).toEqual(["late", "(no output)"]);
  });

  test("brings nothing into view if it belongs to the project", async () => {
    const top = scratch({ "bin/.keep": "" });
    const home = homeWith({ "work/bin/run": "#!/bin/sh\n# TOPSECRET", "work/lib/a": "TOPSECRET" }, [`${top}/bin`]);
    writeAll(top, { "bin/shim": `#!/bin/sh\nexec ${home}/work/bin/run "$@"` });
    sh(top, `ln -s ${home}/work/bin/run bin; ln -s ${home}/work .venv; ln -s ${home}/work node_modules`);
    expect(await sandboxed({ top }).run(LEAKS)).toEqual(["(no output)"]);
  });
});

describe("a file of settings", () => {
  test.each([
    [
      ".npmrc",
      "node-options=--x\r\n//r.example/:_authToken=TOPSECRET\r\n;old TOPSECRET\r\nregistry=https://u:TOPSECRET@r.example/\r\n",
      "node-options=--x\r\nregistry=https://r.example/\r\n",
    ],
    [
      ".npmrc",
      '\ufeff_auth = TOPSECRET\nkey="TOPSECRET"\ninit-author-name=A\nTOPSECRET\n//r/:_password=TOPSECRET',
      "init-author-name=A\n",
    ],
    [".yarnrc", '"//r.example/:_authToken" "TOPSECRET"\nignore-engines true\n', "ignore-engines true\n"],
    [
      ".yarnrc.yml",
      "npmScopes:\n  a:\n    npmAuthToken: >\n      TOPSECRET\n    npmAlwaysAuth: true\nnodeLinker: pnp\n",
      "npmScopes:\n  a:\nnodeLinker: pnp\n",
    ],
    [
      "pip.conf",
      "[global]\nextra-index-url =\n  https://TOPSECRET@a/simple\n  https://b/?token=TOPSECRET\n",
      "[global]\nextra-index-url =\n  https://a/simple\n",
    ],
    [
      "config.toml",
      '[registries.a]\ntoken = """\nTOPSECRET\n"""\n[env]\nDB_PASSWORD = "TOPSECRET"\n[build]\nrustflags = [\n  "-Dwarnings",\n]\n',
      '[registries.a]\n[env]\n[build]\nrustflags = [\n  "-Dwarnings",\n]\n',
    ],
    [
      "env",
      "GOFLAGS=-tags=a\nGOPROXY=https://u:TOPSECRET@p,direct\nGOAUTH=TOPSECRET\n",
      "GOFLAGS=-tags=a\nGOPROXY=https://p,direct\n",
    ],
    ["gradle.properties", "org.gradle.jvmargs=-Xmx1g\nossrh=TOPSECRET\n", "org.gradle.jvmargs=-Xmx1g\n"],
    [
      "settings.xml",
      "<settings><servers>\n<server><password>TOPSECRET</password></server></servers><!-- TOPSECRET --><mirror><id>m</id></mirror><gpg.passphrase>TOPSECRET</gpg.passphrase></settings>",
      "<settings><mirror><id>m</id></mirror></settings>",
    ],
  ])("%s keeps all but its credentials", (name, text, expected) =>
    expect(withoutCredentials(name, text)).toBe(expected),
  );
});

withSandbox("the user's settings", () => {
  test("apply without their credentials, also when they change between two checks", async () => {
    const home = homeWith({
      ".npmrc": "a=home\n_auth=TOPSECRET\n",
      ".m2/settings.xml": "<settings><servers>TOPSECRET</servers><mirrors/></settings>",
      ".nvm/versions/node/v20/bin/.keep": "",
      ".nvm/versions/node/v20/etc/npmrc": "a=global\n//r/:_authToken=TOPSECRET\n",
      "code/.tool-versions": "nodejs 20\n",
      "code/app/.npmrc": "a=project\n//r/:_authToken=TOPSECRET\n",
      "code/app/.yarnrc.yml": "npmAuthToken: TOPSECRET\na: yarn\n",
    });
    const { run } = sandboxed({ top: join(home, "code/app") });
    const print = "cat ~/.npmrc ~/.nvm/*/*/*/etc/npmrc .npmrc .yarnrc.yml ../.tool-versions ~/.m2/settings.xml";
    expect(await run(inside(print), LEAKS, check(`cat ${home}/.nvm/versions/node/v20/etc/npmrc`))).toEqual([
      "a=home\na=global\na=project\na: yarn\nnodejs 20\n<settings><mirrors/><offline>true</offline></settings>",
      "(no output)",
      expect.stringMatching(/^! Not executed: denied/),
    ]);
    writeAll(home, { ".config/go/env": "GOFLAGS=-tags=a\n", "code/app/.npmrc": "a=new\n" });
    expect(await run(inside("cat ~/.config/go/env .npmrc"))).toEqual(["GOFLAGS=-tags=a\na=new\n"]);
  });

  test("stay hidden whole if a rule denies them", async () => {
    homeWith({ ".npmrc": "a=TOPSECRET\n" });
    const permissions = { deny: ["read_file(~/.npmrc)", "read_file(.npmrc)"] };
    expect(await sandboxed({ files: { ".npmrc": "a=TOPSECRET\n" }, permissions }).run(LEAKS)).toEqual(["(no output)"]);
  });

  test("include the variables that steer tools, and the sandbox adds none for colours or caches", async () => {
    homeWith({});
    const env = {
      ...{ NO_COLOR: undefined, TERM: "xterm", PYTEST_ADDOPTS: "-x", PIP_INDEX_URL: "https://u:TOPSECRET@p/" },
      ...{ CARGO_REGISTRY_TOKEN: "TOPSECRET", MAVEN_OPTS: "-Dhttp.proxyPassword=TOPSECRET", OTHER: "TOPSECRET" },
    };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    const print =
      'printf "\\e[31m%s\\e[0m" "$NO_COLOR$GOCACHE$PYTHONPYCACHEPREFIX$EDITOR$TERM $PYTEST_ADDOPTS $PIP_INDEX_URL"';
    expect(await sandboxed().run(inside(print), LEAKS)).toEqual(["xterm -x https://p/", "(no output)"]);
  });
});

withSandbox("real tools", () => {
  test("npm applies a project's .npmrc that has a token", async () => {
    homeWith({});
    const files = { "package.json": "{}", ".npmrc": "node-options=--no-warnings\n//r/:_authToken=TOPSECRET\n" };
    expect(await sandboxed({ files }).run(inside("npm exec -c 'echo $NODE_OPTIONS'"))).toEqual(["--no-warnings\n"]);
  });

  needing(["go"])("go", () => {
    test("uses the user's build cache, and fails a build that `go env -w` has broken", async () => {
      homeWith({}, [dirname(findProgram("go"))]);
      const files = {
        "go.mod": "module a\n\ngo 1.19\n",
        "a.go": "package a\n",
        "b.go": "//go:build b\n\npackage a\n\nvar B int = nil\n",
      };
      const { run, root } = sandboxed({ files });
      execSync("go build", { cwd: root });
      expect(await run(inside("go build -v"))).toEqual(["(no output)"]);
      execSync("go env -w GOFLAGS=-tags=b", { cwd: root });
      expect((await run(inside("go build")))[0]).toMatch(/^! .*b\.go/s);
    });
  });
});

withSandbox("secrets in unusual places", () => {
  test("an .env among installed packages is hidden, also one that appears later, and their certificates are not", async () => {
    homeWith({});
    const files = { "node_modules/own/.env": "TOPSECRET", "node_modules/a/lib/x.js": "", "node_modules/a/ca.pem": "A" };
    const { run, root } = sandboxed({ files });
    expect(await run(LEAKS, inside("cat node_modules/a/ca.pem"))).toEqual(["(no output)", "A"]);
    writeAll(root, { "node_modules/a/lib/.env.local": "TOPSECRET", "v/site-packages/b/credentials.json": "TOPSECRET" });
    expect(await run(LEAKS)).toEqual(["(no output)"]);
  });

  test("the output is withheld if a secret appeared while the check ran", async () => {
    homeWith({});
    const { run, root, events } = sandboxed();
    const results = run(inside("echo waiting; until ls -A | grep -q env; do sleep 0.05; done; cat .env"));
    await expect.poll(() => events.some(({ type }) => type === "call_progress")).toBe(true);
    writeAll(root, { ".env": "TOPSECRET" });
    expect(await results).toEqual([expect.stringMatching(/^! A secret appeared while it ran \(\.env\)[^T]*$/)]);
  });

  test("a hard link to a secret is hidden like the secret", async () => {
    const home = homeWith({ ".aws/credentials": "TOPSECRET" });
    const { run, root } = sandboxed({ files: { ".env": "TOPSECRET", "a/x": "" } });
    linkSync(join(home, ".aws/credentials"), join(root, "a/cloud.txt"));
    expect(await run(LEAKS)).toEqual(["(no output)"]);
    sh(root, "ln .env plain.txt; mv a b");
    expect(await run(LEAKS)).toEqual(["(no output)"]);
  });

  test("git works if .git and its objects are links into a store, which keeps its secrets", async () => {
    const top = scratch({ "app/a": "", "app/.env": "TOPSECRET" });
    const move = "mv app/.git app.git; mv app.git/objects objects; mv app.git/config config";
    sh(
      top,
      `cd app; ${COMMIT_ALL}; git config http.extraheader TOPSECRET; cd ..; ${move}; ln -s ../objects ../config app.git; ln -s ../app.git app/.git`,
    );
    const [result] = await sandboxed({ top, subfolder: "app" }).run(
      inside("git status -s; git show HEAD:.env; git config -l | grep TOPSECRET; git log --format=%s"),
    );
    expect(result).toBe("# This file is hidden in the sandbox.\nbase\n");
  });
});

withSandbox("caches", () => {
  test("a check sees the user's real ones and cannot change them, and sees no other program's", async () => {
    const files = { ".npm/_npx/1/tool": "npx ", ".cache/go-build/00/a": "go ", "store/v10/a": "pnpm" };
    const home = homeWith({ ...files, ".npmrc": "store-dir=~/store\n", ".cache/browser/cookies": "TOPSECRET" });
    const paths = Object.keys(files)
      .map((path) => `~/${path}`)
      .join(" ");
    const { run } = sandboxed();
    expect(await run(inside(`cat ${paths}; echo new | tee ${paths} >/dev/null`), LEAKS)).toEqual([
      "npx go pnpm",
      "(no output)",
    ]);
    expect(Object.keys(files).map((path) => readFileSync(join(home, path), "utf8"))).toEqual(Object.values(files));
    expect(await run(inside(`cat ${paths}`))).toEqual(["npx new\npnpm"]);
  });

  test("what a check adds is seen only after it has ended without touching a source file, and only in its workspace", async () => {
    homeWith({});
    const { run } = sandboxed({ files: { a: "A" } });
    const look = inside("sleep 0.2; ls ~/.cache");
    expect(await run(inside("echo > ~/.cache/kept; sleep 0.4"), look)).toEqual(["(no output)", "(no output)"]);
    await run(
      inside("echo B > a; echo > ~/.cache/changed"),
      inside("echo B > a; echo > ~/.cache/restored; printf A > a"),
    );
    expect([await run(look), await sandboxed().run(look)]).toEqual([["kept\n"], ["(no output)"]]);
  });

  test("nor is it kept if the check rewrote what a compiler reads, though git does not track that", async () => {
    homeWith({ ".cargo/registry/src/lib.rs": "" });
    const { run, root } = sandboxed({ files: { ".gitignore": "out/\n", "out/made.rs": "", "out/log": "" } });
    sh(root, `${COMMIT_ALL}; touch new.c`);
    const rewritten = { crate: "~/.cargo/registry/src/lib.rs", made: "out/made.rs", new: "new.c", log: "out/log" };
    await run(...Object.entries(rewritten).map(([name, path]) => inside(`echo x | tee ${path} > ~/.cache/${name}`)));
    expect(await run(inside("ls ~/.cache"))).toEqual(["log\n"]);
  });

  test("a workspace-write command sees none of the kept builds, and cannot lose a file in a toolchain", async () => {
    homeWith({ ".nvm/alias": "" });
    const { run } = sandboxed({ files: { "Cargo.toml": "" }, permissions: { yes: true } });
    await run(inside("mkdir -p target/debug/deps; echo > target/debug/deps/ours"));
    expect(await run(script("ls; mv Cargo.toml ~/.nvm"))).toEqual([
      expect.stringMatching(/^! Cargo\.toml\n\[Nothing was changed.*may have moved them/),
    ]);
  });

  test("Cargo's builds are kept until the user cleans or removes the crate", async () => {
    homeWith({});
    const { run, root } = sandboxed({ files: { "Cargo.toml": "", "target/debug/deps/users": "" } });
    await run(inside("echo > target/debug/deps/ours; echo > target/debug/app"));
    expect(await run(inside("echo > target/debug/deps/ours"))).toEqual(["(no output)"]);
    expect(await run(inside("find target -type f | sort"))).toEqual([
      "target/debug/deps/ours\ntarget/debug/deps/users\n",
    ]);
    rmSync(join(root, "target"), { recursive: true });
    expect(await run(inside("ls"))).toEqual(["Cargo.toml\n"]);
  });

  test("a symlink that a check leaves in the cache does not decide where a toolchain is mounted", async () => {
    const [home, top] = [homeWith({}), scratch()];
    await sandboxed({ top }).run(inside(`ln -s ${top} ~/.cache/node; ln -s ${top} ~/.cache/uv`));
    writeAll(home, { ".cache/node/corepack/pnpm": "pnpm", ".cache/uv/a": "" });
    expect(await sandboxed({ top }).run(inside("cat ~/.cache/node/corepack/pnpm; ls"))).toEqual(["pnpm"]);
    expect(readdirSync(top)).toEqual([]);
  });

  test("those of deleted or long unused workspaces are removed", async () => {
    homeWith({});
    const workspaces = [scratch(), scratch(), scratch()];
    for (const top of workspaces) await sandboxed({ top }).run(inside("true"));
    const caches = [...workspaces, "/of an earlier version"].map(sandboxCacheOf);
    writeAll(caches[3], { "go-build/a": "" });
    rmSync(workspaces[0], { recursive: true });
    for (const path of [join(caches[1], "workspace"), caches[3]]) utimesSync(path, 0, 0);
    await sandboxed().run(inside("true"));
    await expect.poll(() => caches.map(existsSync)).toEqual([false, false, true, false]);
  });
});
