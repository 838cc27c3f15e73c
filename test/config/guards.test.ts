import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { merge } from "../../src/config/config.ts";
import { settingsHooks } from "../../src/config/hooks.ts";
import { codeFilesOf, parseConfig } from "../../src/config/layer.ts";
import { coversHook, grantTrust, readTrust, trustedConfig } from "../../src/config/trust.ts";
import { readConfigText } from "../../src/config/yaml.ts";
import { digestOf } from "../../src/workspace/digest.ts";
import { PROJECT_CONFIG, stateFolder } from "../../src/workspace/folders.ts";
import { scratch } from "../support/sandbox.ts";

const USER_FOLDER = "/pa-none/config";
const parse = (config, owner = "user", root = scratch()) =>
  parseConfig(JSON.stringify(config), join(USER_FOLDER, "config.yaml"), owner, root);
const toolRunning = (run) => ({ tools: { t: { description: "d", run, reads: [] } } });
const guard = (hook, matcher = "Bash") => ({ hooks: { PreToolUse: [{ matcher, hooks: [hook] }] } });

describe("the user's config takes no code from a checkout", () => {
  test("a tool that a launcher runs asks", () => {
    expect(parse(toolRunning(["npx", "a"])).tools.t.approval).toBe("ask");
  });

  test.each(["npx a", "python3 -m a"])("the server %s starts in the config's folder", (command) => {
    expect(parse({ mcp: { s: { command } } }).mcp.s.cwd).toBe(USER_FOLDER);
  });

  test("a hook's Python keeps the workspace off its path, and the workspace's own Python is not even probed", () => {
    const root = scratch();
    const outside = join(scratch(), "python3");
    for (const path of [outside, join(root, "python3")]) writeFileSync(path, "#!/bin/sh", { mode: 0o755 });
    const hookOf = (python) => parse(guard({ command: `${python} -m a` }), "user", root).hooks[0];
    expect(hookOf(outside).env).toEqual({ PYTHONSAFEPATH: "1" });
    expect(hookOf("./python3").supplied.launcher).toBe("./python3");
  });
});

describe("trust", () => {
  test.each([
    ["a server's envFile", { mcp: { s: { command: "a", envFile: "env" } } }, "env"],
    ["a script in a server's cwd", { mcp: { s: { command: "node", args: ["s.js"], cwd: "sub" } } }, "sub/s.js"],
    ["a script without an extension in a shell line", toolRunning(["sh", "-c", "cd . && ./run now"]), "run"],
    ["a hook's script after a subshell's cd", guard({ command: "(cd sub); sh run" }), "run"],
  ])("covers %s", (_, config, name) => {
    const root = scratch({ env: "", "sub/s.js": "", run: "#!/bin/sh" });
    const layer = parse(config, "project", root);
    const files = [...codeFilesOf(layer), ...layer.hooks.flatMap((hook) => hook.files)];
    expect(files.map(({ path }) => path)).toContain(join(root, name));
  });

  test("covers a small program outside the project", () => {
    const program = join(scratch({ run: "" }), "run");
    expect(codeFilesOf(parse(toolRunning([program]), "project"))).toMatchObject([{ path: program }]);
  });

  test("in a hook ends with any change to when or how it runs", async () => {
    const root = scratch();
    const layerOf = (more, matcher?) => parse(guard({ command: "a", ...more }, matcher), "project", root);
    await grantTrust(root, {}, layerOf({}));
    const changes = [{ args: ["b"] }, { if: "Bash(b)" }, { async: true }, { onFailure: "block" }, { timeout: 1 }];
    const layers = [layerOf({}), layerOf({}, "Read"), ...changes.map((more) => layerOf(more))];
    expect(layers.map(({ hooks }) => coversHook(readTrust(root), hooks[0]))).toEqual([true, ...Array(6).fill(false)]);
  });

  test("has a private record, which grants nothing if its version is unknown", async () => {
    const root = scratch();
    await grantTrust(root, {}, {});
    const path = join(stateFolder(), "trust", `${digestOf(root)}.json`);
    expect(statSync(path).mode & 0o777).toBe(0o600);
    const isRead = (version) => {
      writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), version }));
      return readTrust(root) !== undefined;
    };
    expect([1, 2, 3, 4].map(isRead)).toEqual([true, true, true, false]);
  });

  test("that has lapsed keeps its domains blocked", async () => {
    const root = scratch({ [PROJECT_CONFIG]: "# changed" });
    const web = { blocked_domains: ["a.test"] };
    await grantTrust(root, { config: "" }, { web });
    expect(trustedConfig(root, [PROJECT_CONFIG], { root, warn() {} }).web).toEqual(web);
  });
});

describe("a project's config", () => {
  const user = {
    mcp: { s: { url: "https://a.test", excludeTools: ["a"] } },
    web: { blocked_domains: ["docs.a.test"] },
  };
  const merged = (project) => merge(parse(user), parse(project, "project"));

  test.each([
    [{ mcp: { s: { headers: { A: "b" } } } }, "this server comes from your own config"],
    [{ mcp: { s: { oauth: { clientId: "a" } } } }, "this server comes from your own config"],
    [{ web: { allowed_domains: ["a.test"] } }, "blocks it or part of it"],
  ])("cannot set %j against the user's", (project, message) => {
    expect(() => merged(project)).toThrow(message);
  });

  test("adds to the excluded tools, and to the rules of a folder above it", () => {
    expect(merged({ mcp: { s: { excludeTools: ["b"] } } }).mcp.s.excludeTools).toEqual(["a", "b"]);
    const [above, below] = ["/a", "/a/b"].map((folder) => ({ folder, deny: ["shell"] }));
    expect(merge({ projectRules: [above] }, { projectRules: [below] }).projectRules).toEqual([above, below]);
  });
});

test.each([
  [{ sandbox: { env: ["ANTHROPIC_API_KEY"] } }, "your API credential"],
  [toolRunning("./a.sh"), "expected a list of arguments"],
])("%j is refused", (config, message) => {
  expect(() => parse(config)).toThrow(message);
});

test("a config that is a device, or larger than 1 MB, is not read", () => {
  expect(() => readConfigText("/dev/null")).toThrow("not a regular file");
  expect(() => readConfigText(join(scratch({ big: " ".repeat(2 ** 20 + 1) }), "big"))).toThrow("larger than 1 MB");
});

test("a hook's timeout stays within what a timer can hold, and disableAllHooks turns a project's hooks off", () => {
  expect(parse(guard({ command: "a", timeout: 3_000_000 })).hooks[0].timeout).toBe(86_400);
  const settings = JSON.stringify({ ...guard({ command: "a" }), disableAllHooks: true });
  expect(settingsHooks(scratch({ ".claude/settings.json": settings }), "").hooks).toEqual([]);
});
