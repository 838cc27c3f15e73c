// Two yardsticks with the plainest tools and no ordering, gate or journal: `runner` is the SDK's tool runner,
// which starts every call at once, and `loop` is a for loop.
import { exec } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";

const [mode, model, prompt] = process.argv.slice(2);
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
  shell: async ({ command }) => (await promisify(exec)(command)).stdout || "ok",
  slow__lookup: ({ key }) => sleep(500, `value of ${key}`),
};
const client = new Anthropic();
const request = { model, max_tokens: 8192, messages: [{ role: "user", content: prompt }] };

if (mode === "runner") {
  const tools = Object.entries(actions).map(([name, run]) =>
    betaTool({ name, description: name, inputSchema: { type: "object" }, run }),
  );
  await client.beta.messages.toolRunner({ ...request, tools, stream: true });
} else {
  const tools = Object.keys(actions).map((name) => ({ name, input_schema: { type: "object" } }));
  while (true) {
    const { content, stop_reason } = await client.messages.stream({ ...request, tools }).finalMessage();
    if (stop_reason !== "tool_use") break;
    const results = [];
    for (const { type, id, name, input } of content) {
      if (type !== "tool_use") continue;
      const result = await actions[name](input).then(
        (text) => ({ content: text }),
        (error) => ({ content: error.message, is_error: true }),
      );
      results.push({ type: "tool_result", tool_use_id: id, ...result });
    }
    request.messages.push({ role: "assistant", content }, { role: "user", content: results });
  }
}
