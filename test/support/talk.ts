import { join } from "node:path";
import { vi } from "vitest";
import { createAgent } from "../../src/agent/agent.ts";

/** An agent in this process, against a sandbox's server: for tests that need hundreds of conversations. */
export function agentIn(box, options = {}) {
  vi.stubEnv("XDG_STATE_HOME", join(box.home, ".local/state"));
  const server = { model: "claude-opus-5", baseUrl: box.server.url, apiKey: "dummy" };
  return createAgent({ cwd: box.root, ...server, yes: true, ...options });
}
