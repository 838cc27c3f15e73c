import { audit } from "../../../src/features/check/audit.ts";

export const text = (text) => ({ type: "text", text });
export const use = (id, more = {}) => ({ type: "tool_use", id, name: "look", input: { at: id }, ...more });
export const result = (id, more = {}) => ({ type: "tool_result", tool_use_id: id, content: `seen ${id}`, ...more });
export const user = (...content) => ({ role: "user", content });
export const assistant = (...content) => ({ role: "assistant", content });

export const THINKING = { type: "thinking", thinking: "Let me see.", signature: "c2lnbmVk" };
export const SEARCH = { type: "server_tool_use", id: "srv", name: "web_search", input: { query: "rain" } };
export const FOUND = { type: "web_search_tool_result", tool_use_id: "srv", content: [] };
export const IMAGE = {
  type: "image",
  source: { type: "base64", media_type: "image/gif", data: "R0lGODlhAQABAAAAACwAAAAAAQABAAA=" },
};
export const LOOK = { name: "look", description: "Looks at a place.", input_schema: { type: "object" } };

export const ASK = { role: "user", content: "Look at a and b." };
export const SOUND = [ASK, assistant(use("a"), use("b")), user(result("a"), result("b"))];

export const request = (messages = SOUND, more = {}) => ({
  model: "claude-opus-5",
  max_tokens: 4096,
  system: "Make independent calls in parallel.",
  tools: [LOOK, { type: "web_search_20250305", name: "web_search" }],
  messages,
  ...more,
});

export const check = (body, options = {}) => audit(body, { parallel: true, ...options });
