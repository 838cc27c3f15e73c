import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Anthropic from "@anthropic-ai/sdk";
import { PROJECT } from "../../../fixtures/demo/project.ts";
import { BROKEN_FILE, CHECKS, FIX_AND_CHECK, PROMPT, rounded, UNROUNDED } from "../../../fixtures/demo/script.ts";
import { call, type ReceivedRequest, type Script, startServer } from "../../../fixtures/server/index.ts";
import { openShop, refundProgram, type ShopTool } from "../../../fixtures/shop/shop.mjs";
import { openSandbox } from "../../../tools/process/sandbox/sandbox.ts";
import type { SandboxUnavailable } from "../../../tools/process/sandbox/types.ts";
import { checkInput, summaryOf } from "../../../tools/sources/common/input.ts";
import { type AgentCore, createAgent } from "../../agent/agent.ts";
import type { AgentOptions } from "../../agent/options.ts";
import { sandboxOptionsOf } from "../../agent/settings.ts";
import { success } from "../../contract/call.ts";
import { key, type SandboxMode, type Strategy } from "../../contract/footprint.ts";
import type { Tool } from "../../contract/tool.ts";
import { validatorFor } from "../../schema/validator.ts";
import { readTextOrEmpty } from "../../workspace/disk.ts";
import { sandboxCacheOf, temporaryFolder } from "../../workspace/folders.ts";
import { onExit } from "../../workspace/on-exit.ts";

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
  onExit(remove);
  for (const [path, text] of Object.entries(PROJECT)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  const server = await startServer(script);
  const agent = await createAgent({
    ...options,
    cwd: root,
    // The whole project is thrown away.
    undoable: true,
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

/** Runs the demo's second batch under one strategy, and looks at what it left behind. */
export function measure(
  strategy: Strategy,
  sandbox: SandboxMode,
): Promise<{ ms: number; isRight: boolean; counts: string }> {
  let passed = 0;
  const countPasses = ({ results }: ReceivedRequest): string => {
    passed = results.slice(-CHECKS.length).filter(({ isError }) => !isError).length;
    return "Done.";
  };
  return inSampleProject([{ calls: FIX_AND_CHECK }, countPasses], { strategy, sandbox, yes: true }, async (agent) => {
    const start = performance.now();
    await agent.send(PROMPT);
    const ms = performance.now() - start;
    const kept = UNROUNDED.filter((sum) => textOf(agent, BROKEN_FILE).includes(rounded(sum))).length;
    const counts = `${kept}/${UNROUNDED.length} edits kept, ${passed}/${CHECKS.length} checks pass`;
    return { ms, counts, isRight: kept === UNROUNDED.length && passed === CHECKS.length };
  });
}

const textOf = (agent: AgentCore, path: string): string => readTextOrEmpty(join(agent.status().root, path));

/** Runs a `workspace-write` command with edits accepted, and returns the files of the project that really changed. */
export function filesChangedBy(command: string): Promise<string[]> {
  const calls = [call("shell", { command, access: "workspace-write" })];
  return inSampleProject([{ calls }, "Done."], { acceptEdits: true }, async (agent) => {
    await agent.send(PROMPT);
    return Object.keys(PROJECT).filter((path) => textOf(agent, path) !== PROJECT[path]);
  });
}

// The demo's last scene: the model refunds the late orders of a shop from one program.

/** Stands for the time that a real shop's API takes. */
const CALL_MS = 15;

export function bulkJob(): { prompt: string; script: Script; tools: Tool[] } {
  const { tools, refunds, lateOrders } = openShop();
  const program = {
    text: "That takes a call for each shipment and each refund, so I'll make them from a program.",
    calls: [call("run_program", { code: refundProgram("") })],
  };
  const report = (): string => `Refunded ${refunds.size} of the ${lateOrders.length} late orders.`;
  return {
    prompt: "Among our 150 orders, refund 10% of each that came more than 7 days late.",
    script: [program, report],
    tools: tools.map(toolOf),
  };
}

function toolOf({ name, description, inputSchema, readOnly, run }: ShopTool): Tool {
  const validate = validatorFor(inputSchema);
  return {
    ...{ name, description, inputSchema },
    origin: "demo",
    touches: readOnly ? "reads shop" : "writes shop",
    prepare(raw) {
      const input = checkInput(name, raw, validate);
      return {
        kind: "runnable",
        summary: summaryOf(input, inputSchema),
        footprint: { [readOnly ? "reads" : "writes"]: [key("shop")] },
        run: async () => success(JSON.stringify(await sleep(CALL_MS).then(() => run(input)))),
      };
    },
  };
}
