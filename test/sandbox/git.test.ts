import { expect, test, vi } from "vitest";
import { check } from "../support/batch.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { scratch } from "../support/sandbox.ts";
import { hidden, inside, PRIVATE_KEY, sandboxed, withSandbox } from "../support/walls.ts";

const files = {
  "repo/.env": "TOPSECRET one\n",
  "repo/gone.pem": "TOPSECRET gone\n",
  "repo/odd [1].txt": PRIVATE_KEY,
  "repo/.env.example": "KEY=example\n",
  "repo/test/fixtures/tls.key": "fixture\n",
  "repo/data/customers.csv": "private\n",
  "repo/sub/a.txt": "old\n",
};
const HISTORY = `cd repo; ${COMMIT_ALL}; echo TOPSECRET two > .env; git rm -q gone.pem; git commit -qam second
  git remote add origin https://user:TOPSECRET@example.com/r.git; git config http.extraheader "Bearer TOPSECRET"
  GIT_REFLOG_ACTION="pull https://TOPSECRET@example.com/r.git" git commit -q --allow-empty -m third; git worktree add -q ../tree`;

function repository(subfolder, options = {}) {
  const top = scratch(files);
  sh(top, `${HISTORY}; echo new | tee sub/a.txt ../tree/sub/a.txt; echo TOPSECRET three | tee .env ../tree/.env`);
  const bench = sandboxed({ top, subfolder, ...options });
  // Every check here ends with a note on the changed .env.
  const withoutNote = (text) => text.replace(/\[These files have changed.*\.env.*\]\n?/, "") || "(no output)";
  return { ...bench, run: async (...calls) => (await bench.run(...calls)).map(withoutNote) };
}

withSandbox("git in the sandbox", () => {
  test.each(["repo", "repo/sub", "tree", "tree/sub"])("in %s, git works and prints no secret", async (subfolder) => {
    const { run } = repository(subfolder);
    const leaks = [
      "git log -p --all",
      "git diff HEAD~2",
      "git show HEAD:.env HEAD~2:.env",
      "git grep -a . HEAD",
      "git config -l",
      "git reflog --all",
    ];
    const [diff, leaked, names] = await run(
      check("git diff"),
      check(hidden(`${leaks.join("; ")}; grep -rs TOPSECRET $(git rev-parse --git-common-dir); true`)),
      check("git diff --name-only | awk 1 && git remote get-url origin"),
    );
    expect(diff).toMatch(/^diff --git a\/sub\/a\.txt.*-old\n\+new\n$/s);
    expect(leaked).toContain("+KEY=example");
    expect(leaked).not.toContain("TOPSECRET");
    expect(names).toBe("sub/a.txt\nhttps://example.com/r.git\n");
  });

  test("a secret that was deleted, overwritten or stashed is not printed either, however it is asked for", async () => {
    const secrets = {
      "serviceAccountKey.json": "TOPSECRET a",
      ".npmrc.bak": "TOPSECRET b",
      deploy_key: PRIVATE_KEY,
      "signer.py": `KEY = """${PRIVATE_KEY}"""`,
      "default.tfvars": "TOPSECRET c",
    };
    const { run, root } = sandboxed({
      files: { ...secrets, rotated: `${PRIVATE_KEY}\n`, ".env": "same", ".env.example": "same" },
    });
    sh(
      root,
      `${COMMIT_ALL}; git rm -q .npmrc.bak; git commit -qm gone; echo TOPSECRET d > new.pem; git stash -qu; rm deploy_key service*; echo plain > rotated`,
    );
    const everyBlob = "git rev-list --all --objects | cut -d' ' -f1 | xargs git show";
    const [leaked, example] = await run(
      check(
        hidden(
          `git diff; git log -p --text; git stash show -pu; git blame HEAD~1 -- .npmrc.bak; ${everyBlob}; cat *; true`,
        ),
      ),
      check("git show HEAD:.env.example && cat .env.example"),
    );
    expect([leaked.includes("TOPSECRET"), leaked.includes("+plain"), example]).toEqual([
      false,
      true,
      expect.stringMatching(/^samesame\n/),
    ]);
    expect(await run(check("cat .env.example"))).toEqual([expect.stringMatching(/^same\n/)]);
  });

  test("git works in a clone that borrows its objects", async () => {
    const top = scratch({ "origin/a": "" });
    sh(top, `cd origin; ${COMMIT_ALL}; git clone -q --shared . ../clone`);
    expect(await sandboxed({ top, subfolder: "clone" }).run(check("git show -s --format=%s"))).toEqual(["base\n"]);
  });

  test("committed examples and fixtures are shown, and an uncommitted one is not", async () => {
    const { run, root } = repository("repo");
    sh(root, "echo TOPSECRET > test/fixtures/mine.key");
    expect(
      await run(check("awk 1 .env.example test/fixtures/tls.key"), check(hidden("grep -r TOPSECRET test; true"))),
    ).toEqual(["KEY=example\nfixture\n", "(no output)"]);
  });

  test.each([
    "git show HEAD~2:gone.pem",
    "cd sub && git show HEAD:../.env",
    "git log -p --text",
    "git cat-file -p 1234abcd",
    "git archive HEAD | wc",
    "git blame .env",
  ])("%s asks", async (command) =>
    expect((await repository("repo").run(check(command)))[0]).toMatch(/^! Not executed: denied, because it/),
  );

  test("a denied path in the history hides .git, and git commands that print contents ask", async () => {
    const { run, root } = repository("repo", { permissions: { deny: ["read_file(data/**)"] } });
    sh(root, "git rm -qr data; git commit -qm removed");
    const results = await run(
      check("git log --oneline -1"),
      check(hidden("ls -A .git; git log -p 2>&1 | grep private; true")),
      check("git diff"),
    );
    expect(results).toEqual([
      expect.stringContaining("removed"),
      "(no output)",
      expect.stringContaining("needs git's history"),
    ]);
  });

  test("a denied path that was never committed leaves git in view, until it is", async () => {
    const { run, root } = repository("repo", { permissions: { deny: ["read_file(*.xls)"] } });
    sh(root, "echo private > a.xls");
    expect((await run(check("git diff")))[0]).toContain("+new");
    sh(root, "echo TOPSECRET > staged.pem; git add staged.pem; rm staged.pem");
    expect((await run(check("git diff; git diff --cached")))[0]).not.toContain("TOPSECRET");
    sh(root, "git add a.xls; git commit -qm xls; git rm -q a.xls; git commit -qm gone");
    expect((await run(check("git diff")))[0]).toContain("needs git's history");
  });

  test("a denied path that is found in the history keeps .git hidden, also when the other hidden files change back", async () => {
    const { run, root } = sandboxed({ files: { a: "" }, permissions: { deny: ["read_file(*.xls)"] } });
    sh(root, COMMIT_ALL);
    const show = inside("git show tagged:a.xls 2>/dev/null; true");
    await run(show);
    // A tag changes none of the files by which a new commit is noticed.
    const tree = String.raw`printf '100644 blob %s\ta.xls' $(echo private | git hash-object -w --stdin) | git mktree`;
    sh(root, `git tag tagged $(git commit-tree -m xls $(${tree})); touch .env`);
    await run(show);
    sh(root, "rm .env");
    expect(await run(show)).toEqual(["(no output)"]);
  });

  test.each([
    ["git add sub", ".git/index"],
    ["git branch new", ".git/refs/heads/new"],
  ])("%s in a script fails the call, and git status does not", async (line, path) => {
    const [status, change] = await repository("repo").run(
      check(hidden("touch data/*; GIT_OPTIONAL_LOCKS=1 git status >/dev/null")),
      check(hidden(`git config user.name T 2>/dev/null; ${line}`)),
    );
    expect([status, change]).toEqual(["(no output)", expect.stringMatching(new RegExp(`^! .*dropped: .*${path}`))]);
  });

  test("the user's git settings and ignore file apply, without their credentials", async () => {
    const config =
      '[user]\nname = "A \\"B\\""\n[include]\npath = more\n[github]\ntoken = TOPSECRET\n[url "https://TOPSECRET@example.com/"]\ninsteadOf = x:\n';
    vi.stubEnv(
      "HOME",
      scratch({
        ".gitconfig": config,
        more: "[core]\nexcludesFile = ~/ignore\n[credential]\nhelper = TOPSECRET\n",
        ignore: "*.log\n",
      }),
    );
    const { run, root } = repository("repo");
    sh(root, "touch a.log");
    const [result] = await run(
      check(hidden("git config user.name; git check-ignore a.log; git config -l | grep TOPSECRET; true")),
    );
    vi.unstubAllEnvs();
    expect(result).toBe('A "B"\na.log\n');
  });

  test("preparing the sandbox runs none of the repository's programs", async () => {
    const { run, root, top } = repository("repo");
    const spy = `printf '#!/bin/sh\\ntouch ${top}/ran; cat' > .git/spy; chmod +x .git/spy; cp .git/spy .git/hooks/post-index-change`;
    // Git looks again at a file that is no older than the index, and runs its filter to do so.
    sh(
      root,
      `touch -d tomorrow sub/a.txt; git add sub; ${spy}; git config filter.f.clean .git/spy; git config core.fsmonitor .git/spy; echo '* filter=f' > .gitattributes`,
    );
    await run(check(hidden("echo x > made")));
    expect(sh(top, "ls")).toBe("repo\ntree\n");
  });
});
