// pi has no MCP client, so its slow tool is an extension that runs in its own process.
import { setTimeout as sleep } from "node:timers/promises";

export default function addLookup(pi) {
  pi.registerTool({
    name: "lookup",
    label: "lookup",
    description: "Gives a key's value after half a second.",
    parameters: { type: "object", properties: { key: { type: "string" } } },
    execute: (_, { key }) => sleep(500, { content: [{ type: "text", text: `value of ${key}` }], details: {} }),
  });
}
