import { join } from "node:path";
import { expect, test } from "vitest";
import { shellSetup, shellTool } from "../../tools/built-in/shell/shell.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { scratch } from "../support/sandbox.ts";
import { withSandbox } from "../support/walls.ts";

const CLASSES = {
  harmless: ["ls src", "cd src && wc -l *.ts", "git status --short"],
  check: [
    "npm test 2>&1 | tail -20",
    "npx vitest run docker",
    "timeout 60 go test ./ssh -run kill",
    "cargo fmt --check && cargo clippy",
    "grep -rn '/api/users' src --include='*.ts' --exclude=.env",
    "grep -rn process.env src | cut -d / -f 1",
    "find . -name kill | xargs grep -l curl",
    "git diff && git log -p -3 && git branch -a --contains HEAD && git stash list",
    "git show HEAD:src/a.ts",
    "for f in src/*.ts; do awk 1 $f; done",
    "python3 - <<'E'\nprint(1 > 0)\nE",
    "npm test > /tmp/pa-out.txt 2>&1; tail /tmp/pa-out.txt",
    'd=$(mktemp -d); tsc --outDir "$d" > "$d/log"; rm -rf "$d"',
    "node server.js & sleep 1; curl -s localhost:3000/health; kill %1",
    "docker --version; echo $PATH $UNSET_VARIABLE; awk 1 /proc/cpuinfo < /dev/null",
    "cat ../README.md",
    "git grep -n .env && git log --grep=/tmp -p && tree -I .env",
    "T=$(mktemp -d); cd $T; echo 1 > f",
    "mkdir -p /tmp/pa-w && cd /tmp/pa-w && echo 1 > f",
    "go mod tidy -diff; git commit --dry-run; isort -c .",
    "grep -r TODO * .e*v",
    "npm test 2>&1 | tee /tmp/pa-test.log | tail",
    "npm install --help; git rebase --help; tmux -V; gh help pr",
    "helm lint chart; kubectl kustomize k8s; docker compose config",
    "ls /usr/bin | head",
    "gh pr create --help; git add -n .; git config user.name; uv run pytest",
    "grep -rn -A 2 -e /tmp -e /home src",
    'cd "$(mktemp -d)" && git init -q && echo a > f && sed -i s/a/b/ f && git add f && git commit -m x',
    "git clean -nd; git apply --check a.patch; patch --dry-run -p1 < a.patch",
  ],
  "workspace-write": [
    "npm test > out.txt",
    "npm test | tee log",
    "cd src && sed -i s/a/b/ a.ts",
    "find . -name '*.o' | xargs rm -f x",
    "npx prettier --write . && gofmt -s -w . && cargo fmt",
    "npx eslint --fix src || true",
    "mkdir -p lib && mv src/a.ts lib/ && chmod +x lib/a.ts && ln -s lib/a.ts b.ts && rm -r src",
    "cat > notes.md <<'E'\ntext\nE",
    'for f in src/*.ts; do mv "$f" "$f.bak"; done',
    "for f in a b; do echo $f; done > list.txt",
    "bash -c 'echo a > b'",
    "bash -c '{ echo a; } > b'",
    "rm src/*.ts",
    "git checkout -- src",
    "uv run black . && python3 -m isort . && pnpm exec prettier -w .",
    "git restore src/a.ts; git clean -fd; git apply a.patch",
    "cp src/a.ts /tmp/pa-keep && sed -i s/a/b/ src/a.ts; diff /tmp/pa-keep src/a.ts",
    'cd "$(mktemp -d)" && echo 1 > f && cd "$PWD" && touch g',
  ],
  "remote-read": [
    "ps aux | grep node",
    "curl -s https://example.com",
    "gh pr view 12",
    "gh run list",
    "docker ps",
    "git ls-remote",
    "npm view left-pad",
    "env | sort",
  ],
  write: [
    "npm test > /tmp/pa-for-later.txt",
    "rm ../README.md",
    "cd .. && npx prettier --write .",
    "echo a >> ~/.pa-profile",
    "echo KEY=1 >> .env",
    "echo a > .husky/pre-commit",
    "mkdir -p .claude/skills",
    "sed -i s/a/b/ lefthook.yml",
    "curl -s https://example.com > page.html",
    "gofmt -w . && git add -A",
    "python3 -m pip install a",
    "git config user.name a",
    "git mv src/a.ts b.ts",
    "git restore --staged src",
    "git checkout main -- src",
    "git diff > /tmp/pa-saved.txt 2>&1",
    "pnpm --filter web add zod",
    "yarn workspace web add zod",
    "helm install a chart",
    'cd "$(mktemp -d)" && git clone https://example.com/a',
    "bash -c 'git commit -m x'",
    "git push",
    "git stash && npm test",
    "npm install",
    "kill 1234",
    "curl -X POST https://example.com",
    "docker rm ls",
    "awk 1 .env",
    "node --env-file=.env a.js",
    "grep -r x ~",
    "awk 1 .env*",
    "awk 1 ../../out*",
    "awk 1 $HOME",
    "awk 1 ../../outside",
    "find / -name x -exec wc {} +",
    "echo $XDG_STATE_HOME",
  ],
};

withSandbox("the class of a command", () => {
  const open = () => {
    const top = scratch({
      "repo/app/src/a.ts": "",
      "repo/app/.env": "",
      "repo/app/lefthook.yml": "",
      "repo/README.md": "",
      outside: "",
    });
    sh(join(top, "repo"), COMMIT_ALL);
    const setup = shellSetup({ workspace: join(top, "repo/app"), mode: "auto" }, () => {});
    const classOf = async (input, earlier?) => {
      const plan = await shellTool(setup, { each: true }).prepare(input, earlier);
      const { footprint } = plan.kind === "runnable" ? plan : await plan.children[0].prepare();
      return footprint.role ?? footprint.access ?? "harmless";
    };
    return { classOf, close: setup.close };
  };

  test.each(Object.entries(CLASSES))("of those sent as read, these are %s", async (expected, commands) => {
    const { classOf, close } = open();
    const found = await Promise.all(
      commands.map(async (command) => [command, await classOf({ command, access: "read" })]),
    );
    await close();
    expect(found).toEqual(commands.map((command) => [command, expected]));
  });

  test("the parser moves a command only down the table, and the runs of an each move together", async () => {
    const { classOf, close } = open();
    const found = [
      await classOf({ command: "npm test", access: "write" }),
      await classOf({ command: "npm test", access: "remote-read" }),
      await classOf({ command: "curl -s x > out", access: "remote-read" }),
      await classOf({ command: "ls", access: "write" }),
      await classOf({ command: "node generate.js", access: "workspace-write" }),
      await classOf({ command: "rm a", access: "write" }),
      await classOf({ command: "gh pr view 1", access: "workspace-write" }),
      await classOf({ command: "rm a", access: "workspace-write", background: true }),
      await classOf({ command: 'rm "$1"', access: "workspace-write", each: ["a", "../b"] }),
      await classOf({ command: 'awk 1 "$1"', access: "read", each: ["src/a.ts", ".env"] }),
      await classOf({ command: "awk 1 /tmp/pa-soon", access: "read" }, [{ input: { command: "make > /tmp/pa-soon" } }]),
    ];
    await close();
    expect(found).toEqual(["write", "remote-read", "write", "harmless", "workspace-write", ...Array(6).fill("write")]);
  });
});
