import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pathsIn } from "../../src/contract/footprint.ts";
import { Policy } from "../../src/policy/policy.ts";
import { identify } from "../../src/workspace/identity.ts";
import { builtInTools } from "../../tools/built-in/index.ts";
import { shellSetup } from "../../tools/built-in/shell/shell.ts";
import { edit, read, search, shell, write } from "../support/batch.ts";
import { scratch } from "../support/sandbox.ts";

async function judge({ name, input }, permissions = {}) {
  const root = join(
    scratch({
      "work/.git/HEAD": "",
      "work/.env": "",
      "work/id_rsa": "",
      "work/data/c.csv": "",
      "work/build/a b": "",
      "work/tests/secrets/a.py": "",
      "work/envs/prod": "",
      "work/docs/a.md": "",
      "work/ops/tool.sh": "",
      outside: "",
    }),
    "work",
  );
  symlinkSync("../outside", join(root, "out"));
  symlinkSync(".env", join(root, "plain"));
  symlinkSync("envs/prod", join(root, ".env.prod"));
  symlinkSync("../..", join(root, "docs/up"));
  const tools = builtInTools(shellSetup({ workspace: root, mode: "off" }, console.warn), { each: true });
  const { footprint, target, mentions } = await tools.find((tool) => tool.name === name).prepare(input);
  const identities = new Map(
    [...pathsIn(footprint.reads), ...pathsIn(footprint.writes)].map((path) => [path, identify(root, path)]),
  );
  const policy = new Policy({ root, toolFiles: [join(root, "ops/tool.sh")] }, permissions);
  return policy.decide({ names: [name], footprint, identities, target, mentions });
}
const verdict = async (call, permissions?) => (await judge(call, permissions)).kind;

describe("by default", () => {
  test.each(["docs/a.md", "src/key.ts", "id_rsa.pub", "secrets.ts", "src/secrets/vault.ts", "environment.ts"])(
    "reading %s needs no consent",
    async (path) => {
      expect(await verdict(read(path))).toBe("allow");
    },
  );

  test.each([
    ".env",
    "app/.ENV.local",
    "plain",
    "id_ed25519",
    "a/b.pem",
    ".npmrc",
    "secrets/db_password.txt",
    "secrets.prod.yaml",
    "server.key.bak",
    "prod.env.local",
    ".aws/config",
    ".git/config",
    "out",
    "../outside",
    "~/notes",
    "docs/up/outside",
  ])("reading %s asks, by tool or by command", async (path) => {
    expect([await verdict(read(path)), await verdict(shell(`cat ${path}`)), await verdict(search({ path }))]).toEqual([
      "ask",
      "ask",
      "ask",
    ]);
  });

  test("without a sandbox, what the model says about a command never spares the asking", async () => {
    expect(await verdict(shell("npm test", { access: "read" }))).toBe("ask");
  });
});

describe("shell(npm test*)", () => {
  const allow = ["shell(npm test*)"];
  test.each([
    "npm test",
    "npm  test -- -t 'a b'",
    "npm test 2>&1 | tail -20",
    "npm test && npm test:e2e",
    "npm test >/dev/null",
    "cd docs && npm test",
    "(cd docs && timeout 60 npm test) && cd data; npm test",
    `npm test -- "$(cat <<'EOF'\nIt's $(not) run)\nEOF\n)"`,
    `npm test - <<'EOF'\n$(not) run\nEOF`,
  ])("allows %s", async (command) => {
    expect(await verdict(shell(command), { allow })).toBe("allow");
  });

  test.each([
    "npm test && rm -rf x",
    "npm test; rm x",
    "npm test\nrm x",
    "npm test $(rm x)",
    "npm test `rm x`",
    'npm test "$(rm x)"',
    "npm test > ~/.profile",
    "npm test >> notes",
    "npm test < .env",
    "npm test | sh",
    "npm test & rm x",
    "npm test <(rm x)",
    "NODE_OPTIONS=-r./x npm test",
    "npm test; cat .env",
    "npm test $SECRET",
    "npm test '",
    "npm test\rrm x",
    "PATH=.; npm test",
    "cd .. && npm test",
    "cd docs/up && npm test",
    "cd docs && cd ../.. && npm test",
    "cd $DIR && npm test",
    "cd && npm test",
    "timeout 5 rm x",
    "timeout -s KILL 5 rm npm test",
    "npm test --script-shell=./x",
    `npm test "$(cat <<EOF\n$(rm x)\nEOF\n)"`,
    `npm test "$(cat <<'EOF'; rm x\na\nEOF\n)"`,
    `npm test "$(cat .env <<'EOF'\na\nEOF\n)"`,
    `npm test $(cat <<'EOF'\na\nEOF\n)`,
    "npm test >& file",
  ])("does not allow %j", async (command) => {
    expect(await verdict(shell(command), { allow })).toBe("ask");
  });
});

describe("the rule that is offered", () => {
  test.each([
    ["git commit -m 'Fix it'", "git commit *"],
    [`git commit -m "$(cat <<'EOF'\nFix it\nEOF\n)"`, "git commit *"],
    ["cd docs && timeout 90 npm run build -- --fast | tail -5", "npm run build *"],
    ["CI=1 npx vitest run a.test.ts", "CI=1 npx vitest *"],
    ["python3 -m pytest -x", "python3 -m pytest *"],
    ["git checkout -b topic", "git checkout -b *"],
    ["npx prettier --write docs", "npx prettier --write *"],
    ["black --check .", "black --check *"],
    ["gh pr view 12", "gh pr view *"],
  ])("for %j is %s", async (command, pattern) => {
    expect((await judge(shell(command))).rules).toEqual([`shell(${pattern})`]);
  });

  test.each([
    "bash -c date",
    "node -e 1",
    "node --import=x.js a",
    "npx cowsay hi",
    "python3 -c 1",
    "make test",
    "sudo ls",
    "env ls",
    "xargs ls",
    "ssh host uptime",
    "git rebase main",
    "git -c a=b commit",
    "git push --receive-pack=x",
    "git log --output=.git/hooks/x",
    "go test -exec x",
    "npm run -- x",
    "docker run image",
    "rm -r build",
    "./ops/tool.sh staging",
    "python3 manage.py test",
    "npm run db -- migrate",
    "git push --force origin topic",
    "git push --dry-run",
    "git restore docs/a.md",
    "black . --check",
    "gh repo edit --description x",
  ])("for %s is the exact line", async (command) => {
    expect((await judge(shell(command))).rules).toEqual([`shell(${command})`]);
  });

  test("a rule written with timeout still matches, and an exact rule does not cover a here-document", async () => {
    expect(await verdict(shell("timeout 5 make"), { allow: ["shell(timeout * make)"] })).toBe("allow");
    expect(await verdict(shell("psql db <<'E'\ndrop table a;\nE"), { allow: ["shell(psql db)"] })).toBe("ask");
  });
});

describe("a wildcard", () => {
  // Each row has a rule, a command that it covers, and commands that destroy, reveal or run more than that one.
  test.each([
    ["git checkout *", "git checkout main", "git checkout -- .", "git checkout docs", "git checkout main docs/a.md"],
    [
      "git checkout *",
      "git checkout -b topic main",
      "git checkout -fb topic",
      "git checkout '*.md'",
      "git checkout -B main",
    ],
    ["git push *", "git push -u origin topic", "git push --force origin main", "git push -uf", "git push --forc"],
    ["git push *", "git push origin a:b", "git push origin +main", "git push origin :main", "git push --{force,quiet}"],
    ["git push*", "git push", "git push --mirror", "git push '--delete' origin a", "git push git@example.com:a/b"],
    ["git commit *", "git commit -m '--amend the drop'", "git commit --amend", "git commit -anm x"],
    ["git stash *", "git stash push -m drop", "git stash drop", "git stash clear"],
    [
      "git restore *",
      "git restore --staged .",
      "git restore .",
      "git restore -SW docs",
      "git restore -S --no-staged .",
    ],
    ["npm ci *", "npm ci --prefix docs", "npm ci --prefix=/srv/app", "npm ci --registry https://a.test"],
    ["cargo build *", "cargo build --release", "cargo build --manifest-path ../other/Cargo.toml"],
    ["cp *", "cp a docs/b", "cp a .git/hooks/pre-commit", "cp a .envrc"],
    ["npx prettier --write *", "npx prettier --write .", "npx prettier --write .claude/settings.json"],
    ["git *", "git reset HEAD~", "git reset --hard", "git clean -f", "git branch -D a", "git -c a=b status -v"],
    ["git *", "git config --get a", "git config a b", "git -C docs switch -f main", "timeout 5 git tag -d v1"],
    ["git push --force*", "git push --force-with-lease", "git push --force --mirror"],
    ["rm *", "rm docs/a.md", "rm -rf docs", "rm ../outside", "rm ~/notes", "rm docs/{a,../../outside}"],
    ["rm -rf build/*", "rm -rf build/a", "rm -rf build/../../outside", "rm -rf build/a /etc/x"],
    ["cp * /tmp/out/*", "cp a /tmp/out/a", "cp a /tmp/out/../../etc/a"],
    ["find *", "find . -newer a", "find . -delete", "find . -exec sh x ;"],
    ["sed *", "sed -e /a/d -e p a", "sed -i /a/d a", "sed -Ei.bak s/a/b/ a"],
    ["npx eslint *", "npx eslint docs", "npx eslint --fix docs", "npx eslint -o ../outside docs"],
    ["npx vitest *", "npx vitest run delete-user -t 'drop it'", "npx vitest -u"],
    ["pytest *", "pytest -k delete", "pytest --basetemp=docs"],
    ["npm *", "npm run build", "npm publish", "npm run db:drop", "npm audit fix", "npm run db -- --force"],
    [
      "python3 manage.py *",
      "python3 manage.py test",
      "python3 manage.py flush",
      "python3 manage.py migrate production",
    ],
    ["docker *", "docker ps -a", "docker system prune", "docker compose down -v", "docker rm a"],
    ["kubectl *", "kubectl get pods", "kubectl delete pod a", "kubectl get secrets -o yaml", "kubectl drain a"],
    ["kubectl get *", "kubectl get pods", "kubectl get Secret", "kubectl get --raw /api/v1/secrets"],
    ["gh *", "gh pr create --title delete", "gh repo delete a", "gh api -X DELETE a", "gh pr merge 1", "gh auth token"],
    ["aws *", "aws s3 ls", "aws s3 rm s3://a", "aws ec2 terminate-instances"],
    ["terraform *", "terraform plan", "terraform destroy", "terraform apply -auto-approve"],
    ["psql *", "psql -c 'select 1'", "psql -c 'DROP TABLE a'", "psql <<'E'\ndelete from a;\nE"],
    ["curl *", "curl -fsSL https://a.test", "curl -X DELETE https://a.test", "curl -d a=1 https://a.test"],
    ["rsync *", "rsync -a docs/ data/", "rsync -a --delete docs/ data/"],
    ["sudo *", "sudo systemctl status a", "sudo systemctl stop a", "sudo rm -r docs"],
    ["ps *", "ps -ef -o user,etime", "ps eww 1", "ps auxe", "ps -E", "ps -o environ"],
  ])("in %s covers %j, and nothing worse", async (pattern, mild, ...worse) => {
    const allow = [`shell(${pattern})`];
    expect(await verdict(shell(mild), { allow })).toBe("allow");
    for (const command of worse) {
      const { kind, rules } = await judge(shell(command), { allow });
      expect([command, kind]).toEqual([command, "ask"]);
      expect([command, await verdict(shell(command), { allow: rules })]).toEqual([command, "allow"]);
    }
  });
});

describe("a standing rule for edits", () => {
  test.each([
    ["write_file(docs/**)", "docs/new/b.md", "allow"],
    ["write_file(./docs)", "docs/b.md", "allow"],
    ["write_file(docs/**)", "docs2/b.md", "ask"],
    ["write_file(docs/**)", "docs/../b.md", "ask"],
    ["write_file(docs/**)", "docs/up/b.md", "ask"],
    ["write_file(*.md)", "b.md", "allow"],
    ["write_file", "src/a.ts", "allow"],
    ["write_file", ".git/hooks/pre-commit", "ask"],
    ["write_file(**)", "sub/.GIT/config", "ask"],
    ["write_file", ".parallel-agent/config.yaml", "ask"],
    ["write_file", "ops/tool.sh", "ask"],
    ["write_file", "out", "ask"],
    ["write_file(**)", ".husky/pre-commit", "ask"],
    ["write_file", "app/.claude/settings.json", "ask"],
    ["write_file", ".vscode/tasks.json", "ask"],
    ["write_file", ".vscode/extensions.json", "allow"],
    ["write_file(/**)", "../outside", "ask"],
    ["write_file(docs/*)", "docs/new/b.md", "ask"],
    ["write_file", ".env", "ask"],
    ["write_file(**)", "plain", "ask"],
    ["write_file(.env)", ".env", "allow"],
  ])("%s on %s: %s", async (rule, path, expected) => {
    expect(await verdict(write(path, ""), { allow: [rule] })).toBe(expected);
  });
});

test("a wide pattern for reading does not reach secrets, and one that names them does", async () => {
  expect(await verdict(read(".env"), { allow: ["read_file(**)"] })).toBe("ask");
  expect(await verdict(shell("cat .env"), { allow: ["shell(cat *)"] })).toBe("ask");
  expect(await verdict(read(".env"), { allow: ["read_file(.env)"] })).toBe("allow");
});

describe("a wide pattern for commands", () => {
  const allow = ["cat", "tail", "jq", "node", "git", "sh"].map((program) => `shell(${program} *)`);
  test.each([
    "cat .env | jq -R .",
    "cat plain && node -v",
    "tail .env -n 1",
    "cat .env*",
    "node --env-file=.env app.js",
    "git add .env",
    "sh -c 'cat .env'",
  ])("does not reach the secret in %s", async (command) => {
    expect(await judge(shell(command), { allow })).toMatchObject({ concern: expect.stringContaining("secret: .env") });
  });

  test.each([
    "jq .key a.json",
    "git commit -m 'Ignore .env'",
    "git checkout -b fix/credentials",
    "git grep process.env",
    "node tests/secrets/",
  ])("allows %s", async (command) => {
    expect(await verdict(shell(command), { allow })).toBe("allow");
  });

  test("covers the rest of a line whose secret has a rule", async () => {
    expect(await verdict(shell("cat .env | jq -R ."), { allow: ["shell(cat .env)", "shell(jq *)"] })).toBe("allow");
  });
});

test.each([
  read("out"),
  write(".env", ""),
  write(".env.prod", ""),
  shell('grep -rn ") catch(" src'),
  shell("git add .env* && npm test"),
  read(".env"),
  edit(".env", "a", "b"),
  write("a [1].txt", ""),
  shell("npm test -- x && rm '*.o'"),
  shell("cat .env"),
])("the rules offered for $name $input allow that very call", async (call) => {
  const { rules } = await judge(call);
  // Each judgement has a new scratch folder.
  const allow = rules.map((rule) => rule.replace(/\(\/.*\/\*\*\)/, "(../**)"));
  expect(await verdict(call, { allow })).toBe("allow");
});

describe("deny wins, over --yes too", () => {
  test.each([
    "rm x",
    "ls && rm x",
    "echo $(rm x)",
    "/bin/rm x",
    "'rm' x",
    "sudo -u a rm x",
    "bash -c 'rm x'",
    "A=1 rm x",
    "for f in a; do rm $f; done",
    "find . -exec rm {} +",
  ])("shell(rm *) denies %s", async (command) => {
    expect(await verdict(shell(command), { yes: true, deny: ["shell(rm *)"] })).toBe("deny");
  });

  test("a path that is denied to read_file is denied to cat too, and nothing else is", async () => {
    const permissions = { yes: true, deny: ["read_file(*.md)"] };
    const verdicts = [read("docs/A.MD"), shell("cat docs/a.md"), read("docs/a.txt"), shell("ls")].map((call) =>
      verdict(call, permissions),
    );
    expect(await Promise.all(verdicts)).toEqual(["deny", "deny", "allow", "allow"]);
  });

  test.each([
    ["read_file(app/(auth)/**)", read("app/(auth)/a.ts")],
    ["read_file(app/Data (old))", read("app/Data (old)/a.csv")],
    ["read_file(*(old).csv)", read("app/a(old).csv")],
    ["read_file(app/[id]/**)", read("app/[id]/a.ts")],
    ["shell(git commit*)", shell("git -C . commit")],
    ["read_file(data/*)", read("data/customers/c.csv")],
    ["read_file(**/customers)", read("data/customers/c.csv")],
    ["read_file(data/{customers,orders})", read("data/customers/c.csv")],
    ["edit_file(data)", write("data/c.csv", "")],
    ["write_file(data)", edit("data/c.csv", "a", "b")],
    ["read_file(data)", edit("data/c.csv", "a", "b")],
    ["shell(black *)", shell("uv run --frozen black .")],
    ["write_file(raw/)", write("data/raw/2024/r.csv", "")],
    ['read_file("data/**")', read("data/c.csv")],
    ["*_file(data/**)", shell("cat data/c.csv")],
    ["read_file(.env)", shell("cat .env && node -v")],
    ["read_file(.env)", shell("cd app; base64 < .env")],
    ["read_file(data)", shell("python sum.py data/c.csv")],
    ["read_file(.env)", shell("cd app && cat .env")],
    ["read_file(id_rsa)", shell("base64 id_rsa")],
    ["read_file(build)", shell("nl 'build/a b'")],
    ["read_file(data)", shell("tar cf - data")],
    ["shell(./ops/tool.sh *)", shell("cd docs && ../ops/tool.sh now")],
    ["read_file(data)", shell("cd data && wc *.csv")],
    ["read_file(.env)", shell("git show HEAD:.env")],
    ["shell(rm *)", shell("bash <<'E'\nrm x\nE")],
    ["shell(rm:*)", shell("rm x")],
    ['shell("rm *")', shell("rm x")],
  ])("%s is not slipped past", async (rule, call) => {
    expect(await verdict(call, { yes: true, deny: [rule] })).toBe("deny");
  });

  test("a word that is no path is not taken for a denied one", async () => {
    expect(await verdict(shell("npm run build"), { yes: true, deny: ["read_file(build)"] })).toBe("allow");
    expect(await verdict(shell("node a.js"), { yes: true, deny: ["read_file"] })).toBe("allow");
  });

  test.each([
    "find . -not -path './data/*' | xargs wc -l",
    "tar czf o.tgz --exclude=.env src",
    "rsync -a --exclude data/ src/ dst/",
    "git check-ignore .env",
    "test -f .env && echo yes",
  ])("%s reads no denied path", async (command) => {
    expect(await verdict(shell(command), { yes: true, deny: ["read_file(data/)", "read_file(.env*)"] })).toBe("allow");
  });

  test("two rules written as one are refused, since they would deny nothing", async () => {
    await expect(verdict(shell("rm x"), { deny: ["shell(rm *), shell(mv *)"] })).rejects.toThrow("several rules");
  });

  test("read-only refuses every action, whatever allows it", async () => {
    const permissions = { yes: true, readOnly: true, allow: ["shell"] };
    const verdicts = [write("a", ""), shell("npm test", { access: "read" }), shell("ls")].map((call) =>
      verdict(call, permissions),
    );
    expect(await Promise.all(verdicts)).toEqual(["deny", "deny", "allow"]);
  });
});

test("the rule that is offered for a file named file:… covers that file and no other", async () => {
  const { rules } = await judge(read("file:/id_rsa"));
  expect(await verdict(read("file:/id_rsa"), { allow: rules })).toBe("allow");
  expect(await verdict(read("/id_rsa"), { allow: rules })).toBe("ask");
});
