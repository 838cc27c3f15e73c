// The SDK's tool runner with the plainest tools. It starts every call at once, and has no gate and no journal.
import { exec } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { promisify } from "node:util";
import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";

const [model, prompt, servers] = process.argv.slice(2);
const actions = {
  read_file: ({ path }) => readFile(path, "utf8"),
  async write_file({ path, content }) {
    await writeFile(path, content);
    return "ok";
  },
  async edit_file({ path, old_text, new_text }) {
    const before = await readFile(path, "utf8");
    if (!before.includes(old_text)) throw new Error("no match");
    return actions.write_file({ path, content: before.replace(old_text, new_text) });
  },
  async shell({ command }) {
    try {
      return (await promisify(exec)(command)).stdout || "ok";
    } catch ({ code, stdout, stderr }) {
      throw new Error(`${stdout}${stderr}Exit code ${code}`);
    }
  },
};

const tools = Object.entries(actions).map(([name, run]) =>
  betaTool({ name, description: name, inputSchema: { type: "object" }, run }),
);
for (const server of Object.values(JSON.parse(servers))) {
  const { Client } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const { mcpTools } = await import("@anthropic-ai/sdk/helpers/beta/mcp");
  const client = new Client({ name: "runner", version: "1" });
  await client.connect(new StdioClientTransport(server));
  tools.push(...mcpTools((await client.listTools()).tools, client));
}
const messages = [{ role: "user", content: prompt }];
await new Anthropic().beta.messages.toolRunner({ model, max_tokens: 8192, messages, tools, stream: true });
process.exit();
