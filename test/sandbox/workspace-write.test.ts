import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { withDeletedContents } from "../../tools/process/sandbox/workspace-changes.ts";
import { edit, read, shell, times, write } from "../support/batch.ts";
import { change, conversation, randomCommand, randomPath, randomSetUp, script, treeOf } from "../support/changes.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { scratch } from "../support/sandbox.ts";
import { hidden, withSandbox } from "../support/walls.ts";

const FILES = {
  a: "A\n",
  "d/b": "B\n",
  "d/e/c": "C\n",
  "other/b": "B\n",
  ".gitignore": "*.log\ndist/\n",
  "old.log": "L",
};
const PREPARE = `ln -s other link; ${COMMIT_ALL}`;

withSandbox("a workspace-write command", () => {
  test.each([
    ["edits, moves and deletes", "sed -i s/A/Z/ a; echo more >> d/b; mv d/e moved; rm -r other old.log; mkdir empty"],
    ["changes modes and links", "chmod 755 a; chmod 700 d; chmod 555 d/e; ln -s a new; ln -sfn d link"],
    ["removes a folder and makes it again", "rm -r d; mkdir -p d/e; echo B > d/b"],
    ["swaps files, folders and links", "rm a link; mkdir a link; echo B > link/b; rm -r d; ln -s other d"],
    ["has odd names", String.raw`echo 1 > $'\xc7\xd1'; echo 2 > $'new\nline'; echo 3 > ./-rf; mv d 한글`],
  ])("that %s leaves what bash would, and one undo takes it back", async (_, line) => {
    const it = conversation(FILES, { prepare: PREPARE });
    const [original, plain] = [it.tree(), scratch(FILES)];
    sh(plain, `${PREPARE}; ${line}`);
    expect([await it.turn(script(line)), it.tree()]).toEqual([[expect.stringMatching(/^\[[CD]/)], treeOf(plain)]);
    const { files, not_reverted } = await it.undo();
    expect([files.filter(({ why }) => why), not_reverted, it.tree()]).toEqual([[], [], original]);
    expect(await it.undo()).toBeUndefined();
  });

  test("names the files in its result and its event, and they must be read before they are replaced", async () => {
    const it = conversation(FILES);
    const results = await it.turn(read("a"), change("sed -i s/A/Z/ a; mv d/e f"), write("a", "x"), write("f/c", "x"));
    expect(results.slice(1)).toEqual([
      "[Changed: a. Created: f/c. Deleted: d/e/c.]",
      ...times(2, () => expect.stringMatching(/^! .*or a command has.*read_file/)),
    ]);
    writeFileSync(join(it.root, "a"), "the user's");
    const shown = it.events.find(({ type }) => type === "call_changes").changes.find(({ path }) => path.endsWith("/a"));
    expect([String(await shown.read("before")), String(await shown.read("after"))]).toEqual(["A\n", "Z\n"]);
  });

  const SECRETS = {
    ...{ "conf/.env": "KEY=1\n", "conf/x": "x", ".aws/config": "x" },
    ".npmrc": "fund=false\n//host/:_authToken=abc\n",
  };
  test.each([
    ["exit 1", /it failed.*would have changed: sub\/a\..*\|\| true/s],
    [`node -e 'fs.renameSync("d", "e")' || true`, /only mv rename a folder.*"write"/],
    ["mkdir .husky; echo x > .husky/pre-commit", /other programs run by themselves/],
    ["rm -r denied", /the user's rule/],
    ["echo x > ../.gitignore", /outside the workspace: \//],
    ["mv conf conf2", /sandbox hides.*: conf\/\.env/],
    ["echo X=1 >> conf/.env", /sandbox hides.*: conf\/\.env/],
    ["cat conf/.env >> notes", /only stand-ins: notes/],
    ["head -c $((2 ** 21 - 5)) /dev/zero | cat - conf/.env > notes", /only stand-ins: notes/],
    ["cp .npmrc saved", /only stand-ins: saved/],
    ["cp -r .aws saved", /only stand-ins: saved/],
    ["cp -r .aws/* d", /only stand-ins: d\b/],
    ["tar cf saved.tar .aws", /only stand-ins: saved\.tar/],
    ["tar czf saved.tgz conf", /may hold stand-ins.*: saved\.tgz/],
    ["git add a", /git's own state/],
    ["git tag v1", /git's own state/],
    ["echo x > new.log", /git ignores.*: new\.log/],
    ["mv d/b ~/b", /may have moved them/],
    ["mv other htmlcov", /to a cache.*: other\/b/],
    ["mv kept kept2", /to a cache.*: kept\/\.coverage\.ini\./],
    ["mv other /tmp/backup-20240101", /to a cache.*: other\/b/],
    ["mv other /dev/shm", /may have moved them.*: \/dev\/shm\/other/],
    ["mv other ~/.cache", /to a cache.*: other\/b/],
    ["chmod 555 d/e; mv d f; chmod -R u+w d f", /cannot move a folder that is read-only/],
    ["echo x >> linked", /hard links.*: linked/],
    ["ln d/b second", /hard links/],
    ["chmod u+s a", /rights for anyone: a/],
    ["mkfifo pipe", /special or unreadable files: pipe/],
    ["chmod 0 d", /special or unreadable files: d/],
    ["chmod 750 .", /special or unreadable files: \./],
  ])("is not applied at all if it goes on with: %s", async (line, why) => {
    const files = Object.entries({
      ...FILES,
      ...SECRETS,
      "denied/x": "",
      "kept/.coverage.ini": "[run]",
      linked: "",
    }).map(([path, text]) => [`sub/${path}`, text]);
    const it = conversation(Object.fromEntries(files), {
      prepare: `touch .gitignore; ln sub/linked twin; ${COMMIT_ALL}`,
      subfolder: "sub",
      permissions: { yes: true, deny: ["edit_file(denied/x)"] },
    });
    const original = it.tree();
    const [result] = await it.turn(script(`echo changed > a; ${line}`));
    expect(result).toMatch(/^! .*Nothing was changed, because /s);
    expect(result.replace("changed: a.", "changed: sub/a.")).toMatch(why);
    expect([it.tree(), sh(it.root, "git status --short; git tag"), await it.undo()]).toEqual([original, "", undefined]);
  });

  test("that writes in a folder that cannot be listed is refused, and does not lose that change in silence", async () => {
    const it = conversation(FILES, { prepare: "chmod 300 d" });
    const [result] = await it.turn(script("echo changed > a; echo new > d/new"));
    sh(it.root, "chmod 700 d");
    expect([result, sh(it.root, "cat a")]).toEqual([expect.stringMatching(/^! .*Nothing was changed/s), "A\n"]);
  });

  test("changes the index in a folder that only looks like git's as it would any file", async () => {
    const it = conversation(FILES, { prepare: `${COMMIT_ALL}; cp -r .git fixture` });
    expect(await it.turn(script("chmod +x fixture/index"))).toEqual(["[Changed: fixture/index.]"]);
  });

  test("is refused if it rewrites an index that git cannot read", async () => {
    const it = conversation(FILES, { prepare: "git init -q; echo broken > .git/index" });
    expect(await it.turn(script("echo other > .git/index"))).toEqual([expect.stringMatching(/git's own state/)]);
  });

  test("passes no touch on to a file that it may not change", async () => {
    const permissions = { yes: true, deny: ["edit_file(a)"] };
    const it = conversation(FILES, { prepare: "touch -t 200101010000 a d/b", permissions });
    await it.turn(script("touch a d/b"));
    expect(sh(it.root, "find a d/b -mtime +1")).toBe("a\n");
  });

  test("changes a file in a cache, if the conversation wrote it", async () => {
    const results = await conversation().turn(write("htmlcov/mine", "A"), change("sed -i s/A/Z/ htmlcov/mine"));
    expect(results[1]).toBe("[Changed: htmlcov/mine.]");
  });

  test("drops caches and a refreshed index, passes a touch on, and names the tracked files that it missed", async () => {
    const files = { ...FILES, ".env": "A=1\n", "Cargo.toml": "", "x/__pycache__/old.pyc": "", "htmlcov/kept": "A" };
    const it = conversation(files, { prepare: `touch -d 2001-01-01 d/b; ${COMMIT_ALL}` });
    const caches =
      "mkdir -p node_modules/.cache target/debug; touch node_modules/.cache/x target/debug/app htmlcov/new";
    expect(
      await it.turn(script(`sed -i s/A/Z/ a .env htmlcov/kept; touch d/b; git status >&-; rm x/*/*.pyc; ${caches}`)),
    ).toEqual([
      expect.stringMatching(
        /did not see them: \.env\.\]\n\[Changed: a, htmlcov\/kept\. Deleted: x\/__pycache__\/old\.pyc\.\]$/,
      ),
    ]);
    expect([it.text(".env"), statSync(join(it.root, "d/b")).mtime.getFullYear() > 2001]).toEqual(["A=1\n", true]);
  });

  test.each([
    ["saves the file", "echo mine > d/b", "echo x >> d/b"],
    ["deletes the file", "rm d/b", "sed -i s/B/X/ d/b"],
    ["deletes its folder", "rm -r d", "sed -i s/C/X/ d/e/c"],
    ["adds a file to a folder that it deletes", "echo mine > d/e/mine", "rm -r d"],
    ["makes the same file", "echo mine > new", "echo x > new"],
    ["saves the bytes that it writes", "echo mine > d/b", "echo mine > d/b"],
    ["changes other files of the same folders", "echo mine > mine; rm d/b", "echo x > new; echo x > d/new", true],
  ])("while the user %s, loses nothing of that", async (_, users, line, isApplied = false) => {
    const it = conversation(FILES);
    const expected = scratch(FILES);
    sh(expected, `${isApplied ? line : "true"}; ${users}`);
    // The command can still see what the user does, so it waits for a file whose contents change.
    sh(it.root, "echo wait > signal");
    const results = it.turn(change(`${hidden(line)}; echo ready; until grep -q go signal; do sleep 0.02; done`));
    await expect.poll(() => it.events.some(({ line }) => line === "ready"), { timeout: 30_000 }).toBe(true);
    sh(it.root, `${users}; echo go > signal`);
    expect(await results).toEqual([expect.stringMatching(isApplied ? /Created/ : /^! .*someone else changed/s)]);
    rmSync(join(it.root, "signal"));
    expect(it.tree()).toEqual(treeOf(expected));
  });

  test("changes nothing if it times out or is interrupted", async () => {
    const it = conversation(FILES);
    const line = "echo x > a; echo ready; sleep 600";
    expect(await it.turn(change(line, { timeout_s: 1 }))).toEqual([
      expect.stringMatching(/Timed out.*Nothing was changed/s),
    ]);
    it.events.length = 0;
    const results = it.turn(change(line));
    await expect.poll(() => it.events.some(({ line }) => line === "ready"), { timeout: 30_000 }).toBe(true);
    it.interrupt();
    expect(await results).toEqual([
      expect.stringMatching(/^! ready\s+\[Nothing was changed, because it was interrupted/),
    ]);
    expect(it.text("a")).toBe("A\n");
  });

  test("gives each run of an each its own overlay, and fails the later of two that change one file", async () => {
    const it = conversation(FILES);
    await it.turn(change('mkdir -p out; echo "$1" > "out/$1"', { each: ["1", "2", "3"] }));
    expect(readdirSync(join(it.root, "out"))).toEqual(["1", "2", "3"]);
    const [result] = await it.turn(change('sleep "$1"; echo "$1" >> a', { each: ["1", "0"] }));
    expect([result, it.text("a")]).toEqual([expect.stringContaining("someone else changed"), "A\n1\n"]);
  });

  test("is not disturbed when it starts while an earlier run of its each is being applied", async () => {
    const names = times(24, (n) => `f${n}`);
    const it = conversation(Object.fromEntries(names.map((name) => [name, "A"])), {
      concurrency: 4,
      prepare: COMMIT_ALL,
    });
    const [result] = await it.turn(change('sed -i s/A/Z/ "$1"; echo > "$1.new"', { each: names }));
    expect([result.includes("Nothing") && result, names.map(it.text).join("")]).toEqual([false, "Z".repeat(24)]);
  });

  test("moves a folder with a cache in it", async () => {
    const it = conversation({ "d/a.py": "a", "d/__pycache__/a.pyc": "compiled" });
    expect(await it.turn(change("mv d e"))).toEqual([expect.stringContaining("Created: e/a.py.")]);
  });

  test.skipIf(process.getuid?.() !== 0)("is not applied if it could not write to another group's file", async () => {
    const it = conversation(FILES, { prepare: "chgrp 12345 d/b" });
    expect(await it.turn(change("echo x >> d/b; echo x >> a"))).toEqual([
      expect.stringMatching(/^! .*another user or/s),
    ]);
  });

  test("works in a worktree, with the state folder on another file system, and splits no undo copy", async () => {
    const state = mkdtempSync("/dev/shm/pa-test-");
    onTestFinished(() => rmSync(state, { recursive: true }));
    const prepare = `cd main; ${COMMIT_ALL}; git worktree add -q ../tree; ln ../tree/a ../twin`;
    const it = conversation({ "main/a": "A", "main/b": "B" }, { prepare, subfolder: "tree", state });
    expect(await it.turn(script("git status --short; rm a; echo X > b"))).toEqual(["[Changed: b. Deleted: a.]"]);
    sh(it.top, "echo later > twin");
    await it.undo();
    expect([it.text("a"), it.text("b")]).toEqual(["A", "B"]);
  });

  test.skipIf(spawnSync("getfattr", ["--version"]).error)("keeps a file's attributes, and adds none", async () => {
    const it = conversation(FILES, { prepare: "setfattr -n user.from -v mail a" });
    await it.turn(change("echo x >> a; echo x >> d/b"));
    const listed = execFileSync("getfattr", ["-R", "-d", "."], { cwd: it.root, encoding: "utf8" });
    expect(listed.trim()).toBe('# file: a\nuser.from="mail"');
  });

  test.skipIf(["getfattr", "getfacl"].some((name) => spawnSync(name, ["--version"]).error))(
    "moves ACLs and attributes with files and folders, and undo brings them back with what was deleted",
    async () => {
      const prepare = `for it in a d d/b d/e d/e/c other other/b old.log; do setfattr -n user.was -v $it $it; done
        setfacl -m u:12345:r a d/b other/b; mkdir shared; setfacl -dm g:12345:rx d other shared; chmod 555 other`;
      const line = `mv a old.log; mv d moved; echo x >> moved/e/c; chmod u+w other; rm -r other
        mkdir shared/new; touch shared/x shared/new/y`;
      const attributesIn = (root) => sh(root, "find . | sort | xargs getfattr -d -m 'user|acl'");
      const [it, plain] = [conversation(FILES, { prepare }), scratch(FILES)];
      const original = attributesIn(it.root);
      sh(plain, `${prepare}; ${line}`);
      const [result] = await it.turn(script(line));
      expect(attributesIn(it.root), result).toBe(attributesIn(plain));
      await it.undo();
      expect(attributesIn(it.root)).toBe(original);
      sh(it.root, "chmod u+w other");
    },
  );

  describe("and the budget for copies", () => {
    const MANY = "mkdir -p node_modules/p/.husky; touch node_modules/p/{1..1000}";

    test("keeps deleted dependencies whole, and an undo goes on without them", async () => {
      const it = conversation(FILES, { prepare: MANY });
      const original = it.tree();
      for (const isKept of [true, false]) {
        expect(await it.turn(change("rm -r node_modules a"))).toEqual(["[Deleted: a, node_modules/.]"]);
        if (!isKept) sh(it.session.stored.undoFolder, "rm -r tree-*");
        expect((await it.undo()).files.map(({ status }) => status)).toEqual([
          "restored",
          isKept ? "restored" : "skipped",
        ]);
        if (isKept) expect(it.tree()).toEqual(original);
      }
      expect(await it.undo()).toBeUndefined();
    });

    test.each([
      [".env", /sandbox hides.*: dist\/\.env/],
      ["denied", /the user's rule/],
    ])("does not delete a large build whole if it holds %s", async (name, why) => {
      const it = conversation(
        { ...FILES, [`dist/${name}`]: "" },
        {
          prepare: `truncate -s 20M dist/big; ${COMMIT_ALL}`,
          permissions: { yes: true, deny: ["edit_file(dist/denied)"] },
        },
      );
      expect(await it.turn(script("rm -r dist"))).toEqual([expect.stringMatching(why)]);
    });

    test.each([
      ["git ignores it", true, "git init -q"],
      ["it is in no repository", false, "true"],
      ["git does not ignore it", false, "git init -q; rm .gitignore"],
      ["git tracks a file of it", false, "git init -q; git add -f dist/a"],
      ["it holds a repository", false, "git init -q; mkdir dist/.git"],
      ["the conversation wrote a file of it", false, "git init -q; touch dist/mine"],
    ])("if %s, keeping a large deleted build whole is %s", async (_, isWhole, prepare) => {
      const workspace = scratch({ ".gitignore": "dist/\n", "dist/a": "" });
      sh(workspace, `truncate -s 20M dist/big; ${prepare}`);
      const repositories = existsSync(join(workspace, ".git")) ? [workspace] : [];
      const deleted = { path: join(workspace, "dist"), before: statSync(join(workspace, "dist")) };
      const run = { view: { workspace }, masks: { repositories } };
      const differences = await withDeletedContents([deleted], run, (path) => path.endsWith("/mine"));
      expect(differences.length === 1).toBe(isWhole);
    });

    test("gives up dependencies first, and refuses a command whose other copies do not fit", async () => {
      const it = conversation(
        { a: "" },
        { prepare: `${MANY}; truncate -s 5M node_modules/big; truncate -s 2M b; truncate -s 9M c` },
      );
      await it.turn(change("rm -r node_modules"));
      const { undoFolder } = it.session.stored;
      sh(undoFolder, "touch earlier");
      truncateSync(join(undoFolder, "earlier"), 2 ** 31 - 6 * 2 ** 20);
      expect(await it.turn(change("rm c"))).toEqual([expect.stringMatching(/^! .*Nothing was changed.*only 2 GB/)]);
      expect(readdirSync(undoFolder).join()).toContain("tree-");
      expect(await it.turn(change("rm b"))).toEqual(["[Deleted: b.]"]);
      expect([readdirSync(undoFolder).join().includes("tree-"), existsSync(join(it.root, "c"))]).toEqual([false, true]);
    });
  });

  test("in random turns with edits, leaves what bash leaves or nothing at all, and undo restores each turn", async () => {
    const call = fc.oneof({ weight: 4, arbitrary: randomCommand }, { weight: 1, arbitrary: randomPath });
    const turns = fc.array(fc.array(call, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 2 });
    let applied = 0;
    const property = fc.asyncProperty(randomSetUp, turns, async (setUp, turns) => {
      const it = conversation({}, { prepare: setUp });
      const trees = [];
      for (const calls of turns) {
        trees.push(it.tree());
        await it.turn();
        for (const [index, text] of calls.entries()) {
          const [before, plain] = [it.tree(), scratch()];
          if (!text.includes(" ")) {
            await it.run(read(text));
            await it.run(write(text, `edit ${index}`));
            continue;
          }
          sh(it.root, `cp -a . ${plain}`);
          const { status } = spawnSync("bash", ["-c", text], { cwd: plain });
          const [result] = await it.run(script(text));
          expect(it.tree(), result).toEqual(result.startsWith("! ") ? before : treeOf(plain));
          expect(result.startsWith("! "), result).toBe(status !== 0);
          applied += Number(/\[[CD]/.test(result));
        }
      }
      for (let turn = trees.length; turn > 0; turn--) {
        await it.undo({ fromTurn: turn });
        expect(it.tree()).toEqual(trees[turn - 1]);
      }
    });
    await fc.assert(property, {
      seed: Number(process.env.SEED ?? 22),
      numRuns: Number(process.env.RUNS ?? 12),
      endOnFailure: true,
    });
    expect(applied).toBeGreaterThan(5);
  }, 600_000);
});

withSandbox("undo", () => {
  test("restores a file that an edit and then a formatter changed, and removes one that was written and moved", async () => {
    const it = conversation(FILES, { prepare: "chmod 640 a" });
    const original = it.tree();
    await it.turn(edit("a", "A", "Z"), write("new/n.js", ""), change("sed -i s/Z/Y/ a; chmod +x a; mv new/n.js m.js"));
    expect((await it.undo()).files).toEqual([
      { path: "a", status: "restored" },
      { path: "m.js", status: "removed" },
      { path: "new/", status: "removed" },
    ]);
    expect(it.tree()).toEqual(original);
  });

  test("leaves what the user has changed since, and never writes through a link that took a folder's place", async () => {
    const it = conversation(FILES);
    await it.turn(change("rm d/e/c; sed -i s/./X/ a d/b"));
    sh(it.root, "echo mine > a; rmdir d/e; ln -s ../other d/e");
    const { files } = await it.undo();
    expect(files.map(({ status }) => status)).toEqual(["left", "restored", "left"]);
    expect([it.text("a"), readdirSync(join(it.root, "other"))]).toEqual(["mine\n", ["b"]]);
  });

  test("asks before it brings back a file whose deletion is committed", async () => {
    const it = conversation(FILES, { prepare: COMMIT_ALL });
    await it.turn(change("rm a"), shell("git -c user.name=T -c user.email=t@example.com commit -qam gone"));
    expect(await it.undo()).toMatchObject({ outcome: "refused", files: [{ path: "a", committed: true }] });
  });
});
