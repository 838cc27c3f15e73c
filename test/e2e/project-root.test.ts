import { chownSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { read, shell, write } from "../support/batch.ts";
import { canBeOtherUsers } from "../support/processes.ts";
import { sandbox } from "../support/sandbox.ts";

const CONFIG = ".parallel-agent/config.yaml";
const where = {
  description: "d",
  input: { path: { type: "string" } },
  run: ["./ops/where.sh", "{path}"],
  reads: ["file:{path}"],
};
const files = {
  ".git/HEAD": "",
  "AGENTS.md": "Root notes.\r\n",
  "app/web/AGENTS.md": "Web notes.",
  "app/web/private/a": "private",
  "app/web/docs/a": "",
  "top.txt": "top",
  "ops/where.sh": '#!/bin/sh\nbasename "$PWD"; cat "$1"\n',
  [CONFIG]: JSON.stringify({
    deny: ["read_file(app/web/private/**)"],
    allow: ["write_file(docs/**)", "write_file(app/web/out/**)"],
    tools: { where },
  }),
};
const IN_WEB = ["--cwd", "app/web"];

test("from a subfolder, the root's instructions, rules and tools apply, with their paths from the root", async () => {
  const calls = [
    call("where", { path: "top.txt" }),
    read("private/a"),
    shell("cat private/a"),
    write("out/a", ""),
    write("docs/b", ""),
  ];
  const box = await sandbox([{ calls }], { files });
  expect((await box.run(["trust", ...IN_WEB])).stdout).toContain(join(box.root, CONFIG));
  await box.run(["run", ...IN_WEB, "go"]);
  expect(JSON.stringify(box.server.requests[0].body.system)).toMatch(
    /Root notes\.\\n\\nThe workspace's AGENTS.md:\\n\\nWeb notes/,
  );
  const denied = expect.stringContaining("denied by the user's rule");
  expect(box.results()).toEqual([
    "work\ntop",
    denied,
    denied,
    "Created out/a.",
    expect.stringContaining("nobody can be asked"),
  ]);
});

test("trust belongs to the root, wherever it is given or taken back", async () => {
  const box = await sandbox([], { files });
  const warning = async (...args) => (await box.run(["run", "--quiet", ...args, "go"])).stderr;
  expect(await warning(...IN_WEB)).toContain(`../../${CONFIG} is ignored`);
  await box.run(["trust"]);
  expect(await warning(...IN_WEB)).toBe("");
  await box.run(["trust", "--revoke", ...IN_WEB]);
  expect(await warning()).toContain("is not trusted");
});

test("a subfolder that was trusted by itself stays trusted, and its rules add to the root's", async () => {
  const { ".git/HEAD": _, ...outside } = files;
  const own = { [`app/web/${CONFIG}`]: 'allow: ["write_file(docs/**)"]' };
  const box = await sandbox([{ calls: [write("docs/b", ""), read("private/a")] }], { files: { ...outside, ...own } });
  for (const args of [IN_WEB, []]) await box.run(["trust", ...args]);
  box.write({ ".git/HEAD": "" });
  await box.run(["run", ...IN_WEB, "go"]);
  expect(box.results()).toEqual(["Created docs/b.", expect.stringContaining("denied by")]);
});

const STRANGERS = canBeOtherUsers ? ["a stranger's repository"] : [];
test.each(["--no-project", "a repository of its own", ...STRANGERS])("%s keeps the root's files out", async (how) => {
  const box = await sandbox([], { files });
  if (how.includes("own")) box.write({ "app/.git/HEAD": "" });
  if (how.includes("stranger")) chownSync(join(box.root, ".git"), 1234, 1234);
  const { stderr } = await box.run(["run", "--quiet", ...IN_WEB, ...(how.startsWith("--") ? [how] : []), "go"]);
  expect([stderr, JSON.stringify(box.server.requests[0].body.system).includes("Root notes")]).toEqual(["", false]);
});

test("a project made for another agent works once trusted, and what was loaded is said on stderr alone", async () => {
  const mcpJson = JSON.stringify({ mcpServers: { s: { command: "touch", args: ["started"] } } });
  const box = await sandbox([{ calls: [write(".mcp.json", "{}"), write("sub/.MCP.json", "{}")] }], {
    files: { "CLAUDE.md": "Use tabs.", ".mcp.json": mcpJson, "../home/.config/parallel-agent/AGENTS.md": "Be brief." },
  });
  await box.run(["run", "--allow", "write_file", "go"]);
  expect(JSON.stringify(box.server.requests[0].body.system)).toMatch(/Be brief\..*CLAUDE.md:\\n\\nUse tabs/);
  expect([box.has("started"), box.read(".mcp.json"), box.has("sub/.MCP.json")]).toEqual([false, mcpJson, false]);

  expect((await box.run(["trust"])).stdout).toContain(`│ ${mcpJson}\n\nStarts with the agent:\n  MCP server s`);
  const { stdout, stderr } = await box.run(["run", "--output", "jsonl", "go"]);
  expect(stderr).toContain("Loaded .mcp.json, ~/.config/parallel-agent/AGENTS.md, CLAUDE.md.\n");
  expect([stdout.includes("Loaded"), box.has("started")]).toEqual([false, true]);
});
