import { fileURLToPath } from "node:url";
import { expect, test, vi } from "vitest";
import { startIssuer, startRemote } from "../support/mcp-http.ts";
import { sandbox } from "../support/sandbox.ts";

const BROWSER = fileURLToPath(new URL("../../fixtures/follow-link.mjs", import.meta.url));

async function withRemote() {
  const issuer = await startIssuer();
  const { url } = await startRemote({ issuer, instructions: "Search first." });
  const mcpServers = { s: { url }, off: { command: "touch", args: ["started"], disabled: true } };
  return { issuer, box: await sandbox([], { config: { mcpServers, startup_wait_s: 60 } }) };
}

test("a user signs in, processes share one refresh, and the model gets the server's instructions", async () => {
  const { issuer, box } = await withRemote();
  expect((await box.run(["run", "go", "--quiet"])).stderr).toContain("Run `parallel-agent mcp login s`");
  const { stdout } = await box.run(["mcp", "login", "s"], { env: { BROWSER } });
  expect(stdout).toBe("Signed in. The MCP server s is up, with 3 tools.\n");

  issuer.tokens.clear();
  const [listed] = await Promise.all([box.run(["mcp", "list"]), box.run(["run", "go", "--continue"])]);
  expect(listed.stdout).toBe("The MCP server s is up, with 3 tools.\nThe MCP server off is disabled.\n");
  expect(issuer.grants).toEqual(["authorization_code", "refresh_token"]);
  expect(JSON.stringify(box.server.requests[1].body.system)).toContain("> Search first.");
  expect(box.has("started")).toBe(false);
  expect((await box.run(["mcp", "logout", "s"])).stdout).toBe("Signed out of s.\n");
});

test("a browser on another machine completes the sign-in by its pasted address", async () => {
  const { box } = await withRemote();
  const { child, output, done } = box.start(["mcp", "login", "s"], { input: null });
  await vi.waitFor(() => expect(output.stderr).toContain("paste"), 60_000);
  const { headers } = await fetch(/^http.*/m.exec(output.stderr)[0], { redirect: "manual" });
  child.stdin.write(`${headers.get("location")}\n`);
  expect(await done).toMatchObject({ code: 0, stdout: expect.stringContaining("Signed in.") });
});

test("a command that the agent runs cannot sign in", async () => {
  const { box, issuer } = await withRemote();
  const { code } = await box.run(["mcp", "login", "s"], { env: { BROWSER, PARALLEL_AGENT_CHILD: "1" } });
  expect([code, issuer.requests]).toEqual([2, []]);
});
