import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { shell, workbench, write } from "../../support/batch.ts";
import { COMMIT_ALL, sh } from "../../support/git.ts";
import { scratch } from "../../support/sandbox.ts";

const files = {
  a: "1\n2\n",
  "b.json": "{}",
  "sub/c.ts": "",
  "sub/d.ts": "",
  "keys/id_rsa": "",
  "odd/--output=x": "",
  ".env": "",
};

/** Whether the command asks, where there is no sandbox. */
async function asks(command) {
  const { run, gates, root } = workbench({ files, answer: () => "deny" });
  symlinkSync("..", join(root, "up"));
  symlinkSync("../.env", join(root, "sub/plain.txt"));
  await run(shell(command));
  return gates.length > 0;
}

test.each([
  "ls -la sub",
  "cat a | sort -u | head -5",
  "grep -n -e x a b.json",
  "grep x a -A 3",
  "wc -l 'a b' && pwd",
  "git status --short",
  "git log --oneline -5",
  "git diff --stat HEAD~1",
  "git -C sub status",
  "git --no-pager -C sub log -3",
  "find . -name '*.ts' -type f",
  "ls 2>/dev/null",
  "ls missing &>/dev/null || echo none",
  "date +%F",
  "cd sub && ls",
  "cd sub && cat ../a",
  "cd sub; cat c.ts; cd ..; cat a",
  "(cd sub && ls) && cat a",
  'echo "---"',
  "printf '%s\\n' a",
  "sed -n 10,20p a",
  "sed -n '1p;$p' a",
  "sed -n '/^a/,/^[bc]/p' a",
  "cat a | sed 's|^./||g'",
  "jq -r '.scripts.env // empty' b.json",
  "wc -l sub/*.ts",
  "cd sub && head -1 ?.ts",
  "ls sub/*.none",
  "[ -f .env ] && echo yes",
  "timeout 5 cat a",
  "command -v node",
  "ls -la .env* keys; stat .env; git log --oneline -- .env",
])("%s runs unasked", async (command) => expect(await asks(command)).toBe(false));

test.each([
  "sort -o out in",
  "sort -uo out in",
  "sort --out=x in",
  "uniq in out",
  "uniq sub/*.ts",
  "sed 'w out' in",
  "sed -n '1p;w out' a",
  "sed 's/a/b/w out' a",
  "sed 's/a/date/e' a",
  "sed -n '1r .env' a",
  "sed 's/[/]/x/w out/' a",
  "sed -i 1d a",
  "sed -n 1p a -i",
  "sed -f a b.json",
  "jq -n env",
  "jq -n '$ENV.HOME'",
  "jq -n --rawfile a .env '$a'",
  "jq -f a b.json",
  "jq -n 'import \"x\" as $x; $x'",
  "jq . .env",
  "printf -v PATH .; ls",
  "printf %n PATH; ls",
  "command rm a",
  "[ -v 'a[$(rm a)]' ]",
  "find . -exec rm {} +",
  "find . -delete",
  "find . -fprint x",
  "find . -name *.json",
  "rg --pre ./x y",
  "rg --files --pre=x",
  "git diff --output=x --stat",
  "git diff",
  "git show",
  "git log -p",
  "git -c core.pager=x log",
  "git -C .. status",
  "git -C sub -C ../.. status",
  "git branch new",
  "git tag v1",
  "git status -v",
  "git log --format=%GK",
  "grep -r key .",
  "grep -f list a",
  "grep x a -e .env",
  "grep * a",
  "cat .en?",
  "ls .env && cat .env",
  "ls up/",
  "cat .[e]nv",
  "cat */id_*",
  "cat sub/*.txt",
  "cat .*/a",
  "cd odd && sort *",
  "cd keys && cat *",
  "cd .. && ls",
  "cd up && ls",
  "cd sub && cat plain.txt",
  "cd missing; cat ../a",
  "cd sub || true; cd ../..",
  "true || cd sub; cat ../a",
  "cd sub | cat ../a",
  "(cd sub); cat ../a",
  "cd && ls",
  "cd - && ls",
  "cat {a,.env}",
  "cat $F",
  "cat $'.env'",
  "cat ~/a",
  "cat < .env",
  "echo a > b",
  "ls &",
  "./ls",
  "A=1 ls",
  "timeout 5 rm a",
  "tail -f log",
  // This is no real date, so that a broken guard cannot set the clock.
  "date 99999999",
  "ls $(rm x)",
  "ls '",
  "wc --files0-from=list",
  "toString",
])("%s asks", async (command) => expect(await asks(command)).toBe(true));

test.each(["new.pem", "--output=x"])("a glob is judged again after an earlier call has made %s", async (name) => {
  const { run } = workbench({ files: { a: "" }, permissions: { allow: [`write_file(${name})`] } });
  expect((await run(write(name, "secret"), shell("sort *")))[1]).toMatch(/^! Not executed: denied/);
});

test("a command that runs unasked finds no program in the project, and gets no exported function", async () => {
  const top = scratch({ "bin/ls": "#!/bin/sh\necho planted\n", ".git/HEAD": "", "sub/a": "" });
  vi.stubEnv("PATH", `${top}/bin:.:${process.env.PATH}`);
  vi.stubEnv("BASH_FUNC_ls%%", "() { echo function; }");
  const results = await workbench({ top, subfolder: "sub" }).run(shell("ls"), shell("ls; touch b"));
  vi.unstubAllEnvs();
  expect(results).toEqual(["a\n", "function\n"]);
});

describe("git that runs unasked", () => {
  const SPY = '#!/bin/sh\ntouch "$(git rev-parse --show-toplevel)/../ran"; cat\n';
  const PLANT = `git config filter.spy.clean ./spy; git config filter.spy.required true; git config core.fsmonitor ./spy
    cp spy .git/hooks/post-index-change; touch -t 200101010000 touched; echo more >> edited`;
  const repository = { spy: SPY, ".gitattributes": "touched filter=spy\n", touched: "t\n", edited: "e\n" };
  const below = (folder) =>
    Object.fromEntries(Object.entries(repository).map(([name, text]) => [`${folder}/${name}`, text]));

  test.each(["git diff --stat", "git diff --name-only", "git status --short", "git -C . ls-files -m"])(
    "%s leaves the index alone and runs none of the repository's programs",
    async (command) => {
      const { run, root, top } = workbench({
        files: below("work"),
        subfolder: "work",
        permissions: { readOnly: true },
      });
      sh(root, `${COMMIT_ALL}; ${PLANT}`);
      const index = readFileSync(join(root, ".git/index"));
      const [result] = await run(shell(command));
      expect(result).toMatch(/edited.*spy filter was not run/s);
      expect(result).not.toContain("touched");
      expect([existsSync(join(top, "ran")), index.equals(readFileSync(join(root, ".git/index")))]).toEqual([
        false,
        true,
      ]);
    },
  );

  test.each(["cd work && timeout 5 git status --short", "git -C work diff --stat", "true && cd work; git diff --stat"])(
    "nor does %s, in another repository with a split index",
    async (command) => {
      const { run, root } = workbench({ files: below("work"), permissions: { readOnly: true } });
      const split = "git config splitIndex.maxPercentChange 0; git update-index --split-index";
      sh(root, `git init -q; touch a; git add a; cd work; ${COMMIT_ALL}; ${split}; ${PLANT}`);
      const state = () => [readdirSync(root), readdirSync(join(root, "work/.git")), sh(root, "cksum work/.git/index")];
      const before = state();
      expect(await run(shell(command))).toEqual([expect.stringContaining("edited")]);
      expect(state()).toEqual(before);
    },
  );

  test("nor those of a submodule", async () => {
    const { run, root } = workbench({ files: below("inner"), permissions: { readOnly: true } });
    sh(root, `cd inner; ${COMMIT_ALL}; cd ..; ${COMMIT_ALL}; cd inner; ${PLANT}`);
    expect(await run(shell("git status --short"))).toEqual([expect.stringMatching(/^ [mM] inner\n/)]);
    expect(existsSync(join(root, "ran"))).toBe(false);
  });
});
