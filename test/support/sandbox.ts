import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  linkSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { type Script, type ServerOptions, startServer } from "../../fixtures/server/index.ts";
import { attempt } from "../../src/contract/errors.ts";

export const BIN = fileURLToPath(new URL("../../bin/parallel-agent.js", import.meta.url));

export function writeAll(folder, files = {}) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content, { mode: String(content).startsWith("#!") ? 0o755 : 0o644 });
  }
}

/** A place for a test that rewrites a file thousands of times, and would spend most of that waiting for a disk. */
export const IN_MEMORY = existsSync("/dev/shm") ? "/dev/shm" : tmpdir();

/** A folder that is removed when the test ends. */
export function scratch(files = {}, parent = tmpdir()) {
  const folder = realpathSync(mkdtempSync(join(parent, "pa-test-")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  writeAll(folder, files);
  return folder;
}

/** Links the program's code caches from one folder into another, so that each test need not compile it anew. */
function shareCodeCaches(from, to) {
  for (const name of attempt(() => readdirSync(from)) ?? []) {
    if (!name.endsWith(".v8")) continue;
    mkdirSync(to, { recursive: true, mode: 0o700 });
    attempt(() => linkSync(join(from, name), join(to, name)));
  }
}

/**
 * A workspace, a scratch HOME and a scripted server for the built program. The test fails if the server had to
 * reject a request, unless `mayReject` is set. A file that starts with `#!` is made executable.
 */
export async function sandbox(
  script: Script = [],
  options: { files?: object; config?: object | string; env?: object; server?: ServerOptions; mayReject?: boolean } = {},
) {
  const base = scratch({ "home/.gitconfig": "[user]\nname = Test\nemail = test@example.com\n", "work/.keep": "" });
  const [home, root] = [join(base, "home"), join(base, "work")];
  rmSync(join(root, ".keep"));
  writeAll(root, options.files);
  if (options.config) {
    const text = typeof options.config === "string" ? options.config : JSON.stringify(options.config);
    writeAll(home, { ".config/parallel-agent/config.yaml": text });
  }
  const cache = join(home, ".cache/parallel-agent");
  shareCodeCaches(process.env.TEST_CODE_CACHE, cache);
  const server = await startServer(script, options.server);
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    LANG: "C.UTF-8",
    ANTHROPIC_API_KEY: "dummy",
    ANTHROPIC_BASE_URL: server.url,
    ...options.env,
  };
  const children = [];
  onTestFinished(async () => {
    for (const { child } of children) child.kill("SIGTERM");
    await Promise.all(children.map(({ exited }) => exited));
    await server.close();
    shareCodeCaches(cache, process.env.TEST_CODE_CACHE);
    if (!options.mayReject) expect(server.rejections.map(({ message }) => message)).toEqual([]);
  });

  /** With `input: null`, stdin is a pipe that the test writes to. */
  function start(args, { input, env: more, command = [process.execPath, BIN] } = {}) {
    const stdio = [input === undefined ? "ignore" : "pipe", "pipe", "pipe"];
    const child = spawn(command[0], [...command.slice(1), ...args], { cwd: root, env: { ...env, ...more }, stdio });
    child.stdin?.on("error", () => {});
    if (input !== undefined && input !== null) child.stdin.end(input);
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"])
      child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
    children.push({ child, exited: once(child, "exit") });
    const done = once(child, "close").then(([code, signal]) => ({ ...output, code: code ?? signal }));
    return { child, output, done };
  }

  return {
    root,
    home,
    env,
    server,
    start,
    run: (args, options?) => start(args, options).done,
    /** Runs a bash line in which `agent` is the built program. */
    bash: (line, options?) =>
      start([`agent() { "${process.execPath}" "${BIN}" "$@"; }; ${line}`], {
        ...options,
        command: ["bash", "--norc", "-c"],
      }).done,
    read: (path) => readFileSync(join(root, path), "utf8"),
    has: (path) => existsSync(join(root, path)),
    write: (files) => writeAll(root, files),
    /** The texts of the tool results that the request with this index carried. */
    results: (index = 1) => server.requests[index].results.map(({ text }) => text),
  };
}
