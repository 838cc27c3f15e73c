import { rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseProject, readProject } from "../../src/config/layer.ts";
import { loadConfig } from "../../src/config/load.ts";
import { grantTrust } from "../../src/config/trust.ts";
import { digestOf } from "../../src/workspace/digest.ts";
import { PROJECT_CONFIG } from "../../src/workspace/folders.ts";
import { scratch, writeAll } from "../support/sandbox.ts";

function setUp({ user, project, files = {}, beside = {} }) {
  const home = scratch(user ? { "parallel-agent/config.yaml": JSON.stringify(user) } : {});
  writeAll(join(home, "parallel-agent"), beside);
  const root = scratch({ ...files, ...(project && { [PROJECT_CONFIG]: JSON.stringify(project) }) });
  vi.stubEnv("XDG_CONFIG_HOME", home);
  vi.stubEnv("XDG_STATE_HOME", join(home, "state"));
  onTestFinished(() => vi.unstubAllEnvs());
  const warnings = [];
  return {
    root,
    folder: join(home, "parallel-agent"),
    warnings,
    load: (project = true) => loadConfig({ root, project, warn: (text) => warnings.push(text) }),
    trust() {
      const texts = readProject(root);
      return grantTrust(root, texts, parseProject(texts, root, ""));
    },
  };
}
const running = (...run) => ({ model: "project", tools: { t: { description: "d", run } } });

test("a trusted project is laid over the user's config, and their rules add up", async () => {
  const { load, trust, warnings } = setUp({
    user: { model: "a", theme: "dark", allow: ["x"], deny: ["y"], web: { blocked_domains: ["a.test"] } },
    project: { model: "b", allow: ["z"], deny: [], web: { blocked_domains: ["b.test"] } },
  });
  expect(await load()).toMatchObject({ model: "a", allow: ["x"] });
  expect(warnings).toEqual([expect.stringContaining("this project is not trusted")]);
  await trust();
  const web = { blocked_domains: ["a.test", "b.test"] };
  expect(await load()).toMatchObject({
    model: "b",
    theme: "dark",
    allow: ["x"],
    deny: ["y"],
    projectRules: [{ allow: ["z"], deny: [] }],
    web,
  });
  expect((await load(false)).model).toBe("a");
  expect(warnings).toHaveLength(1);
});

const SHOP = { ".mcp.json": JSON.stringify({ mcpServers: { shop: { command: "shop", env: { A: "1" } } } }) };

test("entries without a command adjust the server that another file defines", async () => {
  const { load, trust, warnings } = setUp({
    user: { mcp: { shop: { tools: { refund: { approval: "ask" } } }, elsewhere: { timeout_s: 1 } } },
    project: { mcp: { shop: { tools: { refund: { rate: "1/s" } }, env: { B: "2" } }, shpo: { timeout_s: 1 } } },
    files: SHOP,
  });
  await trust();
  const shop = { command: "shop", env: { A: "1", B: "2" }, tools: { refund: { approval: "ask", rate: "1/s" } } };
  expect((await load()).mcp).toEqual({ shop: expect.objectContaining(shop) });
  expect(warnings).toEqual([expect.stringMatching(/^mcp.shpo has no effect.* Did you mean shop\?$/)]);
});

test("a project gets no variables that the user meant for another server, and turns on no disabled one", async () => {
  const borrowing = setUp({ user: { mcp: { shop: { env: { TOKEN: "t" } } } }, files: SHOP });
  await borrowing.trust();
  await expect(borrowing.load()).rejects.toThrow("this server comes from the project");
  const { load, trust } = setUp({
    user: { mcp: { shop: { command: "./shop", disabled: true } } },
    project: { mcp: { shop: { disabled: false } } },
  });
  await trust();
  expect((await load()).mcp.shop.disabled).toBe(true);
});

test("a project cannot allow a domain that the user blocks", async () => {
  const { load, trust } = setUp({
    user: { web: { blocked_domains: ["https://A.test/"] } },
    project: { web: { allowed_domains: ["docs.a.test"] } },
  });
  await trust();
  await expect(load()).rejects.toThrow("one config allows docs.a.test");
});

test("when trust lapses, the project allows nothing and still denies what it did", async () => {
  const { root, load, trust } = setUp({
    project: { ...running("./a.sh"), allow: ["shell"], deny: ["shell(git push*)", "t"] },
  });
  await trust();
  writeAll(root, { "a.sh": "" });
  const { projectRules, tools } = await load();
  expect([projectRules, tools]).toEqual([[{ folder: root, deny: ["shell(git push*)", "t"], hasLapsed: true }], {}]);
});

test("a broken config that is not trusted is only a warning", async () => {
  const { load, warnings } = setUp({ files: { [PROJECT_CONFIG]: "{{{" } });
  expect(await load()).toEqual({});
  expect(warnings).toHaveLength(1);
});

test.each([
  ["the config", running("true"), {}, PROJECT_CONFIG],
  ["a script", running("./ops/a"), { "ops/a": "" }, "ops/a"],
  ["a script that did not exist", running("./ops/a"), {}, "ops/a"],
  ["an interpreter's script", running("bash", "-e", "deploy"), { deploy: "" }, "deploy"],
  ["a script inside a shell line", running("sh", "-c", "cd . && ./a.sh one two"), { "a.sh": "" }, "a.sh"],
  ["a sourced file", running("./o/a.sh"), { "o/a.sh": 'source "$(dirname "$0")/lib"\n', "o/lib": "" }, "o/lib"],
  ["a Python import", running("python3", "-m", "a"), { "a.py": "from p import b\n", "p/b.py": "" }, "p/b.py"],
  ["a server's script", { model: "project", mcp: { s: { command: "node", args: ["s.js"] } } }, { "s.js": "" }, "s.js"],
  [
    "an import of an import",
    { model: "project", modules: ["./m.ts"] },
    { "m.ts": 'import "./lib/a.js"', "lib/a.ts": 'require("../b")', "b.js": "" },
    "b.js",
  ],
  [
    "a file put in front of an import",
    { model: "project", modules: ["m.ts"] },
    { "m.ts": 'import "./b"', "b.ts": "" },
    "b.js",
  ],
])("a change to %s ends the trust", async (_, project, files, changed) => {
  const { root, load, trust, warnings } = setUp({ project, files });
  await trust();
  expect((await load()).model).toBe("project");
  writeAll(root, { [changed]: "model: other" });
  expect(await load()).toEqual({});
  expect(warnings).toEqual([expect.stringContaining(`${changed === PROJECT_CONFIG ? "it" : changed} has changed`)]);
});

test("a symlink that is pointed elsewhere ends the trust, and a change to a tool's data does not", async () => {
  const { root, load, trust } = setUp({
    project: running("./a.sh", "./log.txt"),
    files: { "one/a.sh": "", "two/a.sh": "", "log.txt": "" },
  });
  symlinkSync("one/a.sh", join(root, "a.sh"));
  await trust();
  writeAll(root, { "log.txt": "more" });
  expect((await load()).model).toBe("project");
  rmSync(join(root, "a.sh"));
  symlinkSync("two/a.sh", join(root, "a.sh"));
  expect(await load()).toEqual({});
});

test("the user's config runs no script of the workspace unasked", async () => {
  const { load, folder } = setUp({
    user: {
      tools: {
        mine: { description: "d", run: ["./a.sh"], reads: [] },
        theirs: { description: "d", run: ["./b.sh"], reads: [] },
      },
      modules: ["./m.ts"],
      mcp: { s: { command: "node", args: ["s.js", "."] } },
    },
    beside: { "a.sh": "" },
    files: { "a.sh": "", "b.sh": "", "m.ts": "", "s.js": "" },
  });
  const { tools, modules, mcp } = await load();
  expect([tools.mine.run, tools.mine.approval]).toEqual([[join(folder, "a.sh")], undefined]);
  expect(tools.theirs).toMatchObject({ run: ["./b.sh"], approval: "ask" });
  expect(modules[0].path).toBe(join(folder, "m.ts"));
  expect(mcp.s.args).toEqual([join(folder, "s.js"), "."]);
});

const servers = { s: { command: "node", args: ["s.js"] } };
const withMcpJson = (json = { mcpServers: servers }) => ({ ".mcp.json": JSON.stringify(json), "s.js": "" });

test.each([
  ["under mcpServers", { mcpServers: servers, allow: ["shell"], base_url: "http://a.test" }],
  ["under servers", { servers, inputs: [] }],
  ["at its top", servers],
])("a .mcp.json with servers %s is read once it is trusted, and sets nothing else", async (_, json) => {
  const { load, trust, warnings } = setUp({ files: withMcpJson(json) });
  expect([await load(), warnings]).toEqual([{}, [expect.stringMatching(/^.mcp.json is ignored: this project is not/)]]);
  await trust();
  const { mcp, projectFiles, projectRules, base_url } = await load();
  expect([mcp.s.owner, projectFiles, projectRules[0].allow, base_url]).toEqual([
    "project",
    [".mcp.json"],
    undefined,
    undefined,
  ]);
  expect(await load(false)).toEqual({});
});

test.each([".mcp.json", "s.js", PROJECT_CONFIG])("a change to %s ends the trust in both files", async (changed) => {
  const { root, load, trust } = setUp({ project: { model: "project" }, files: withMcpJson() });
  await trust();
  expect(await load()).toMatchObject({ model: "project", mcp: { s: {} } });
  writeAll(root, { [changed]: "{}" });
  expect(await load()).toEqual({});
});

test("the config can turn off a server of .mcp.json, and deleting the config does not turn it on", async () => {
  const { root, load, trust } = setUp({ project: { mcp: { s: { disabled: true } } }, files: withMcpJson() });
  await trust();
  expect((await load()).mcp.s.disabled).toBe(true);
  rmSync(join(root, PROJECT_CONFIG));
  expect(await load()).toEqual({});
});

test("a trust record of version 1 still covers its config, and starts nothing from .mcp.json", async () => {
  const project = { model: "project" };
  const { root, folder, load, warnings } = setUp({ project, files: withMcpJson() });
  const config = digestOf(JSON.stringify(project));
  const record = { version: 1, root, config, deny: [], blocked_domains: [], files: [] };
  writeAll(join(folder, "../state/parallel-agent/trust"), { [`${digestOf(root)}.json`]: JSON.stringify(record) });
  const { model, mcp } = await load();
  expect([model, mcp, warnings]).toEqual(["project", {}, [expect.stringContaining("you have not reviewed it")]]);
});

test.each([
  [{ mcpServers: { s: { command: "a", env: { K: "$" + "{ANTHROPIC_API_KEY}" } } } }, "is your API credential"],
  [{ mcpservers: servers }, ".mcp.json:1: mcpServers: is missing."],
])("the .mcp.json %j cannot be trusted", (json, message) => {
  expect(setUp({ files: withMcpJson(json) }).trust).toThrow(message);
});

test.each([
  [0, undefined],
  [1, "ask"],
])(
  "python -m in the user's config asks unless that Python keeps the workspace off its path (%i)",
  async (code, approval) => {
    const python = join(scratch(), "python3");
    writeFileSync(python, `#!/bin/sh\nexit ${code}`, { mode: 0o755 });
    const { load } = setUp({
      user: { tools: { t: { description: "d", run: [python, "-m", "json.tool"], reads: [] } } },
    });
    const { tools } = await load();
    expect([tools.t.approval, tools.t.env]).toEqual([approval, { PYTHONSAFEPATH: "1" }]);
  },
);
