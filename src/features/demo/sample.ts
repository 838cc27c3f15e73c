import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import { PROJECT } from "../../../fixtures/demo/project.ts";
import { type Script, startServer } from "../../../fixtures/server/index.ts";
import { openSandbox } from "../../../tools/process/sandbox/sandbox.ts";
import type { SandboxUnavailable } from "../../../tools/process/sandbox/types.ts";
import { type AgentCore, createAgent } from "../../agent/agent.ts";
import type { AgentOptions } from "../../agent/options.ts";
import { sandboxOptionsOf } from "../../agent/settings.ts";
import { sandboxCacheOf } from "../../workspace/folders.ts";
import { temporaryFolder } from "../../workspace/temporary-folder.ts";

/** A real agent in a fresh copy of the sample project, talking to a scripted server. The user's config plays no part. */
export async function inSampleProject<T>(
  script: Script,
  options: AgentOptions,
  use: (agent: AgentCore) => Promise<T>,
): Promise<T> {
  const root = realpathSync(mkdtempSync(join(temporaryFolder(), "parallel-agent-demo-")));
  const remove = (): void => {
    for (const folder of [root, sandboxCacheOf(root)])
      if (existsSync(folder)) rmSync(folder, { recursive: true, force: true });
  };
  process.on("exit", remove);
  for (const [path, text] of Object.entries(PROJECT)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  const server = await startServer(script);
  const agent = await createAgent({
    ...options,
    cwd: root,
    model: "scripted-model",
    // The server is in this process, so the user's proxy must stay out of the way.
    client: new Anthropic({ baseURL: server.url, apiKey: "demo" }),
  });
  try {
    return await use(agent);
  } finally {
    await agent.close();
    await server.close();
    remove();
  }
}

/** Why the sample project's checks cannot run in a sandbox on this machine, if they cannot. */
export function sandboxObstacle(): Promise<SandboxUnavailable | undefined> {
  return inSampleProject([], {}, async ({ runtime }) => {
    const found = await openSandbox(sandboxOptionsOf(runtime.settings));
    if ("reason" in found) return found;
    found.close();
    return undefined;
  });
}
