import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PROJECT } from "../../../fixtures/demo/project.ts";
import {
  BROKEN_FILE,
  CHECKS,
  FIX_AND_CHECK,
  MISLABELLED,
  PROMPT,
  rounded,
  UNROUNDED,
} from "../../../fixtures/demo/script.ts";
import type { ReceivedRequest } from "../../../fixtures/server/index.ts";
import type { Strategy } from "../../contract/footprint.ts";
import type { SandboxMode } from "../../contract/sandbox.ts";
import { inSampleProject } from "./sample.ts";

interface Measured {
  readonly strategy: Strategy;
  readonly like: string;
  readonly ms: number;
  readonly edits: { readonly kept: number; readonly of: number };
  readonly checks: { readonly passed: number; readonly of: number };
}

const STRATEGIES = [
  { strategy: "sequential", like: "for loop" },
  { strategy: "parallel", like: "Promise.all" },
  { strategy: "auto", like: "our default" },
] as const;

/** Runs the demo's second batch under each strategy, and looks at what it left behind. */
export async function* compareStrategies(sandbox: SandboxMode): AsyncGenerator<Measured> {
  for (const { strategy, like } of STRATEGIES) {
    let checks: ReceivedRequest["results"] = [];
    const keepResults = ({ results }: ReceivedRequest): string => {
      checks = results.slice(-CHECKS.length);
      return "Done.";
    };
    yield await inSampleProject(
      [{ calls: FIX_AND_CHECK }, keepResults],
      { strategy, sandbox, yes: true },
      async (agent) => {
        const start = performance.now();
        await agent.send(PROMPT);
        const ms = performance.now() - start;
        const text = readFileSync(join(agent.status().root, BROKEN_FILE), "utf8");
        return {
          strategy,
          like,
          ms,
          edits: { kept: UNROUNDED.filter((sum) => text.includes(rounded(sum))).length, of: UNROUNDED.length },
          checks: {
            passed: checks.filter(({ isError }) => !isError).length,
            of: CHECKS.length,
          },
        };
      },
    );
  }
}

/** Runs a formatter that the model says only reads. Gives what the model is told, and whether the file is as it was. */
export async function tryMislabelled(): Promise<{ told: string; isUnchanged: boolean }> {
  let told = "";
  const keepResult = ({ results }: ReceivedRequest): string => {
    told = results[0]?.text ?? "";
    return "Done.";
  };
  return await inSampleProject([{ calls: [MISLABELLED] }, keepResult], {}, async (agent) => {
    await agent.send(PROMPT);
    return { told, isUnchanged: readFileSync(join(agent.status().root, BROKEN_FILE), "utf8") === PROJECT[BROKEN_FILE] };
  });
}
