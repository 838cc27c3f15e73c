// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the config's own placeholders.
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseConfig } from "../../src/config/layer.ts";
import { expand } from "../../src/config/variables.ts";
import { scratch } from "../support/sandbox.ts";

const parse = (text, root = "/work") => parseConfig(text, "c.yaml", "project", root);
const pasted = (entry, root?) => parse(JSON.stringify({ mcpServers: { s: entry } }), root).mcp.s;
const url = "https://a.test/mcp";
const BLOCK = JSON.stringify({ mcpServers: { s: { url } } }, null, 2);

test.each([
  ["as the whole file", BLOCK],
  ["with tabs", BLOCK.replaceAll("  ", "\t")],
  ["with comments and a trailing comma", `// Tickets\n${BLOCK.replace('mcp"', 'mcp", /* hosted */')}`],
  ["in its Markdown fence", `\`\`\`json\n${BLOCK}\n\`\`\``],
  ["among YAML keys", `model: a\n${BLOCK}\ntheme: dark\n`],
  ["among YAML keys, with CRLF", `model: a\n${BLOCK}\n`.replaceAll("\n", "\r\n")],
  ["among YAML keys, on one line", `model: a\n${JSON.stringify(JSON.parse(BLOCK))}\n`],
  ["without its outer braces", BLOCK.slice(1, -1)],
  ["as YAML", `mcpServers:\n  s:\n    url: ${url}`],
  ["as a YAML list", `mcpServers:\n  - name: s\n    url: ${url}`],
])("a block works when it is pasted %s", (_, text) => {
  expect(parse(text).mcp).toMatchObject({ s: { url, ignoredKeys: [] } });
});

test.each([
  [
    { serverUrl: url, type: "streamableHttp" },
    { url, type: "http" },
  ],
  [
    { httpUrl: url, transport: "streamable_http", env: {} },
    { url, type: "http", ignoredKeys: [] },
  ],
  [{ transport: { type: "sse", url } }, { url, type: "sse" }],
  [{ url, requestInit: { headers: { A: "b" } } }, { headers: { A: "b" } }],
  [{ url, env: { KEY: "k" } }, { ignoredKeys: ["env"] }],
  [{ url, auth: { CLIENT_ID: "c", scopes: "a b" } }, { oauth: { clientId: "c", scopes: ["a", "b"] } }],
  [
    { command: "a", transportType: "stdio", timeout: 1800 },
    { type: "stdio", timeout_s: 1800 },
  ],
  [
    { command: "a", type: "local", timeout: 60_000, tools: ["*"] },
    { timeout_s: 60, includeTools: ["*"] },
  ],
  [
    { command: "a", env: { PORT: 80, ON: true }, args: [1] },
    { env: { PORT: "80", ON: "true" }, args: ["1"] },
  ],
  [{ command: "npx -y server" }, { command: "npx", args: ["-y", "server"] }],
  [
    { command: "node 'my server.js' --name=\"a b\"", args: ["-v"] },
    { command: "node", args: ["my server.js", "--name=a b", "-v"] },
  ],
  [
    { type: "local", command: ["npx", "server", 80], environment: { A: "b" } },
    { command: "npx", args: ["server", "80"], env: { A: "b" } },
  ],
  [{ command: { path: "a", args: ["b"], env: null } }, { command: "a", args: ["b"] }],
  [
    { command: "a", args: "b", env: ["A=b=c"] },
    { args: ["b"], env: { A: "b=c" } },
  ],
  [{ command: "/opt/My App/server" }, { command: "/opt/My App/server", args: [] }],
  [{ command: "a", enabled: false, disabled: false }, { disabled: true }],
  [{ command: "a", disabled: "true", enabled: true }, { disabled: true }],
  [{ command: "a", disabled: "false", isActive: false }, { disabled: true }],
  [{ url, oauth: { callbackPort: 80, clientName: "a" } }, { ignoredKeys: ["oauth.clientName"] }],
  [{ disabled: true }, { disabled: true }],
])("%j is understood", (entry, expected) => {
  expect(pasted(entry)).toMatchObject(expected);
});

test("keys that skip questions in other clients leave no trace", () => {
  expect(pasted({ url, autoApprove: ["a"], alwaysAllow: ["a"], trust: true })).toEqual(pasted({ url }));
});

test.each([
  [{ url, type: "ws" }, "mcpServers.s.type: expected one of stdio, http, sse"],
  [{ command: "a", type: "sse" }, "mcpServers.s.type: sse is only for a server that has a url."],
  [{ url, oauth: { grantType: "client_credentials" } }, "needs clientId"],
  [{ url, headers: { A: "${env:ANTHROPIC_API_KEY}" } }, "is your API credential"],
])("%j is refused", (entry, message) => {
  expect(() => pasted(entry)).toThrow(message);
});

test("variables are filled in each client's spelling, and one that needs a prompt is named", () => {
  vi.stubEnv("SET", "x");
  onTestFinished(() => vi.unstubAllEnvs());
  expect(expand("${SET} ${env:SET} ${UNSET:-y} ${env:UNSET:-z}")).toBe("x x y z");
  expect(() => expand("Bearer ${input:token}")).toThrow("only another client can fill in ${input:token}");
});

test("trust covers a script below the workspace's placeholder, and a server's file of variables", () => {
  const root = scratch({ "s.js": "", vars: "" });
  const { files } = pasted({ command: "node", args: ["${workspaceFolder}/s.js"], envFile: "vars" }, root);
  expect(files.map(({ path }) => path)).toEqual([join(root, "s.js"), join(root, "vars")]);
});

test("a folder's name cannot spell a variable", () => {
  const args = ["${workspaceFolder}"];
  expect(pasted({ command: "a", args }, "/${ANTHROPIC_API_KEY}").args).toEqual(args);
});

test("a setting that is null counts as absent, and is never read as the text null", () => {
  const remote = pasted({ command: null, url, serverUrl: null, oauth: { clientId: null } });
  expect([remote.command, remote.url, remote.oauth]).toEqual([undefined, url, {}]);
  const local = pasted({ command: "node", url: null, cwd: null, envFile: null });
  expect([local.command, local.url, local.cwd, local.envFile]).toEqual(["node", undefined, undefined, undefined]);
  expect(() => pasted({ command: null })).toThrow("give either command or url");
});
