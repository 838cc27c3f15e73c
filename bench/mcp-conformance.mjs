// The client that the official MCP conformance suite runs. It uses the built program as a user would: it lists the
// tools, calls each one, and runs `mcp login` when it is told to. See docs/mcp.md.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const MAX_SIGN_INS = 3;
const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const { name = "", ...given } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const oauth = {
  clientId: given.client_id,
  clientSecret: given.client_secret,
  privateKey: given.private_key_pem,
  algorithm: given.signing_algorithm,
  grantType: name.includes("client-credentials") ? "client_credentials" : undefined,
  clientMetadataUrl: "https://conformance-test.local/client-metadata.json",
};

const home = mkdtempSync(join(tmpdir(), "mcp-conformance-"));
process.on("exit", () => rmSync(home, { recursive: true }));
mkdirSync(join(home, ".config/parallel-agent"), { recursive: true });
const config = { mcpServers: { s: { url: process.argv.at(-1), oauth } } };
writeFileSync(join(home, ".config/parallel-agent/config.yaml"), JSON.stringify(config));
const env = { PATH: process.env.PATH, HOME: home, BROWSER: inProject("fixtures/follow-link.mjs") };

let signIns = 0;
function agent(...args) {
  const command = [inProject("bin/parallel-agent.js"), ...args];
  const { stdout, stderr, status } = spawnSync(process.execPath, command, { cwd: home, env, encoding: "utf8" });
  process.stderr.write(stderr);
  const asksForSignIn = args[0] !== "mcp" && (stdout + stderr).includes("mcp login");
  if (asksForSignIn && signIns++ < MAX_SIGN_INS && agent("mcp", "login", "s").status === 0) return agent(...args);
  return { stdout, status };
}

const tools = JSON.parse(agent("tools", "list", "--output", "json").stdout);
for (const { name } of tools.filter(({ origin }) => origin === "mcp:s")) {
  const input = name === "s__add_numbers" ? { a: 1, b: 2 } : {};
  process.stdout.write(agent("tools", "call", name, JSON.stringify(input), "--yes").stdout);
}
