import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createAgent } from "../../src/agent/agent.ts";
import { loadedLine } from "../../src/cli/support/output.ts";
import { PathConcerns } from "../../src/policy/path-concerns.ts";
import { identify } from "../../src/workspace/identity.ts";
import { scratch } from "../support/sandbox.ts";

/** The project is `work`, inside a folder that is also HOME. */
async function load(files, { links = {}, cwd = ".", ...options } = {}) {
  const inProject = Object.entries(files).map(([path, text]) => [join("work", path), text]);
  const home = scratch({ "work/.git/HEAD": "", ...Object.fromEntries(inProject) });
  for (const [path, target] of Object.entries(links)) symlinkSync(target, join(home, "work", path));
  vi.stubEnv("HOME", home);
  for (const name of ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR"]) vi.stubEnv(name, "");
  onTestFinished(() => vi.unstubAllEnvs());
  const warnings = [];
  const onEvent = ({ text }) => warnings.push(text);
  const agent = await createAgent({
    cwd: join(home, "work", cwd),
    apiKey: "dummy",
    project: true,
    onEvent,
    ...options,
  });
  onTestFinished(() => agent.close());
  const notes = await agent.runtime.instructions.load(
    agent.dispatcher,
    { user: false, project: true },
    new AbortController().signal,
  );
  return { agent, warnings, paths: notes.map(({ path }) => path) };
}

test("each folder gives its AGENTS.md, or else its CLAUDE.md, and only CLAUDE.md imports", async () => {
  const files = { "CLAUDE.md": "@a.md", ".claude/CLAUDE.md": "c", "a.md": "a", "sub/b.md": "b" };
  const { paths } = await load({ ...files, "sub/AGENTS.md": "@b.md", "sub/CLAUDE.md": "no" }, { cwd: "sub" });
  expect(paths).toEqual(["../CLAUDE.md", "../a.md", "../.claude/CLAUDE.md", "AGENTS.md"]);
});

test.each([
  "@a.md",
  "See @./a.md.",
  "(@a.md)",
  "- **@a.md**",
  "@a.md#usage",
  "@a.md를 읽어라",
  "```\n```\n@a.md",
  "a ` b\n\n@a.md `c`",
])("%j imports the file", async (text) =>
  expect((await load({ "CLAUDE.md": text, "a.md": "a" })).paths).toEqual(["CLAUDE.md", "a.md"]),
);

test.each([
  "me@a.md",
  "`x @a.md y`",
  "``x ` @a.md ``",
  "```sh\n\n@a.md\n```",
  "~~~\n@a.md",
  "<!-- @a.md -->",
  "@types/node @. @a.md/x",
])("%j imports nothing, and warns of nothing", async (text) => {
  expect(await load({ "CLAUDE.md": text, "a.md": "a" })).toMatchObject({ paths: ["CLAUDE.md"], warnings: [] });
});

test("imports start from the file that makes them, and a cycle reads each file once", async () => {
  const { paths } = await load({ "CLAUDE.md": "@d/a.md", "d/a.md": "@b\\ c.md", "d/b c.md": "@../CLAUDE.md @a.md" });
  expect(paths).toEqual(["CLAUDE.md", "d/a.md", "d/b c.md"]);
});

const numbered = (count, text) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`f${n}`, text(n)]));
const importing = (files) => ({ ...files, "CLAUDE.md": `@${Object.keys(files).join(" @")}` });

test.each([
  ["5 levels", { "CLAUDE.md": "@f0", ...numbered(7, (n) => `@f${n + 1}`) }, 5],
  ["200000 bytes", importing(numbered(3, () => "x".repeat(90_000))), 2],
  ["100 files", importing(numbered(101, () => "x")), 100],
])("imports stop at %s", async (limit, files, count) => {
  const { paths, warnings } = await load(files);
  expect([paths.length - 1, warnings]).toEqual([count, [expect.stringContaining(limit)]]);
});

test.each(["../outside.md", "~/outside.md", "out.md", ".env", "env.md", "id_rsa", "private/a.md"])(
  "an import of %s is left out, even when everything is approved",
  async (path) => {
    const files = { "../outside.md": "x", ".env": "x", "plain.md": "x", "private/a.md": "x", "CLAUDE.md": `@${path}` };
    const links = { "out.md": "../outside.md", "env.md": ".env", id_rsa: "plain.md" };
    const { paths, warnings } = await load(files, { links, yes: true, deny: ["read_file(private/**)"] });
    expect([paths, warnings]).toEqual([["CLAUDE.md"], [expect.stringContaining("is left out")]]);
  },
);

test("one line names what was loaded, and repeats no warning", async () => {
  const files = { "../.config/parallel-agent/AGENTS.md": "u", "CLAUDE.md": "@a.md @.env", "a.md": "a", ".env": "x" };
  const { agent, warnings } = await load(files, { config: true });
  warnings.length = 0;
  expect(await loadedLine(agent)).toBe("Loaded ~/.config/parallel-agent/AGENTS.md, CLAUDE.md, a.md.");
  expect(warnings).toHaveLength(1);
});

test("no rule covers writing to where a .mcp.json or the user's AGENTS.md leads", async () => {
  const files = { servers: "{}", mine: "m", plain: "p", "../.config/parallel-agent/.keep": "" };
  const links = { ".mcp.json": "servers", "../.config/parallel-agent/AGENTS.md": "../../work/mine" };
  const { root } = (await load(files, { links })).agent.dispatcher;
  const concerns = new PathConcerns({ root });
  const asks = (name) => concerns.ofWrite(identify(root, name)) !== undefined;
  expect(["servers", "mine", "plain"].map(asks)).toEqual([true, true, false]);
});

test("the user's CLAUDE.md stands in for their AGENTS.md, and imports from anywhere but a secret", async () => {
  const files = { "../.claude/CLAUDE.md": "@style.md @~/.env", "../.claude/style.md": "s", "../.env": "x" };
  const line = async (more) => loadedLine((await load({ ...files, ...more }, { config: true })).agent);
  expect(await line({})).toBe("Loaded ~/.claude/CLAUDE.md, ~/.claude/style.md.");
  expect(await line({ "../.config/parallel-agent/AGENTS.md": "u" })).toBe("Loaded ~/.config/parallel-agent/AGENTS.md.");
});

test("the first request takes the instructions that were read at the start, unless one of them needs an answer", async () => {
  const firstText = async (files, options) => {
    const { agent } = await load(files, options);
    await loadedLine(agent);
    writeFileSync(join(agent.dispatcher.root, "AGENTS.md"), "later");
    agent.setApprover({ ask: async (questions) => questions.map(({ call }) => ({ id: call.id, choice: "approve" })) });
    const owners = { user: false, project: true };
    return (await agent.runtime.instructions.load(agent.dispatcher, owners, new AbortController().signal))[0].text;
  };
  expect(await firstText({ "AGENTS.md": "first" })).toBe("first");
  expect(await firstText({ "../out.md": "first" }, { links: { "AGENTS.md": "../out.md" } })).toBe("later");
});
