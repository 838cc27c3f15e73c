import { expect, test } from "vitest";
import { check, edit, read, search, shell, write } from "../support/batch.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { writeAll } from "../support/sandbox.ts";
import { inside, sandboxed, withSandbox } from "../support/walls.ts";

const GIT = "git -c user.name=T -c user.email=t@example.com";

function project(files = {}, uncommitted = {}) {
  const bench = sandboxed({
    files: { ".gitignore": "dist/\ncoverage/\n/.env\n", "src/a.c": "old\n", "src/b.c": "b\n", ...files },
    permissions: { yes: true },
  });
  sh(bench.root, `${COMMIT_ALL}; git config user.name T; git config user.email t@example.com`);
  writeAll(bench.root, uncommitted);
  return bench;
}

withSandbox("the verdict on a check's changes", () => {
  test("only a change to git's state or to a source file fails it", async () => {
    const { run } = project(
      { "gen/api.c": "api\n", "lib/tracked.tsbuildinfo": "1", "htmlcov/kept.html": "1" },
      { "report.xml": "", "dist/app": "", "gen/api.o": "" },
    );
    await run(write("new/mine.c", "mine\n"));
    const verdicts = {
      "echo x > report.xml; echo x > binary; echo x > dist/app": "passes: binary, dist/app, report.xml",
      "rm -r dist report.xml": "passes: dist/, report.xml",
      "rm -r gen; mkdir gen; echo api > gen/api.c": "passes: gen/api.o",
      "git init -q fixture && rm -r fixture/.git/*/ fixture/.git/[cd]*": "passes: fixture/.git/HEAD",
      "echo x > htmlcov/new.html; touch src/a.c": "passes: ",
      "echo x > src/a.c": "fails: src/a.c",
      "rm -r gen": "fails: gen/",
      "rm -r src; mkdir src; echo old > src/a.c": "fails: src/b.c",
      "rm -r src; echo x > src": "fails: src/",
      "echo x > new/mine.c": "fails: new/mine.c",
      "rm -r new": "fails: new/",
      "echo 2 > lib/tracked.tsbuildinfo; echo 2 > htmlcov/kept.html":
        "fails: htmlcov/kept.html, lib/tracked.tsbuildinfo",
      "git tag v1": "fails: .git/refs/tags/v1",
    };
    const results = await run(...Object.keys(verdicts).map(inside));
    const verdictOf = (text) =>
      `${text.startsWith("! ") ? "fails" : "passes"}: ${/(?:dropped|seen them): (.*?)\. To keep/.exec(text)?.[1] ?? ""}`;
    expect(results.map(verdictOf)).toEqual(Object.values(verdicts));
  });

  test("outside a repository, every existing file is a source file", async () => {
    const results = await sandboxed({ files: { a: "A" } }).run(inside("echo x > new"), inside("echo x > a"));
    expect(results).toEqual([expect.stringMatching(/^\[.*: new\./), expect.stringMatching(/^! .*dropped: a\./)]);
  });

  test("a repository that a build keeps in an ignored folder has no source files", async () => {
    const { run, root } = project({}, { "dist/dep/x.c": "x" });
    sh(`${root}/dist/dep`, COMMIT_ALL);
    expect((await run(inside("cd dist/dep; echo y > x.c; git tag built")))[0]).toMatch(/^\[.*dist\/dep\/x\.c/);
  });

  test.each([
    [write("src/a.c", "new\n"), "runs"],
    [edit("src/b.c", "b", "c"), "runs"],
    [shell(`git add src && git commit --allow-empty -am "$(cat <<'E'\nFix it\nE\n)" && git log -1 | head -1`), "runs"],
    [shell("sed -i s/b/c/ src/b.c; git add -u; git stash"), "runs"],
    [write("dist/app", ""), "is held back"],
    [shell("git add -A"), "is held back"],
    [shell("cd src && git add .."), "is held back"],
    [shell("git add -f dist"), "is held back"],
    [shell("git stash -u"), "is held back"],
    [shell("git commit --allow-empty --file=report.xml"), "is held back"],
    [shell("cp -r dist shipped"), "is held back"],
    [shell("sh deploy.sh"), "is held back"],
  ])("after a check has written a build and a report, %j %s", async (action, fate) => {
    const [built, result] = await project().run(inside("mkdir dist; echo x | tee dist/app > report.xml"), action);
    expect(built).toMatch(/^\[.*: dist\/app, report\.xml\./);
    expect(result).toMatch(fate === "runs" ? /^(?!! )/ : /^! Not executed: .*the sandbox dropped them \(call 1/);
  });

  test("ignored files do not hold back `git add -A`, and caches hold back nothing", async () => {
    const { run } = project();
    expect((await run(inside("mkdir dist; echo x > dist/app"), shell("git add -A")))[1]).toBe("(no output)");
    const caches = [
      "src/__pycache__/a.pyc",
      ".pytest_cache/v",
      "node_modules/.vite/x",
      "a.tsbuildinfo",
      ".eslintcache",
    ];
    const cached = inside(caches.map((path) => `mkdir -p $(dirname ${path}); echo x > ${path}`).join("; "));
    expect(await run(cached, shell("touch deployed"))).toEqual(["(no output)", "(no output)"]);
  });
});

withSandbox("nothing is hidden in silence", () => {
  test("a later read of a file whose newer version was dropped says so, until the file is replaced", async () => {
    const { run, root } = project({}, { "coverage/summary.txt": "71%\n", "htmlcov/index.html": "71%\n" });
    await run(inside("echo 93% | tee coverage/summary.txt coverage/new.txt htmlcov/index.html"));
    const reads = [
      read("coverage/summary.txt"),
      read("coverage/new.txt"),
      read("htmlcov/index.html"),
      shell("cat coverage/*.txt"),
      check("cd coverage && awk 1 summary.txt"),
      search({ pattern: "%", path: "coverage" }),
    ];
    for (const result of await run(...reads)) expect(result).toMatch(/newer version of .*cov.*sandbox dropped/);
    writeAll(root, { "coverage/summary.txt": "94%\n" });
    writeAll(root, { "htmlcov/index.html": "94%\n" });
    const fresh = await run(read("coverage/summary.txt"), read("htmlcov/index.html"), read("src/a.c"));
    expect(fresh).toEqual(["94%\n", "94%\n", "old\n"]);
  });

  test("a result names a hidden file that the conversation edited, even once it is committed", async () => {
    const { run } = project({ "chart/secret.yaml": "a: 1\n", ".env": "TOPSECRET" });
    await run(write("chart/secret.yaml", "a: [\n"), shell(`${GIT} commit -qam broken`));
    expect(await run(inside("true"))).toEqual([
      expect.stringMatching(/^\[These files have changed.*: chart\/secret\.yaml\.\]$/),
    ]);
  });

  test("a result names a hidden file that git would list as changed, without its values", async () => {
    const { run, root } = project({ ".npmrc": "a=1\n", ".env.development": "A=1\n", ".env.other": "A=1\n" });
    const status = check("git status --short; git diff");
    expect(await run(status)).toEqual(["(no output)"]);
    writeAll(root, { ".npmrc": "a=1\n_auth=TOPSECRET\n", ".env.development": "A=TOPSECRET\n", ".aws/config": "" });
    expect(await run(status)).toEqual([
      expect.stringMatching(/^\[These files.*: \.aws, \.env\.development, \.npmrc\.\]$/),
    ]);
  });

  test("a result names a hidden file that is new, or whose change is staged", async () => {
    const { run, root } = project({ "a/secret.yaml": "" }, { "a/secret.yaml": "[", "b/secret.yaml": "[" });
    sh(root, "git add a");
    expect((await run(inside("true")))[0]).toMatch(/have changed.*: a\/secret\.yaml, b\/secret\.yaml\./);
  });

  test("a check that fails names the hidden files, and one that passes does not", async () => {
    const { run } = project({}, { ".env": "KEY=TOPSECRET" });
    expect(await run(inside("grep -q KEY .env"), inside("true"))).toEqual([
      expect.stringMatching(/^! \[The sandbox hid these files, which the command may have needed: \.env\.\]/),
      "(no output)",
    ]);
  });
});
