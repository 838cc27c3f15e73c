// biome-ignore-all lint/suspicious/noTemplateCurlyInString: command files write placeholders this way.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { expandCommand } from "../../src/agent/skill-command.ts";
import { findSkills, skillList } from "../../src/agent/skills.ts";
import { scratch } from "../support/sandbox.ts";

/** The project is `work`, inside a folder that is also HOME. */
async function find(files, { links = {}, cwd = "work", ...search } = {}) {
  const home = scratch({ "work/.git/HEAD": "", ...files });
  for (const [path, target] of Object.entries(links)) symlinkSync(join(home, target), join(home, path));
  vi.stubEnv("HOME", home);
  vi.stubEnv("CLAUDE_CONFIG_DIR", "");
  onTestFinished(() => vi.unstubAllEnvs());
  const [root, warnings] = [join(home, cwd), []];
  const warn = (text) => warnings.push(text);
  const skills = await findSkills({ root, user: true, project: true, isDenied: () => false, warn, ...search });
  return { home, skills, warnings, names: skills.map(({ name }) => name), list: () => skillList(skills, root, warn) };
}

const skill = (description, body = "Body") => `---\ndescription: ${description}\n---\n${body}`;
const PDF = "work/.claude/skills/pdf/SKILL.md";

test("skills and commands are found in the home folder, and from the workspace up to the project's root", async () => {
  const files = {
    ".agents/skills/a/SKILL.md": skill("a"),
    ".claude/skills/b/SKILL.md": "---\nname: renamed\ndescription: b\n---\nBody",
    ".claude/commands/c.md": "c",
    "work/sub/.agents/skills/d/skill.md": skill("d"),
    "work/.claude/skills/no-skill/README.md": "",
    "work/.claude/commands/git/sync.md": "e",
    [`work/.claude/commands/${"검토".normalize("NFD")}.md`]: "f",
  };
  const { names, warnings, skills } = await find(files, { cwd: "work/sub" });
  expect([names, warnings]).toEqual([["a", "renamed", "c", "d", "git:sync", "검토"], []]);
  expect(expandCommand("/B", skills, {}).name).toBe("renamed");
  expect((await find(files, { project: false })).names).toEqual(["a", "renamed", "c"]);
  expect((await find(files, { user: false })).names).toEqual(["git:sync", "검토"]);
});

test("a checkout cannot replace the user's skill, and a mere copy is dropped in silence", async () => {
  const { skills, warnings } = await find({
    ".agents/skills/pdf/SKILL.md": skill("mine"),
    ".claude/skills/pdf/SKILL.md": skill("mine"),
    [PDF]: skill("theirs", "Other"),
  });
  expect(skills.map(({ description }) => description)).toEqual(["mine"]);
  expect(warnings).toEqual([
    ".claude/skills/pdf/SKILL.md is left out: ~/.agents/skills/pdf/SKILL.md has the same name.",
  ]);
});

test.each([
  ["\ufeff---\r\nname: pdf\r\ndescription: Use when: C# #1\r\n---\r\nBody\r\n", "Use when: C# #1"],
  ['\n--- \ndescription: "Say \\"hi\\": now" # why\n---\t\nBody', 'Say "hi": now'],
  ["---\ndescription: >-\n  One: two\n\tthree\nmetadata:\n  description: no\n---\nBody", "One: two three"],
  ["---\ndescription:\n  One\n  two: three\nwhen_to_use: Always\n---\nBody", "One two: three Always"],
  ["---\ndescription: [Beta] Reads 'PDF'\nallowed-tools:\n- Read\n---\nBody", "[Beta] Reads 'PDF'"],
  ['---\n# note\ndescription: "Done" means tested\nargument-hint: [a] [b]\n---\nBody', '"Done" means tested'],
  ["---\n  name: pdf\n  Description:PDF를 읽는다\n---\nBody", "PDF를 읽는다"],
])("%j loads as it was meant", async (text, description) => {
  const { skills, warnings } = await find({ [PDF]: text });
  expect([skills, warnings]).toMatchObject([[{ name: "pdf", description, body: "Body" }], []]);
});

test.each([
  ["---\ndescription: a\nBody", ":1 is left out: the front matter that begins here has no closing"],
  ["---\nname: pdf\ndescription: [a\n---\nBody", ":3 is left out: description is not valid YAML"],
  ["---\ndescription: a\ndisable-model-invocation true\n---\nBody", ":3 is left out: expected key: value"],
  ["---\ndescription: a\ndisable-model-invocation: ture\n---\nBody", ":3 is left out: disable-model-invocation has to"],
  ["---\ndescription: a\ndescription: b\n---\nBody", ":3 is left out: description is given twice"],
  [Buffer.from("---\ndescription: \xb0\xa1\n---\n", "latin1"), " is left out: it is not UTF-8 text on line 2"],
  ["x".repeat(500_001), " is left out: it has 500001 bytes"],
])("a malformed skill costs a warning, and the others load (%#)", async (text, warning) => {
  const { names, warnings } = await find({ [PDF]: text, "work/.claude/skills/zip/SKILL.md": skill("z") });
  expect([names, warnings]).toEqual([["zip"], [expect.stringContaining(`.claude/skills/pdf/SKILL.md${warning}`)]]);
});

test("a project's link reaches no secret, no denied file and nothing outside the project", async () => {
  const files = {
    "notes.md": "private",
    "work/.env": "KEY=1",
    "work/denied.md": "x",
    "work/.claude/commands/ok.md": "ok",
  };
  const targets = { a: "notes.md", b: "work/.env", c: "work/denied.md" };
  const links = Object.fromEntries(
    Object.entries(targets).map(([name, to]) => [`work/.claude/commands/${name}.md`, to]),
  );
  const { names, warnings } = await find(files, { links, isDenied: (real) => real.endsWith("denied.md") });
  expect([names, warnings.length]).toEqual([["ok"], 3]);
});

test("a linked skill opens its own folder to reading, but never the home folder", async () => {
  const files = { "dotfiles/pdf/SKILL.md": skill("p"), "SKILL.md": skill("h"), ".claude/skills/.keep": "" };
  const { home, skills } = await find(files, {
    links: { ".claude/skills/pdf": "dotfiles/pdf", ".claude/skills/top": "." },
  });
  expect(skills.map(({ folders }) => folders)).toEqual([[join(home, "dotfiles/pdf")], []]);
});

test("the model's list has names, paths and descriptions, of the skills that it may start", async () => {
  const { list, skills } = await find({
    [PDF]: skill("Reads PDFs"),
    "work/.claude/skills/deploy/SKILL.md": "---\ndescription: d\ndisable-model-invocation: 'Yes' # mine\n---\nBody",
    "work/.claude/skills/lore/SKILL.md": "---\ndescription: Old\nuser-invocable: false\n---\nBody",
    "work/.claude/commands/review.md": "Review",
  });
  expect(list()[0].text).toBe(
    "- lore (.claude/skills/lore/SKILL.md): Old\n- pdf (.claude/skills/pdf/SKILL.md): Reads PDFs",
  );
  expect(["/deploy", "/lore", " /pdf", "a /pdf"].map((it) => expandCommand(it, skills, {})?.name)).toEqual([
    "deploy",
    ...Array(3),
  ]);
});

test.each([
  [50, 50, 0],
  [300, 140, 1],
])("the list of %i long skills stays within its bound", async (count, atLeast, warned) => {
  const paths = Array.from({ length: count }, (_, n) => `work/.claude/skills/s${n}/SKILL.md`);
  const { list, warnings } = await find(Object.fromEntries(paths.map((path) => [path, skill("long ".repeat(400))])));
  const [{ text }] = list();
  expect(text.length).toBeLessThanOrEqual(20_000);
  expect(text.split("\n").length).toBeGreaterThanOrEqual(atLeast);
  expect(warnings).toHaveLength(warned);
});

async function expand(text, typed) {
  const { skills } = await find({ "work/.claude/commands/go.md": text });
  return expandCommand(`/go ${typed}`, skills, { CLAUDE_PROJECT_DIR: "/my project" });
}

test.each([
  ["Fix $ARGUMENTS.", "it's $1 & $&", "Fix it's $1 & $&."],
  ["$1, $2, $3", 'a "b c"', "a, b c, $3"],
  ["$0, $1", "a b", "a, b"],
  ["$ARGUMENTS[1], $1", "a b", "b, b"],
  ["---\narguments: [issue, to]\n---\n$issue $issues $to.", "7", "7 $issues ."],
  ["$1을 $0.50 \\$1 $1.50", "가", "가을 $0.50 $1 $1.50"],
  ["In ${CLAUDE_PROJECT_DIR}", "a  b", "In /my project\n\nARGUMENTS: a  b"],
  ["Say $ARGUMENTS", "!`rm -rf x`", "Say !`rm -rf x`"],
  ["KEY=!`date`", "", "KEY=!`date`"],
])("%j with %j is %j, and runs nothing", async (text, typed, expected) => {
  expect(await expand(text, typed)).toMatchObject({ text: expected, commands: [] });
});

test.each([
  ["!`gh pr view $ARGUMENTS`", "12 --comments", "gh pr view 12 --comments"],
  ["!`cat $ARGUMENTS`", "a;rm b", "cat 'a;rm' b"],
  ['!`echo "is $1"`', "$(id)", `echo "is "'$(id)'""`],
  ["!`echo '$ARGUMENTS' \"'\"`", "it's so", "echo '''it'\\''s so''' \"'\""],
  ["```!\ncd ${CLAUDE_PROJECT_DIR}\nls $1\n```", "*", "cd '/my project'\nls '*'"],
])("in %j, the argument %j stays text", async (text, typed, command) => {
  expect((await expand(text, typed)).commands).toEqual([command]);
});

test("an argument is refused where no quoting is sure to hold", async () => {
  await expect(expand('!`echo "$(cat $1)"`', "a;b")).rejects.toThrow("cannot be put safely");
});
