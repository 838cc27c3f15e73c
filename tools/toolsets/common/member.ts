import {
  type BetaRunnableToolset,
  type BetaToolsetCallContext,
  type BetaToolsetContent,
  ToolError,
} from "@anthropic-ai/sdk/helpers/beta/toolsets";
import * as z from "zod";
import { type Call, failure, type ResultBlock } from "../../../src/contract/call.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import { EVERYTHING, type Footprint, key } from "../../../src/contract/footprint.ts";
import type { RunnableCall, Tool, ToolOutput } from "../../../src/contract/tool.ts";

/** One member of a toolset. The API holds its description and schema; the input is validated here all the same. */
export function memberTool<Input>(
  toolset: NonNullable<Tool["toolset"]>,
  { name, schema }: { name: string; schema: z.ZodType<Input> },
  plan: (input: Input, earlier: readonly Call[]) => Promise<Omit<RunnableCall, "kind">>,
): Tool {
  return {
    name,
    toolset,
    description: "",
    inputSchema: { type: "object" },
    origin: toolset.name,
    touches: `the ${toolset.name}`,
    async prepare(raw, earlier = []) {
      const parsed = schema.safeParse(raw);
      if (!parsed.success) throw new Error(`invalid input for ${name}.\n${z.prettifyError(parsed.error)}`);
      return { kind: "runnable", ...(await plan(parsed.data, earlier)) };
    },
  };
}

/** A page or a window may show any file or service, so a call waits for earlier actions. It overlaps with reads. */
export function footprintIn(toolset: string, acts: boolean): Footprint {
  return { reads: [EVERYTHING], ...(acts && { writes: [key(toolset)] }) };
}

/** A call brings its own work to the SDK's toolset, so a driver needs no method for each member. */
export interface MemberContext<Result> extends BetaToolsetCallContext {
  work(): Promise<Result>;
}

/** Does a member's work inside the SDK's pipeline, which words the result. Its `toolResult` would take no signal. */
export async function runMember(
  driver: Pick<BetaRunnableToolset, "run">,
  { name, input }: Pick<Call, "name" | "input">,
  signal: AbortSignal,
  doWork: () => Promise<unknown>,
): Promise<ToolOutput> {
  const toolUse = { type: "tool_use", id: name, name, input } as const;
  const work = (): Promise<unknown> => doWork().catch((error) => Promise.reject(new ToolError(messageOf(error))));
  const context = { toolUse, toolUseBlock: toolUse, signal, work };
  try {
    return { content: blocksOf(await driver.run(context, toolUse)), isError: false };
  } catch (error) {
    if (!(error instanceof ToolError)) throw error;
    const { content } = error;
    return typeof content === "string" ? failure(content) : { content: blocksOf(content), isError: true };
  }
}

function blocksOf(content: BetaToolsetContent | Exclude<ToolError["content"], string>): ResultBlock[] {
  return content.flatMap((block): ResultBlock[] => {
    if (block.type === "text") return [{ type: "text", text: block.text }];
    if (block.type === "image" && block.source.type === "base64") return [{ type: "image", source: block.source }];
    return block.type === "browser_state" ? [block] : [];
  });
}
